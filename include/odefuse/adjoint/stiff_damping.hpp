// Keeps the transposed steps of an explicit method stable, where stability limits their size.
//
// A stiff error d follows d <- R(h lambda) d + tau, with the local error tau. Where the two have opposite
// signs, the controller holds d at the tolerance with R > 1, step after step. The solution stays right, but
// the way back takes those steps without the feedback, and grows as the product of all R. So a stiffness
// test near the limit is followed by shorter steps, which undo that product, and later tests by steps of at
// most their estimate of the limit.
//
// Without tau they would also take d far below the tolerance, and later steps would be unstable until it is
// back. So the probe is excited meanwhile. Checkpoints keep what was added, for the check of the gradient.
#pragma once

#include "odefuse/adjoint/adjoint_state.hpp"
#include "odefuse/core/irregular.hpp"
#include "odefuse/switching/stiffness.hpp"

namespace odefuse::detail {

template <class V>
struct StepCeiling {
  V longest;
  V damped;       ///< 1 or 0
  V ever_damped;  ///< in this leg

  auto fields(auto visit) { return visit(longest, damped, ever_damped); }
};

/// It comes after `StiffnessTest`, whose result it reads. An `auto_switch` leaves the explicit side instead.
struct StiffDamping : Part {
  static constexpr double damping_fraction = 0.8;  ///< of the step that was found at the stability limit
  /// A higher estimate for a damped step is doubted, so the ceiling always rises after those.
  static constexpr double most_damped_ratio = 0.9;
  static constexpr double excitation = 0.25;   ///< the most, in tolerances
  static constexpr int excitation_period = 8;  ///< in steps
  template <class V>
  using States = StateList<StepCeiling<V>>;
  static constexpr bool starts_alike = true;

  template <class Driver>
  ODEFUSE_DETAIL_INLINE void enter_leg(Driver& driver, const auto& /*leg*/) const {
    driver.set(driver.template state<StepCeiling>().longest, +infinity<typename Driver::T>);
    driver.set(driver.template state<StepCeiling>().damped, 0);
    driver.set(driver.template state<StepCeiling>().ever_damped, 0);
  }

  template <class Leg, class V>
  ODEFUSE_DETAIL_INLINE void after_step([[maybe_unused]] const Leg& leg, [[maybe_unused]] auto& batch,
                                        const auto& /*step*/, [[maybe_unused]] const StepEnd<V>& end) const {
    if constexpr (Leg::Controller::adaptive && !Leg::Method::stiff && !Leg::automatic) {
      using T = RealOf<V>;
      constexpr int period = StiffnessTuning::period_for_summary;
      auto& own = state_of<StepCeiling<V>>(batch.states);
      const V countdown = state_of<StiffnessCountdown<V>>(batch.states).steps_to_test;
      // `non_negative` bounds the steps over a decaying state, and its mode dies out likewise.
      const auto bounded =
          Leg::System::Signs::constrained ? end.accepted : end.accepted && own.longest < T(infinity<T>);
      if (any(bounded)) {
        const V periods = countdown * T(1.0 / excitation_period);
        // After any other step, the way back takes the slope or the time for a function of the state.
        const auto due =
            bounded && periods == floor(periods) && !(end.landed || end.arrived || end.shortened);
        if (any(due)) call_noinline_alone<typename Leg::Team>([&] { excite_probe(leg, batch, due); });
      }
      if (const auto tested = end.accepted && countdown == period; any(tested)) {
        const V ratio = state_of<StiffnessRatio<V>>(batch.states).ratio;
        const V h = abs(end.interval.h);
        const auto damp = own.damped == 0 && ratio > T(StiffnessTuning::stiff_above);
        // Across a kink of f, steps can be unstable well below the limit.
        const auto suspect = own.ever_damped > 0 && ratio > T(StiffnessTuning::mildly_stiff_above);
        const V limit = select(suspect || (own.damped > 0 && ratio > 0), h / min(ratio, T(most_damped_ratio)),
                               T(infinity<T>));
        assign_where(tested, own.longest, select(damp, T(damping_fraction) * h, limit));
        assign_where(tested, own.damped, select(damp, T(1), T(0)));
        assign_where(tested && damp, own.ever_damped, 1);
      }
      assign_where(end.accepted, batch.lanes.h, min(batch.lanes.h, own.longest));
    }
  }

 private:
  template <class Batch, class V = typename Batch::V>
  ODEFUSE_DETAIL_INLINE static void excite_probe(const auto& leg, Batch& batch, const MaskOf<V>& wanted) {
    using T = RealOf<V>;
    const auto& tolerances = leg.controller.tolerances(batch);
    each_lane(wanted, [&](int lane) {
      auto& stack = adjoint_of(batch.states).progress[lane].stack;
      auto* top = stack.push(CheckpointKind::excitation, 0, 0, 1);
      if (top == nullptr) return;
      each_own<typename Batch::State>([&](int i) {
        V& probe = batch.lanes.y[i].grad[0];
        const T tolerance = lane_of(V(tolerance_at(tolerances, i, abs(probe))), lane);
        const T added = stack.row(top, 0)[i] = T(excitation) * irregular<T>(i) * tolerance;
        set_lane(probe, lane, lane_of(probe, lane) + added);
      });
    });
  }
};

}  // namespace odefuse::detail
