// The CPU backend.
#pragma once

#include <memory>
#include <vector>

#include "odefuse/backend/executor.hpp"
#include "odefuse/cpu/worker.hpp"
#include "odefuse/host/threads.hpp"

namespace odefuse {

/// Solves with SIMD lanes and threads. The default backend.
struct Cpu {
  using OptionKind = detail::Kind::Backend;

  int threads = 0;  ///< 0 for every core that the process may use
};

namespace detail {

template <>
class Executor<Cpu> {
 public:
  static constexpr std::size_t reduction_bytes = std::size_t{32} << 20;

  explicit Executor(const Cpu& cpu) : threads_(cpu.threads == 0 ? usable_cores() : cpu.threads) {
    if (cpu.threads < 0)
      throw_invalid_argument("threads = ", cpu.threads, " must be positive, or 0 for all usable cores");
  }

  /// The trajectories read a table where it is.
  static int memory_space(const Cpu& /*cpu*/) { return host_space; }
  static std::shared_ptr<const void> upload_table(const Cpu& /*cpu*/, const void* data,
                                                  std::size_t /*bytes*/) {
    return {std::shared_ptr<const void>(), data};
  }

  int host_threads() const { return threads_; }

  template <class X>
  ODEFUSE_DETAIL_COLD const X* upload(const char* purpose, std::vector<X> array) {
    if (array.empty()) return nullptr;
    add_workspace(plan_, purpose, array.capacity() * sizeof(X));
    const auto kept = std::make_shared<const std::vector<X>>(std::move(array));
    arrays_.push_back(kept);
    return kept->data();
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
  ODEFUSE_DETAIL_COLD MemoryPlan plan(const Config& config, const Source& /*source*/, const Job& job) const {
    using Thread = Worker<Config, Source>;
    const std::size_t threads = threads_for(job.rows, Thread::width);
    MemoryPlan plan = plan_;
    add_workspace(plan, "states in flight", threads * sizeof(Thread));
    add_workspace(plan, "stages and matrices", threads * arena_bytes<PackFor<Config>, 1>(config.solver));
    return plan;
  }

  template <class Config, class Source>
  ODEFUSE_DETAIL_COLD void run(Config config, const Source& source, const Job& job, Storage& storage,
                               Monitor& monitor) const {
    using Thread = Worker<Config, Source>;
    if (job.rows == 0) return;
    require_memory(plan(config, source, job).workspace_bytes, "the workspace", "use fewer threads");
    const int threads = threads_for(job.rows, Thread::width);
    config.observer.out = storage.columns();
    if constexpr (Config::Output::path != PathKind::none) config.observer.out.grow_path = &grow_path;
    WorkQueue queue(job.rows, threads);
    run_on_threads(threads, monitor.abandon, [&](int /*thread*/) {
      const Block arena = allocate_block(arena_bytes<PackFor<Config>, 1>(config.solver));
      std::make_unique<Thread>(config, source, job, queue, arena.get())->run(monitor);
    });
  }

 private:
  /// A pack costs the same however many of its lanes are in use.
  int threads_for(std::uint64_t rows, int width) const {
    return static_cast<int>(std::min<std::uint64_t>(threads_, (rows + width - 1) / width));
  }

  int threads_;
  MemoryPlan plan_;
  std::vector<std::shared_ptr<const void>> arrays_;
};

}  // namespace detail
}  // namespace odefuse
