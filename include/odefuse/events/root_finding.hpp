// Finds the first root of the event conditions in a step.
#pragma once

#include "odefuse/events/screening.hpp"

namespace odefuse::detail {

/// Samples the conditions along the interpolant until one has crossed, and then narrows that bracket.
template <class Leg, class Conditions, class V>
class RootSearch {
  using T = RealOf<V>;
  using Mask = MaskOf<V>;
  using Values = Vec<V, Conditions::size>;
  using State = EventState<V, Conditions::size>;

  static constexpr double truncation = 0.02;  ///< the ITP method's kappa_1, for a bracket of one sample
  /// A root at which |g| is more than this fraction of its change over the bracket is a jump of g.
  static constexpr double continuous_below = 1e-3;

 public:
  Mask found;
  Mask non_finite;  ///< where a condition was
  V theta = 1;      ///< just past the first crossing, or the end of the step

  /// Where there is a root, `at_root` gets the very state that the conditions saw there. Interpolating again
  /// could round differently, and put it on the other side.
  template <class Lanes, class Stepper, class Vector>
  ODEFUSE_DETAIL_INLINE RootSearch(const Conditions& conditions, T samples, State& state, const Lanes& lanes,
                                   const Stepper& step, const StepInterval<V>& interval, const Mask& accepted,
                                   Vector& at_root)
      : found(no_lanes<V>()), non_finite(found) {
    const StepInterval<V> times = condition_interval(lanes.time, interval);
    // In theta, times 2 epsilon: half the spacing of the time since the last tstop.
    const V resolution = T(0.25) * abs((interval.t - lanes.time.last_tstop) / interval.h) + T(epsilon<T>);
    V width = 2;
    const V passed = pass_clear_samples<Leg>(conditions, samples, state, lanes, step, times, accepted);
    Mask pending = accepted && passed < samples;
    if (any(pending)) low_ = passed / samples;
    for (int iteration = 1; any(pending); ++iteration) {
      V next = min((passed + T(iteration)) / samples, T(1));
      if (any(found))
        assign_where(found, next, propose(conditions, state, theta - low_ > T(0.5) * width, samples));
      assign_where(found, width, theta - low_);
      decltype(lanes.y) y;
      interpolate(step, lanes.y, next, y);
      const Values values = evaluate_conditions<Leg>(conditions, pending, times.at(next), y, lanes.p);
      non_finite = non_finite || (pending && !all_finite(values));
      const Mask exact = narrow_bracket(conditions, state, pending && !non_finite, next, values);
      if (const Mask hit = pending && found && theta == next; any(hit)) assign_where(hit, at_root, y);
      const Mask closed = exact || theta - low_ <= T(2 * epsilon<T>) * max(theta, resolution);
      pending = pending && !non_finite && !(found && closed) && low_ < 1;
    }
    found = found && !non_finite;
    record_roots(conditions, state, accepted && !non_finite, interval.h);
  }

 private:
  /// Where a condition with the value `g` has crossed in a direction that fires it. Reaching zero counts.
  template <class Condition>
  ODEFUSE_DETAIL_INLINE static Mask crossed(const Condition& condition, const RootState<V>& root,
                                            const V& g) {
    const V value = g - root.offset;
    const auto ignored = static_cast<T>(condition.ignored_side());
    return root.side != ignored && (value * root.side < 0 || (value == 0 && root.value * root.side > 0));
  }

  /// Takes in the values at `next`. Returns the lanes that have hit their root exactly.
  ODEFUSE_DETAIL_INLINE Mask narrow_bracket(const Conditions& conditions, State& state, const Mask& active,
                                            const V& next, const Values& values) {
    Mask hit = no_lanes<V>();
    Mask exact = active && found;  // A sample may be a zero that follows an earlier root.
    each_item(conditions, [&](const auto& condition, auto e) {
      const Mask crossing = active && crossed(condition, state.roots[e.value], values[e.value]);
      hit = hit || crossing;
      exact = exact && (!crossing || values[e.value] == state.roots[e.value].offset);
    });
    const Mask clear = active && !hit;
    each<Values::size()>([&](int e) {
      RootState<V>& root = state.roots[e];
      assign_where(hit && !found, bracket_change_[e], abs(values[e] - root.value));
      assign_where(clear && values[e] * root.side > abs(root.offset), root.offset, 0);
      assign_where(clear, root.value, values[e] - root.offset);
      assign_where(clear && root.value != 0, root.on_root, 0);
      assign_where(clear, root.side, sign_or(root.value, root.side));
    });
    assign_where(hit, beyond_, values);
    assign_where(hit, theta, next);
    assign_where(clear, low_, next);
    found = found || hit;
    return hit && exact && next - low_ < T(root_epsilon<T>);
  }

  /// The earliest secant root, pushed toward the middle so that both ends of the bracket close in, as in
  /// Oliveira and Takahashi's ITP method. A bracket that did not halve is bisected.
  ODEFUSE_DETAIL_INLINE V propose(const Conditions& conditions, const State& state, const Mask& stalled,
                                  T samples) const {
    V fraction = 1;
    each_item(conditions, [&](const auto& condition, auto e) {
      const RootState<V>& root = state.roots[e.value];
      const V secant = root.value / (root.value - (beyond_[e.value] - root.offset));
      assign_where(crossed(condition, root, beyond_[e.value]), fraction,
                   min(fraction, select(secant > 0, secant, T(0.5))));
    });
    const V width = theta - low_;
    const V push = T(truncation) * samples * width + T(epsilon<T>) * theta / width;
    const V pushed = fraction + clamp(T(0.5) - fraction, -push, push);
    return low_ + width * select(stalled, T(0.5), pushed);
  }

  ODEFUSE_DETAIL_INLINE void record_roots(const Conditions& conditions, State& state, const Mask& accepted,
                                          const V& h) {
    V fired = 0;
    each_item(conditions, [&](const auto& condition, auto e) {
      RootState<V>& root = state.roots[e.value];
      const V value = beyond_[e.value] - root.offset;
      const Mask fires = found && crossed(condition, root, beyond_[e.value]);
      const Mask through_zero = fires && abs(value) <= T(continuous_below) * bracket_change_[e.value];
      count_where(fires, fired, 1 << e.value);
      assign_where(through_zero, root.on_root, 1);
      assign_where(found && !through_zero, root.side, sign_or(value, root.side));
      assign_where(found, root.value, value);
      assign_where(accepted, root.since, root.since + theta * abs(h));
    });
    assign_where(accepted, state.fired, fired);
  }

  V low_ = 0;
  Values beyond_{};          ///< the conditions at `theta`
  Values bracket_change_{};  ///< how far each moved between the two samples around the crossing
};

}  // namespace odefuse::detail
