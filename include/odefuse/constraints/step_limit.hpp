// The part that limits adaptive steps over parts of the span.
#pragma once

#include "odefuse/integrate/integrator.hpp"

namespace odefuse {

/// For `limit_step`: between two times, in either order, no step is longer than `max_step`.
struct StepLimit {
  double from;      ///< one end
  double to;        ///< the other
  double max_step;  ///< positive
};

namespace detail {

ODEFUSE_DETAIL_INLINE Vec<StepLimit, 1> step_limits(const StepLimit& limit) { return {limit}; }

template <int Count>
ODEFUSE_DETAIL_INLINE Vec<StepLimit, Count> step_limits(const Vec<StepLimit, Count>& limits) {
  return limits;
}

template <class T>
ODEFUSE_DETAIL_INLINE bool is_valid(const StepLimit& limit) {
  return !isnan(limit.from) && !isnan(limit.to) && static_cast<T>(limit.max_step) > 0;
}

/// In the direction of travel.
template <class V>
struct LimitedRange {
  V entry;
  V exit;
  V max_step;

  auto fields(auto visit) { return visit(entry, exit, max_step); }
};

template <class V, int Count>
struct LimitedRanges {
  Vec<LimitedRange<V>, Count> ranges;

  auto fields(auto visit) { return visit(ranges); }
};

/// `Limits` is a `Vec` of `Count`, or a `FunctorRef` of the `Ivp` that gives as many.
template <class Limits, int Count>
struct StepLimits : Part {
  template <class V>
  using States = StateList<LimitedRanges<V, Count>>;
  static constexpr bool bounds_steps = true;

  Limits limits;

  template <class Driver>
  ODEFUSE_DETAIL_INLINE void initialise(Driver& driver, [[maybe_unused]] const auto& ivp, bool& valid) const {
    if (!valid) return;
    Vec<StepLimit, Count> given;
    if constexpr (is_vec<Limits>) {
      given = limits;
    } else {
      given = detail::step_limits((*limits)(ivp));
    }
    auto& ranges = state_of<LimitedRanges<typename Driver::V, Count>>(driver.batch.states).ranges;
    each<Count>([&](int k) {
      const bool in_order = (given[k].from < given[k].to) == (driver.get(driver.lanes.time.direction) > 0);
      valid = valid && is_valid<typename Driver::T>(given[k]);
      driver.set(ranges[k].entry, in_order ? given[k].from : given[k].to);
      driver.set(ranges[k].exit, in_order ? given[k].to : given[k].from);
      driver.set(ranges[k].max_step, given[k].max_step);
    });
  }

  /// A step from before a range may go as far as its entry.
  template <class Leg, class V>
  ODEFUSE_DETAIL_INLINE void bound_step(const Leg& /*leg*/, [[maybe_unused]] auto& batch,
                                        const MaskOf<V>& /*active*/,
                                        [[maybe_unused]] StepBounds<V>& bounds) const {
    if constexpr (Leg::Controller::adaptive) {
      const TimeState<V>& time = batch.lanes.time;
      each<Count>([&](int k) {
        const LimitedRange<V>& range = state_of<LimitedRanges<V, Count>>(batch.states).ranges[k];
        assign_where(time.distance_to(range.exit) > 0, bounds.longest,
                     min(bounds.longest, max(time.distance_to(range.entry), range.max_step)));
      });
    }
  }
};

}  // namespace detail
}  // namespace odefuse
