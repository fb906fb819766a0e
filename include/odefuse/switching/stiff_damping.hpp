// Keeps the transposed steps of an explicit method stable, where stability limits their size.
//
// A stiff error d follows d <- R(h lambda) d + tau, with the local error tau. Where the two have opposite
// signs, the controller holds d at the tolerance with R > 1, step after step. The solution stays right, but
// the way back takes those steps without the feedback, and grows as the product of all R. Shorter steps
// between every other pair of stiffness tests undo that product.
#pragma once

#include "odefuse/switching/stiffness.hpp"

namespace odefuse::detail {

template <class V>
struct StepCeiling {
  V longest;

  auto fields(auto visit) { return visit(longest); }
};

/// It comes after `StiffnessTest`, whose result it reads. An `auto_switch` leaves the explicit side instead.
struct StiffDamping : Part {
  static constexpr double damping_fraction = 0.8;  ///< of the step that was found at the stability limit
  template <class V>
  using States = StateList<StepCeiling<V>>;
  static constexpr bool starts_alike = true;

  template <class Driver>
  ODEFUSE_DETAIL_INLINE void enter_leg(Driver& driver, const auto& /*leg*/) const {
    driver.set(driver.template state<StepCeiling>().longest, +infinity<typename Driver::T>);
  }

  template <class Leg, class V>
  ODEFUSE_DETAIL_INLINE void after_step(const Leg& /*leg*/, [[maybe_unused]] auto& batch,
                                        const auto& /*step*/, [[maybe_unused]] const StepEnd<V>& end) const {
    if constexpr (Leg::Controller::adaptive && !Leg::Method::stiff && !Leg::automatic) {
      using T = RealOf<V>;
      V& longest = state_of<StepCeiling<V>>(batch.states).longest;
      const auto tested = end.accepted && state_of<StiffnessCountdown<V>>(batch.states).steps_to_test ==
                                              StiffnessTuning::period_for_summary;
      if (any(tested)) {
        const auto damp = state_of<StiffnessVotes<V>>(batch.states).evidence == 1 && !isfinite(longest);
        assign_where(tested, longest,
                     select(damp, T(damping_fraction) * abs(end.interval.h), T(infinity<T>)));
      }
      assign_where(end.accepted, batch.lanes.h, min(batch.lanes.h, longest));
    }
  }
};

}  // namespace odefuse::detail
