// Takes a user's action on one trajectory.
#pragma once

#include "odefuse/integrate/integrator.hpp"

namespace odefuse::detail {

/// An action that leaves a state that is not finite has no effect, and finishes the trajectory.
template <class Driver, class Action>
ODEFUSE_DETAIL_INLINE void take_action(Driver& driver, const FunctorRef<Action>& action,
                                       const typename Driver::Scalar& time) {
  driver.config.each_part([&](const auto& part) { part.before_action(driver, &action); });
  auto y = lane_of(driver.lanes.y, driver.lane);
  const auto p = lane_of(driver.lanes.p, driver.lane);
  change_whole(y, [&](auto& all) { (*action)(time, all, p); });
  if (!all_finite(y)) return driver.finish(Status::non_finite, time);
  set_lane(driver.lanes.y, driver.lane, y);
  driver.config.each_part([&](const auto& part) { part.after_action(driver); });
  if (!driver.config.observer.on_action(driver)) driver.finish(Status::log_full, time);
}

}  // namespace odefuse::detail
