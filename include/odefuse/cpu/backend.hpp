// The CPU backend.
#pragma once

#include <memory>
#include <vector>

#include "odefuse/backend/executor.hpp"
#include "odefuse/cpu/worker.hpp"
#include "odefuse/graph/kept_recording.hpp"
#include "odefuse/graph/legs.hpp"
#include "odefuse/host/threads.hpp"
#include "odefuse/output/cell_observer.hpp"

namespace odefuse {

/// The default backend, which solves with SIMD and threads. The solve throws `std::invalid_argument` for a
/// negative number of threads.
struct Cpu {
  using OptionKind = detail::Kind::Backend;

  int threads = 0;  ///< the most; 0 for every core within the affinity mask and the cgroup's quota
};

namespace detail {

enum class LaneCount : std::uint8_t { one, packed };

template <LaneCount Width>
class CpuExecutor {
  template <class Config>
  using Value = std::conditional_t<Width == LaneCount::one ||
                                       (Config::N * (derivatives_of<typename Config::Scalar> + 1) >
                                        max_numbers_in_packs),
                                   typename Config::T, PackFor<Config>>;

 public:
  static constexpr bool on_gpu = false;
  static constexpr int stride = 1;
  template <int States, Teamwork Wanted>
  using Team = Alone;
  static constexpr std::size_t reduction_bytes = std::size_t{32} << 20;

  explicit CpuExecutor(const Cpu& cpu) : threads_(cpu.threads) {
    if (cpu.threads < 0)
      throw_invalid_argument("threads = ", cpu.threads, " must be positive, or 0 for all usable cores");
  }

  /// The trajectories read a table where it is.
  static int memory_space(const Cpu& /*cpu*/) { return host_space; }
  static std::shared_ptr<const void> upload_table(const Cpu& /*cpu*/, const void* data,
                                                  std::size_t /*bytes*/) {
    return {std::shared_ptr<const void>(), data};
  }

  /// The core count is queried on first use, as that costs as much as a small solve.
  int host_threads() { return threads_ == 0 ? threads_ = usable_cores() : threads_; }

  /// Starts the threads now, and has each run make room for all of them.
  void keep() { pool_.keep(host_threads() - 1); }

  template <class X>
  ODEFUSE_DETAIL_COLD const X* upload(const char* purpose, std::vector<X> array) {
    if (array.empty()) return nullptr;
    const auto kept = std::make_shared<const std::vector<X>>(std::move(array));
    own(purpose, kept, kept->capacity() * sizeof(X));
    return kept->data();
  }

  template <class X>
  static void download(std::vector<X>& array, const X* uploaded) {
    std::copy_n(uploaded, array.size(), array.begin());
  }

  template <class T, int N, int P, class F>
  static Recording<T> graph_of(const F& f) {
    return {Int<N>{}, Int<P>{}, f};
  }

  template <class T, int N, int P, class F>
  static bool reads_plainly(const F& f, const Recording<T>& /*recording*/, const void* block) {
    PlainReads::current() = {block, false};
    (void)graph_of<T, N, P>(f);
    return PlainReads::current().seen;
  }

  template <class T, int N, int P, class Team, class F>
  RecordedPlan<T, 1> record(const F& f, const AnalysisRequest& request) {
    const auto kept = std::make_shared<KeptRecording<T, N>>(request, AnalysisTuning::max_program_cost);
    const Analysis<T>& analysis = kept->template update<P>(f);
    own("the recorded right-hand side", kept, analysis.bytes());
    return plan_in_place(analysis, kept.get());
  }

  template <class System>
  static void record_again(System& system, Occasion occasion) {
    auto* kept = static_cast<KeptRecording<typename System::T, System::N>*>(system.plan.keeper);
    // Dual numbers are always current, and each recording that gives up may leak what the function holds.
    if (occasion != Occasion::solve && !kept->has_graph()) return;
    system.plan = plan_in_place(kept->template update<System::P>(*system.f), kept);
  }

  template <class X>
  static bool on_device(const char* subject, const Located<X>& range) {
    if (!on_host(range))
      throw_invalid_argument(
          subject, " in device memory, which the host cannot read; solve with Cuda{}, or use host memory");
    return false;
  }

  template <class F>
  static FunctorRef<F> hold(const F& f) {
    if (find_foreign_view(f, host_space))
      throw_invalid_argument("a functor holds a table view for a GPU; for this solve use table.view(Cpu{})");
    return FunctorRef<F>(f);
  }

  template <class Config, class Source>
  ODEFUSE_DETAIL_COLD MemoryPlan plan(const Config& config, const Source& /*source*/, const Job& job) {
    const std::size_t threads = threads_for(job.rows, lanes_of<Value<Config>>);
    const ThreadLayout layout = lay_out<Source>(config, job.rows);
    MemoryPlan plan = plan_;
    add_workspace(plan, "states in flight", threads * layout.worker);
    add_workspace(plan, "stages and matrices", threads * (layout.arena + layout.slots));
    add_workspace(plan, "checkpoints", threads * layout.checkpoints);
    return plan;
  }

  template <class Config, class Source>
  ODEFUSE_DETAIL_COLD void run(Config config, const Source& source, const Job& job, Storage& storage,
                               Monitor& monitor) {
    config.observer.out = storage.columns();
    if constexpr (Config::Output::path != PathKind::none) config.observer.out.grow_path = &grow_path;
    if (job.rows > 0) run_workers(config, source, job, monitor);
  }

  /// The CPU has no queue, so the work is done when this returns.
  template <class Integrator, class I>
  void advance(const Integrator& integrator, CellSource<I> source, bool /*asynchronous*/) {
    int position = 0;
    source.cells.each_given([&](const char* subject, const auto& array, bool /*is_input*/) {
      require_readable(subject, array.data, readable_regions_[position++]);
    });
    // An exception from a functor leaves these, in the cells that have not moved.
    for (std::uint64_t cell = 0; cell < source.count; ++cell) source.cells.status(cell) = Status::not_run;
    unsigned long long failures = 0;
    const SolveConfig<Integrator, CellObserver<Integrator, true>> config{integrator,
                                                                         {{}, source.cells, &failures}};
    Monitor monitor({}, source.count);
    run_workers(config, source, {source.count}, monitor);
    failed_cells_ += failures;
  }

  /// The number of cells that have failed since the last call of this.
  std::uint64_t wait() { return std::exchange(failed_cells_, 0); }

 private:
  ODEFUSE_DETAIL_COLD void own(const char* purpose, std::shared_ptr<const void> object, std::size_t bytes) {
    add_workspace(plan_, purpose, bytes);
    owned_.push_back(std::move(object));
  }

  template <class T>
  static RecordedPlan<T, 1> plan_in_place(const Analysis<T>& analysis, void* keeper) {
    auto plan = analysis.template plan<RecordedPlan<T, 1>>(plan_of(*analysis.lu, in_place), in_place);
    plan.keeper = keeper;
    return plan;
  }

  /// Asking costs a system call, and a GPU's memory is mapped in regions of at least 2 MB.
  template <class X>
  static void require_readable(const char* subject, X* data, std::uintptr_t& known_region) {
    const std::uintptr_t region = reinterpret_cast<std::uintptr_t>(data) / (2U << 20) + 1;
    if (region != known_region) on_device(subject, Located<X>{data, 1, false});
    known_region = region;
  }

  /// A pack costs the same however many of its lanes are in use.
  int threads_for(std::uint64_t rows, int width) {
    const std::uint64_t packs = (rows + width - 1) / width;
    return static_cast<int>(packs <= 1 ? packs : std::min<std::uint64_t>(host_threads(), packs));
  }

  /// The most trajectories that a thread holds at once.
  template <class Config>
  static int in_flight(std::uint64_t rows) {
    return static_cast<int>(std::min<std::uint64_t>(rows, Config::packs * lanes_of<Value<Config>>));
  }

  /// The bytes of one thread's workspace, in the order in which they lie.
  struct ThreadLayout {
    std::size_t worker;
    std::size_t arena;
    std::size_t slots;
    std::size_t checkpoints;
  };

  template <class Source, class Config>
  static ThreadLayout lay_out(const Config& config, std::uint64_t rows) {
    using V = Value<Config>;
    return {whole_lines(sizeof(Worker<Config, Source, V>)), whole_lines(arena_bytes<V, 1>(config.solver)),
            whole_lines(slot_bytes<V>(config.solver)),
            workspace_bytes<V>(config.observer, in_flight<Config>(rows))};
  }

  ODEFUSE_DETAIL_COLD void reserve(std::size_t bytes) {
    if (bytes <= workspace_bytes_) return;
    workspace_.reset();
    workspace_bytes_ = 0;
    require_memory(bytes, "the workspace", "use fewer threads or, for a gradient, smaller Checkpoints");
    workspace_ = allocate_block(bytes);
    workspace_bytes_ = bytes;
  }

  template <class Config, class Source>
  void run_workers(const Config& config, const Source& source, const Numbering& numbering, Monitor& monitor) {
    using Thread = Worker<Config, Source, Value<Config>>;
    static_assert(std::is_trivially_destructible_v<Thread>);
    const int threads = std::max(threads_for(numbering.rows, Thread::width), 1);
    const ThreadLayout layout = lay_out<Source>(config, numbering.rows);
    const std::size_t before_slots = layout.worker + layout.arena;
    const std::size_t before_own = before_slots + layout.slots;
    const std::size_t each = before_own + layout.checkpoints;
    const int held = in_flight<Config>(numbering.rows);
    reserve(each * (pool_.kept() ? threads_ : threads));
    WorkQueue queue(numbering.rows, threads);
    Recruiter recruiter(pool_, queue, threads - 1);
    pool_.run(monitor.abandon, [&](int thread) {
      char* memory = workspace_.get() + each * thread;
      constexpr bool copied = has_recorded_leg<typename Config::Solver>() || Config::packs > Config::legs;
      std::conditional_t<copied, Config, const Config&> mine = config;
      give_workspace<Value<Config>>(mine.observer, memory + before_own, 1, held);
      mine.observer.template clear_workspace<Value<Config>>();
      give_slots<Value<Config>>(mine.solver, memory + before_slots, 1);
      clear_slots<Value<Config>, 1, Config::P>(mine.solver);
      (new (memory) Thread(mine, source, numbering, queue, memory + layout.worker))
          ->run(monitor, thread == 0 && threads > 1 ? &recruiter : nullptr);
      mine.observer.template leave_workspace<Value<Config>>();
    });
  }

  int threads_;
  MemoryPlan plan_;
  std::vector<std::shared_ptr<const void>> owned_;
  Block workspace_;
  std::size_t workspace_bytes_ = 0;
  std::uint64_t failed_cells_ = 0;
  std::uintptr_t readable_regions_[most_cell_arrays] = {};
  ThreadPool pool_;
};

template <>
class Executor<Cpu> : public CpuExecutor<LaneCount::packed> {
 public:
  using CpuExecutor::CpuExecutor;
};

}  // namespace detail
}  // namespace odefuse
