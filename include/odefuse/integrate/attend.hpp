// What happens to one trajectory outside the loop: its start, its hard stops and events, and its end.
#pragma once

#include "odefuse/integrate/saving.hpp"
#include "odefuse/integrate/timed.hpp"
#include "odefuse/steppers/stiffness.hpp"

namespace odefuse::detail {

/// Both entry points leave the lane vacant, waiting (for the pack of `track.leg`), or running.
template <class Problem, class Crew>
class Attendant {
  using Scalar = typename Problem::Scalar;
  using T = typename Problem::T;
  using V = typename Crew::V;
  static constexpr int N = Problem::N;
  static constexpr bool dual = derivatives_of<Scalar> > 0;

 public:
  ODEFUSE_DETAIL_INLINE Attendant(const Problem& problem, Crew& crew, int lane)
      : problem_(problem), crew_(crew), track_(crew.tracks[lane]), lane_(lane) {}

  /// Puts a trajectory into a vacant lane.
  ODEFUSE_DETAIL_INLINE void admit(std::uint64_t row, std::uint64_t index, const typename Problem::Ivp& ivp) {
    track_ = {};
    track_.row = row;
    track_.index = index;
    track_.t0 = value_of(ivp.t0);
    track_.t1 = ivp.t1;
    track_.leg = -1;
    if constexpr (Problem::own_stops) track_.ivp = ivp;
    set_lane(crew_.y, lane_, ivp.y0);
    set_lane(crew_.p, lane_, ivp.p);
    set(crew_.t, track_.t0);
    set(crew_.t_low, 0);
    set(crew_.direction, ivp.t1 < ivp.t0 ? -1 : 1);
    set(crew_.patience, least_patience);
    set(crew_.clearance, 0);
    each<Problem::Conditions::size>([&](int e) {
      Watch<V>& watch = crew_.watch[e];
      set(watch.value, 1);
      set(watch.side, 1);
      set(watch.offset, 0);
      set(watch.on_root, 0);
      set(watch.since, infinity<T>);
    });
    if constexpr (Problem::legs > 1) {
      for (int leg = 0; leg < Problem::legs; ++leg) store(leg_stats(leg), {.t_end = missing<Scalar>()});
    }
    if (!check(ivp)) return finish(Status::invalid_input, ivp.t0);
    if constexpr (!Problem::saves_final) {
      find_slots(problem_, track_);
      set(crew_.next_save, next_save_time(problem_, track_));
    }
    save_here(0);
    if (!mark_path()) return finish(Status::log_full, ivp.t0);
    if (ivp.t0 == ivp.t1 && !parts_differ(ivp.t0, ivp.t1)) return finish(Status::success, ivp.t1);
    pass_stop(ivp.t0);
  }

  /// Deals with a lane that has halted.
  ODEFUSE_DETAIL_INLINE void attend() {
    collect_counts();
    const auto phase = static_cast<int>(get(crew_.phase));
    if constexpr (Problem::has_events) {
      if (phase == Phase::event) return fire_events();
    }
    if (phase == Phase::arrived) return arrive(slide_to(track_.stop));
    if (phase == Phase::paused) return resume(Phase::running, now());
    if constexpr (Problem::legs > 1) {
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
  ODEFUSE_DETAIL_INLINE T now() const { return get(crew_.t); }

  ODEFUSE_DETAIL_INLINE Stats<Scalar>& leg_stats(int leg) const {
    return problem_.out.template at<Stats<Scalar>>(Column::leg_stats, track_.row, Problem::legs)[leg];
  }

  /// Calls `body(stats)` for the trajectory's statistics and for those of its present leg.
  template <class Body>
  ODEFUSE_DETAIL_INLINE void count(Body body) {
    body(track_.stats);
    if constexpr (Problem::legs > 1) {
      if (track_.leg >= 0) body(leg_stats(track_.leg));
    }
  }

  template <class Body>
  ODEFUSE_DETAIL_INLINE void with_leg(Body body) const {
    problem_.solver.template visit<0>(track_.leg, [&](const auto& leg, auto /*index*/) { body(leg); });
  }

  ODEFUSE_DETAIL_INLINE static bool parts_differ(const Scalar& a, const Scalar& b) {
    bool differ = false;
    each_part<Scalar>([&](int k) { differ = differ || part(a, k) != part(b, k); });
    return differ;
  }

  ODEFUSE_DETAIL_INLINE bool check(const typename Problem::Ivp& ivp) {
    bool valid = true;
    if constexpr (Problem::own_grid) valid = make_own_grid(problem_, track_, ivp);
    const bool ends = poison(ivp.t1) == 0 || (has_stop_event<typename Problem::Conditions> && isinf(ivp.t1));
    if (!(valid && ends && poison(ivp.t0) + poison(ivp.y0) == 0)) return false;
    problem_.solver.template find_cutoffs<0>(ivp, track_.switches);
    each<Problem::legs - 1>([&](int s) { valid = valid && !isnan(track_.switches.cutoffs[s]); });
    each_stop_near(problem_, track_, track_.t0,
                   [&](const auto& /*stop*/, const Scalar& time) { valid = valid && !isnan(time); });
    return valid;
  }

  ODEFUSE_DETAIL_INLINE void collect_counts() {
    count([&](Stats<Scalar>& stats) {
      stats.accepted += static_cast<int>(get(crew_.accepted));
      stats.rejected += static_cast<int>(get(crew_.rejected));
      stats.rhs_calls += static_cast<int>(get(crew_.rhs_calls));
      stats.factorisations += static_cast<int>(get(crew_.factorisations));
    });
    set(crew_.accepted, 0);
    set(crew_.rejected, 0);
    set(crew_.rhs_calls, 0);
    set(crew_.factorisations, 0);
  }

  /// Writes the present state to the slots whose time has come, give or take `slack`.
  ODEFUSE_DETAIL_INLINE void save_here([[maybe_unused]] T slack) {
    if constexpr (!Problem::saves_final) {
      while (get(crew_.direction) * ((get(crew_.next_save) - now()) - get(crew_.t_low)) <= slack) {
        write_slot(problem_, crew_, lane_, get(crew_.next_save), crew_.y);
      }
    }
  }

  /// Notes the present state in the path, and says whether there was room.
  ODEFUSE_DETAIL_INLINE bool mark_path() {
    if constexpr (Problem::path == PathKind::none) {
      return true;
    } else {
      return add_path_row(problem_, crew_, lane_, crew_.t, crew_.y) != nullptr;
    }
  }

  /// Steps are taken in real time. Here the state's derivatives take in those of the time it has reached.
  ODEFUSE_DETAIL_INLINE Scalar slide_to(const Scalar& time) {
    if constexpr (dual) {
      each<N>([&](int i) {
        set_lane(crew_.y[i], lane_,
                 lane_of(crew_.y[i], lane_) + get(value_of(crew_.f[i])) * (time - time.value));
      });
    }
    return time;
  }

  /// Takes an action, and says whether the trajectory can go on. If not, it has been finished.
  template <class Action>
  ODEFUSE_DETAIL_INLINE bool act(const Held<Action>& action, const Scalar& time) {
    auto y = lane_of(crew_.y, lane_);
    const auto p = lane_of(crew_.p, lane_);
    (*action)(time, y, p);
    const bool finite = poison(y) == 0;
    if (finite) set_lane(crew_.y, lane_, y);
    if (finite && mark_path()) return true;
    finish(finite ? Status::log_full : Status::non_finite, time);
    return false;
  }

  ODEFUSE_DETAIL_INLINE void arrive(const Scalar& time) {
    save_here(0);
    if (now() == value_of(track_.t1)) return finish(Status::success, time);
    pass_stop(time);
  }

  /// Leaves the start of the span or a hard stop, taking the timed actions that are due there.
  ODEFUSE_DETAIL_INLINE void pass_stop(const Scalar& time) {
    bool alive = true;
    each_stop_near(problem_, track_, now(), [&](const auto& stop, const Scalar& due) {
      if constexpr (!std::is_same_v<decltype(stop.action), Nothing>) {
        if (alive && due == time && time != track_.t1) alive = act(stop.action, time);
      }
    });
    if (!alive) return;
    set(crew_.origin, now());
    set(crew_.step, 0);
    set_out(time, true);
  }

  /// Chooses the leg and the next hard stop, and lets the lane start from `time`.
  ODEFUSE_DETAIL_INLINE void set_out(const Scalar& time, bool at_stop) {
    const T direction = get(crew_.direction);
    // An event may leave the lane so near the stop that only the low part of its time tells them apart.
    const bool short_of_it = !at_stop && now() == get(crew_.stop);
    Horizon<Scalar> horizon{short_of_it ? just_beyond(now(), -direction) : now(), direction, track_.t1};
    const int leg = problem_.solver.template route<0>(track_.switches, horizon);
    each_stop_near(problem_, track_, horizon.t,
                   [&](const auto& /*stop*/, const Scalar& due) { horizon.declare(due); });
    const bool new_leg = leg != track_.leg;
    if (new_leg) enter_leg(leg, time);
    with_leg([&](const auto& chosen) {
      using Leg = std::remove_cvref_t<decltype(chosen)>;
      if constexpr (Leg::Scheme::stochastic && !Problem::saves_final) {
        if (track_.slots_left > 0) horizon.declare(get(crew_.next_save));
      }
      if (new_leg) set(crew_.probe_in, probe_period<Leg>);
      if (!Leg::Control::adaptive || (new_leg && get(crew_.step) == 0))
        set(crew_.step, chosen.control.first_step);
    });
    track_.stop = horizon.stop;
    fence(horizon, at_stop);
    if constexpr (dual) set_lane(crew_.slide, lane_, time - time.value);
    resume(Problem::legs > 1 ? Phase::waiting : Phase::starting, time);
  }

  /// Keeps the right-hand side off each declared time, so that it sees its own side whether it tests `t < c`
  /// or `t <= c`. The lower end of the span is left alone, as equations often single it out.
  ODEFUSE_DETAIL_INLINE void fence(const Horizon<Scalar>& horizon, bool at_stop) {
    const T stop = value_of(horizon.stop);
    const T lowest = min(track_.t0, value_of(track_.t1));
    const auto inside = [&](T end, bool declared, T inward) {
      return declared && end != lowest && isfinite(end) ? just_beyond(end, inward) : end;
    };
    const bool forward = horizon.direction > 0;
    const T behind = at_stop ? inside(now(), horizon.start_declared, horizon.direction)
                             : get(forward ? crew_.earliest : crew_.latest);
    const T ahead = inside(stop, horizon.stop_declared, -horizon.direction);
    set(crew_.stop, stop);
    set(crew_.earliest, forward ? behind : ahead);
    set(crew_.latest, forward ? ahead : behind);
  }

  ODEFUSE_DETAIL_INLINE void enter_leg(int leg, const Scalar& time) {
    if (track_.leg >= 0) {
      count([](Stats<Scalar>& stats) { ++stats.switches; });
      leave_leg(time);
    }
    track_.leg = leg;
    set(crew_.pivot_failures, 0);
    set(crew_.probes, 0);
    set(crew_.stiff_probes, 0);
    set(crew_.streak, 0);
  }

  ODEFUSE_DETAIL_INLINE void leave_leg(const Scalar& time) {
    count([&](Stats<Scalar>& stats) { stats.t_end = time; });
    if (track_.leg < 0 || get(crew_.stiff_probes) < max(T(4), get(crew_.probes) / 2)) return;
    with_leg([&](const auto& leg) { track_.held_leg = leg.automatic ? track_.held_leg : track_.leg + 1; });
  }

  ODEFUSE_DETAIL_INLINE void hand_over() {
    with_leg([&](const auto& leg) {
      track_.switches.flipped ^=
          1U << (std::remove_cvref_t<decltype(leg)>::Scheme::stiff ? track_.leg - 1 : track_.leg);
    });
    set_out(now(), false);
  }

  /// Hands the lane its next share of the step budget.
  ODEFUSE_DETAIL_INLINE void resume(int phase, const Scalar& time) {
    std::int64_t left = 0;
    with_leg([&](const auto& leg) {
      left = leg.control.max_steps - track_.stats.accepted - track_.stats.rejected;
    });
    if (left <= 0) return finish(Status::max_steps, time);
    set(crew_.allowance, min(left, 4096));
    set(crew_.phase, phase);
  }

  /// The time of a root. Its derivatives are those of the condition, over the condition's rate of change.
  template <class Test>
  ODEFUSE_DETAIL_INLINE Scalar time_of_root([[maybe_unused]] const Test& test) const {
    Scalar time = now();
    if constexpr (dual) {
      auto y = lane_of(crew_.y, lane_);
      auto p = lane_of(crew_.p, lane_);
      const Scalar value = test(time, y, p);
      each<N>([&](int i) { y[i].grad[0] = get(value_of(crew_.f[i])); });
      each<Problem::P>([&](int i) { p[i].grad[0] = 0; });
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
    const EventOptions& limits = problem_.event_limits;
    const T resolution = 16 * epsilon<T> * max(abs(now() - get(crew_.origin)), epsilon<T> * get(crew_.step));
    if (track_.stats.events >= limits.max_events || get(crew_.watch[e].since) <= resolution)
      return Status::too_many_events;
    if (limits.log_capacity > 0) {
      if (track_.stats.events >= limits.log_capacity) return Status::log_full;
      auto* log = problem_.out.template at<LoggedEvent<Scalar, N>>(Column::event_log, track_.row,
                                                                   limits.log_capacity);
      auto& entry = log[track_.stats.events];
      entry.t = time;
      entry.y = lane_of(crew_.y, lane_);
      entry.event = e;
    }
    count([](Stats<Scalar>& stats) { ++stats.events; });
    set(crew_.watch[e].since, 0);
    return Status::success;
  }

  /// Takes the actions of all conditions that fired together, in the order of the options.
  ODEFUSE_DETAIL_INLINE void fire_events() {
    const auto fired = static_cast<unsigned>(get(crew_.fired));
    const bool arrived = now() == get(crew_.stop) && get(crew_.t_low) == 0;
    Scalar time = now();
    bool alive = true;
    bool stopped = false;
    each_item(problem_.conditions, [&](const auto& condition, auto e) {
      using Watched = std::remove_cvref_t<decltype(condition)>;
      if (!alive || (fired >> e.value & 1U) == 0) return;
      if (lowest_bit(fired) == e.value) {
        time = slide_to(arrived && !Watched::stops ? track_.stop : time_of_root(*condition.test));
      }
      if constexpr (Watched::flips) {
        track_.switches.flipped |= 1U << condition.action.last;
        set(crew_.step, 0);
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
      save_here(rounding_at(now(), track_.t0));
      return finish(Status::stopped, time);
    }
    return arrived ? arrive(time) : set_out(time, false);
  }

  ODEFUSE_DETAIL_INLINE void finish(Status status, const Scalar& time) {
    leave_leg(time);
    if constexpr (Problem::saves_final) {
      track_.slot_stride = 1;
      if (status == Status::success || status == Status::stopped)
        write_slot(problem_, crew_, lane_, time, crew_.y);
    }
    const std::int32_t first = track_.saved == 0        ? 0
                               : track_.slot_stride > 0 ? track_.next_slot - track_.saved
                                                        : track_.next_slot + 1;
    auto* slots = slots_of(problem_, track_);
    const auto blank = [&](std::int32_t from, std::int32_t to) {
      for (auto j = from; j < to; ++j) each<Problem::M>([&](int i) { slots[j][i] = missing<Scalar>(); });
    };
    blank(0, first);
    blank(first + track_.saved, problem_.slots());
    auto& end_state = *problem_.out.template at<Vec<Scalar, N>>(Column::end_states, track_.row);
    each<N>([&](int i) { end_state[i] = lane_of(crew_.y[i], lane_); });
    auto& record = *problem_.out.template at<Record<Scalar>>(Column::records, track_.row);
    store(record.stats, track_.stats);
    record.first_saved = first;
    record.saved = track_.saved;
    record.path_rows = track_.path_rows;
    record.status = status;
    record.leg = static_cast<std::uint8_t>(max(track_.leg, 0));
    record.held_leg = static_cast<std::uint8_t>(track_.held_leg);
    record.unused = 0;
    set(crew_.phase, Phase::vacant);
  }

  const Problem& problem_;
  Crew& crew_;
  Track<Problem>& track_;
  int lane_;
};

}  // namespace odefuse::detail
