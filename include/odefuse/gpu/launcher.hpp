// Runs a solve on a device, chunk by chunk. It reaches the device through `Runtime` alone (see runtime.cuh),
// so the same logic runs on the host in tests.
#pragma once

#include <memory>
#include <vector>

#include "odefuse/backend/executor.hpp"
#include "odefuse/gpu/cell_launcher.hpp"
#include "odefuse/gpu/device_recording.hpp"
#include "odefuse/host/threads.hpp"
#include "odefuse/options/progress.hpp"

namespace odefuse::detail {

template <class Backend, class Runtime>
class Launcher {
  using Scope = typename Runtime::Scope;

 public:
  static constexpr bool on_gpu = true;
  static constexpr int stride = warp_size;
  static constexpr std::size_t reduction_bytes = std::size_t{1} << 30;

  explicit Launcher(const Backend& backend) : runtime_(backend), memory_limit_(backend.memory_limit) {}

  static int memory_space(const Backend& backend) { return Runtime::device_of(backend); }

  static void make_current(const Backend& backend) { Runtime::make_current(backend); }

  static std::shared_ptr<const void> upload_table(const Backend& backend, const void* data,
                                                  std::size_t bytes) {
    Runtime runtime(backend);
    return DeviceTables::enter(copy(runtime, data, bytes));
  }

  static int host_threads() { return usable_cores(); }
  static void keep() {}

  template <class X>
  const X* upload(const char* purpose, const std::vector<X>& array) {
    if (array.empty()) return nullptr;
    add_workspace(plan_, purpose, array.size() * sizeof(X));
    arrays_.push_back(copy(runtime_, array.data(), array.size() * sizeof(X)));
    return static_cast<const X*>(arrays_.back().get());
  }

  template <class X>
  void download(std::vector<X>& array, const X* uploaded) {
    const Scope scope(runtime_);
    runtime_.download(array.data(), uploaded, array.size() * sizeof(X));
  }

  template <class X>
  bool on_device(const char* subject, const Located<X>& range) const {
    const Scope scope(runtime_);
    const int space = range.size == 0 ? host_space : runtime_.space_of(range.data);
    require_same_device(subject, space, runtime_.device());
    return range.device_type || space != host_space;
  }

  template <class F>
  FunctorRef<F> hold(const F& f) const {
    static_assert(
        FunctorRef<F>::portable,
        "odefuse: a functor for a GPU must be a trivially copyable object; hold a TableView or a device "
        "pointer in place of a container");
    const std::optional<int> space = find_foreign_view(f, runtime_.device());
    if (space == host_space)
      throw_invalid_argument(
          "a functor holds a table view for the host, which a GPU cannot read; use table.view(Cuda{})");
    if (space) {
      throw_invalid_argument("a functor holds a table view for GPU ", *space, ", and the solve runs on GPU ",
                             runtime_.device(), "; give table.view the same backend as the solve");
    }
    return FunctorRef<F>(f);
  }

  template <class T, int N, int P, class F>
  RecordedPlan<T, warp_size> record(const F& f, const AnalysisRequest& request) {
    const Scope scope(runtime_);
    const auto kept = std::make_shared<DeviceRecording<Runtime, T, N, P>>(runtime_, request);
    arrays_.push_back(kept);
    const auto plan = kept->record(f);
    add_workspace(plan_, "the recorded right-hand side", kept->most_bytes());
    return plan;
  }

  template <class T, int N, int P, class F>
  Recording<T> graph_of(const F& f) {
    const Scope scope(runtime_);
    return DeviceRecording<Runtime, T, N, P>(runtime_, {}).graph_of(f);
  }

  template <class System>
  void record_again(System& system, Occasion occasion) {
    const Scope scope(runtime_);
    auto& kept =
        *static_cast<DeviceRecording<Runtime, typename System::T, System::N, System::P>*>(system.plan.keeper);
    const std::size_t before = kept.most_bytes();
    kept.update(*system.f, system.plan, occasion);
    if (kept.most_bytes() > before)
      add_workspace(plan_, "the recorded right-hand side", kept.most_bytes() - before);
  }

  template <class Config, class Source>
  MemoryPlan plan(const Config& config, const Source& source, const Job& job) {
    const Scope scope(runtime_);
    return lay_out(config, source, job).plan;
  }

  template <class Config, class Source>
  void run(const Config& config, const Source& source, const Job& job, Storage& storage, Monitor& monitor) {
    const Scope scope(runtime_);
    const Layout layout = lay_out(config, source, job);
    if (job.rows == 0) return;
    const Budget& budget = layout.budget;
    char* const block = block_.reserve(runtime_, layout.bytes);
    const Drain drain{runtime_};
    if constexpr (Source::stored) {
      // Uploads bypass the caller's stream, whose earlier work may still be writing pinned or managed inputs.
      if (!source.on_device) runtime_.synchronise();
    }
    const auto chunk = [&](std::uint64_t number) {
      const std::uint64_t first = number * budget.chunk_rows;
      const int buffer = static_cast<int>(number % budget.buffers);
      return Chunk{first, std::min(budget.chunk_rows, job.rows - first), buffer,
                   block + layout.first_buffer + buffer * layout.buffer_bytes};
    };
    std::uint64_t launched = 0;
    for (std::uint64_t collected = 0; collected < budget.chunks; ++collected) {
      // The next chunk is launched first, so that it is solved while this one is copied out.
      for (; launched < std::min(collected + budget.buffers, budget.chunks) && !monitor.abandon; ++launched) {
        launch(config, source, job, layout, chunk(launched), block);
      }
      if (collected == launched) break;
      collect<typename Config::Scalar>(layout, chunk(collected), storage);
      monitor.advance(chunk(collected).rows);
    }
    if (job.destination.on_device && launched < budget.chunks) {
      const std::uint64_t done = launched * budget.chunk_rows;
      runtime_.fill(storage.at(Column::values, done), 0xff,
                    (job.rows - done) * storage.shape.bytes[Column::values]);
      runtime_.synchronise();
    }
  }

  template <class Integrator, class I>
  void advance(const Integrator& integrator, const CellSource<I>& source, bool asynchronous) {
    const Scope scope(runtime_);
    cells_.launch(integrator, source, asynchronous, plan_.workspace_bytes, memory_limit_);
  }

  std::uint64_t wait() {
    const Scope scope(runtime_);
    return cells_.wait();
  }

 private:
  static constexpr int inputs = Column::count;  ///< a buffer has the output columns, and then the inputs

  /// One allocation: the queue, the threads' workspace, and the buffers.
  struct Layout {
    Budget budget{};
    MemoryPlan plan;
    std::size_t thread_bytes = 0;
    std::size_t value_bytes = 0;
    std::size_t each[inputs + 1] = {};    ///< bytes for each row
    std::size_t offset[inputs + 1] = {};  ///< within a buffer
    std::size_t first_buffer = 0;
    std::size_t buffer_bytes = 0;
    std::size_t bytes = 0;
  };

  struct Chunk {
    std::uint64_t first;
    std::uint64_t rows;
    int buffer;
    char* memory;
  };

  /// Memory must not be freed under a running kernel, even on the way out with an exception.
  struct Drain {
    Runtime& runtime;
    ~Drain() { runtime.drain(); }
  };

  static std::shared_ptr<const void> copy(Runtime& runtime, const void* data, std::size_t bytes) {
    const Scope scope(runtime);
    const std::shared_ptr<char> block = runtime.allocate(bytes);
    runtime.upload(block.get(), data, bytes);
    return block;
  }

  template <class Config, class Source>
  Layout lay_out(const Config& config, [[maybe_unused]] const Source& source, const Job& job) {
    const OutputShape shape = shape_of(config);
    if (shape.growing_paths())
      throw_invalid_argument("on a GPU, save_steps and save_dense need a capacity, as in save_dense(1000)");
    Layout layout;
    layout.plan = plan_;
    if (job.rows == 0) return layout;
    std::copy_n(shape.bytes, Column::count, layout.each);
    layout.value_bytes = shape.bytes[Column::values];
    if (job.destination.on_device) layout.each[Column::values] = 0;
    if constexpr (Source::stored) layout.each[inputs] = source.on_device ? 0 : sizeof(typename Source::Ivp);
    layout.thread_bytes = thread_bytes(config);

    const KernelFacts kernel = runtime_.template describe<Config, Source>();
    std::size_t row_bytes = 0;
    std::size_t padding = 2 * device_alignment;
    for (const std::size_t bytes : layout.each) {
      row_bytes += bytes;
      padding += bytes > 0 ? 2 * device_alignment : 0;
    }
    // Progress is seen, and cancelling takes effect, between chunks.
    constexpr std::uint64_t watched_chunks = 64;
    constexpr std::uint64_t least_rows_per_thread = 4;
    const std::uint64_t most_rows =
        job.watched ? std::max<std::uint64_t>(job.rows / watched_chunks,
                                              least_rows_per_thread * kernel.resident_threads)
                    : job.rows;
    const std::size_t usable = runtime_.usable_bytes() + plan_.workspace_bytes + block_.bytes();
    layout.budget = fit({job.rows, row_bytes, layout.thread_bytes, plan_.workspace_bytes + padding,
                         kernel.stack_bytes, kernel.resident_threads, most_rows},
                        usable, memory_limit_);

    const Budget& budget = layout.budget;
    const std::size_t own_bytes =
        budget.threads * config.observer.template workspace_bytes<typename Config::T>(1);
    layout.first_buffer = device_alignment + device_aligned(budget.threads * layout.thread_bytes);
    add_workspace(layout.plan, "stages, matrices and the queue", layout.first_buffer - own_bytes);
    add_workspace(layout.plan, "checkpoints", own_bytes);
    for (int c = 0; c <= inputs; ++c) {
      const std::size_t bytes = device_aligned(layout.each[c] * budget.chunk_rows);
      layout.offset[c] = std::exchange(layout.buffer_bytes, layout.buffer_bytes + bytes);
      add_workspace(layout.plan, c == inputs ? "inputs of a chunk" : concat(column_names[c], " of a chunk"),
                    budget.buffers * bytes);
    }
    add_workspace(layout.plan, "stack frames", kernel.stack_bytes);
    layout.bytes = layout.first_buffer + budget.buffers * layout.buffer_bytes;
    layout.plan.chunks = budget.chunks;
    return layout;
  }

  template <class Config, class Source>
  void launch(const Config& config, const Source& source, const Job& job, const Layout& layout,
              const Chunk& chunk, char* block) {
    Launch<Config, Source> launch{
        config,
        source,
        {chunk.rows, job.first + chunk.first, job.partition},
        reinterpret_cast<unsigned long long*>(block),
    };
    launch.share_out(block + device_alignment, layout.budget.threads);
    OutputColumns& out = launch.config.observer.out;
    for (int c = 0; c < Column::count; ++c) out.column[c] = chunk.memory + layout.offset[c];
    if (job.destination.on_device)
      out.column[Column::values] =
          static_cast<char*>(job.destination.data) + chunk.first * layout.value_bytes;
    if constexpr (Source::stored) {
      using I = typename Source::Ivp;
      if (!source.on_device) {
        std::vector<I> gathered(job.partition.ranks > 1 ? chunk.rows : 0);
        for (std::uint64_t row = 0; row < gathered.size(); ++row)
          gathered[row] = source.ivps[launch.numbering.index(row)];
        char* target = chunk.memory + layout.offset[inputs];
        runtime_.upload(target, gathered.empty() ? source.ivps + launch.numbering.first : gathered.data(),
                        chunk.rows * sizeof(I));
        launch.source = {reinterpret_cast<const I*>(target), chunk.rows, true, true};
      }
    }
    // Statuses start as not_run, so that a kernel that did nothing cannot pass for a success.
    runtime_.fill(out.column[Column::records], 0xff, chunk.rows * layout.each[Column::records]);
    runtime_.fill(launch.queue, 0, sizeof *launch.queue);
    runtime_.launch(launch, layout.budget.threads);
    runtime_.mark(chunk.buffer);
  }

  template <class S>
  void collect(const Layout& layout, const Chunk& chunk, Storage& storage) {
    runtime_.wait(chunk.buffer);
    for (int c = 0; c < Column::count; ++c) {
      if (layout.each[c] > 0)
        runtime_.download(storage.at(c, chunk.first), chunk.memory + layout.offset[c],
                          chunk.rows * layout.each[c]);
    }
    const auto* records = reinterpret_cast<const Record<S>*>(storage.at(Column::records, chunk.first));
    if (std::any_of(records, records + chunk.rows,
                    [](const Record<S>& record) { return record.status == Status::not_run; })) {
      throw_unsolved();
    }
  }

  Runtime runtime_;
  std::size_t memory_limit_;
  KeptBlock block_;
  CellLauncher<Runtime> cells_{runtime_, block_};
  MemoryPlan plan_;
  std::vector<std::shared_ptr<const void>> arrays_;
};

}  // namespace odefuse::detail
