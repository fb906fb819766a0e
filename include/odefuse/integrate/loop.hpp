// The one integrate loop. It advances the running lanes of a crew with one leg's method, until its caller
// wants them back. A lane that needs anything else (a new leg, an action, its results written) halts.
#pragma once

#include "odefuse/control/first_step.hpp"
#include "odefuse/integrate/events.hpp"
#include "odefuse/integrate/saving.hpp"
#include "odefuse/integrate/side_slopes.hpp"
#include "odefuse/steppers/stiffness.hpp"

namespace odefuse::detail {

template <class Crew, class Mask>
ODEFUSE_DETAIL_INLINE void halt(Crew& lanes, const Mask& where, int phase) {
  assign_where(where, lanes.phase, phase);
}

/// Gives fresh caches to the lanes that start: at t0, or after a hard stop or an event.
template <int Index, class Problem, class Leg, class Crew, class V = typename Crew::V>
ODEFUSE_DETAIL_INLINE void start_lanes([[maybe_unused]] const Problem& problem, const Leg& leg, Crew& lanes,
                                       const MaskOf<V>& starting) {
  const V t = clamp(lanes.t, lanes.earliest, lanes.latest);
  typename Crew::State f;
  leg.system.evaluate(starting, t, lanes.y, lanes.p, f);
  count_where(starting, lanes.rhs_calls);
  if constexpr (derivatives_of<typename Crew::S> > 0) {
    if constexpr (Problem::has_events) leave_root(leg.system, lanes, starting, t, f);
    // Starting later by dt is the same as starting now from y - f dt.
    each<Problem::N>(
        [&](int i) { assign_where(starting, lanes.y[i], lanes.y[i] - value_of(f[i]) * lanes.slide); });
    leg.system.evaluate(starting, t, lanes.y, lanes.p, f);
    count_where(starting, lanes.rhs_calls);
  }
  assign_where(starting, lanes.f, f);
  assign_where(starting, lanes.last_error, 0);
  assign_where(starting, lanes.older_error, 0);
  assign_where(starting, lanes.failures, 0);
  halt(lanes, starting, Phase::running);
  if constexpr (Leg::Control::adaptive) {
    const auto unsized = starting && lanes.step == 0;
    if (any(unsized)) {
      const V step = choose_first_step<Leg::Scheme::error_order>(leg.system, leg.control, lanes, unsized);
      assign_where(unsized, lanes.step, min(step, leg.control.max_step));
      count_where(unsized, lanes.rhs_calls);
    }
  }
  halt(lanes, starting && !(poison(f) == 0), Phase::non_finite);
  if constexpr (Problem::has_events) arm_conditions<Index>(problem, lanes, starting);
  if constexpr (derivatives_of<typename Crew::S> > 0) {
    halt(lanes, lanes.phase == Phase::running && lanes.t == lanes.stop && lanes.t_low == 0, Phase::arrived);
  }
}

/// One attempt at a step, in the lanes `active`.
template <int Index, class Problem, class Leg, class Crew, int Stride>
class Attempt {
  using V = typename Crew::V;
  using T = RealOf<V>;
  using Mask = MaskOf<V>;
  using Control = typename Leg::Control;
  using Engine = typename Leg::Scheme::template Engine<typename Leg::System, V, Stride>;
  static constexpr bool always_interpolates = Problem::has_events || Problem::path == PathKind::dense;

 public:
  ODEFUSE_DETAIL_INLINE static void run(const Problem& problem, const Leg& leg, Crew& lanes,
                                        Arena<Stride> arena, const Mask& active) {
    const Clock<V> clock = aim(leg.control, lanes, active);
    Engine step(leg.system, arena);
    step.attempt(leg.system, leg.control, lanes, clock, active);

    V spoilt = poison(step.y_new) + poison(step.f_new);
    V error = spoilt;
    if constexpr (Control::adaptive) error += select(step.solved, step.square_error, T(infinity<T>));
    // Written as error <= 1 so that a NaN rejects the step.
    const Mask sound = step.solved && error <= 1;
    if constexpr (always_interpolates || !Problem::saves_final) {
      const V rough = check_interpolant(leg, lanes, step, clock, sound);
      spoilt += select(rough >= 0, T(0), rough);
      error = (Control::adaptive ? max(error, rough) : error) + spoilt;
    }
    const Mask accept = sound && error <= 1;
    const Mask reject = active && !accept;
    count_where(accept, lanes.accepted);
    count_where(reject, lanes.rejected);
    halt(lanes, active && lanes.accepted + lanes.rejected >= lanes.allowance, Phase::paused);

    if constexpr (Control::adaptive) {
      leg.control.template update<Leg::Scheme::error_order>(lanes, accept, reject, abs(clock.h), error);
      if constexpr (!always_interpolates && !Problem::saves_final) {
        // A step that failed only as an interpolant can end on the save instead, if that is further.
        assign_where(reject && sound && spoilt == 0, lanes.step,
                     max(lanes.step, save_distance(lanes, clock)));
      }
    }
    give_up(lanes, step, active, reject, spoilt);
    if (!any(accept)) return;
    commit(problem, leg, lanes, step, clock, accept);
    if constexpr (Control::adaptive && (Leg::automatic || !Leg::Scheme::stiff)) {
      const Mask leave = watch_stiffness(leg, lanes, step, accept, clock.h);
      if constexpr (Leg::automatic) halt(lanes, leave && lanes.phase == Phase::running, Phase::hand_over);
    }
  }

 private:
  /// The next step, cut or stretched a little to land on the hard stop.
  ODEFUSE_DETAIL_INLINE static Clock<V> aim([[maybe_unused]] const Control& control, const Crew& lanes,
                                            const Mask& active) {
    const V remaining = lanes.direction * ((lanes.stop - lanes.t) - lanes.t_low);
    V longest;
    if constexpr (Control::adaptive) {
      longest = select(lanes.failures > 0, lanes.step, min(T(1.02) * lanes.step, control.max_step));
    } else {
      longest =
          lanes.step + min(T(4 * epsilon<T>) * max(abs(lanes.origin), abs(lanes.stop)), T(0.01) * lanes.step);
    }
    // Idle lanes take a harmless step: NaNs would send vector maths down its slow paths.
    const V size = select(active, select(remaining <= longest, remaining, lanes.step), T(epsilon<T>));
    return {lanes.t, lanes.t_low, lanes.direction * size, remaining, lanes.earliest, lanes.latest};
  }

  /// Readies the interpolant where it will be read, and returns its squared error norm there.
  ODEFUSE_DETAIL_INLINE static V check_interpolant(const Leg& leg, Crew& lanes, Engine& step,
                                                   const Clock<V>& clock, const Mask& sound) {
    Mask wanted = sound;
    Mask checked = sound;
    if constexpr (!always_interpolates) {
      wanted = sound && save_distance(lanes, clock) <= abs(clock.h);
      checked = sound && save_distance(lanes, clock) < abs(clock.h);
    }
    if constexpr (!Control::adaptive) checked = no_lanes<V>();
    if (!any(wanted)) return 0;
    return select(wanted, step.prepare_interpolant(leg.system, leg.control, lanes, clock, wanted, checked),
                  T(0));
  }

  /// Halts the lanes that cannot go on.
  ODEFUSE_DETAIL_INLINE static void give_up(Crew& lanes, [[maybe_unused]] const Engine& step,
                                            [[maybe_unused]] const Mask& active, const Mask& reject,
                                            const V& spoilt) {
    Mask stuck = reject;
    if constexpr (Control::adaptive) {
      // Time is resolved as finely near the last hard stop as near zero.
      const V scale = min(abs(lanes.t), abs((lanes.t - lanes.origin) + lanes.t_low));
      stuck = active && (lanes.step <= max(T(2 * epsilon<T>) * scale, T(tiny<T>)) || lanes.failures >= 60);
    } else {
      stuck = reject && !step.retry;
    }
    if (!any(stuck)) return;
    halt(lanes, stuck, Control::adaptive ? Phase::step_too_small : Phase::no_convergence);
    halt(lanes, stuck && !(spoilt == 0), Phase::non_finite);
  }

  /// Moves the accepted lanes to the end of the step, or to the first event in it, saving on the way.
  ODEFUSE_DETAIL_INLINE static void commit([[maybe_unused]] const Problem& problem,
                                           [[maybe_unused]] const Leg& leg, Crew& lanes, const Engine& step,
                                           const Clock<V>& clock, Mask accept) {
    if constexpr (Problem::has_events) {
      const EventSearch<Index, Problem, Crew> search(problem, lanes, step, clock, accept);
      accept = accept && !search.spoilt;
      auto y = step.y_new;
      auto f = step.f_new;
      if (any(search.found)) {
        interpolate(step, lanes.y, search.theta, y);
        if constexpr (derivatives_of<typename Crew::S> > 0) {
          f = slope_before_event<Index>(problem, leg, lanes, step, clock, search.found, search.theta, y);
          assign_where(!search.found, f, step.f_new);
        }
        assign_where(!search.found, y, step.y_new);
      }
      const Mask moved = move(problem, lanes, step, clock, accept, search.theta, y, f);
      halt(lanes, moved && search.found, Phase::event);
      // An event that never comes would otherwise take an endless span to infinity.
      halt(lanes, search.spoilt || (moved && !isfinite(abs(lanes.t) + 16 * lanes.step)), Phase::non_finite);
    } else {
      move(problem, lanes, step, clock, accept, T(1), step.y_new, step.f_new);
    }
  }

  ODEFUSE_DETAIL_INLINE static Mask move([[maybe_unused]] const Problem& problem, Crew& lanes,
                                         [[maybe_unused]] const Engine& step, const Clock<V>& clock,
                                         Mask accept, const V& theta, const typename Crew::State& y,
                                         const typename Crew::State& f) {
    Vec<V, 2> time = later(clock.t, clock.t_low, V(theta * clock.h));
    const Mask arrived =
        theta * abs(clock.h) >= clock.remaining || lanes.direction * ((lanes.stop - time[0]) - time[1]) <= 0;
    assign_where(arrived, time[0], lanes.stop);
    assign_where(arrived, time[1], 0);
    if constexpr (Problem::path != PathKind::none) {
      const Mask recorded = record_step(problem, lanes, step, accept, clock.h, time[0], y);
      halt(lanes, accept && !recorded, Phase::log_full);
      accept = recorded;
    }
    if constexpr (!Problem::saves_final) save_within_step(problem, lanes, step, clock, accept, theta);
    assign_where(accept, lanes.t, time[0]);
    assign_where(accept, lanes.t_low, time[1]);
    assign_where(accept, lanes.y, y);
    assign_where(accept, lanes.f, f);
    halt(lanes, accept && arrived, Phase::arrived);
    return accept;
  }
};

/// Steps while `keep_going(running lanes)` says so.
template <int Index, class Problem, class Leg, class Crew, int Stride, class KeepGoing>
ODEFUSE_DETAIL_INLINE void integrate(const Problem& problem, const Leg& leg, Crew& lanes, Arena<Stride> arena,
                                     KeepGoing keep_going) {
  const auto starting = lanes.phase == Phase::starting;
  if (any(starting)) start_lanes<Index>(problem, leg, lanes, starting);
  for (;;) {
    const auto active = lanes.phase == Phase::running;
    if (!any(active) || !keep_going(lane_bits(active))) return;
    Attempt<Index, Problem, Leg, Crew, Stride>::run(problem, leg, lanes, arena, active);
  }
}

/// The scratch that one thread needs: that of the largest leg.
template <class V, int Stride, class Problem>
std::size_t arena_bytes(const Problem& problem) {
  std::size_t most = 0;
  each_leg(problem.solver, [&]<class Leg>(const Leg& leg, auto /*index*/) {
    most = max(most, Leg::Scheme::template Engine<typename Leg::System, V, Stride>::arena_bytes(leg.system));
  });
  return most;
}

}  // namespace odefuse::detail
