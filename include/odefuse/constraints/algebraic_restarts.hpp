// The part that has a differential-algebraic system start again, which makes its state consistent, where an
// ODE does not: after an action with which it ends, on a row of a table, which may jump, and when its steps
// keep failing. A step may leave it up to a tolerance off its equations, and no shorter step removes that.
#pragma once

#include "odefuse/integrate/integrator.hpp"
#include "odefuse/steppers/consistent_start.hpp"

namespace odefuse::detail {

template <class S>
struct AlgebraicRestarts : Part {
  static constexpr int rejections_before_restart = 4;  ///< in a row

  struct Pending {
    bool acted;   ///< since the lane last started
    bool landed;  ///< in the last step
    bool stuck;   ///< in rejections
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
  using States = StateList<State<V>, StateOrigin<V>>;

  ODEFUSE_DETAIL_INLINE void initialise(auto& driver, const auto& /*ivp*/, bool& /*valid*/) const {
    pending_of(driver) = {};
    driver.set(driver.template state<StateOrigin>().stepped, 0);
  }

  ODEFUSE_DETAIL_INLINE void after_action(auto& driver) const {
    pending_of(driver).acted = true;
    driver.set(driver.template state<StateOrigin>().stepped, 0);
  }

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
      pending = {false, false, false, true, driver.info.status, driver.info.stats.t_end};
      driver.restart(pending.time, false);
    }
  }

  template <class Batch, class V = typename Batch::V>
  ODEFUSE_DETAIL_INLINE void after_start(const auto& /*leg*/, Batch& batch, const MaskOf<V>& starting,
                                         const auto& /*start*/) const {
    assign_where(starting, stepped_of(batch), 0);
    each_lane(starting && batch.lanes.phase < Phase::ended, [&](int lane) {
      if (state_of<State<V>>(batch.states).pending[lane].ending)
        set_lane(batch.lanes.phase, lane, Phase::ended_with(Status::success));
    });
  }

  template <class Leg, class V>
  ODEFUSE_DETAIL_INLINE void after_step([[maybe_unused]] const Leg& leg, auto& batch, const auto& /*step*/,
                                        const StepEnd<V>& end) const {
    assign_where(end.accepted, stepped_of(batch), 1);
    if constexpr (Leg::System::has_mass) {
      if (leg.system.mass.algebraic_count == 0) return;
      const MaskOf<V> landed = end.accepted && end.landed;
      each_lane(landed, [&](int lane) { state_of<State<V>>(batch.states).pending[lane].landed = true; });
      batch.lanes.set_phase(landed && batch.lanes.phase == Phase::running, Phase::paused);
    }
  }

  template <class Leg, class Batch, class V = typename Batch::V>
  ODEFUSE_DETAIL_INLINE void after_rejection([[maybe_unused]] const Leg& leg, [[maybe_unused]] Batch& batch,
                                             [[maybe_unused]] const MaskOf<V>& rejected) const {
    if constexpr (Leg::System::has_mass && Leg::Controller::adaptive) {
      if (leg.system.mass.algebraic_count == 0) return;
      auto& own = state_of<State<V>>(batch.states);
      const MaskOf<V> stuck = rejected && stepped_of(batch) > 0 && batch.lanes.phase < Phase::ended &&
                              leg.controller.rejections_in_a_row(batch) >= rejections_before_restart;
      each_lane(stuck, [&](int lane) { own.pending[lane].stuck = true; });
      batch.lanes.set_phase(stuck, Phase::paused);
    }
  }

  ODEFUSE_DETAIL_INLINE void review(auto& driver) const {
    Pending& pending = pending_of(driver);
    if (!pending.landed && !pending.stuck) return;
    auto& time = driver.lanes.time;
    const auto direction = driver.get(time.direction);
    if (pending.landed)
      driver.set(direction > 0 ? time.t_min : time.t_max, just_beyond(driver.now(), direction));
    pending.landed = pending.stuck = false;
    if (driver.get(driver.lanes.phase) == Phase::paused) driver.set(driver.lanes.phase, Phase::starting);
  }

 private:
  template <class Batch>
  ODEFUSE_DETAIL_INLINE static auto& stepped_of(Batch& batch) {
    return state_of<StateOrigin<typename Batch::V>>(batch.states).stepped;
  }

  ODEFUSE_DETAIL_INLINE static Pending& pending_of(auto& driver) {
    return driver.template state<State>().pending[driver.lane];
  }
};

}  // namespace odefuse::detail
