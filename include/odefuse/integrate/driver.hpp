// What happens to one trajectory outside the loop, in scalar code: its start, its tstops, and its end.
#pragma once

#include "odefuse/integrate/integrator.hpp"

namespace odefuse::detail {

/// `initialise` and `handle_halt` leave the lane vacant, waiting, starting or running. The other public
/// members are for the parts.
template <class Config, class Batch>
class Driver {
 public:
  using Scalar = typename Config::Scalar;
  using T = typename Config::T;
  using V = typename Batch::V;

  const Config& config;
  Batch& batch;
  decltype(Batch::lanes)& lanes;
  TrajectoryInfo<Scalar>& info;
  const int lane;

  ODEFUSE_DETAIL_INLINE Driver(const Config& shared, Batch& all, int which)
      : config(shared), batch(all), lanes(all.lanes), info(all.info[which]), lane(which) {}

  ODEFUSE_DETAIL_INLINE static bool can_start(const typename Config::Ivp& ivp) {
    return all_finite(ivp.t0) && all_finite(ivp.y0) &&
           (all_finite(ivp.t1) || (Config::may_stop && isinf(ivp.t1)));
  }

  /// Puts a trajectory into a vacant lane. `h` is its first step, or 0 to leave that to the controller.
  ODEFUSE_DETAIL_INLINE void initialise(std::uint64_t row, std::uint64_t index,
                                        const typename Config::Ivp& ivp, T h = 0) {
    info = {row, index, {}, value_of(ivp.t0), ivp.t1, ivp.t1, 0, -1, 0, Status::not_run};
    set_lane(lanes.y, lane, ivp.y0);
    set_lane(lanes.p, lane, ivp.p);
    set(lanes.phase, Phase::starting);
    set(lanes.h, h);
    set(lanes.time.t, info.t0);
    set(lanes.time.t_low, 0);
    set(lanes.time.direction, ivp.t1 < ivp.t0 ? -1 : 1);
    clear_counts();
    bool valid = can_start(ivp);
    config.each_part([&](const auto& part) { part.initialise(*this, ivp, valid); });
    if (valid && get(lanes.h) >= 0 && isfinite(get(lanes.h))) {
      leave_t0(ivp.t0);
    } else {
      finish(Status::invalid_input, ivp.t0);
    }
    if (finished()) report();
  }

  ODEFUSE_DETAIL_INLINE void handle_halt() {
    flush_counts();
    // The equations may have a solution only after the action at t0, as for a vessel that it fills.
    if (is_before_t0_actions() && get(lanes.phase) >= Phase::ended) set(lanes.phase, Phase::arrived);
    if (get(lanes.phase) == Phase::paused || get(lanes.phase) == Phase::restarting)
      config.each_part([&](const auto& part) { part.review(*this); });
    const auto phase = static_cast<int>(get(lanes.phase));
    if (phase == Phase::arrived) {
      const Scalar time = info.next_tstop;
      halt_at(time);
      reach_tstop(time);
    } else if (phase == Phase::interrupted) {
      config.each_part([&](const auto& part) { part.handle_interrupt(*this); });
    } else if (phase == Phase::paused || phase == Phase::starting) {
      resume(phase == Phase::paused ? Phase::running : Phase::starting, now());
    } else if (Config::legs > 1 && phase == Phase::restarting) {
      restart(now(), false);
    } else {
      finish(static_cast<Status>(phase - Phase::ended), now());
    }
    if (finished()) config.each_part([&](const auto& part) { part.review_finish(*this); });
    if (finished()) report();
  }

  ODEFUSE_DETAIL_INLINE T get(const V& field) const { return lane_of(field, lane); }
  template <class X>
  ODEFUSE_DETAIL_INLINE void set(V& field, X x) const {
    set_lane(field, lane, static_cast<T>(x));
  }
  ODEFUSE_DETAIL_INLINE T now() const { return get(lanes.time.t); }
  ODEFUSE_DETAIL_INLINE bool exactly_at(T time) const { return now() == time && get(lanes.time.t_low) == 0; }

  /// The batch's `State<V>`.
  template <template <class> class State>
  ODEFUSE_DETAIL_INLINE State<V>& state() const {
    return state_of<State<V>>(batch.states);
  }

  ODEFUSE_DETAIL_INLINE void halt_at(const Scalar& time) {
    config.each_part([&](const auto& part) { part.halt_at(*this, time); });
  }

  ODEFUSE_DETAIL_INLINE void reach_tstop(const Scalar& time) {
    config.observer.on_point(*this, T(0));
    if (now() == value_of(info.t1)) return finish(Status::success, time);
    set(lanes.h, 0);
    leave_tstop(time);
  }

  /// Selects the leg and the next tstop, and lets the lane start from `time`.
  ODEFUSE_DETAIL_INLINE void restart(const Scalar& time, bool at_tstop) {
    const T direction = get(lanes.time.direction);
    // A shortened step may end so near the tstop that only the low part of its time tells them apart.
    const bool short_of_it = !at_tstop && now() == get(lanes.time.next_tstop);
    NextTstop<Scalar> next{short_of_it ? just_beyond(now(), -direction) : now(), direction, info.t1};
    config.each_part([&](const auto& part) { part.consider_tstops(*this, next); });
    const bool new_leg = next.leg != info.leg;
    if (new_leg) leave_leg(time);
    info.leg = next.leg;
    config.solver.visit(info.leg, [&](const auto& leg) {
      if (new_leg) enter_leg(leg);
      // A step size from before a declared time says nothing of what comes after it.
      const T h = at_tstop && next.start_declared ? 0 : get(lanes.h);
      set(lanes.h, leg.controller.step_on_restart(h, new_leg || is_before_t0_actions()));
    });
    info.next_tstop = next.time;
    set_rhs_time_bounds(next, at_tstop);
    config.each_part([&](const auto& part) { part.start_from(*this, time); });
    resume(Config::legs > 1 && new_leg ? Phase::waiting : Phase::starting, time);
  }

  ODEFUSE_DETAIL_INLINE void finish(Status status, const Scalar& time) {
    info.status = status;
    info.stats.t_end = time;
    set(lanes.phase, Phase::vacant);
  }
  /// Whether the lane is in the empty span of `leave_t0`.
  ODEFUSE_DETAIL_INLINE bool is_before_t0_actions() const {
    return Config::Solver::has_mass && info.next_tstop == info.t0 && info.t0 != info.t1;
  }
  ODEFUSE_DETAIL_INLINE bool finished() const { return get(lanes.phase) == Phase::vacant; }

 private:
  static constexpr int most_attempts_before_flush = 4096;

  ODEFUSE_DETAIL_INLINE void grant(int attempts) {
    info.attempts_granted = attempts;
    set(lanes.work.attempts_before_flush, attempts);
  }

  ODEFUSE_DETAIL_INLINE void clear_counts() {
    set(lanes.work.accepted, 0);
    grant(0);
    set(lanes.work.rhs_calls, 0);
    set(lanes.work.factorisations, 0);
  }

  ODEFUSE_DETAIL_INLINE void flush_counts() {
    const auto accepted = static_cast<int>(get(lanes.work.accepted));
    info.stats.accepted += accepted;
    info.stats.rejected +=
        info.attempts_granted - static_cast<int>(get(lanes.work.attempts_before_flush)) - accepted;
    info.stats.rhs_calls += static_cast<int>(get(lanes.work.rhs_calls));
    info.stats.factorisations += static_cast<int>(get(lanes.work.factorisations));
    clear_counts();
  }

  /// If parts need a consistent state there, the lane first runs through the empty span from t0 to t0.
  ODEFUSE_DETAIL_INLINE void leave_t0(const Scalar& t0) {
    if constexpr (Config::Solver::has_mass) {
      bool wanted = false;
      config.each_part([&](const auto& part) { part.request_consistent_y0(*this, wanted); });
      if (wanted) {
        set(lanes.time.last_tstop, now());
        restart(t0, true);
        info.next_tstop = t0;
        return set(lanes.time.next_tstop, now());
      }
    }
    leave_tstop(t0);
  }

  ODEFUSE_DETAIL_INLINE void leave_tstop(const Scalar& time) {
    config.each_part([&](const auto& part) { part.leave_tstop(*this, time); });
    if (finished()) return;
    set(lanes.time.last_tstop, now());
    restart(time, true);
  }

  /// Keeps the right-hand side off each declared time, so that it sees its own side whether it tests `t < c`
  /// or `t <= c`. The lower end of the span is left alone, as equations often single it out.
  ODEFUSE_DETAIL_INLINE void set_rhs_time_bounds(const NextTstop<Scalar>& next, bool at_tstop) {
    const T lowest = min(info.t0, value_of(info.t1));
    const T widest = abs(value_of(next.time) - get(lanes.time.last_tstop)) / 4;
    const auto inside = [&](T end, bool declared, T inward) {
      if (!declared || end == lowest || !isfinite(end)) return end;
      const T margin = min(JumpMargin::at<Scalar>(end, info.t0, value_of(info.t1)), widest);
      return inward * max(inward * end + margin, inward * just_beyond(end, inward));
    };
    const bool forward = next.direction > 0;
    const T behind = at_tstop  ? inside(now(), next.start_declared, next.direction)
                     : forward ? get(lanes.time.t_min)
                               : get(lanes.time.t_max);
    const T ahead = inside(value_of(next.time), next.declared, -next.direction);
    set(lanes.time.next_tstop, value_of(next.time));
    set(lanes.time.t_min, forward ? behind : ahead);
    set(lanes.time.t_max, forward ? ahead : behind);
  }

  template <class Leg>
  ODEFUSE_DETAIL_INLINE void enter_leg(const Leg& leg) {
    state_of<typename Leg::template StepperState<V>>(batch.states).reset(lane, info);
    config.each_part([&](const auto& part) { part.enter_leg(*this, leg); });
  }

  ODEFUSE_DETAIL_INLINE void leave_leg(const Scalar& time) {
    if (info.leg >= 0) config.each_part([&](const auto& part) { part.leave_leg(*this, time); });
  }

  /// Hands the lane its next share of the step budget.
  ODEFUSE_DETAIL_INLINE void resume(int phase, const Scalar& time) {
    std::int64_t left = -(info.stats.accepted + info.stats.rejected);
    config.solver.visit(info.leg, [&](const auto& leg) { left += leg.controller.max_steps; });
    config.each_part([&](const auto& part) { part.extend_budget(*this, left); });
    if (left <= 0) return finish(Status::max_steps, time);
    grant(static_cast<int>(min(left, int{most_attempts_before_flush})));
    set(lanes.phase, phase);
  }

  ODEFUSE_DETAIL_INLINE void report() {
    leave_leg(info.stats.t_end);
    config.observer.on_finish(*this);
  }
};

}  // namespace odefuse::detail
