// The part that asks the user for each trajectory's tolerances.
#pragma once

#include "odefuse/control/own_tolerances.hpp"
#include "odefuse/integrate/integrator.hpp"

namespace odefuse::detail {

/// `Shared` is the controller whose tolerances the user's function starts from.
template <int N, class Team, class Choose, class Shared>
struct ToleranceChoice : Part {
  template <class V>
  using States = StateList<LaneTolerances<V, N, Team>>;

  FunctorRef<Choose> choose;
  Shared shared;

  ODEFUSE_DETAIL_INLINE void initialise(auto& driver, const auto& ivp, bool& valid) const {
    valid = valid && choose_tolerances(driver, ivp);
  }

  /// Returns false if they cannot be used.
  template <class Driver>
  ODEFUSE_DETAIL_INLINE bool choose_tolerances(Driver& driver, const auto& ivp) const {
    auto&& chosen = common_variable<Tolerances<N>, Team>();
    if (leads<Team>()) {
      // A float may have rounded the shared rtol to just below the finest.
      chosen.rtol = max(static_cast<double>(shared.rtol), finest_rtol<typename Driver::T>);
      each<N>([&](int i) {
        chosen.atol[i] = shared.atol(i);
        chosen.weight[i] = 1;
      });
      (*choose)(ivp, chosen);
    }
    Team::meet();
    return state_of<LaneTolerances<typename Driver::V, N, Team>>(driver.batch.states)
        .set(driver.lane, chosen);
  }
};

}  // namespace odefuse::detail
