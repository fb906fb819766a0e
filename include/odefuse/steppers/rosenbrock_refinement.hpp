// Iterative refinement of a whole Rosenbrock step. Where gamma h |J| is huge, the LU rounds away part of
// I / (gamma h), and linear invariants drift by epsilon gamma h |J| |y1 - y0| a step. Newton's iteration
// would correct that, and a Rosenbrock method has none. The weights b of the untransformed method give
//   M (y1 - y0) = h sum b[i] (f[i] + h d[i] df/dt) + h J sum b[i] k[i],
// whose residual is free of that rounding if the product with J comes from the right-hand side itself.
#pragma once

#include "odefuse/steppers/derive_coefficients.hpp"
#include "odefuse/steppers/rosenbrock_rows.hpp"
#include "odefuse/steppers/step.hpp"
#include "odefuse/system/iteration_matrix.hpp"

namespace odefuse::detail {

struct RefinementTuning {
  static constexpr double notable_drift = 0.1;  ///< in atols, as the states that it enters may decay to that
  static constexpr double least_magnification = 100;  ///< of the state's own rounding
};

/// The weights of the untransformed method.
template <class Method>
struct ClassicalRow {
  static constexpr int count = Method::stages;
  static constexpr auto form = classical_form(Method::tableau);
  template <int J>
  static constexpr double weight = form.b[J];
  static constexpr double time_weight = [] {
    double sum = 0;
    for (int j = 0; j < count; ++j) sum += form.b[j] * Method::tableau.d[j];
    return sum;
  }();
};

/// The lanes in which the drift matters.
template <class Matrix, class System, class State, class Tolerances,
          class V = ValueOf<typename State::value_type>>
ODEFUSE_DETAIL_INLINE MaskOf<V> needs_refinement(const Matrix& matrix, const System& system,
                                                 const Tolerances& tolerances, const State& y0,
                                                 const State& y1) {
  using T = RealOf<V>;
  using Tuning = RefinementTuning;
  std::conditional_t<simd_across_components<V>, BitsOf<T>, MaskOf<V>> found = no_lanes<V>();
  matrix.each_inverse_pivot(system, [&](int i, const V& inverse) {
    const V harmless = max(T(Tuning::notable_drift / double{epsilon<T>}) * tolerances.atol(i),
                           T(Tuning::least_magnification) * abs(value_of(y0[i])));
    V share = abs(inverse * matrix.inv_gamma_h());  // of M / (gamma h) in the pivot
    if constexpr (System::has_mass)
      share *= system.mass.diagonal(i) == 0 ? infinity<T> : abs(system.mass.diagonal(i));
    const auto exceeds = [&] { return abs(value_of(y1[i]) - value_of(y0[i])) > harmless * share; };
    if constexpr (simd_across_components<V>) {
      found |= exceeds() ? 1U : 0U;
    } else {
      found = found || exceeds();
    }
  });
  auto drifts = static_cast<MaskOf<V>>(found);
  team_any<TeamOf<State>>(drifts);
  return drifts;
}

/// Sets `sum` to the correction to the values of y1. `Result` is the row that gives y1 - y0.
template <class Method, class Result, class System, class V, class Matrix, class Stages, class State>
ODEFUSE_DETAIL_INLINE void find_refinement(const Point<System, V>& at, const State& f,
                                           const StepInterval<V>& interval, const Matrix& matrix,
                                           const Stages& k, State& sum) {
  using T = RealOf<V>;
  using Row = ClassicalRow<Method>;
  each_own<State>([&](int i) { sum[i] = combine<Row>(k, i); });
  call_noinline_if<!System::small>([&] { multiply_by_jacobian(at, f, sum); });
  call_noinline_if<!System::small>([&] {
    State rate;
    time_derivative(at, f, interval, rate);
    each_own<State>([&](int i) { sum[i] += T(Row::time_weight) * interval.h * rate[i]; });
  });
  // A loop, so that there is one copy of the right-hand side.
  for (int stage = 0; stage < Method::stages; ++stage) {
    State y{};
    State slope;
    T fraction = 0;
    T weight = 0;
    bool at_start = false;
    static_for<Method::stages>([&](auto j) {
      constexpr int I = decltype(j)::value;
      if (stage != I) return;
      each_own<State>([&](int i) { y[i] = at.y[i] + combine<StageRow<Method, I>>(k, i); });
      at_start = is_at_start<Method, I>;
      fraction = T(node<Method, I>);
      weight = T(Row::template weight<I>);
    });
    // The step used `f`, which is from before the last correction. A new value would feed that back.
    if (at_start)
      slope = f;
    else
      at.system.evaluate(at.active, interval.at(fraction), y, at.p, slope);
    each_own<State>([&](int i) { sum[i] += weight * slope[i]; });
  }
  each_own<State>([&](int i) { sum[i] *= interval.h; });
  at.system.mass.add_product(sum, [&](int i) { return -combine<Result>(k, i); });
  matrix.filter(at.system, sum);
}

}  // namespace odefuse::detail
