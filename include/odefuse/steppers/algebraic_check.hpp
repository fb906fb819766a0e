// Tests how far the result of a step is from satisfying the algebraic equations. The step itself divides
// their residual by an earlier Jacobian, which may be far larger than that at its end, as where a diode turns
// off. If that has changed its sign, the step has gone over to another of their roots.
#pragma once

#include "odefuse/control/norm.hpp"
#include "odefuse/system/iteration_matrix.hpp"

namespace odefuse::detail {

/// In tolerances. Above it, the estimate of two iterations gives way to a factorisation at the end.
inline constexpr double trusted_algebraic_error = 0.5;

/// Raises `step_error` to the squared norm of the correction that the lanes of `end` need, or to infinity on
/// another root. `matrix` was factorised at `start`, and `f` is the right-hand side at `end`.
template <class Matrix, class System, class V, class State, class Tolerances>
ODEFUSE_DETAIL_INLINE void check_algebraic(const Matrix& matrix, const Point<System, V>& start,
                                           const Point<System, V>& end, const State& f,
                                           const Tolerances& tolerances,
                                           const PivotHistoryOf<System, V>& history, V& step_error) {
  using T = RealOf<V>;
  constexpr DualParts<1> values{0};
  const System& system = end.system;
  const auto correction = [&](const Matrix& factors, State& x) {
    system.mass.keep_algebraic(x);
    factors.template solve_parts<0, 1>(system, x);
  };
  // In the tolerances of the next step, whose interpolant starts with this error.
  const auto square = [&](auto component) {
    return wrms_norm_squared(tolerances, end.y, end.y, component, values);
  };
  State first = f;
  correction(matrix, first);
  // Newton's next correction would be first + change, and the series that they begin has this sum.
  State change;
  jacobian_product(end, f, values_of(first), change);
  correction(matrix, change);
  V error = square([&](int i) {
    const V size = abs(value_of(first[i]));
    return typename State::value_type(max(size, size * size / (abs(value_of(change[i])) + T(tiny<T>))));
  });
  const auto diverges =
      square([&](int i) { return first[i] + change[i]; }) > square([&](int i) { return first[i]; });
  const auto doubtful =
      end.active && (diverges || !(error <= T(trusted_algebraic_error * trusted_algebraic_error)));
  if (any(doubtful)) {
    const V instability = matrix.instability(system);
    Matrix fresh = matrix.storage();
    call_noinline_alone<typename System::Team>([&] {
      const auto singular = fresh.factor(Point<System, V>{system, start.active, end.t, end.y, end.p},
                                         matrix.inv_gamma_h(), tolerances, history);
      each_own<State>([&](int i) { first[i] = f[i]; });
      correction(fresh, first);
      const auto turned = singular || fresh.instability(system) > instability;
      assign_where(doubtful, error, select(turned, infinity<T>, square([&](int i) { return first[i]; })));
      if (fresh.has_shared_factors()) fresh.factor(start, matrix.inv_gamma_h(), tolerances, history);
    });
  }
  assign_where(end.active && !(error <= step_error), step_error, error);
}

}  // namespace odefuse::detail
