// The one integrate loop. It advances the running lanes of a batch with one leg's method, until its caller
// wants them back. A lane that needs anything else halts, and driver.hpp takes over.
#pragma once

#include "odefuse/integrate/concepts.hpp"
#include "odefuse/integrate/cruise.hpp"
#include "odefuse/steppers/consistent_start.hpp"

namespace odefuse::detail {

/// Readies the lanes that start: at t0, or after a halt.
template <class Config, class Leg, class Batch, int Stride, class Mask>
ODEFUSE_DETAIL_INLINE void start_lanes(const Config& config, const Leg& leg, Batch& batch,
                                       Arena<Stride> arena, Mask starting) {
  auto& lanes = batch.lanes;
  Start<typename Leg::System, typename Batch::V, Stride> start(leg.system, arena);
  start.begin(leg, batch, starting);
  [[maybe_unused]] auto& own = state_of<typename Leg::template StepperState<typename Batch::V>>(batch.states);
  if constexpr (requires { own.restart(starting); }) own.restart(starting);

  // The save at t0 is a predicated write, in place, for every trajectory. One with t0 == t1 has no path of
  // its own: it makes this same write, and has then arrived at its last tstop.
  config.observer.on_start(batch, starting);
  const Mask empty = lanes.time.at_tstop();
  assign_where(starting, lanes.phase, select(empty, Phase::arrived, Phase::running));

  Mask wanted = starting && !empty;
  config.each_part([&](const auto& part) { part.request_slope(leg, batch, starting, wanted); });
  if (!any(wanted)) return;
  typename Batch::State f;
  leg.system.evaluate_slope(wanted, lanes.time.rhs_time(), lanes.y, lanes.p, lanes.f, f);
  count_where(wanted, lanes.work.rhs_calls);
  config.each_part([&](const auto& part) { part.correct_start(leg, batch, wanted, f); });
  start.conclude(lanes, wanted, f);
  assign_where(wanted, lanes.f, f);
  leg.controller.template restart<Leg::Method::error_order>(leg.system, batch, wanted);
  lanes.set_phase(wanted && !all_finite(f), Phase::ended_with(Status::non_finite));
  config.each_part([&](const auto& part) { part.after_start(leg, batch, wanted, start); });
}

/// One attempt at a step, in the lanes `active`.
template <class Config, class Leg, class Batch, int Stride>
class Attempt {
  using V = typename Batch::V;
  using T = RealOf<V>;
  using Mask = MaskOf<V>;
  using State = typename Batch::State;
  using Step = typename Leg::template Stepper<V, Stride>;
  using OwnState = typename Leg::template StepperState<V>;
  using View = StepperView<State, Config::P, OwnState>;
  static constexpr bool adaptive = Leg::Controller::adaptive;
  static constexpr bool reads_some_steps = !Config::reads_every_step && Config::Output::has_output_times;
  static constexpr bool doubts_steps = adaptive && (Leg::Method::doubts_steps || Leg::has_mass);
  static constexpr bool completes_steps = Leg::Method::stochastic && Config::shortens_steps;

  static_assert(Stepper<Step, typename Leg::System, typename Leg::Controller, View, Stride, V>);
  static_assert(Controller<typename Leg::Controller, typename Leg::System, Batch>);

 public:
  ODEFUSE_DETAIL_INLINE static void run(const Config& config, const Leg& leg, Batch& batch,
                                        Arena<Stride> arena, const Mask& active) {
    auto& lanes = batch.lanes;
    const V h_wanted = lanes.h;
    StepBounds<V> bounds{lanes.time.next_tstop, lanes.time.t_min, lanes.time.t_max, T(infinity<T>)};
    if constexpr (Config::bounds_steps)
      config.each_part([&](const auto& part) { part.bound_step(leg, batch, active, bounds); });
    const StepInterval<V> interval = next_interval(leg, batch, active, bounds);
    const auto& tolerances = leg.controller.tolerances(batch);
    const View view{lanes.y, lanes.f, lanes.p, lanes.work, state_of<OwnState>(batch.states)};
    Step step(leg.system, arena);
    step.attempt(leg.system, tolerances, view, interval, active);
    config.each_part([&](const auto& part) { part.inspect(leg, batch, step); });
    if constexpr (adaptive && requires { step.estimate_error(tolerances, view); })
      step.estimate_error(tolerances, view);

    V non_finite = nan_unless_finite(step.y_new) + nan_unless_finite(step.f_new);
    V error = adaptive && Step::estimates_with_f_new ? nan_unless_finite(step.y_new) : non_finite;
    if constexpr (adaptive) error += select(step.solved, step.error_norm_squared, T(infinity<T>));
    // Written as error <= 1 so that a NaN rejects the step.
    const Mask passed = step.solved && error <= 1;
    Verdict<V> verdict{passed, T(0), T(infinity<T>)};
    if constexpr (Config::vets_steps)
      config.each_part([&](const auto& part) { part.vet(leg, batch, step, interval, verdict); });
    const Mask& step_ok = verdict.ok;
    if constexpr (Config::reads_every_step || reads_some_steps || doubts_steps) {
      const V dense_error = prepare_dense(config, leg, batch, view, step, interval, step_ok);
      non_finite += select(dense_error >= 0, T(0), dense_error);
      error = (adaptive ? max(error, dense_error) : error) + non_finite;
    }
    const Mask accept = step_ok && error <= 1;
    const Mask reject = active && !accept;
    count_where(active, lanes.work.attempts_before_flush, -1);
    const Mask running = Config::vets_steps ? active && lanes.phase == Phase::running : active;
    lanes.set_phase(running && lanes.work.attempts_before_flush <= 0, Phase::paused);

    leg.controller.template choose_next_step<Leg::Method::error_order>(batch, accept, reject, abs(interval.h),
                                                                       error);
    if constexpr (adaptive && requires { step.round_size(view, lanes.h); })
      assign_where(accept, lanes.h, step.round_size(view, lanes.h));
    if constexpr (adaptive && reads_some_steps) {
      // A step that failed only as an interpolant can end on the output time instead, if that is further.
      Mask sound = reject && step_ok && non_finite == 0;
      if constexpr (doubts_steps) sound = sound && !find_doubtful(leg, step, sound);
      assign_where(sound, lanes.h, max(lanes.h, config.observer.distance_to_output(batch)));
    }
    Mask hopeless = reject && !step.retry;
    if constexpr (Config::vets_steps) {
      Mask overruled = verdict.next_h > 0;
      if constexpr (adaptive) overruled = overruled && !leg.controller.retreats(batch);
      assign_where(passed, lanes.h, min(select(overruled, verdict.next_h, lanes.h), verdict.most_h));
      hopeless = hopeless && !(passed && !step_ok);
    }
    if (maybe(!(accept & leg.controller.step_is_ample(batch)))) {
      // A step that reaches its target may be a sliver, whose size says nothing.
      const Mask judged =
          Config::bounds_steps ? active && !(accept && abs(interval.h) >= interval.remaining) : active;
      if (const Mask stuck = leg.controller.gives_up(batch, judged, hopeless); any(stuck)) {
        lanes.set_phase(stuck, Phase::ended_with(Leg::Controller::failure));
        lanes.set_phase(stuck && !(non_finite == 0), Phase::ended_with(Status::non_finite));
      }
    }
    config.each_part([&](const auto& part) { part.after_rejection(leg, batch, reject); });
    if (!any(accept)) return;
    count_where(accept, lanes.work.accepted);

    StepEnd<V> end{interval, h_wanted,      accept,        no_lanes<V>(),
                   T(1),     bounds.target, no_lanes<V>(), no_lanes<V>()};
    if constexpr (Config::shortens_steps) {
      State y = step.y_new;
      State f = step.f_new;
      config.each_part([&](const auto& part) { part.shorten(leg, batch, step, end, y, f); });
      if constexpr (completes_steps) view.own.note_cut(end.accepted, abs(interval.h), end.theta);
      move_to(config, batch, step, end, y, f);
    } else {
      move_to(config, batch, step, end, step.y_new, step.f_new);
    }
    config.each_part([&](const auto& part) { part.after_step(leg, batch, step, end); });
  }

 private:
  /// The next step, cut or stretched a little to land on the target.
  ODEFUSE_DETAIL_INLINE static StepInterval<V> next_interval(const Leg& leg, Batch& batch, const Mask& active,
                                                             const StepBounds<V>& bounds) {
    const TimeState<V>& time = batch.lanes.time;
    const V remaining = time.distance_to(bounds.target);
    V size = select(remaining <= leg.controller.longest_step(batch), remaining, batch.lanes.h);
    if constexpr (Config::bounds_steps) size = min(size, bounds.longest);
    if constexpr (completes_steps) size = state_of<OwnState>(batch.states).limit_size(size);
    // Idle lanes take a harmless step: NaNs would send vector maths down its slow paths.
    return {time.t,    time.t_low,   time.direction * select(active, size, T(epsilon<T>)),
            remaining, bounds.t_min, bounds.t_max};
  }

  /// Those of `among` in which the error estimate alone is not to be trusted. It is 0 for an algebraic state
  /// that follows a source, however long the step.
  ODEFUSE_DETAIL_INLINE static Mask find_doubtful([[maybe_unused]] const Leg& leg,
                                                  [[maybe_unused]] const Step& step, const Mask& among) {
    if constexpr (Leg::has_mass) {
      if (leg.system.mass.algebraic_count > 0) return among;
    }
    if constexpr (Leg::Method::doubts_steps) {
      return among && step.doubtful;
    } else {
      return no_lanes<V>();
    }
  }

  /// Readies the interpolant where it will be read or the step is doubtful, and returns its squared error
  /// norm there.
  ODEFUSE_DETAIL_INLINE static V prepare_dense([[maybe_unused]] const Config& config, const Leg& leg,
                                               [[maybe_unused]] Batch& batch, const View& view, Step& step,
                                               const StepInterval<V>& interval, const Mask& step_ok) {
    Mask wanted = Config::reads_every_step ? step_ok : no_lanes<V>();
    Mask checked = wanted;
    if constexpr (reads_some_steps) {
      const V distance = config.observer.distance_to_output(batch);
      wanted = step_ok && distance <= abs(interval.h);
      checked = step_ok && distance < abs(interval.h);
    }
    if constexpr (doubts_steps) {
      const Mask doubtful = find_doubtful(leg, step, step_ok);
      wanted = wanted || doubtful;
      checked = checked || doubtful;
    }
    if constexpr (!adaptive) checked = no_lanes<V>();
    if (!any(wanted)) return 0;
    return select(
        wanted,
        step.prepare_dense(leg.system, leg.controller.tolerances(batch), view, interval, wanted, checked),
        T(0));
  }

  /// Shows the step to the observer, and moves the accepted lanes to its end. Until then `end.t` is its
  /// target.
  ODEFUSE_DETAIL_INLINE static void move_to(const Config& config, Batch& batch, const Step& step,
                                            StepEnd<V>& end, const State& y, const State& f) {
    auto& lanes = batch.lanes;
    TimeState<V>& time = lanes.time;
    const Vec<V, 2> sum = add_compensated(end.interval.t, end.interval.t_low, V(end.theta * end.interval.h));
    const V travelled = end.theta * abs(end.interval.h);
    const V target = end.t;
    V t_low = sum[1];
    end.t = sum[0];
    if (maybe(2 * travelled >= end.interval.remaining)) {
      const Mask reached =
          travelled >= end.interval.remaining || time.direction * ((target - sum[0]) - sum[1]) <= 0;
      if constexpr (Config::bounds_steps) end.landed = reached && target != time.next_tstop;
      end.arrived = Config::bounds_steps ? reached && !end.landed : reached;
      assign_where(reached, end.t, target);
      assign_where(reached, t_low, 0);
      lanes.set_phase(end.accepted && end.arrived, Phase::arrived);
    }
    config.observer.on_step(batch, step, end, y);
    assign_where(end.accepted, time.t, end.t);
    assign_where(end.accepted, time.t_low, t_low);
    assign_where(end.accepted, lanes.y, y);
    assign_where(end.accepted, lanes.f, f);
  }
};

/// Comes before the steps of a leg, each time that it takes up a batch.
template <class Config, class Leg, class Batch, int Stride>
ODEFUSE_DETAIL_INLINE void take_up(const Config& config, const Leg& leg, Batch& batch, Arena<Stride> arena) {
  // On a CPU, trajectories in other legs may have used the arena since the last time.
  [[maybe_unused]] auto& own = state_of<typename Leg::template StepperState<typename Batch::V>>(batch.states);
  if constexpr (Stride == 1 && Config::packs > 1 && requires { own.lose_arena(); }) own.lose_arena();
  const auto starting = batch.lanes.phase == Phase::starting;
  if (any(starting)) detail::start_lanes(config, leg, batch, arena, starting);
}

/// One turn of the loop, for lanes that are running.
template <class Config, class Leg, class Batch, int Stride, class Mask>
ODEFUSE_DETAIL_INLINE void take_turn(const Config& config, const Leg& leg, Batch& batch, Arena<Stride> arena,
                                     const Mask& active) {
  if constexpr (cruises<Config, Leg, Stride>) detail::cruise(config, leg, batch, arena);
  Attempt<Config, Leg, Batch, Stride>::run(config, leg, batch, arena, active);
}

/// Steps while `keep_going(running lanes)` says so.
template <class Config, class Leg, class Batch, int Stride, class KeepGoing>
ODEFUSE_DETAIL_INLINE void integrate(const Config& config, const Leg& leg, Batch& batch, Arena<Stride> arena,
                                     KeepGoing keep_going) {
  detail::take_up(config, leg, batch, arena);
  for (;;) {
    const auto active = batch.lanes.phase == Phase::running;
    if (!any(active) || !keep_going(lane_bits(active))) return;
    detail::take_turn(config, leg, batch, arena, active);
  }
}

}  // namespace odefuse::detail
