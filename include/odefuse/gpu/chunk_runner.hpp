// Runs a solve on a device, chunk by chunk, and brings its results to the host, leaves them there or folds
// them.
#pragma once

#include <memory>
#include <vector>

#include "odefuse/gpu/checks.hpp"
#include "odefuse/gpu/chunk_layout.hpp"
#include "odefuse/gpu/device_fold.hpp"
#include "odefuse/gpu/resources.hpp"
#include "odefuse/gpu/workers.hpp"
#include "odefuse/options/progress.hpp"

namespace odefuse::detail {

template <class Runtime, class Config, class Source>
class ChunkRunner {
 public:
  ChunkRunner(DeviceResources<Runtime>& device, const Config& config, const Source& source, const Job& job,
              std::size_t reducer_bytes = 0)
      : device_(device),
        runtime_(device.runtime),
        config_(config),
        source_(source),
        job_(job),
        workers_(runtime_, config),
        layout_(device.held, job, needs(reducer_bytes)) {}
  ChunkRunner(const ChunkRunner&) = delete;
  ChunkRunner& operator=(const ChunkRunner&) = delete;

  /// Memory must not be freed under a running kernel, even on the way out with an exception.
  ~ChunkRunner() {
    if (block_ != nullptr) runtime_.drain();
  }

  const MemoryPlan& plan() const { return layout_.plan; }

  void solve(Storage& storage, Monitor& monitor) {
    if (job_.rows == 0) return;
    reserve();
    const auto collect = [&](const Chunk& chunk, const LaunchCounts& counts) {
      if (layout_.stays_on_device) return leave_on_device(storage, counts.failed);
      for (int c = 0; c < Column::count; ++c) {
        if (layout_.each[c] > 0)
          runtime_.download(storage.at(c, chunk.first), chunk.column(c), chunk.rows * layout_.each[c]);
      }
    };
    const auto make_room = [&](const Chunk& chunk) {
      if (!layout_.stays_on_device) storage.touch(chunk.first, chunk.rows);
    };
    const std::uint64_t done = run_chunks(monitor, make_room, collect);
    if (job_.destination.on_device && done < job_.rows) {
      runtime_.fill(storage.at(Column::values, done), 0xff,
                    (job_.rows - done) * storage.shape.bytes[Column::values]);
      runtime_.synchronise();
    }
  }

  /// `slots` are empty reducers to begin with.
  template <class R>
  void fold(Partials<R> reducers, Partials<Tally> tallies, const R& empty, R* slots, Tally& tally,
            Monitor& monitor) {
    using Slot = Vec<typename Config::Scalar, Config::Output::M>;
    reserve();
    runtime_.synchronise();  // Uploads bypass the stream, whose earlier work may be using the block.
    reducers.start(runtime_, block_ + layout_.reducers, empty);
    tallies.start(runtime_, block_ + layout_.reducers + reducers.bytes(), Tally{});
    const auto add = [&](const Chunk& chunk) {
      const FoldedRows<Slot> rows{
          reinterpret_cast<const Record<typename Config::Scalar>*>(chunk.column(Column::records)),
          reinterpret_cast<const Slot*>(chunk.column(Column::values)), reducers.width, numbering_of(chunk)};
      reducers.add(runtime_, rows);
      tallies.add(runtime_, rows);
    };
    const std::uint64_t done = run_chunks(monitor, add, [](const auto&... /*nothing*/) {});
    reducers.finish(runtime_, slots);
    tallies.finish(runtime_, &tally);
    tally.add_not_run(job_.rows - done);
  }

 private:
  struct Chunk {
    std::uint64_t first;
    std::uint64_t rows;
    int buffer;
    LaunchCounts* counts;
    char* outputs;
    const std::size_t* offset;

    char* column(int c) const { return outputs + offset[c]; }
  };

  ChunkNeeds needs(std::size_t reducer_bytes) const {
    ChunkNeeds all{shape_of(config_),   0, reducer_bytes, workers_.facts, device_.free_bytes(),
                   device_.memory_limit};
    if (all.shape.growing_paths())
      throw_invalid_argument("on a GPU, save_steps and save_dense need a capacity, as in save_dense(1000)");
    if constexpr (Source::stored) all.input_bytes = source_.on_device ? 0 : sizeof(typename Source::Ivp);
    return all;
  }

  void reserve() {
    auto blocks = device_.reserve(layout_.bytes, layout_.stays_on_device ? layout_.output_bytes : 0);
    block_ = blocks.workspace;
    results_ = std::move(blocks.results);
    if (layout_.budget.chunks > 1) runtime_.pin(std::max(layout_.input_bytes, layout_.output_bytes));
    // Uploads bypass the caller's stream, whose earlier work may still be writing pinned or managed inputs.
    if (layout_.input_bytes > 0) runtime_.synchronise();
  }

  Chunk chunk(std::uint64_t number) const {
    const Budget& budget = layout_.budget;
    const std::uint64_t first = number * budget.chunk_rows;
    const int buffer = static_cast<int>(number % budget.buffers);
    return {first,
            std::min(budget.chunk_rows, job_.rows - first),
            buffer,
            reinterpret_cast<LaunchCounts*>(block_) + buffer,
            results_ ? results_.get() : block_ + layout_.outputs + buffer * layout_.output_bytes,
            layout_.offset};
  }

  Numbering numbering_of(const Chunk& chunk) const {
    return {chunk.rows, job_.first + chunk.first, job_.partition};
  }

  /// `follow(chunk)` may queue more work after its kernel, or work beside it, and `collect(chunk, counts)` is
  /// called once all that is done. Returns the number of rows that were solved.
  template <class Follow, class Collect>
  std::uint64_t run_chunks(Monitor& monitor, Follow follow, Collect collect) {
    const Budget& budget = layout_.budget;
    std::uint64_t launched = 0;
    for (std::uint64_t collected = 0; collected < budget.chunks; ++collected) {
      // The next chunk is launched first, so that it is solved while this one is copied out.
      for (; launched < std::min(collected + budget.buffers, budget.chunks) && !monitor.abandon; ++launched) {
        const Chunk next = chunk(launched);
        launch(next);
        follow(next);
        runtime_.mark(next.buffer);
      }
      if (collected == launched) break;
      const Chunk done = chunk(collected);
      runtime_.wait(done.buffer);
      LaunchCounts counts;
      runtime_.download(&counts, done.counts, sizeof counts);
      if (counts.finished != done.rows) throw_unsolved();
      collect(done, counts);
      monitor.advance(done.rows);
    }
    return std::min(launched * budget.chunk_rows, job_.rows);
  }

  void launch(const Chunk& chunk) {
    Launch<Config, Source> launch{config_, source_, numbering_of(chunk), chunk.counts};
    OutputColumns& out = launch.config.observer.out;
    for (int c = 0; c < Column::count; ++c) out.column[c] = chunk.column(c);
    if (job_.destination.on_device)
      out.column[Column::values] =
          static_cast<char*>(job_.destination.data) + chunk.first * config_.observer.value_bytes();
    if constexpr (Source::stored) {
      if (!source_.on_device) launch.source = upload_inputs(launch.numbering, chunk.buffer);
    }
    runtime_.fill(chunk.counts, 0, sizeof *chunk.counts);
    workers_.launch(launch, block_ + layout_.workspace, layout_.budget.workers);
  }

  Source upload_inputs(const Numbering& numbering, int buffer) {
    using I = typename Source::Ivp;
    std::vector<I> gathered(job_.partition.ranks > 1 ? numbering.rows : 0);
    for (std::uint64_t row = 0; row < gathered.size(); ++row)
      gathered[row] = source_.ivps[numbering.index(row)];
    char* target = block_ + layout_.inputs + buffer * layout_.input_bytes;
    runtime_.upload(target, gathered.empty() ? source_.ivps + numbering.first : gathered.data(),
                    numbering.rows * sizeof(I));
    return {reinterpret_cast<const I*>(target), numbering.rows, true, true};
  }

  /// The result may outlive this solver and the caller's stream, so it copies with a runtime of its own.
  void leave_on_device(Storage& storage, std::uint64_t failed) const {
    unsigned columns = 0;
    for (int c = 0; c < Column::count; ++c) columns |= layout_.each[c] > 0 ? 1U << c : 0;
    storage.on_device = std::make_unique<DeviceColumns>(
        failed, columns, [block = results_, layout = layout_, device = runtime_.device()](int c, char* to) {
          Runtime::fetch(device, to, block.get() + layout.offset[c],
                         layout.budget.chunk_rows * layout.each[c]);
        });
  }

  DeviceResources<Runtime>& device_;
  Runtime& runtime_;
  const Config& config_;
  const Source& source_;
  const Job& job_;
  Workers<Runtime, Config, Source> workers_;
  ChunkLayout layout_;
  char* block_ = nullptr;
  std::shared_ptr<char> results_;
};

}  // namespace odefuse::detail
