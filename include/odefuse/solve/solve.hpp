// The entry points.
#pragma once

#include "odefuse/solve/plan.hpp"

namespace odefuse {

/// Solves dy/dt = f(t, y, p) for every trajectory, and returns a `Result`. Misuse throws
/// `std::invalid_argument` before any work; a trajectory that fails gets a status.
template <class F, Trajectories Range, Solver S, detail::SolveOption... Options>
[[nodiscard]] auto ensemble_solve(const F& f, const Range& trajectories, const S& solver,
                                  const Options&... options) {
  using I = detail::IvpOf<Range>;
  if constexpr (detail::check_arguments<I, F, Options...>()) {
    detail::Plan<I, F, S, Options...> plan(f, solver, options...);
    return plan.wrap(plan.solve(plan.task(trajectories, options...)));
  } else {
    return Result<detail::ScalarOf<I>, detail::IvpShape<I>::states>{};
  }
}

/// Solves one trajectory, with the bits that it would have in an ensemble with the same options, and returns
/// a `Solution`.
template <class F, detail::IsIvp I, Solver S, detail::SolveOption... Options>
[[nodiscard]] auto solve(const F& f, const I& ivp, const S& solver, const Options&... options) {
  return Solution(ensemble_solve(f, detail::OneTrajectory<I>{ivp}, solver, options...));
}

/// The memory that `ensemble_solve` would use with the same arguments, without solving.
template <class F, Trajectories Range, Solver S, detail::SolveOption... Options>
[[nodiscard]] MemoryPlan memory_plan(const F& f, const Range& trajectories, const S& solver,
                                     const Options&... options) {
  if constexpr (detail::check_arguments<detail::IvpOf<Range>, F, Options...>()) {
    detail::Plan<detail::IvpOf<Range>, F, S, Options...> plan(f, solver, options...);
    return plan.memory(plan.task(trajectories, options...));
  } else {
    return {};
  }
}

}  // namespace odefuse
