// The part that asks a functor for each trajectory's step: its first, and with `Fixed` every later one too.
#pragma once

#include "odefuse/integrate/integrator.hpp"

namespace odefuse::detail {

template <class V>
struct ChosenStep {
  V h;

  auto fields(auto visit) { return visit(h); }
};

/// `step(ivp)` is a magnitude. An adaptive solve takes 0 for automatic.
template <class Choose, bool FixedSteps>
struct StepChoice : Part {
  template <class V>
  using States = std::conditional_t<FixedSteps, StateList<ChosenStep<V>>, StateList<>>;

  FunctorRef<Choose> step;

  template <class Driver>
  ODEFUSE_DETAIL_INLINE void initialise(Driver& driver, const auto& ivp, [[maybe_unused]] bool& valid) const {
    const typename Driver::T h = (*step)(ivp);
    driver.set(driver.lanes.h, h);
    if constexpr (FixedSteps) {
      driver.set(driver.template state<ChosenStep>().h, h);
      valid = valid && h > 0;
    }
  }

  ODEFUSE_DETAIL_INLINE void start_from([[maybe_unused]] auto& driver, const auto& /*time*/) const {
    if constexpr (FixedSteps) driver.set(driver.lanes.h, driver.get(driver.template state<ChosenStep>().h));
  }
};

}  // namespace odefuse::detail
