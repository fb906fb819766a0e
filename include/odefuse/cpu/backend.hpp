// The CPU backend.
#pragma once

#include <memory>
#include <vector>

#include "odefuse/cpu/worker.hpp"
#include "odefuse/ensemble/session.hpp"
#include "odefuse/host/threads.hpp"

namespace odefuse {

/// Solves with SIMD lanes and threads. The default backend.
struct Cpu {
  using OptionKind = detail::Kind::Backend;

  int threads = 0;  ///< 0 for every core that the process may use
};

namespace detail {

template <>
class Session<Cpu> {
 public:
  static constexpr std::size_t reduction_bytes = std::size_t{32} << 20;

  explicit Session(const Cpu& cpu) : threads_(cpu.threads == 0 ? usable_cores() : cpu.threads) {
    if (cpu.threads < 0) refuse("threads = ", cpu.threads, " must be positive, or 0 for all usable cores");
  }

  /// The trajectories read a table where it is.
  static int memory_space(const Cpu& /*cpu*/) { return host_space; }
  static std::shared_ptr<const void> share(const Cpu& /*cpu*/, const void* data, std::size_t /*bytes*/) {
    return {std::shared_ptr<const void>(), data};
  }

  int host_threads() const { return threads_; }

  template <class X>
  ODEFUSE_DETAIL_COLD const X* operator()(const char* purpose, std::vector<X> array) {
    if (array.empty()) return nullptr;
    add_workspace(plan_, purpose, array.capacity() * sizeof(X));
    const auto kept = std::make_shared<const std::vector<X>>(std::move(array));
    arrays_.push_back(kept);
    return kept->data();
  }

  template <class X>
  static bool on_device(const char* subject, const Located<X>& range) {
    if (!on_host(range))
      refuse(subject, " in device memory, which the host cannot read; solve with Cuda{}, or use host memory");
    return false;
  }

  template <class F>
  static Held<F> hold(const F& f) {
    if (find_foreign_view(f, host_space))
      refuse("a functor holds a table view for a GPU; for this solve use table.view(Cpu{})");
    return Held<F>(f);
  }

  template <class Problem, class Source>
  ODEFUSE_DETAIL_COLD MemoryPlan plan(const Problem& problem, const Source& /*source*/,
                                      const Job& job) const {
    using Thread = Worker<Problem, Source>;
    const std::size_t threads = threads_for(job.rows, Thread::width);
    MemoryPlan plan = plan_;
    add_workspace(plan, "states in flight", threads * sizeof(Thread));
    add_workspace(plan, "stages and matrices", threads * arena_bytes<PackFor<Problem>, 1>(problem));
    return plan;
  }

  template <class Problem, class Source>
  ODEFUSE_DETAIL_COLD void run(Problem problem, const Source& source, const Job& job, Storage& storage,
                               Monitor& monitor) const {
    using Thread = Worker<Problem, Source>;
    if (job.rows == 0) return;
    require_memory(plan(problem, source, job).workspace_bytes, "the workspace", "use fewer threads");
    const int threads = threads_for(job.rows, Thread::width);
    problem.out = storage.output(job.share, job.first);
    if constexpr (Problem::path != PathKind::none) problem.out.grow_path = &grow_path;
    Dealer dealer(job.rows, threads);
    run_on_threads(threads, monitor.abandon, [&](int /*thread*/) {
      const Block arena = allocate_block(arena_bytes<PackFor<Problem>, 1>(problem));
      std::make_unique<Thread>(problem, source, dealer, arena.get())->run(monitor);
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
