// Passes over the samples of a step at which no condition fires, which in most steps is all of them.
//
// The loop has the interpolant's coefficients ready, and is unrolled over the states. The compiler then drops
// the states and derivatives that no condition reads.
#pragma once

#include "odefuse/events/conditions.hpp"
#include "odefuse/steppers/step.hpp"

namespace odefuse::detail {

inline constexpr int least_screened_samples = 4;  ///< the coefficients cost about as much as three samples
/// The most states and derivatives in all. It bounds the code, and the stack for the coefficients.
inline constexpr int most_screened_numbers = compiling_for_gpu ? small_size : 640;

/// A step's interpolant, in a form that is quick to evaluate many times.
template <class Stepper, class State>
class SampledInterpolant {
  using S = typename State::value_type;
  using V = ValueOf<S>;
  static constexpr int terms = Stepper::dense_terms;

 public:
  ODEFUSE_DETAIL_INLINE SampledInterpolant(const Stepper& step, const State& y0) : step_(step), y0_(y0) {
    static_for<terms>([&](auto m) {
      Vec<V, terms> basis{};
      basis[m.value] = 1;
      step.dense(basis, [&](int i, const auto& sum) { coefficients_[m.value][i] = sum; });
    });
  }

  ODEFUSE_DETAIL_INLINE void at(const V& theta, State& y) const {
    const V x = 2 * theta - 1;
    each<State::size(), (simd_across_components<S> ? small_size : most_screened_numbers)>([&](int i) {
      S sum = coefficients_[terms - 1][i];
      each<terms - 1>([&](int m) { sum = x * sum + coefficients_[terms - 2 - m][i]; });
      y[i] = lerp(y0_[i], step_.y_new[i], theta) + V(theta * (1 - theta)) * sum;
      dual_part(y[i], 0) = step_.signs.clipped(i, value_of(y[i]));
    });
  }

 private:
  const Stepper& step_;
  const State& y0_;
  Vec<State, terms> coefficients_;
};

/// Moves the conditions of the `active` lanes on from sample to sample, for as long as each is finite,
/// further from zero than its offset, and has not crossed in a direction that fires it. Returns the number of
/// samples passed.
template <class Leg, class Conditions, class V, class Lanes, class Stepper>
ODEFUSE_DETAIL_INLINE V pass_clear_samples(const Conditions& conditions, RealOf<V> samples,
                                           EventState<V, Conditions::size>& state, const Lanes& lanes,
                                           const Stepper& step, const StepInterval<V>& times,
                                           MaskOf<V> active) {
  using T = RealOf<V>;
  using State = decltype(lanes.y);
  V passed = 0;
  constexpr int numbers = State::size() * (derivatives_of<typename State::value_type> + 1);
  if constexpr (!is_team<TeamOf<State>> && numbers <= most_screened_numbers) {
    if (samples < least_screened_samples) return passed;
    const SampledInterpolant<Stepper, State> interpolant(step, lanes.y);
    Vec<V, Conditions::size> sides;
    Vec<V, Conditions::size> last{};
    each<Conditions::size>([&](int e) { sides[e] = state.roots[e].side; });
    ODEFUSE_DETAIL_ROLLED
    for (int sample = 1; T(sample) <= samples && any(active); ++sample) {
      const V theta = T(sample) / samples;
      State y;
      interpolant.at(theta, y);
      const auto values = evaluate_conditions<Leg>(conditions, active, times.at(theta), y, lanes.p);
      each_item(conditions, [&](const auto& condition, auto e) {
        const V& g = values[e.value];
        active = active && abs(g) > abs(state.roots[e.value].offset) && abs(g) < infinity<T> &&
                 (g * sides[e.value] > 0 || sides[e.value] == static_cast<T>(condition.ignored_side()));
        sides[e.value] = select(g > 0, V(1), V(-1));
      });
      assign_where(active, last, values);
      count_where(active, passed);
    }
    each<Conditions::size>([&](int e) {
      RootState<V>& root = state.roots[e];
      assign_where(passed > 0, root.value, last[e]);
      assign_where(passed > 0, root.side, sign_or(last[e], root.side));
      assign_where(passed > 0, root.offset, 0);
      assign_where(passed > 0, root.on_root, 0);
    });
  }
  return passed;
}

}  // namespace odefuse::detail
