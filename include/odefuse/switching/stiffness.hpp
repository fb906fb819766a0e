// Tests for stiffness: to tell the user of an explicit leg whose steps stability limits, and to drive
// `auto_switch`. docs/numerics.md describes the votes.
#pragma once

#include "odefuse/control/norm.hpp"
#include "odefuse/switching/switch.hpp"
#include "odefuse/system/derivatives.hpp"

namespace odefuse::detail {

struct StiffnessTuning {
  // Accepted steps between two tests.
  static constexpr int period_for_summary = 32;
  static constexpr int period_on_explicit_side = 3;
  static constexpr int period_on_stiff_side = 5;

  static constexpr int power_iterations = 6;
  /// Fractions of the explicit method's stability limit. Its steps are cheaper, so they win even if shorter.
  static constexpr double stiff_above = 0.8;
  static constexpr double nonstiff_below = 1.5;

  /// At tight tolerances a stiff system holds the explicit steps below that limit. It shows in a slope that
  /// hardly changes, although h is a fair part of the fastest time scale.
  static constexpr double mildly_stiff_above = 0.25;
  static constexpr double steady_within = 0.05;
  static constexpr double mild_vote = 0.25;

  static constexpr int votes_for_stiff = 4;
  static constexpr int votes_for_nonstiff = 2;
  static constexpr int short_visit =
      4;  ///< tests on the stiff side; a visit so short doubles the votes for the next
  static constexpr int least_positive_tests = 4;  ///< for the summary's warning, which also needs half of all
};

/// |h| times the Jacobian's spectral radius, by power iteration. Two iterations are taken together, as the
/// largest eigenvalues may be a pair.
template <class Leg, class Lanes, class V>
ODEFUSE_DETAIL_INLINE V scaled_spectral_radius(const Leg& leg, const auto& tolerances, const Lanes& lanes,
                                               const MaskOf<V>& active, const V& h) {
  using System = typename Leg::System;
  using T = RealOf<V>;
  using State = decltype(Lanes::y);
  const V t = lanes.time.rhs_time();
  const auto y = values_of(lanes.y);
  auto f = lanes.f;
  if constexpr (!System::differentiable) leg.system.evaluate(active, t, lanes.y, lanes.p, f);
  Like<State, V> direction;
  each_own<State>([&](int i) {
    const T irregular = T(i * 7 % 11 - 4.5F);  // so that no eigenvector is likely to be missing
    direction[i] = irregular * tolerance_at(tolerances, i, abs(y[i]));
  });
  V growth = 0;
  V earlier = 0;
  for (int iteration = 0; iteration < StiffnessTuning::power_iterations; ++iteration) {
    auto product = f;
    jacobian_product(Point<System, V>{leg.system, active, t, lanes.y, lanes.p}, f, direction, product);
    earlier = growth;
    growth = sqrt(wrms_norm_squared(tolerances, y, y, [&](int i) { return h * value_of(product[i]); }));
    each_own<State>([&](int i) { direction[i] = h * value_of(product[i]) / max(growth, T(1e-20)); });
  }
  return sqrt(growth * earlier);
}

template <class V>
struct StiffnessCountdown {
  V steps_to_test;

  auto fields(auto visit) { return visit(steps_to_test); }
};

template <class V>
struct StiffnessVotes {
  static constexpr bool seldom_used = true;
  V tests;           ///< in this leg
  V positive_tests;  ///< those that found an explicit step limited by stability
  V votes;           ///< for the other side of an `auto_switch`
  V votes_needed;    ///< to leave its explicit side
  V evidence;        ///< the vote of the last explicit attempt that was due for a test

  auto fields(auto visit) { return visit(tests, positive_tests, votes, votes_needed, evidence); }
};

template <class V>
struct StiffnessRatio {
  V ratio;  ///< of a step to the stability limit; valid in the lanes that have just been tested

  auto fields(auto visit) { return visit(ratio); }
};

/// If it `Measures`, it keeps the `StiffnessRatio` of every explicit method. One that has no estimate of its
/// own then takes power iterations.
template <bool Measures>
struct StiffnessTest : Part {
  using Tuning = StiffnessTuning;
  template <class V>
  using States = UnionOf<StateList<StiffnessCountdown<V>, StiffnessVotes<V>>,
                         std::conditional_t<Measures, StateList<StiffnessRatio<V>>, StateList<>>>;
  static constexpr bool starts_alike = true;

  ODEFUSE_DETAIL_INLINE void initialise(auto& driver, const auto& /*ivp*/, bool& /*valid*/) const {
    driver.set(driver.template state<StiffnessVotes>().votes_needed, Tuning::votes_for_stiff);
  }

  template <class Leg>
  ODEFUSE_DETAIL_INLINE void enter_leg(auto& driver, const Leg& /*leg*/) const {
    auto& own = driver.template state<StiffnessVotes>();
    driver.set(driver.template state<StiffnessCountdown>().steps_to_test, period<Leg>);
    driver.set(own.tests, 0);
    driver.set(own.positive_tests, 0);
    driver.set(own.votes, 0);
  }

  ODEFUSE_DETAIL_INLINE void leave_leg(auto& driver, const auto& /*time*/) const {
    const auto& own = driver.template state<StiffnessVotes>();
    if (driver.get(own.positive_tests) >= max(driver.get(own.tests) / 2, Tuning::least_positive_tests))
      driver.info.stability_limited_leg = driver.info.leg + 1;
  }

  template <class Leg, class Batch, class V = typename Batch::V>
  ODEFUSE_DETAIL_INLINE void inspect([[maybe_unused]] const Leg& leg, [[maybe_unused]] Batch& batch,
                                     [[maybe_unused]] const auto& step) const {
    if constexpr (Leg::Controller::adaptive && Leg::Method::estimates_stiffness) {
      using T = RealOf<V>;
      const auto due = step.solved && state_of<StiffnessCountdown<V>>(batch.states).steps_to_test <= 1;
      if (!any(due)) return;
      // A state whose error is not controlled limits the step all the same.
      const auto& weighted = leg.controller.tolerances(batch);
      const auto& tolerances = unweighted(weighted);
      const Vec<V, 2> squares = step.radius_squared(tolerances);
      const auto beyond = [&](double fraction) {
        const T edge = T(fraction * Leg::Method::stability_limit);
        return squares[0] > T(edge * edge) * squares[1];
      };
      if constexpr (Measures) keep_ratio<Leg>(batch, V(sqrt(squares[0] / squares[1])));
      auto mild = no_lanes<V>();
      if constexpr (Leg::automatic) {
        mild = beyond(Tuning::mildly_stiff_above);
        if (any(due && mild)) mild = mild && step.slope_is_steady(tolerances, T(Tuning::steady_within));
      }
      state_of<StiffnessVotes<V>>(batch.states).evidence =
          select(beyond(Tuning::stiff_above), T(1), select(mild, T(Tuning::mild_vote), T(0)));
    }
  }

  template <class Leg, class V>
  ODEFUSE_DETAIL_INLINE void after_step([[maybe_unused]] const Leg& leg, [[maybe_unused]] auto& batch,
                                        [[maybe_unused]] const auto& step,
                                        [[maybe_unused]] const StepEnd<V>& end) const {
    if constexpr (Leg::Controller::adaptive &&
                  (Leg::automatic || Leg::Method::estimates_stiffness || (Measures && !Leg::Method::stiff))) {
      auto& own = state_of<StiffnessVotes<V>>(batch.states);
      V& steps_to_test = state_of<StiffnessCountdown<V>>(batch.states).steps_to_test;
      count_where(end.accepted, steps_to_test, -1);
      const auto due = end.accepted && steps_to_test <= 0;
      if (!any(due)) return;
      assign_where(due, steps_to_test, period<Leg>);
      count_where(due, own.tests);
      V evidence = own.evidence;
      if constexpr (!Leg::Method::estimates_stiffness)
        evidence = select(has_large_radius(leg, batch, due, end.interval.h), RealOf<V>(1), RealOf<V>(0));
      if constexpr (Leg::automatic) {
        constexpr bool on_stiff_side = Leg::Method::stiff;
        const auto leave = vote<on_stiff_side>(own, due, evidence) && batch.lanes.phase == Phase::running;
        auto& flags = state_of<SwitchFlags<V>>(batch.states);
        each_lane(leave,
                  [&](int lane) { flags.set(lane, Leg::index - (on_stiff_side ? 1 : 0), !on_stiff_side); });
        batch.lanes.set_phase(leave, Phase::restarting);
      } else {
        count_where(due && evidence == 1, own.positive_tests);
      }
    }
  }

 private:
  template <class Leg>
  static constexpr int period = !Leg::automatic      ? Tuning::period_for_summary
                                : Leg::Method::stiff ? Tuning::period_on_stiff_side
                                                     : Tuning::period_on_explicit_side;

  template <class Leg, class V>
  ODEFUSE_DETAIL_INLINE static MaskOf<V> has_large_radius(const Leg& leg, auto& batch, const MaskOf<V>& due,
                                                          const V& h) {
    const auto& weighted = leg.controller.tolerances(batch);
    V radius;
    call_noinline_alone<typename Leg::Team>(
        [&] { radius = detail::scaled_spectral_radius(leg, unweighted(weighted), batch.lanes, due, h); });
    if constexpr (Leg::Method::stiff) {
      return !(radius < RealOf<V>(Tuning::nonstiff_below) * leg.explicit_limit);
    } else {
      if constexpr (Measures) keep_ratio<Leg>(batch, radius);
      return !(radius < RealOf<V>(Tuning::stiff_above * Leg::Method::stability_limit));
    }
  }

  template <class Leg, class V>
  ODEFUSE_DETAIL_INLINE static void keep_ratio(auto& batch, const V& scaled_radius) {
    state_of<StiffnessRatio<V>>(batch.states).ratio =
        scaled_radius * RealOf<V>(1 / Leg::Method::stability_limit);
  }

  /// Returns the lanes that should change sides.
  template <bool OnStiffSide, class V>
  ODEFUSE_DETAIL_INLINE static MaskOf<V> vote(StiffnessVotes<V>& own, const MaskOf<V>& due,
                                              const V& evidence) {
    using T = RealOf<V>;
    if constexpr (OnStiffSide) {
      assign_where(due, own.votes, select(evidence > 0, T(0), own.votes + 1));
      const auto leave = due && own.votes >= Tuning::votes_for_nonstiff;
      assign_where(
          leave, own.votes_needed,
          select(own.tests <= Tuning::short_visit, 2 * own.votes_needed, T(Tuning::votes_for_stiff)));
      return leave;
    } else {
      assign_where(due, own.votes, select(evidence > 0, own.votes + evidence, max(own.votes - 1, T(0))));
      return due && own.votes >= own.votes_needed;
    }
  }
};

}  // namespace odefuse::detail
