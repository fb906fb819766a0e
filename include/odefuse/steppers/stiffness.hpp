// Watches for stiffness: to tell the user of an explicit leg that it holds back, and to drive `auto_switch`.
#pragma once

#include "odefuse/control/step_control.hpp"
#include "odefuse/state/lane_state.hpp"
#include "odefuse/system/derivatives.hpp"

namespace odefuse::detail {

/// Accepted steps between two measurements.
template <class Leg>
inline constexpr int test_period = !Leg::automatic      ? 32
                                   : Leg::Scheme::stiff ? 5
                                                        : 3;

inline constexpr int least_votes = 4;

/// |h| times the Jacobian's spectral radius, by power iteration. Two iterations are taken together, as the
/// largest eigenvalues may be a pair.
template <class Leg, class Batch, class V>
ODEFUSE_DETAIL_INLINE V scaled_spectral_radius(const Leg& leg, const Batch& lanes, const MaskOf<V>& active,
                                               const V& h) {
  using System = typename Leg::System;
  using T = RealOf<V>;
  constexpr int N = System::N;
  const V t = clamp(lanes.t, lanes.t_min, lanes.t_max);
  const auto y = values_of(lanes.y);
  auto f = lanes.f;
  if constexpr (!System::differentiable) leg.system.evaluate(active, t, lanes.y, lanes.p, f);
  Vec<V, N> direction;
  each<N>([&](int i) {
    direction[i] = T(i * 7 % 11 - 4.5F) * (leg.controller.atol(i) + leg.controller.rtol * abs(y[i]));
  });
  V growth = 0;
  V earlier = 0;
  for (int iteration = 0; iteration < 6; ++iteration) {
    auto product = f;
    jacobian_product(Point<System, V>{leg.system, active, t, lanes.y, lanes.p}, f, direction, product);
    earlier = growth;
    growth = sqrt(wrms_norm_squared(leg.controller, y, y, [&](int i) { return h * value_of(product[i]); }));
    each<N>([&](int i) { direction[i] = h * value_of(product[i]) / max(growth, T(1e-20)); });
  }
  return sqrt(growth * earlier);
}

/// Called after a step of size `h` was accepted. Returns the lanes that should change sides.
template <class Leg, class Batch, class Stepper, class V>
ODEFUSE_DETAIL_INLINE MaskOf<V> watch_stiffness(const Leg& leg, Batch& lanes,
                                                [[maybe_unused]] const Stepper& step,
                                                const MaskOf<V>& accepted, [[maybe_unused]] const V& h) {
  using T = RealOf<V>;
  count_where(accepted, lanes.steps_to_test, -1);
  const auto due = accepted && lanes.steps_to_test <= 0;
  if (!any(due)) return due;
  assign_where(due, lanes.steps_to_test, test_period<Leg>);
  count_where(due, lanes.probes);
  if constexpr (Leg::Scheme::stiff) {
    V radius;
    call_noinline([&] { radius = scaled_spectral_radius(leg, lanes, due, h); });
    // Explicit steps are cheaper, so they win even if they must be somewhat shorter.
    assign_where(due, lanes.votes, select(radius < T(1.5) * leg.explicit_limit, lanes.votes + 1, T(0)));
    const auto leave = due && lanes.votes >= 2;
    // A visit that ends at once was a mistake. Doubling the wait for the next one rules out chatter.
    assign_where(leave, lanes.votes_needed,
                 select(lanes.probes <= 4, 2 * lanes.votes_needed, T(least_votes)));
    return leave;
  } else {
    const auto held = step.stability_limited(leg.controller);
    count_where(due && held, lanes.stiff_probes);
    assign_where(due, lanes.votes, select(held, lanes.votes + 1, max(lanes.votes - 1, T(0))));
    return due && lanes.votes >= (Leg::automatic ? lanes.votes_needed : V(T(infinity<T>)));
  }
}

}  // namespace odefuse::detail
