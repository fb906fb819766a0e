// The interpolant across a step, its slope, and the test of its defect. tableau.hpp gives its form.
#pragma once

#include "odefuse/control/norm.hpp"
#include "odefuse/state/lane_state.hpp"
#include "odefuse/system/mass_matrix.hpp"

namespace odefuse::detail {

template <class Method, int Stage>
struct DenseRow {
  template <int M>
  static constexpr double weight = Method::tableau.dense[Stage][M];
  static constexpr bool used = [] {
    bool found = false;
    for (const double entry : Method::tableau.dense[Stage]) found = found || entry != 0;
    return found;
  }();
};

/// The weight of a stage in a sum over the powers of x, each multiplied by `basis[m]`.
template <class Method, int Stage, class V, int DenseTerms>
ODEFUSE_DETAIL_INLINE V stage_weight(const Vec<V, DenseTerms>& basis) {
  V sum = 0;
  static_for<DenseTerms>([&](auto m) {
    constexpr auto weight =
        static_cast<RealOf<V>>(DenseRow<Method, Stage>::template weight<decltype(m)::value>);
    sum += RealOf<V>(weight) * basis[m.value];
  });
  return sum;
}

/// Calls `out(i, sum)` with each component of the sum over the stages `k` times `weight(stage)`.
template <class Method, class State, class Stages, class Weight, class Out>
ODEFUSE_DETAIL_INLINE void sum_dense(const Stages& k, Weight weight, Out out) {
  constexpr int stages = Method::stages;
  using S = std::remove_cvref_t<decltype(k(0, 0))>;
  Vec<ValueOf<S>, stages> weights;
  static_for<stages>([&](auto j) { weights[j.value] = weight(j); });
  each_own<State>([&](int i) {
    S sum = weights[0] * k(0, i);
    static_for<stages - 1>([&](auto j) {
      constexpr int stage = decltype(j)::value + 1;
      if constexpr (Method::template interpolates_with<stage>) sum += weights[stage] * k(stage, i);
    });
    out(i, sum);
  });
}

/// theta (1 - theta) x^m for each m.
template <int DenseTerms, class V>
ODEFUSE_DETAIL_INLINE Vec<V, DenseTerms> dense_basis(const V& theta) {
  Vec<V, DenseTerms> basis;
  basis[0] = theta * (1 - theta);
  each<DenseTerms - 1>([&](int m) { basis[m + 1] = basis[m] * (2 * theta - 1); });
  return basis;
}

/// The straight line from `y0` to `y1`, measured from the nearer end so that both ends are exact.
template <class S, class V>
ODEFUSE_DETAIL_INLINE S lerp(const S& y0, const S& y1, const V& theta) {
  const auto early = theta < RealOf<V>(0.5);
  return select(early, y0, y1) + select(early, theta, theta - 1) * (y1 - y0);
}

template <class Stepper, class State, class V>
ODEFUSE_DETAIL_INLINE void interpolate(const Stepper& step, const State& y0, const V& theta, State& y) {
  step.dense(dense_basis<Stepper::dense_terms>(theta),
             [&](int i, const auto& sum) { y[i] = lerp(y0[i], step.y_new[i], theta) + sum; });
  step.signs.clip(y);
}

/// The interpolant's derivative in time.
template <class Stepper, class State, class V>
ODEFUSE_DETAIL_INLINE void interpolate_slope(const Stepper& step, const State& y0, const V& theta, const V& h,
                                             State& slope) {
  const V x = 2 * theta - 1;
  Vec<V, Stepper::dense_terms> basis;
  V lower = 0;
  V power = 1;
  each<Stepper::dense_terms>([&](int m) {
    basis[m] = 2 * m * theta * (1 - theta) * lower - x * power;
    lower = power;
    power *= x;
  });
  const V inverse = 1 / h;
  step.dense(basis, [&](int i, const auto& sum) { slope[i] = (step.y_new[i] - y0[i] + sum) * inverse; });
}

/// Values of theta near the two peaks of an interpolant's defect.
inline constexpr double early_defect_point = 0.15;
inline constexpr double late_defect_point = 0.72;

/// The squared norm of how far the interpolant u is from the solution, judged by its defect f(t, u) - M u'. A
/// stiff method multiplies that by (M / (gamma h) - J)^-1. In a stiff or algebraic component this gives the
/// distance to the slow manifold, of which the step's own estimate knows nothing between its stages.
template <class Stepper, class System, class Tolerances, class Lanes, class V>
ODEFUSE_DETAIL_INLINE V interpolant_error(const Stepper& step, const System& system,
                                          const Tolerances& tolerances, const Lanes& lanes,
                                          const StepInterval<V>& interval, MaskOf<V> checked) {
  using T = RealOf<V>;
  V worst = 0;
  // No shorter step would remove the error with which an algebraic state starts, or a jump of its
  // derivatives.
  if constexpr (System::has_mass) checked = checked && !interval.is_sliver();
  if (!any(checked)) return worst;
  for (int point = 0; point < 2; ++point) {
    const V theta = point == 0 ? T(early_defect_point) : T(late_defect_point);
    typename Stepper::State y;
    typename Stepper::State slope;
    typename Stepper::State defect;
    interpolate(step, lanes.y, theta, y);
    interpolate_slope(step, lanes.y, theta, interval.h, slope);
    system.evaluate(checked, interval.at(theta), y, lanes.p, defect);
    detail::subtract_slope(system.mass, defect, slope);
    step.defect_to_error(system, defect);
    const V square = wrms_norm_squared(tolerances, y, step.y_new, [&](int i) { return defect[i]; });
    worst = max(worst, square) + nan_unless_finite(square);
  }
  count_where(checked, lanes.work.rhs_calls, 2);
  return select(checked, worst, T(0));
}

}  // namespace odefuse::detail
