// One trajectory, solved where the caller stands: in their own loop, thread or kernel.
#pragma once

#include <cstddef>

#include "odefuse/integrate/single_lane.hpp"
#include "odefuse/output/resumable.hpp"
#include "odefuse/solve/check_arguments.hpp"
#include "odefuse/solve/inline_setup.hpp"

#if defined(__CUDA_ARCH__)
#include "odefuse/cuda/callables.cuh"
#endif

namespace odefuse {

/// What `solve_inline` returns. After a failure `t` and `y` are the last good ones.
template <class T, int N>
struct EndState {
  Status status;                ///< how it ended
  T t;                          ///< the time that it reached
  Vec<T, N> y;                  ///< the state at `t`
  Stats<T> stats;               ///< the work done
  detail::RealOf<T> next_step;  ///< a `first_step` with which to go on; 0 if none is known

  /// Whether it reached t1 or was stopped by an event.
  ODEFUSE_HD bool ok() const { return detail::is_ok(status); }
};

namespace detail {

template <class I>
using EndStateOf = EndState<ScalarOf<I>, IvpShape<I>::states>;

template <class I>
ODEFUSE_DETAIL_INLINE EndStateOf<I> refused(const I& ivp) {
  return {Status::invalid_input, ivp.t0, ivp.y0, {.t_end = ivp.t0}, 0};
}

template <class Config, class I>
ODEFUSE_DETAIL_HOT EndStateOf<I> run_inline(const Config& config, const I& ivp, typename Config::T first_step,
                                            void* workspace) {
#if defined(__CUDA_ARCH__)
  if (false)
    MustHaveOdefuseHd<I>{}.check_all(config, Nothing{});  // NOLINT(readability-simplify-boolean-expr)
#endif
  using Lane = Batch<Config, typename Config::T>;
  Lane batch{};
  Driver<Config, Lane> driver(config, batch, 0);
  driver.initialise(0, 0, ivp, first_step);
  while (!driver.finished()) {
    step_single_lane(config, batch, Arena<1>{static_cast<char*>(workspace), 0},
                     [](unsigned /*running*/) { return true; });
    driver.handle_halt();
  }
  return {driver.info.status, driver.info.stats.t_end, batch.lanes.y, driver.info.stats,
          ResumableObserver::next_step(driver)};
}

inline constexpr std::size_t max_inline_stack_bytes = std::size_t{256} << 10;

template <class T, class Tree>
ODEFUSE_DETAIL_INLINE constexpr std::size_t constant_arena_bytes() {
  if constexpr (Tree::legs == 1) {
    return Tree::template Stepper<T, 1>::arena_bytes(decltype(Tree::System::plan)::entry_count());
  } else {
    return max(constant_arena_bytes<T, decltype(Tree::early)>(),
               constant_arena_bytes<T, decltype(Tree::late)>());
  }
}

template <class Integrator, class I>
ODEFUSE_DETAIL_INLINE EndStateOf<I> run_on_stack(const Integrator& integrator, const I& ivp) {
  constexpr std::size_t bytes = constant_arena_bytes<typename Integrator::T, typename Integrator::Solver>();
  static_assert(bytes <= max_inline_stack_bytes,
                "odefuse: the matrix of this system is too large for the stack; use "
                "prepare(...).inline_solver() with a workspace");
  alignas(16) char workspace[bytes + 1];
  return detail::run_inline(SolveConfig<Integrator, ResumableObserver>{integrator, {}}, ivp, 0,
                            bytes > 0 ? workspace : nullptr);
}

}  // namespace detail

/// Solves one trajectory in the calling thread, on the host or in a kernel, and returns its `EndState`. It
/// allocates nothing, throws nothing and waits for no other thread.
///
/// Arguments are those of `solve`, but options for saving, a backend or progress do not compile. A bad option
/// gives the status `invalid_input`, and `solve` with the same options says why.
template <class F, detail::IsIvp I, Solver S, detail::SolveOption... Options>
[[nodiscard]] ODEFUSE_HD detail::EndStateOf<I> solve_inline(const F& f, const I& ivp, const S& solver,
                                                            const Options&... options) {
  using namespace detail;
  constexpr bool fitting =
      (OfAnyKind<Options, Kind::Steps, Kind::Jumps, Kind::TimedAction, Kind::Event, Kind::EventLimits,
                 Kind::Signs, Kind::Lanes, Kind::Landing, Kind::StepLimits, Kind::Tolerances> &&
       ...);
  static_assert(fitting,
                "odefuse: solve_inline returns the end state where it is called, so it takes no option for "
                "saving, a backend or progress");
  if constexpr (fitting && check_arguments<I, F, Options...>()) {
    InlineSetup setup;
    const auto integrator = make_integrator<I>(f, solver, setup, options...);
    return setup.valid ? detail::run_on_stack(integrator, ivp) : refused(ivp);
  } else {
    return refused(ivp);
  }
}

}  // namespace odefuse
