// Watches for stiffness: to tell the user of an explicit leg that it holds back, and to drive `auto_switch`.
#pragma once

#include "odefuse/control/lanes.hpp"
#include "odefuse/control/step_control.hpp"
#include "odefuse/system/derivatives.hpp"

namespace odefuse::detail {

/// Accepted steps between two measurements.
template <class Leg>
inline constexpr int probe_period = !Leg::automatic      ? 32
                                    : Leg::Scheme::stiff ? 5
                                                         : 3;

inline constexpr int least_patience = 4;

/// |h| times the Jacobian's spectral radius, by power iteration. Two iterations are taken together, as the
/// largest eigenvalues may be a pair.
template <class Leg, class Crew, class V>
ODEFUSE_DETAIL_INLINE V scaled_spectral_radius(const Leg& leg, const Crew& lanes, const MaskOf<V>& active,
                                               const V& h) {
  using System = typename Leg::System;
  using T = RealOf<V>;
  constexpr int N = System::N;
  const V t = clamp(lanes.t, lanes.earliest, lanes.latest);
  const auto y = values_of(lanes.y);
  auto f = lanes.f;
  if constexpr (!System::differentiable) leg.system.evaluate(active, t, lanes.y, lanes.p, f);
  Vec<V, N> direction;
  each<N>([&](int i) {
    direction[i] = T(i * 7 % 11 - 4.5F) * (leg.control.atol(i) + leg.control.rtol * abs(y[i]));
  });
  V growth = 0;
  V earlier = 0;
  for (int iteration = 0; iteration < 6; ++iteration) {
    auto product = f;
    jacobian_product(Point<System, V>{leg.system, active, t, lanes.y, lanes.p}, f, direction, product);
    earlier = growth;
    growth = sqrt(scaled_square(leg.control, y, y, [&](int i) { return h * value_of(product[i]); }));
    each<N>([&](int i) { direction[i] = h * value_of(product[i]) / max(growth, T(1e-20)); });
  }
  return sqrt(growth * earlier);
}

/// Called after a step of size `h` was accepted. Returns the lanes that should change sides.
template <class Leg, class Crew, class Engine, class V>
ODEFUSE_DETAIL_INLINE MaskOf<V> watch_stiffness(const Leg& leg, Crew& lanes,
                                                [[maybe_unused]] const Engine& step,
                                                const MaskOf<V>& accepted, [[maybe_unused]] const V& h) {
  using T = RealOf<V>;
  count_where(accepted, lanes.probe_in, -1);
  const auto due = accepted && lanes.probe_in <= 0;
  if (!any(due)) return due;
  assign_where(due, lanes.probe_in, probe_period<Leg>);
  count_where(due, lanes.probes);
  if constexpr (Leg::Scheme::stiff) {
    V radius;
    outlined([&] { radius = scaled_spectral_radius(leg, lanes, due, h); });
    // Explicit steps are cheaper, so they win even if they must be somewhat shorter.
    assign_where(due, lanes.streak, select(radius < T(1.5) * leg.explicit_limit, lanes.streak + 1, T(0)));
    const auto leave = due && lanes.streak >= 2;
    // A visit that ends at once was a mistake. Doubling the wait for the next one rules out chatter.
    assign_where(leave, lanes.patience, select(lanes.probes <= 4, 2 * lanes.patience, T(least_patience)));
    return leave;
  } else {
    const auto held = step.held_by_stability(leg.control);
    count_where(due && held, lanes.stiff_probes);
    assign_where(due, lanes.streak, select(held, lanes.streak + 1, max(lanes.streak - 1, T(0))));
    return due && lanes.streak >= (Leg::automatic ? lanes.patience : V(T(infinity<T>)));
  }
}

}  // namespace odefuse::detail
