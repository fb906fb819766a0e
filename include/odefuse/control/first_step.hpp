// The size of a first step, after Hairer, Norsett and Wanner (Solving ODEs I, II.4), but free of units: every
// quantity is a multiple of the span.
#pragma once

#include "odefuse/control/step_control.hpp"
#include "odefuse/state/lane_state.hpp"

namespace odefuse::detail {

/// Costs one call of the right-hand side. `Order` is the power of h in the method's error estimate.
template <int Order, class System, class Controller, class S, int N, int P, int Conditions,
          class V = ValueOf<S>>
ODEFUSE_DETAIL_INLINE V choose_first_step(const System& system, const Controller& controller,
                                          const LaneState<S, N, P, Conditions>& lanes,
                                          const MaskOf<V>& active) {
  using T = RealOf<V>;
  constexpr T huge = T(1e30);
  const V remaining = abs((lanes.stop - lanes.t) - lanes.t_low);
  const V span = select(isfinite(remaining), remaining, max(abs(lanes.t), T(1)));
  const auto largest = [&](const Vec<S, N>& state, auto numerator) {
    V most = 0;
    each<N>([&](int i) {
      const V size = max(abs(value_of(lanes.y[i])), abs(value_of(state[i])));
      most = max(most, abs(numerator(i)) * rough_reciprocal(controller.atol(i) + controller.rtol * size));
    });
    return min(most, huge);
  };
  const auto change = [&](int i) { return span * value_of(lanes.f[i]); };

  const V size = largest(lanes.y, [&](int i) { return value_of(lanes.y[i]); });
  const V fraction =
      min(T(0.01) * max(size, T(1)) * rough_reciprocal(max(largest(lanes.y, change), T(1))), T(1e-3));
  const StepInterval<V> probe{lanes.t, lanes.t_low, lanes.direction * fraction * span,
                              span,    lanes.t_min, lanes.t_max};
  Vec<S, N> y;
  Vec<S, N> f;
  each<N>([&](int i) { y[i] = lanes.y[i] + probe.h * lanes.f[i]; });
  system.evaluate(active, probe.at(T(1)), y, lanes.p, f);

  // The solution is modelled as a motion of `amplitude` tolerances at `rate` radians a span.
  const V curvature =
      min(largest(y, [&](int i) { return span * value_of(f[i]) - change(i); }) / fraction, huge);
  const V speed = max(max(largest(y, change), sqrt(curvature)), T(1e-30));
  const V rate = max(curvature / speed, T(1));
  const V amplitude = max(speed / rate, T(1));
  const V step = span / rate * exp(rough_log2(amplitude) * (T(-0.6931) / Order));
  // Where nothing moves there is no evidence for a long step.
  return select(speed > T(1e-3), min(step, T(0.1) * span), T(1e-3) * span);
}

}  // namespace odefuse::detail
