// The entry points.
#pragma once

#include "odefuse/solve/plan.hpp"

namespace odefuse {

/// Solves dy/dt = f(t, y, p) for every trajectory. One that fails gets a `Status`, and throws nothing.
/// @param f the right-hand side, callable as `f(t, y, p, dy) const`. It may be wrapped by `with_jacobian`,
/// `with_sparse_jacobian`, `with_dense_jacobian`, `with_mass_matrix` or `sde`.
/// @param trajectories a contiguous range of `Ivp<T, N, P>`, a `thrust::device_vector` of them, or `generate`
/// @param solver a method such as `Tsit5`, a `leg`, or a switch such as `switch_at`
/// @param options in any order, and one of each kind but for `event` and `action_at`. The defaults are
/// `Adaptive{}`, `save_final` and `Cpu{}`.
/// @return a `Result<T, N, M>`, where `M` is `N` unless `save_components` or `save_values` is given
/// @throws std::invalid_argument before any work, for a bad option, for data that the backend cannot read, or
/// if the output does not fit in memory
/// @throws std::runtime_error if there is no GPU for `Cuda`, or a CUDA call fails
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

/// Solves one trajectory, with the bits that it would have in an ensemble with the same options. Arguments
/// and errors are those of `ensemble_solve`. See also `one_lane`.
/// @return a `Solution<T, N, M>`
template <class F, detail::IsIvp I, Solver S, detail::SolveOption... Options>
[[nodiscard]] auto solve(const F& f, const I& ivp, const S& solver, const Options&... options) {
  return Solution(ensemble_solve(f, detail::OneTrajectory<I>{ivp}, solver, options...));
}

/// The memory that `ensemble_solve` would use with the same arguments, without solving. It throws as that
/// would for a bad option.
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
