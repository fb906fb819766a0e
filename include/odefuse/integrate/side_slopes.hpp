// The slopes just before and just after an event. Their difference, times the derivatives of the event's
// time, is what the derivatives of the state gain there. The right-hand side may jump at the event, so each
// slope is taken a little to its own side.
#pragma once

#include "odefuse/integrate/events.hpp"

namespace odefuse::detail {

/// The right-hand side the time `span` away from (t, y), or `slope` itself if that is not finite.
template <class System, class Batch, class State, class V>
ODEFUSE_DETAIL_INLINE State slope_beside(const System& system, Batch& lanes, const MaskOf<V>& active,
                                         const V& t, const State& y, const State& slope, const V& span) {
  State beside;
  system.evaluate(active, V(clamp(t + span, lanes.t_min, lanes.t_max)), moved_along(y, slope, span), lanes.p,
                  beside);
  count_where(active, lanes.rhs_calls);
  assign_where(!(nan_unless_finite(values_of(beside)) == 0), beside, slope);
  return beside;
}

/// The signed time that clears the rounding of a root at (t, y). Only the condition knows what it rounds, so
/// the way back from the root grows until a condition has changed its sign. It is 0 if none ever does.
template <int Index, class Config, class Batch, class State, class V>
ODEFUSE_DETAIL_INLINE V find_root_offset(const Config& config, const Batch& lanes, MaskOf<V> pending,
                                         const StepInterval<V>& interval, const V& theta, const State& y,
                                         const State& slope) {
  using T = RealOf<V>;
  const StepInterval<V> times = condition_interval(lanes, interval);
  const V elapsed = (interval.t - lanes.origin) + interval.h;
  ConditionValues<Config, V> at_root{};
  V root_offset = 0;
  for (T fraction = 0; fraction < 1 && any(pending); fraction = max(4 * fraction, epsilon<T>)) {
    const V span = fraction * elapsed;
    const auto values = evaluate_conditions<Index>(config, pending, times.at(theta - span / interval.h),
                                                   moved_along(y, slope, V(-span)), lanes.p);
    if (fraction == 0) at_root = values;
    auto passed = no_lanes<V>();
    each<Config::Conditions::size>([&](int e) {
      passed = passed || (values[e] > 0 && at_root[e] <= 0) || (values[e] < 0 && at_root[e] >= 0);
    });
    // Twice as far, as the right-hand side may round its own test differently.
    assign_where(pending && passed, root_offset, 2 * span);
    pending = pending && !passed;
  }
  return root_offset;
}

/// The slope with which a step reaches an event in the state `y`, at the fraction `theta` of its length.
template <int Index, class Config, class Leg, class Batch, class Stepper, class State, class V>
ODEFUSE_DETAIL_INLINE State slope_before_event([[maybe_unused]] const Config& config,
                                               [[maybe_unused]] const Leg& leg, Batch& lanes,
                                               const Stepper& step, const StepInterval<V>& interval,
                                               [[maybe_unused]] const MaskOf<V>& found, const V& theta,
                                               [[maybe_unused]] const State& y) {
  State slope;
  interpolate_slope(step, lanes.y, theta, interval.h, slope);
  if constexpr (!Leg::Scheme::stochastic) {
    const auto root_offset = [&] {
      return find_root_offset<Index>(config, lanes, found, interval, theta, y, slope);
    };
    // The interpolant of a step across a jump mixes the slopes of both sides. In stiff components it is still
    // the better of the two, as the right-hand side magnifies their errors.
    State defect = slope_beside(leg.system, lanes, found, interval.at(theta), y, slope, V(-root_offset()));
    each<State::size()>([&](int i) { defect[i] -= slope[i]; });
    if constexpr (Leg::Scheme::stiff) step.matrix.filter(leg.system, defect);
    each<State::size()>([&](int i) { slope[i] += defect[i]; });
    // A restart that is still on the old side has to leave it at this slope.
    assign_where(found, lanes.root_offset, root_offset());
  }
  return slope;
}

/// Makes `slope` the one with which the lanes `starting` leave their last event. Their state moves on by its
/// last bits, as steps that are sized for the derivatives may be too short to take it off the root.
template <class System, class Batch, class State, class V>
ODEFUSE_DETAIL_INLINE void leave_root(const System& system, Batch& lanes, const MaskOf<V>& starting,
                                      const V& t, State& slope) {
  const State beside = slope_beside(system, lanes, starting, t, lanes.y, slope, lanes.root_offset);
  each<State::size()>([&](int i) {
    V& y = lanes.y[i].value;
    const V most = RealOf<V>(2 * epsilon<RealOf<V>>) * abs(y);
    assign_where(starting && isfinite(slope[i].value), y,
                 y + clamp(lanes.root_offset * slope[i].value, -most, most));
  });
  slope = beside;
  assign_where(starting, lanes.root_offset, 0);
}

}  // namespace odefuse::detail
