// The slopes just before and just after an event. Their difference, times the derivatives of the event's
// time, is what the derivatives of the state gain there. The right-hand side may jump at the event, so each
// slope is taken a little to its own side.
#pragma once

#include "odefuse/steppers/step.hpp"

namespace odefuse::detail {

/// The right-hand side after a move from (t, y) along `slope`: forward if `side` is 1, and back if it is -1.
/// The move is a hundredth of the tolerance, which is far more than the rounding of the event's root.
template <class Leg, class Crew, class State, class V>
ODEFUSE_DETAIL_INLINE State slope_beside(const Leg& leg, Crew& lanes, const MaskOf<V>& active, const V& t,
                                         State y, const State& slope, RealOf<V> side) {
  using T = RealOf<V>;
  constexpr int N = State::size();
  const V elapsed = abs(t - lanes.origin);
  const V square_speed = scaled_square(leg.control, y, y, [&](int i) { return slope[i]; }, Parts<1>{});
  const V move =
      max(T(0.01) * min(leg.control.rtol * elapsed, 1 / sqrt(square_speed)), T(4 * epsilon<T>) * elapsed);
  const V toward = side * lanes.direction;
  each<N>([&](int i) { y[i].value += toward * move * slope[i].value; });
  const V time = clamp(t + toward * max(move, T(4 * epsilon<T>) * abs(t)), lanes.earliest, lanes.latest);
  State beside;
  leg.system.evaluate(active, time, y, lanes.p, beside);
  count_where(active, lanes.rhs_calls);
  assign_where(!(poison(values_of(beside)) == 0), beside, slope);
  return beside;
}

/// The slope with which a step reaches the state `y`, at the fraction `theta` of its length.
template <class Leg, class Crew, class Engine, class State, class V>
ODEFUSE_DETAIL_INLINE State slope_before_event(const Leg& leg, Crew& lanes, const Engine& step,
                                               const Clock<V>& clock, const MaskOf<V>& active, const V& theta,
                                               const State& y) {
  State slope;
  interpolate_slope(step, lanes.y, theta, clock.h, slope);
  if constexpr (!Leg::Scheme::stochastic) {
    // The interpolant of a step across a jump mixes the slopes of both sides. In stiff components it is still
    // the better of the two, as the right-hand side magnifies their errors.
    State defect = slope_beside(leg, lanes, active, clock.at(theta), y, slope, RealOf<V>(-1));
    each<State::size()>([&](int i) { defect[i] -= slope[i]; });
    if constexpr (Leg::Scheme::stiff) step.matrix.damp(leg.system, defect);
    each<State::size()>([&](int i) { slope[i] += defect[i]; });
  }
  return slope;
}

}  // namespace odefuse::detail
