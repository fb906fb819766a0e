// Tests how far the result of a step is from satisfying the algebraic equations. The step itself divides
// their residual by an earlier Jacobian, which may be far larger than that at its end, as where a diode turns
// off. If that has changed its sign, the step has gone over to another of their roots.
#pragma once

#include "odefuse/control/norm.hpp"
#include "odefuse/core/irregular.hpp"
#include "odefuse/system/iteration_matrix.hpp"

namespace odefuse::detail {

/// The relative change within which the Jacobian of the algebraic equations counts as constant.
inline constexpr double negligible_jacobian_change = 1e-3;

/// The lanes of `end` in which the algebraic rows of the Jacobian are not those in `matrix`. If they are,
/// (M / (gamma h) - J) x = e gives Q J x = -e for any e in those rows, whatever their units.
template <class Matrix, class System, class V, class State, class Tolerances>
ODEFUSE_DETAIL_INLINE MaskOf<V> find_nonlinear(const Matrix& matrix, const Point<System, V>& end,
                                               const State& f, const Tolerances& tolerances) {
  using T = RealOf<V>;
  const System& system = end.system;
  const auto e = [&](int i) { return system.mass.is_algebraic(i) ? 2 + irregular<T>(i) : T(0); };
  State x;
  each_own<State>([&](int i) { x[i] = Number<State>(e(i)); });
  matrix.template solve_parts<0, 1>(system, x);
  // The direction is one tolerance long, as the product may be a difference.
  const V scale =
      1 / sqrt(wrms_norm_squared(tolerances, end.y, end.y, [&](int i) { return x[i]; }, DualParts<1>{0}));
  Like<State, V> direction;
  each_own<State>([&](int i) { direction[i] = scale * value_of(x[i]); });
  jacobian_product(end, f, direction, x);
  system.mass.keep_algebraic(x);
  auto changed = no_lanes<V>();
  each_own<State>([&](int i) {
    const V expected = -scale * e(i);
    if (system.mass.is_algebraic(i))
      changed = changed || !(abs(value_of(x[i]) - expected) < T(negligible_jacobian_change) * abs(expected));
  });
  team_any<typename System::Team>(changed);
  return changed && end.active;
}

/// Raises `error` to the squared norm of the correction that the lanes of `end` need, or to infinity on
/// another root. `f` is the right-hand side there. `matrix` was factorised at `start`, and may be left with
/// the factors at `end`.
template <class Matrix, class System, class V, class State, class Tolerances, class Lanes>
ODEFUSE_DETAIL_INLINE void check_algebraic(Matrix& matrix, const Point<System, V>& start,
                                           const Point<System, V>& end, const State& f,
                                           const Tolerances& tolerances, const Lanes& lanes, V& error) {
  const System& system = end.system;
  if (const auto nonlinear = find_nonlinear(matrix, end, f, tolerances); any(nonlinear)) {
    const V instability = matrix.instability(system);
    // The other lanes get the factors that they have.
    const V t = select(nonlinear, end.t, start.t);
    State y = start.y;
    assign_where(nonlinear, y, end.y);
    const auto bad = nonlinear && matrix.factor(Point<System, V>{system, start.active, t, y, end.p},
                                                matrix.inv_gamma_h(), tolerances, lanes.own.pivots);
    count_where(nonlinear, lanes.work.factorisations);
    count_where(bad, lanes.own.pivots.failures);
    assign_where(bad || (nonlinear && matrix.instability(system) > instability), error, infinity<RealOf<V>>);
  }
  State correction = f;
  system.mass.keep_algebraic(correction);
  matrix.template solve_parts<0, 1>(system, correction);
  // In the tolerances of the next step, whose interpolant starts with this error.
  const V square =
      wrms_norm_squared(tolerances, end.y, end.y, [&](int i) { return correction[i]; }, DualParts<1>{0});
  assign_where(end.active && error <= 1 && !(square <= error), error, square);
}

}  // namespace odefuse::detail
