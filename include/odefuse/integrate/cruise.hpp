// Fixed steps between which there is nothing to decide. For a small system on a GPU the decisions of an
// `Attempt` cost nearly as much as its stages, so runs of such steps go without them.
#pragma once

#include "odefuse/integrate/integrator.hpp"
#include "odefuse/steppers/step.hpp"

namespace odefuse::detail {

/// A longer run would keep the other threads of its warp waiting.
inline constexpr int most_cruising_steps = 100;

/// Whether a slope that is not finite makes the state after the next step so, too.
template <class Method>
concept WeighsFirstSlope = Method::tableau.a[Method::step_stages - 1][0] != 0;

template <class Config, class Leg, int Stride>
inline constexpr bool cruises =
    Stride > 1 && Leg::System::small && !Leg::Controller::adaptive && !Leg::Method::stiff &&
    !Leg::Method::stochastic && !Config::sees_every_step && !Config::bounds_steps && !Config::vets_steps &&
    WeighsFirstSlope<typename Leg::Method>;

/// Takes whole steps of a running lane, and stops a step short of its next tstop, its next output and the end
/// of its budget. It stops before a step that is not finite, too: it tests the end of the whole run, and if
/// that fails it starts again and tests each step.
template <class Config, class Leg, class Batch, int Stride>
ODEFUSE_DETAIL_INLINE void cruise(const Config& config, const Leg& leg, Batch& batch, Arena<Stride> arena) {
  using T = typename Config::T;
  auto& lanes = batch.lanes;
  auto& time = lanes.time;
  T room = time.distance_to(time.next_tstop);
  if constexpr (Config::Output::has_output_times) room = min(room, config.observer.distance_to_output(batch));
  T& budget = lanes.work.attempts_before_flush;
  const int count = static_cast<int>(
      min(min(rough_quotient(room, max(lanes.h, tiny<T>)), budget) - 1, T(most_cruising_steps)));
  const T h = time.direction * lanes.h;
  WorkCounts<T> work{};
  Stateless own;
  using State = typename Batch::State;
  const auto finite = [](const State& y, const State& f) {
    return nan_unless_finite(y) + nan_unless_finite(f) == 0;
  };
  const auto run = [&](State& y, bool singly) {
    const StepperView<State, Config::P, Stateless> view{y, lanes.f, lanes.p, work, own};
    int n = 0;
    for (; n < count; ++n) {
      Arena<Stride> scratch = arena;
      typename Leg::template Stepper<T, Stride> step(leg.system, scratch);
      const StepInterval<T> interval{time.t,    time.t_low + static_cast<T>(n) * h, h, room, time.t_min,
                                     time.t_max};
      step.attempt(leg.system, leg.controller, view, interval, true);
      if (singly && !finite(step.y_new, step.f_new)) break;
      y = step.y_new;
      lanes.f = step.f_new;
    }
    return n;
  };
  State y = lanes.y;
  int taken = run(y, false);
  if (finite(y, lanes.f)) {
    lanes.y = y;
  } else {
    // A copy of the slope would take registers from every step.
    leg.system.evaluate(true, time.rhs_time(), lanes.y, lanes.p, lanes.f);
    taken = run(lanes.y, true);
  }
  const Vec<T, 2> sum = add_compensated(time.t, time.t_low, static_cast<T>(taken) * h);
  time.t = sum[0];
  time.t_low = sum[1];
  budget -= static_cast<T>(taken);
  lanes.work.accepted += static_cast<T>(taken);
  lanes.work.rhs_calls += static_cast<T>(taken * (Leg::Method::step_stages - 1));
}

}  // namespace odefuse::detail
