// What happens to one trajectory outside the loop: its start, its hard stops and events, and its end.
#pragma once

#include "odefuse/integrate/saving.hpp"
#include "odefuse/integrate/timed.hpp"
#include "odefuse/steppers/stiffness.hpp"

namespace odefuse::detail {

/// Both entry points leave the lane vacant, waiting (for the pack of `info.leg`), or running.
template <class Config, class Batch>
class Driver {
  using Scalar = typename Config::Scalar;
  using T = typename Config::T;
  using V = typename Batch::V;
  static constexpr int N = Config::N;
  static constexpr bool dual = derivatives_of<Scalar> > 0;

 public:
  ODEFUSE_DETAIL_INLINE Driver(const Config& config, Batch& batch, int lane)
      : config_(config), batch_(batch), info_(batch.infos[lane]), lane_(lane) {}

  /// Puts a trajectory into a vacant lane.
  ODEFUSE_DETAIL_INLINE void initialise(std::uint64_t row, std::uint64_t index,
                                        const typename Config::Ivp& ivp) {
    info_ = {};
    info_.row = row;
    info_.index = index;
    info_.t0 = value_of(ivp.t0);
    info_.t1 = ivp.t1;
    info_.leg = -1;
    if constexpr (Config::own_stops) info_.ivp = ivp;
    set_lane(batch_.y, lane_, ivp.y0);
    set_lane(batch_.p, lane_, ivp.p);
    set(batch_.t, info_.t0);
    set(batch_.t_low, 0);
    set(batch_.direction, ivp.t1 < ivp.t0 ? -1 : 1);
    set(batch_.votes_needed, least_votes);
    set(batch_.root_offset, 0);
    each<Config::Conditions::size>([&](int e) {
      RootState<V>& root = batch_.root[e];
      set(root.value, 1);
      set(root.side, 1);
      set(root.offset, 0);
      set(root.on_root, 0);
      set(root.since, infinity<T>);
    });
    if constexpr (Config::legs > 1) {
      for (int leg = 0; leg < Config::legs; ++leg) store(leg_stats(leg), {.t_end = missing<Scalar>()});
    }
    if (!check(ivp)) return finish(Status::invalid_input, ivp.t0);
    if constexpr (!Config::saves_final) {
      find_slots(config_, info_);
      set(batch_.next_save, next_save_time(config_, info_));
    }
    save_here(0);
    if (!mark_path()) return finish(Status::log_full, ivp.t0);
    if (ivp.t0 == ivp.t1 && !parts_differ(ivp.t0, ivp.t1)) return finish(Status::success, ivp.t1);
    leave_tstop(ivp.t0);
  }

  /// Deals with a lane that has halted.
  ODEFUSE_DETAIL_INLINE void handle_halt() {
    collect_counts();
    const auto phase = static_cast<int>(get(batch_.phase));
    if constexpr (Config::has_events) {
      if (phase == Phase::event) return fire_events();
    }
    if (phase == Phase::arrived) return reach_tstop(add_time_sensitivity(info_.stop));
    if (phase == Phase::paused) return resume(Phase::running, now());
    if constexpr (Config::legs > 1) {
      if (phase == Phase::hand_over) return hand_over();
    }
    finish(phase == Phase::non_finite       ? Status::non_finite
           : phase == Phase::step_too_small ? Status::step_too_small
           : phase == Phase::log_full       ? Status::log_full
                                            : Status::no_convergence,
           now());
  }

 private:
  ODEFUSE_DETAIL_INLINE T get(const V& field) const { return lane_of(field, lane_); }
  template <class X>
  ODEFUSE_DETAIL_INLINE void set(V& field, X x) const {
    set_lane(field, lane_, static_cast<T>(x));
  }
  ODEFUSE_DETAIL_INLINE T now() const { return get(batch_.t); }

  ODEFUSE_DETAIL_INLINE Stats<Scalar>& leg_stats(int leg) const {
    return config_.out.template at<Stats<Scalar>>(Column::leg_stats, info_.row, Config::legs)[leg];
  }

  /// Calls `body(stats)` for the trajectory's statistics and for those of its present leg.
  template <class Body>
  ODEFUSE_DETAIL_INLINE void count(Body body) {
    body(info_.stats);
    if constexpr (Config::legs > 1) {
      if (info_.leg >= 0) body(leg_stats(info_.leg));
    }
  }

  template <class Body>
  ODEFUSE_DETAIL_INLINE void with_leg(Body body) const {
    config_.solver.template visit<0>(info_.leg, [&](const auto& leg, auto /*index*/) { body(leg); });
  }

  ODEFUSE_DETAIL_INLINE static bool parts_differ(const Scalar& a, const Scalar& b) {
    bool differ = false;
    each_dual_part<Scalar>([&](int k) { differ = differ || dual_part(a, k) != dual_part(b, k); });
    return differ;
  }

  ODEFUSE_DETAIL_INLINE bool check(const typename Config::Ivp& ivp) {
    bool valid = true;
    if constexpr (Config::own_grid) valid = make_own_grid(config_, info_, ivp);
    const bool ends =
        nan_unless_finite(ivp.t1) == 0 || (has_stop_event<typename Config::Conditions> && isinf(ivp.t1));
    if (!(valid && ends && nan_unless_finite(ivp.t0) + nan_unless_finite(ivp.y0) == 0)) return false;
    config_.solver.template find_cutoffs<0>(ivp, info_.switches);
    each<Config::legs - 1>([&](int s) { valid = valid && !isnan(info_.switches.cutoffs[s]); });
    each_stop_near(config_, info_, info_.t0,
                   [&](const auto& /*stop*/, const Scalar& time) { valid = valid && !isnan(time); });
    return valid;
  }

  ODEFUSE_DETAIL_INLINE void collect_counts() {
    count([&](Stats<Scalar>& stats) {
      stats.accepted += static_cast<int>(get(batch_.accepted));
      stats.rejected += static_cast<int>(get(batch_.rejected));
      stats.rhs_calls += static_cast<int>(get(batch_.rhs_calls));
      stats.factorisations += static_cast<int>(get(batch_.factorisations));
    });
    set(batch_.accepted, 0);
    set(batch_.rejected, 0);
    set(batch_.rhs_calls, 0);
    set(batch_.factorisations, 0);
  }

  /// Writes the present state to the slots whose time has come, give or take `slack`.
  ODEFUSE_DETAIL_INLINE void save_here([[maybe_unused]] T slack) {
    if constexpr (!Config::saves_final) {
      while (get(batch_.direction) * ((get(batch_.next_save) - now()) - get(batch_.t_low)) <= slack) {
        write_slot(config_, batch_, lane_, get(batch_.next_save), batch_.y);
      }
    }
  }

  /// Notes the present state in the path, and says whether there was room.
  ODEFUSE_DETAIL_INLINE bool mark_path() {
    if constexpr (Config::path == PathKind::none) {
      return true;
    } else {
      return add_path_row(config_, batch_, lane_, batch_.t, batch_.y) != nullptr;
    }
  }

  /// Steps are taken in real time. Here the state's derivatives take in those of the time it has reached.
  ODEFUSE_DETAIL_INLINE Scalar add_time_sensitivity(const Scalar& time) {
    if constexpr (dual) {
      each<N>([&](int i) {
        set_lane(batch_.y[i], lane_,
                 lane_of(batch_.y[i], lane_) + get(value_of(batch_.f[i])) * (time - time.value));
      });
    }
    return time;
  }

  /// Takes an action, and says whether the trajectory can go on. If not, it has been finished.
  template <class Action>
  ODEFUSE_DETAIL_INLINE bool act(const FunctorRef<Action>& action, const Scalar& time) {
    auto y = lane_of(batch_.y, lane_);
    const auto p = lane_of(batch_.p, lane_);
    (*action)(time, y, p);
    const bool finite = nan_unless_finite(y) == 0;
    if (finite) set_lane(batch_.y, lane_, y);
    if (finite && mark_path()) return true;
    finish(finite ? Status::log_full : Status::non_finite, time);
    return false;
  }

  ODEFUSE_DETAIL_INLINE void reach_tstop(const Scalar& time) {
    save_here(0);
    if (now() == value_of(info_.t1)) return finish(Status::success, time);
    leave_tstop(time);
  }

  /// Leaves the start of the span or a hard stop, taking the timed actions that are due there.
  ODEFUSE_DETAIL_INLINE void leave_tstop(const Scalar& time) {
    bool alive = true;
    each_stop_near(config_, info_, now(), [&](const auto& stop, const Scalar& due) {
      if constexpr (!std::is_same_v<decltype(stop.action), Nothing>) {
        if (alive && due == time && time != info_.t1) alive = act(stop.action, time);
      }
    });
    if (!alive) return;
    set(batch_.origin, now());
    set(batch_.step, 0);
    restart(time, true);
  }

  /// Chooses the leg and the next hard stop, and lets the lane start from `time`.
  ODEFUSE_DETAIL_INLINE void restart(const Scalar& time, bool at_stop) {
    const T direction = get(batch_.direction);
    // An event may leave the lane so near the stop that only the low part of its time tells them apart.
    const bool short_of_it = !at_stop && now() == get(batch_.stop);
    NextTstop<Scalar> next{short_of_it ? just_beyond(now(), -direction) : now(), direction, info_.t1};
    const int leg = config_.solver.template select_leg<0>(info_.switches, next);
    each_stop_near(config_, info_, next.t,
                   [&](const auto& /*stop*/, const Scalar& due) { next.consider(due); });
    const bool new_leg = leg != info_.leg;
    if (new_leg) enter_leg(leg, time);
    with_leg([&](const auto& chosen) {
      using Leg = std::remove_cvref_t<decltype(chosen)>;
      if constexpr (Leg::Scheme::stochastic && !Config::saves_final) {
        if (info_.slots_left > 0) next.consider(get(batch_.next_save));
      }
      if (new_leg) set(batch_.steps_to_test, test_period<Leg>);
      if (!Leg::Controller::adaptive || (new_leg && get(batch_.step) == 0))
        set(batch_.step, chosen.controller.first_step);
    });
    info_.stop = next.stop;
    set_rhs_time_bounds(next, at_stop);
    if constexpr (dual) set_lane(batch_.t_start_sensitivity, lane_, time - time.value);
    resume(Config::legs > 1 ? Phase::waiting : Phase::starting, time);
  }

  /// Keeps the right-hand side off each declared time, so that it sees its own side whether it tests `t < c`
  /// or `t <= c`. The lower end of the span is left alone, as equations often single it out.
  ODEFUSE_DETAIL_INLINE void set_rhs_time_bounds(const NextTstop<Scalar>& next, bool at_stop) {
    const T stop = value_of(next.stop);
    const T lowest = min(info_.t0, value_of(info_.t1));
    const auto inside = [&](T end, bool declared, T inward) {
      return declared && end != lowest && isfinite(end) ? just_beyond(end, inward) : end;
    };
    const bool forward = next.direction > 0;
    const T behind = at_stop ? inside(now(), next.start_declared, next.direction)
                             : get(forward ? batch_.t_min : batch_.t_max);
    const T ahead = inside(stop, next.stop_declared, -next.direction);
    set(batch_.stop, stop);
    set(batch_.t_min, forward ? behind : ahead);
    set(batch_.t_max, forward ? ahead : behind);
  }

  ODEFUSE_DETAIL_INLINE void enter_leg(int leg, const Scalar& time) {
    if (info_.leg >= 0) {
      count([](Stats<Scalar>& stats) { ++stats.switches; });
      leave_leg(time);
    }
    info_.leg = leg;
    set(batch_.pivot_failures, 0);
    set(batch_.probes, 0);
    set(batch_.stiff_probes, 0);
    set(batch_.votes, 0);
  }

  ODEFUSE_DETAIL_INLINE void leave_leg(const Scalar& time) {
    count([&](Stats<Scalar>& stats) { stats.t_end = time; });
    if (info_.leg < 0 || get(batch_.stiff_probes) < max(T(4), get(batch_.probes) / 2)) return;
    with_leg([&](const auto& leg) {
      info_.stability_limited_leg = leg.automatic ? info_.stability_limited_leg : info_.leg + 1;
    });
  }

  ODEFUSE_DETAIL_INLINE void hand_over() {
    with_leg([&](const auto& leg) {
      info_.switches.flipped ^=
          1U << (std::remove_cvref_t<decltype(leg)>::Scheme::stiff ? info_.leg - 1 : info_.leg);
    });
    restart(now(), false);
  }

  /// Hands the lane its next share of the step budget.
  ODEFUSE_DETAIL_INLINE void resume(int phase, const Scalar& time) {
    std::int64_t left = 0;
    with_leg([&](const auto& leg) {
      left = leg.controller.max_steps - info_.stats.accepted - info_.stats.rejected;
    });
    if (left <= 0) return finish(Status::max_steps, time);
    set(batch_.attempts_before_flush, min(left, 4096));
    set(batch_.phase, phase);
  }

  /// The time of a root. Its derivatives are those of the condition, over the condition's rate of change.
  template <class Test>
  ODEFUSE_DETAIL_INLINE Scalar time_of_root([[maybe_unused]] const Test& test) const {
    Scalar time = now();
    if constexpr (dual) {
      auto y = lane_of(batch_.y, lane_);
      auto p = lane_of(batch_.p, lane_);
      const Scalar value = test(time, y, p);
      each<N>([&](int i) { y[i].grad[0] = get(value_of(batch_.f[i])); });
      each<Config::P>([&](int i) { p[i].grad[0] = 0; });
      const Scalar moving = test(Scalar::variable(now(), 0), y, p);
      each<N>([&](int i) { y[i].grad[0] = 0; });
      const Scalar still =
          test(time, y, p);  // The condition may read a table that has derivatives of its own.
      const T rate = moving.grad[0] - still.grad[0];
      each<derivatives_of<Scalar>>(
          [&](int k) { time.grad[k] = value.grad[k] == 0 ? 0 : -value.grad[k] / rate; });
    }
    return time;
  }

  /// Counts and logs the user's event `e`, and says why the trajectory must end there, if it must.
  ODEFUSE_DETAIL_INLINE Status note_event(int e, const Scalar& time) {
    const EventOptions& limits = config_.event_limits;
    const T resolution =
        16 * epsilon<T> * max(abs(now() - get(batch_.origin)), epsilon<T> * get(batch_.step));
    if (info_.stats.events >= limits.max_events || get(batch_.root[e].since) <= resolution)
      return Status::too_many_events;
    if (limits.log_capacity > 0) {
      if (info_.stats.events >= limits.log_capacity) return Status::log_full;
      auto* log =
          config_.out.template at<LoggedEvent<Scalar, N>>(Column::event_log, info_.row, limits.log_capacity);
      auto& entry = log[info_.stats.events];
      entry.t = time;
      entry.y = lane_of(batch_.y, lane_);
      entry.event = e;
    }
    count([](Stats<Scalar>& stats) { ++stats.events; });
    set(batch_.root[e].since, 0);
    return Status::success;
  }

  /// Takes the actions of all conditions that fired together, in the order of the options.
  ODEFUSE_DETAIL_INLINE void fire_events() {
    const auto fired = static_cast<unsigned>(get(batch_.fired));
    const bool arrived = now() == get(batch_.stop) && get(batch_.t_low) == 0;
    Scalar time = now();
    bool alive = true;
    bool stopped = false;
    each_item(config_.conditions, [&](const auto& condition, auto e) {
      using Watched = std::remove_cvref_t<decltype(condition)>;
      if (!alive || (fired >> e.value & 1U) == 0) return;
      if (lowest_bit(fired) == e.value) {
        time = add_time_sensitivity(arrived && !Watched::stops ? info_.stop : time_of_root(*condition.test));
      }
      if constexpr (Watched::flips) {
        info_.switches.flipped |= 1U << condition.action.last;
        set(batch_.step, 0);
      } else {
        const Status status = note_event(e.value, time);
        alive = status == Status::success;
        if (!alive) return finish(status, time);
        if constexpr (Watched::stops) {
          stopped = true;
        } else {
          alive = act(condition.action, time);
        }
      }
    });
    if (!alive) return;
    if (stopped) {
      save_here(rounding_at(now(), info_.t0));
      return finish(Status::stopped, time);
    }
    return arrived ? reach_tstop(time) : restart(time, false);
  }

  ODEFUSE_DETAIL_INLINE void finish(Status status, const Scalar& time) {
    leave_leg(time);
    if constexpr (Config::saves_final) {
      info_.slot_stride = 1;
      if (status == Status::success || status == Status::stopped)
        write_slot(config_, batch_, lane_, time, batch_.y);
    }
    const std::int32_t first = info_.saved == 0        ? 0
                               : info_.slot_stride > 0 ? info_.next_slot - info_.saved
                                                       : info_.next_slot + 1;
    auto* slots = slots_of(config_, info_);
    const auto blank = [&](std::int32_t from, std::int32_t to) {
      for (auto j = from; j < to; ++j) each<Config::M>([&](int i) { slots[j][i] = missing<Scalar>(); });
    };
    blank(0, first);
    blank(first + info_.saved, config_.slots());
    auto& end_state = *config_.out.template at<Vec<Scalar, N>>(Column::end_states, info_.row);
    each<N>([&](int i) { end_state[i] = lane_of(batch_.y[i], lane_); });
    auto& record = *config_.out.template at<Record<Scalar>>(Column::records, info_.row);
    store(record.stats, info_.stats);
    record.first_saved = first;
    record.saved = info_.saved;
    record.path_rows = info_.path_rows;
    record.status = status;
    record.leg = static_cast<std::uint8_t>(max(info_.leg, 0));
    record.stability_limited_leg = static_cast<std::uint8_t>(info_.stability_limited_leg);
    record.unused = 0;
    set(batch_.phase, Phase::vacant);
  }

  const Config& config_;
  Batch& batch_;
  TrajectoryInfo<Config>& info_;
  int lane_;
};

}  // namespace odefuse::detail
