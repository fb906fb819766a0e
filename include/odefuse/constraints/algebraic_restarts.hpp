// The part that has a differential-algebraic system start again, which makes its state consistent, in two
// places where an ODE does not: after an action with which it ends, and on a row of a table, which may jump.
#pragma once

#include "odefuse/integrate/integrator.hpp"

namespace odefuse::detail {

template <class S>
struct AlgebraicRestarts : Part {
  struct Pending {
    bool acted;   ///< since the lane last started
    bool landed;  ///< in the last step
    bool ending;  ///< with the status and the time below, as soon as it has started
    Status status;
    S time;
  };
  template <class V>
  struct State {
    PerLane<Pending, V> pending;
    auto fields(auto visit) { return visit(pending); }
  };
  template <class V>
  using States = StateList<State<V>>;

  ODEFUSE_DETAIL_INLINE void initialise(auto& driver, const auto& /*ivp*/, bool& /*valid*/) const {
    pending_of(driver) = {};
  }

  ODEFUSE_DETAIL_INLINE void after_action(auto& driver) const { pending_of(driver).acted = true; }

  ODEFUSE_DETAIL_INLINE void start_from(auto& driver, const S& /*time*/) const {
    pending_of(driver).acted = pending_of(driver).landed = false;
  }

  ODEFUSE_DETAIL_INLINE void review_finish(auto& driver) const {
    Pending& pending = pending_of(driver);
    if (!is_ok(driver.info.status)) return;
    if (pending.ending) {
      driver.halt_at(pending.time);
      driver.finish(pending.status, pending.time);
    } else if (pending.acted) {
      pending = {false, false, true, driver.info.status, driver.info.stats.t_end};
      driver.restart(pending.time, false);
    }
  }

  template <class Batch, class V = typename Batch::V>
  ODEFUSE_DETAIL_INLINE void after_start(const auto& /*leg*/, Batch& batch, const MaskOf<V>& starting,
                                         const auto& /*start*/) const {
    each_lane(starting && batch.lanes.phase < Phase::ended, [&](int lane) {
      if (state_of<State<V>>(batch.states).pending[lane].ending)
        set_lane(batch.lanes.phase, lane, Phase::ended_with(Status::success));
    });
  }

  template <class Leg, class V>
  ODEFUSE_DETAIL_INLINE void after_step([[maybe_unused]] const Leg& leg, [[maybe_unused]] auto& batch,
                                        const auto& /*step*/, [[maybe_unused]] const StepEnd<V>& end) const {
    if constexpr (Leg::System::has_mass) {
      if (leg.system.mass.algebraic_count == 0) return;
      const MaskOf<V> landed = end.accepted && end.landed;
      each_lane(landed, [&](int lane) { state_of<State<V>>(batch.states).pending[lane].landed = true; });
      batch.lanes.set_phase(landed && batch.lanes.phase == Phase::running, Phase::paused);
    }
  }

  ODEFUSE_DETAIL_INLINE void review(auto& driver) const {
    if (!pending_of(driver).landed) return;
    pending_of(driver).landed = false;
    auto& time = driver.lanes.time;
    const auto direction = driver.get(time.direction);
    driver.set(direction > 0 ? time.t_min : time.t_max, just_beyond(driver.now(), direction));
    if (driver.get(driver.lanes.phase) == Phase::paused) driver.set(driver.lanes.phase, Phase::starting);
  }

 private:
  ODEFUSE_DETAIL_INLINE static Pending& pending_of(auto& driver) {
    return driver.template state<State>().pending[driver.lane];
  }
};

}  // namespace odefuse::detail
