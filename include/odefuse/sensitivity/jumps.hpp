// The sensitivity jump at an event, y_p(+) = y_p(-) + (f(-) - f(+)) dt*/dp, composed with the action.
// `TimeSensitivity` adds the two terms, and this part finds their slopes. The right-hand side may jump at
// the root, so each slope is taken a little to its own side.
#pragma once

#include "odefuse/events/events.hpp"

namespace odefuse::detail {

template <class V>
struct RootOffset {
  V span;  ///< a signed time that clears the rounding of the last root, until the lane restarts
  auto fields(auto visit) { return visit(span); }
};

template <class I, class... Each>
struct EventsWithJumps : Events<I, Each...> {
  using Base = Events<I, Each...>;
  using T = typename Base::T;
  template <class V>
  using States = UnionOf<typename Base::template States<V>, StateList<RootOffset<V>>>;

  ODEFUSE_DETAIL_INLINE void initialise(auto& driver, const I& ivp, bool& valid) const {
    Base::initialise(driver, ivp, valid);
    driver.set(driver.template state<RootOffset>().span, 0);
  }

  /// Makes `f` the slope f(-).
  template <class Leg, class Vector, class V>
  ODEFUSE_DETAIL_INLINE void shorten(const Leg& leg, auto& batch, const auto& step, StepEnd<V>& end,
                                     Vector& y, Vector& f) const {
    Base::shorten(leg, batch, step, end, y, f);
    if (!any(end.shortened)) return;
    Vector slope;
    interpolate_slope(step, batch.lanes.y, end.theta, end.interval.h, slope);
    if constexpr (Leg::Method::stochastic) {
      // The same increment goes on after the root, so it is no part of the jump.
      slope = moved_along(slope, step.noise, V(-1 / end.interval.h));
    } else {
      // The interpolant of a step across a jump mixes the slopes of both sides. In stiff components it is
      // still the better of the two, as the right-hand side magnifies their errors.
      const V back = -find_root_offset<Leg>(batch.lanes, end, y, slope);
      Vector defect =
          slope_beside(leg.system, batch.lanes, end.shortened, end.interval.at(end.theta), y, slope, back);
      each_own<Vector>([&](int i) { defect[i] -= slope[i]; });
      leg.system.mass.multiply(defect);
      if constexpr (Leg::Method::stiff) step.matrix.filter(leg.system, defect);
      each_own<Vector>([&](int i) { slope[i] += defect[i]; });
      // A restart that is still on the old side has to leave it at this slope.
      assign_where(end.shortened, state_of<RootOffset<V>>(batch.states).span,
                   find_root_offset<Leg>(batch.lanes, end, y, slope));
    }
    assign_where(end.shortened, f, slope);
  }

  /// Makes `f` the slope f(+). The state moves on by its last bits, as steps that are sized for the
  /// derivatives may be too short to take it off the root.
  template <class Leg, class Batch, class Vector, class V = typename Batch::V>
  ODEFUSE_DETAIL_INLINE void correct_start(const Leg& leg, Batch& batch, const MaskOf<V>& starting,
                                           Vector& f) const {
    auto& lanes = batch.lanes;
    V& offset = state_of<RootOffset<V>>(batch.states).span;
    const Vector beside =
        slope_beside(leg.system, lanes, starting, lanes.time.rhs_time(), lanes.y, f, offset);
    if (const MaskOf<V> moving = starting && offset != 0; any(moving)) nudge<Leg>(batch, moving, f, offset);
    f = beside;
    assign_where(starting, offset, 0);
  }

 private:
  /// Moves y by up to two roundings towards y + span slope. As t stands still, a condition may move either
  /// way. One that is at its root stays there, with a new residual, and no other may change its sign.
  template <class Leg, class Vector, class V>
  ODEFUSE_DETAIL_INLINE void nudge(auto& batch, MaskOf<V> active, const Vector& slope, const V& span) const {
    auto& lanes = batch.lanes;
    auto& roots = state_of<typename Base::template State<V>>(batch.states).roots;
    Vector nudged = lanes.y;
    each_own<Vector>([&](int i) {
      V& y = nudged[i].value;
      const V most = T(2 * epsilon<T>) * abs(y);
      assign_where(isfinite(slope[i].value), y, y + clamp(span * slope[i].value, -most, most));
    });
    const auto before = evaluate_conditions<Leg>(this->conditions, active, lanes.time.t, lanes.y, lanes.p);
    const auto after = evaluate_conditions<Leg>(this->conditions, active, lanes.time.t, nudged, lanes.p);
    each<Base::count>([&](int e) {
      active = active && (roots[e].at_root(before[e]) || sign_or(after[e], V(0)) == sign_or(before[e], V(0)));
    });
    each<Base::count>([&](int e) {
      const auto at_root = active && roots[e].at_root(before[e]);
      assign_where(at_root, roots[e].offset, after[e]);
      assign_where(at_root, roots[e].value, 0);
    });
    assign_where(active, lanes.y, nudged);
  }

  /// f(t + span, y + span slope), or `slope` itself if that is not finite.
  template <class Vector, class V>
  ODEFUSE_DETAIL_INLINE static Vector slope_beside(const auto& system, auto& lanes, const MaskOf<V>& active,
                                                   const V& t, const Vector& y, const Vector& slope,
                                                   const V& span) {
    Vector beside;
    system.evaluate_slope(active, V(clamp(t + span, lanes.time.t_min, lanes.time.t_max)),
                          moved_along(y, slope, span), lanes.p, slope, beside);
    count_where(active, lanes.work.rhs_calls);
    assign_where(!all_finite(values_of(beside)), beside, slope);
    return beside;
  }

  /// The rounding error of a condition is unknown, so the offset back from the root grows fourfold until a
  /// condition changes its sign. It is 0 if none ever does.
  template <class Leg, class Vector, class V>
  ODEFUSE_DETAIL_INLINE V find_root_offset(const auto& lanes, const StepEnd<V>& end, const Vector& y,
                                           const Vector& slope) const {
    const StepInterval<V> times = condition_interval(lanes.time, end.interval);
    const V elapsed = (times.t - lanes.time.last_tstop) + times.h;
    Vec<V, Base::count> at_root{};
    V offset = 0;
    MaskOf<V> pending = end.shortened;
    for (T fraction = 0; fraction < 1 && any(pending); fraction = max(4 * fraction, epsilon<T>)) {
      const V span = fraction * elapsed;
      const auto values =
          evaluate_conditions<Leg>(this->conditions, pending, times.at(end.theta - span / times.h),
                                   moved_along(y, slope, V(-span)), lanes.p);
      if (fraction == 0) at_root = values;
      auto passed = no_lanes<V>();
      each<Base::count>([&](int e) {
        passed = passed || (values[e] > 0 && at_root[e] <= 0) || (values[e] < 0 && at_root[e] >= 0);
      });
      // Twice as far, as the right-hand side may round its own test differently.
      assign_where(pending && passed, offset, 2 * span);
      pending = pending && !passed;
    }
    return offset;
  }
};

}  // namespace odefuse::detail
