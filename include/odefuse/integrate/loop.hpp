// The one integrate loop. It advances the running lanes of a crew with one leg's method, until its caller
// wants them back. A lane that needs anything else (a new leg, an action, its results written) halts.
#pragma once

#include "odefuse/control/first_step.hpp"
#include "odefuse/integrate/events.hpp"
#include "odefuse/integrate/saving.hpp"
#include "odefuse/integrate/side_slopes.hpp"
#include "odefuse/steppers/stiffness.hpp"

namespace odefuse::detail {

template <class Batch, class Mask>
ODEFUSE_DETAIL_INLINE void halt(Batch& lanes, const Mask& where, int phase) {
  assign_where(where, lanes.phase, phase);
}

/// Gives fresh caches to the lanes that start: at t0, or after a hard stop or an event.
template <int Index, class Config, class Leg, class Batch, class V = typename Batch::V>
ODEFUSE_DETAIL_INLINE void start_lanes([[maybe_unused]] const Config& config, const Leg& leg, Batch& lanes,
                                       const MaskOf<V>& starting) {
  const V t = clamp(lanes.t, lanes.t_min, lanes.t_max);
  typename Batch::State f;
  leg.system.evaluate(starting, t, lanes.y, lanes.p, f);
  count_where(starting, lanes.rhs_calls);
  if constexpr (derivatives_of<typename Batch::S> > 0) {
    if constexpr (Config::has_events) leave_root(leg.system, lanes, starting, t, f);
    // Starting later by dt is the same as starting now from y - f dt.
    each<Config::N>([&](int i) {
      assign_where(starting, lanes.y[i], lanes.y[i] - value_of(f[i]) * lanes.t_start_sensitivity);
    });
    leg.system.evaluate(starting, t, lanes.y, lanes.p, f);
    count_where(starting, lanes.rhs_calls);
  }
  assign_where(starting, lanes.f, f);
  assign_where(starting, lanes.last_error, 0);
  assign_where(starting, lanes.older_error, 0);
  assign_where(starting, lanes.failures, 0);
  halt(lanes, starting, Phase::running);
  if constexpr (Leg::Controller::adaptive) {
    const auto unsized = starting && lanes.step == 0;
    if (any(unsized)) {
      const V step = choose_first_step<Leg::Scheme::error_order>(leg.system, leg.controller, lanes, unsized);
      assign_where(unsized, lanes.step, min(step, leg.controller.max_step));
      count_where(unsized, lanes.rhs_calls);
    }
  }
  halt(lanes, starting && !(nan_unless_finite(f) == 0), Phase::non_finite);
  if constexpr (Config::has_events) arm_conditions<Index>(config, lanes, starting);
  if constexpr (derivatives_of<typename Batch::S> > 0) {
    halt(lanes, lanes.phase == Phase::running && lanes.t == lanes.stop && lanes.t_low == 0, Phase::arrived);
  }
}

/// One attempt at a step, in the lanes `active`.
template <int Index, class Config, class Leg, class Batch, int Stride>
class Attempt {
  using V = typename Batch::V;
  using T = RealOf<V>;
  using Mask = MaskOf<V>;
  using Controller = typename Leg::Controller;
  using Stepper = typename Leg::Scheme::template Stepper<typename Leg::System, V, Stride>;
  static constexpr bool always_interpolates = Config::has_events || Config::path == PathKind::dense;

 public:
  ODEFUSE_DETAIL_INLINE static void run(const Config& config, const Leg& leg, Batch& lanes,
                                        Arena<Stride> arena, const Mask& active) {
    const StepInterval<V> interval = next_interval(leg.controller, lanes, active);
    Stepper step(leg.system, arena);
    step.attempt(leg.system, leg.controller, lanes, interval, active);

    V non_finite = nan_unless_finite(step.y_new) + nan_unless_finite(step.f_new);
    V error = non_finite;
    if constexpr (Controller::adaptive) error += select(step.solved, step.error_norm_squared, T(infinity<T>));
    // Written as error <= 1 so that a NaN rejects the step.
    const Mask step_ok = step.solved && error <= 1;
    if constexpr (always_interpolates || !Config::saves_final) {
      const V dense_error = check_interpolant(leg, lanes, step, interval, step_ok);
      non_finite += select(dense_error >= 0, T(0), dense_error);
      error = (Controller::adaptive ? max(error, dense_error) : error) + non_finite;
    }
    const Mask accept = step_ok && error <= 1;
    const Mask reject = active && !accept;
    count_where(accept, lanes.accepted);
    count_where(reject, lanes.rejected);
    halt(lanes, active && lanes.accepted + lanes.rejected >= lanes.attempts_before_flush, Phase::paused);

    if constexpr (Controller::adaptive) {
      leg.controller.template update<Leg::Scheme::error_order>(lanes, accept, reject, abs(interval.h), error);
      if constexpr (!always_interpolates && !Config::saves_final) {
        // A step that failed only as an interpolant can end on the save instead, if that is further.
        assign_where(reject && step_ok && non_finite == 0, lanes.step,
                     max(lanes.step, save_distance(lanes, interval)));
      }
    }
    give_up(lanes, step, active, reject, non_finite);
    if (!any(accept)) return;
    commit(config, leg, lanes, step, interval, accept);
    if constexpr (Controller::adaptive && (Leg::automatic || !Leg::Scheme::stiff)) {
      const Mask leave = watch_stiffness(leg, lanes, step, accept, interval.h);
      if constexpr (Leg::automatic) halt(lanes, leave && lanes.phase == Phase::running, Phase::hand_over);
    }
  }

 private:
  /// The next step, cut or stretched a little to land on the hard stop.
  ODEFUSE_DETAIL_INLINE static StepInterval<V> next_interval([[maybe_unused]] const Controller& controller,
                                                             const Batch& lanes, const Mask& active) {
    const V remaining = lanes.direction * ((lanes.stop - lanes.t) - lanes.t_low);
    V longest;
    if constexpr (Controller::adaptive) {
      longest = select(lanes.failures > 0, lanes.step, min(T(1.02) * lanes.step, controller.max_step));
    } else {
      longest =
          lanes.step + min(T(4 * epsilon<T>) * max(abs(lanes.origin), abs(lanes.stop)), T(0.01) * lanes.step);
    }
    // Idle lanes take a harmless step: NaNs would send vector maths down its slow paths.
    const V size = select(active, select(remaining <= longest, remaining, lanes.step), T(epsilon<T>));
    return {lanes.t, lanes.t_low, lanes.direction * size, remaining, lanes.t_min, lanes.t_max};
  }

  /// Readies the interpolant where it will be read, and returns its squared error norm there.
  ODEFUSE_DETAIL_INLINE static V check_interpolant(const Leg& leg, Batch& lanes, Stepper& step,
                                                   const StepInterval<V>& interval, const Mask& step_ok) {
    Mask wanted = step_ok;
    Mask checked = step_ok;
    if constexpr (!always_interpolates) {
      wanted = step_ok && save_distance(lanes, interval) <= abs(interval.h);
      checked = step_ok && save_distance(lanes, interval) < abs(interval.h);
    }
    if constexpr (!Controller::adaptive) checked = no_lanes<V>();
    if (!any(wanted)) return 0;
    return select(wanted, step.prepare_dense(leg.system, leg.controller, lanes, interval, wanted, checked),
                  T(0));
  }

  /// Halts the lanes that cannot go on.
  ODEFUSE_DETAIL_INLINE static void give_up(Batch& lanes, [[maybe_unused]] const Stepper& step,
                                            [[maybe_unused]] const Mask& active, const Mask& reject,
                                            const V& non_finite) {
    Mask stuck = reject;
    if constexpr (Controller::adaptive) {
      // Time is resolved as finely near the last hard stop as near zero.
      const V scale = min(abs(lanes.t), abs((lanes.t - lanes.origin) + lanes.t_low));
      stuck = active && (lanes.step <= max(T(2 * epsilon<T>) * scale, T(tiny<T>)) || lanes.failures >= 60);
    } else {
      stuck = reject && !step.retry;
    }
    if (!any(stuck)) return;
    halt(lanes, stuck, Controller::adaptive ? Phase::step_too_small : Phase::no_convergence);
    halt(lanes, stuck && !(non_finite == 0), Phase::non_finite);
  }

  /// Moves the accepted lanes to the end of the step, or to the first event in it, saving on the way.
  ODEFUSE_DETAIL_INLINE static void commit([[maybe_unused]] const Config& config,
                                           [[maybe_unused]] const Leg& leg, Batch& lanes, const Stepper& step,
                                           const StepInterval<V>& interval, Mask accept) {
    if constexpr (Config::has_events) {
      const EventSearch<Index, Config, Batch> search(config, lanes, step, interval, accept);
      accept = accept && !search.non_finite;
      auto y = step.y_new;
      auto f = step.f_new;
      if (any(search.found)) {
        interpolate(step, lanes.y, search.theta, y);
        if constexpr (derivatives_of<typename Batch::S> > 0) {
          f = slope_before_event<Index>(config, leg, lanes, step, interval, search.found, search.theta, y);
          assign_where(!search.found, f, step.f_new);
        }
        assign_where(!search.found, y, step.y_new);
      }
      const Mask moved = move(config, lanes, step, interval, accept, search.theta, y, f);
      halt(lanes, moved && search.found, Phase::event);
      // An event that never comes would otherwise take an endless span to infinity.
      halt(lanes, search.non_finite || (moved && !isfinite(abs(lanes.t) + 16 * lanes.step)),
           Phase::non_finite);
    } else {
      move(config, lanes, step, interval, accept, T(1), step.y_new, step.f_new);
    }
  }

  ODEFUSE_DETAIL_INLINE static Mask move([[maybe_unused]] const Config& config, Batch& lanes,
                                         [[maybe_unused]] const Stepper& step,
                                         const StepInterval<V>& interval, Mask accept, const V& theta,
                                         const typename Batch::State& y, const typename Batch::State& f) {
    Vec<V, 2> time = add_compensated(interval.t, interval.t_low, V(theta * interval.h));
    const Mask arrived = theta * abs(interval.h) >= interval.remaining ||
                         lanes.direction * ((lanes.stop - time[0]) - time[1]) <= 0;
    assign_where(arrived, time[0], lanes.stop);
    assign_where(arrived, time[1], 0);
    if constexpr (Config::path != PathKind::none) {
      const Mask recorded = record_step(config, lanes, step, accept, interval.h, time[0], y);
      halt(lanes, accept && !recorded, Phase::log_full);
      accept = recorded;
    }
    if constexpr (!Config::saves_final) save_within_step(config, lanes, step, interval, accept, theta);
    assign_where(accept, lanes.t, time[0]);
    assign_where(accept, lanes.t_low, time[1]);
    assign_where(accept, lanes.y, y);
    assign_where(accept, lanes.f, f);
    halt(lanes, accept && arrived, Phase::arrived);
    return accept;
  }
};

/// Steps while `keep_going(running lanes)` says so.
template <int Index, class Config, class Leg, class Batch, int Stride, class KeepGoing>
ODEFUSE_DETAIL_INLINE void integrate(const Config& config, const Leg& leg, Batch& lanes, Arena<Stride> arena,
                                     KeepGoing keep_going) {
  const auto starting = lanes.phase == Phase::starting;
  if (any(starting)) start_lanes<Index>(config, leg, lanes, starting);
  for (;;) {
    const auto active = lanes.phase == Phase::running;
    if (!any(active) || !keep_going(lane_bits(active))) return;
    Attempt<Index, Config, Leg, Batch, Stride>::run(config, leg, lanes, arena, active);
  }
}

/// The scratch that one thread needs: that of the largest leg.
template <class V, int Stride, class Config>
std::size_t arena_bytes(const Config& config) {
  std::size_t most = 0;
  each_leg(config.solver, [&]<class Leg>(const Leg& leg, auto /*index*/) {
    most = max(most, Leg::Scheme::template Stepper<typename Leg::System, V, Stride>::arena_bytes(leg.system));
  });
  return most;
}

}  // namespace odefuse::detail
