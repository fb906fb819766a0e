// The change in the conditions of events when a start makes the algebraic states consistent.
#pragma once

#include "odefuse/events/conditions.hpp"
#include "odefuse/steppers/consistent_start.hpp"

namespace odefuse::detail {

/// For an ODE nothing changes.
template <class Leg, class Conditions, class V>
class AlgebraicJump {
  using Mask = MaskOf<V>;
  using Values = Vec<V, Conditions::size>;

 public:
  /// `now` holds the conditions at the consistent state.
  ODEFUSE_DETAIL_INLINE AlgebraicJump([[maybe_unused]] const Conditions& conditions,
                                      [[maybe_unused]] auto& batch, [[maybe_unused]] const Mask& starting,
                                      [[maybe_unused]] const auto& start, const Values& now)
      : now_(now), given_(now), slight_(no_lanes<V>()), stepped_(slight_) {
    if constexpr (Leg::has_mass) {
      slight_ = start.slight;
      stepped_ = state_of<StateOrigin<V>>(batch.states).stepped > 0;
      if (const Mask wanted = starting && (slight_ || stepped_); any(wanted))
        given_ = evaluate_conditions<Leg>(conditions, wanted, batch.lanes.time.t, start.given, batch.lanes.p);
    }
  }

  /// A slight change may take the state back across a root, which must not fire again for that.
  ODEFUSE_DETAIL_INLINE V before_slight_change(int e) const { return select(slight_, given_[e], now_[e]); }

  /// The lanes `among` in which the change has taken condition `e` across zero from where a step had left it.
  ODEFUSE_DETAIL_INLINE Mask fires(const auto& condition, int e, const Mask& among,
                                   RootState<V>& root) const {
    const V side = sign_or(given_[e], V(0));
    const Mask crossed = among && stepped_ && side != 0 && side * now_[e] <= 0 &&
                         side != static_cast<RealOf<V>>(condition.ignored_side());
    assign_where(crossed && slight_, root.on_root, 1);
    return crossed;
  }

  /// A slight change between tstops only removes the error of a step, so its root is an ordinary one.
  ODEFUSE_DETAIL_INLINE Mask is_a_jump([[maybe_unused]] const TimeState<V>& time) const {
    if constexpr (Leg::has_mass) {
      return !slight_ || time.t == time.last_tstop;
    } else {
      return no_lanes<V>();
    }
  }

 private:
  Values now_;
  Values given_;
  Mask slight_;
  Mask stepped_;
};

}  // namespace odefuse::detail
