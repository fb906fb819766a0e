// Step-size control: the tolerances, the error norm, and the rule for the next step.
#pragma once

#include <cstdint>

#include "odefuse/core/rough_math.hpp"

namespace odefuse::detail {

/// The mean square of `error(i)`, in units of the tolerance at the larger of the states `a` and `b`. Each
/// derivative is held to the tolerance by itself.
template <class Controller, class S, int N, class Error, int Count = derivatives_of<S> + 1>
ODEFUSE_DETAIL_INLINE ValueOf<S> wrms_norm_squared(const Controller& controller, const Vec<S, N>& a,
                                                   const Vec<S, N>& b, Error error,
                                                   DualParts<Count> parts = {}) {
  using V = ValueOf<S>;
  using T = RealOf<S>;
  S sum = T(0);
  each<N>([&](int i) {
    const S e = error(i);
    parts.each([&](int k) {
      const V size = max(abs(dual_part(a[i], k)), abs(dual_part(b[i], k)));
      const V ratio = dual_part(e, k) * rough_reciprocal(controller.atol(i) + controller.rtol * size);
      dual_part(sum, k) += ratio * ratio;
    });
  });
  V worst = dual_part(sum, parts.first);
  each<Count - 1>([&](int k) {
    const V& square = dual_part(sum, parts.first + k + 1);
    worst = max(worst, square) + nan_unless_finite(square);
  });
  return worst * (T(1) / N);
}

template <class T, int N>
struct PidController {
  static constexpr bool adaptive = true;
  static constexpr bool inline_atol = N <= 16;

  T rtol;
  std::conditional_t<inline_atol, Vec<T, N>, const T*> atols;  ///< never quite zero
  T first_step;                                                ///< 0 for automatic
  T max_step;
  std::int64_t max_steps;
  T gain_now;
  T gain_last;
  T gain_older;

  ODEFUSE_DETAIL_INLINE T atol(int i) const { return atols[i]; }

  /// Sets the size of the next attempt after one of size `h`, whose squared error norm was `square`.
  /// `Order` is the power of h in that error.
  template <int Order, class LaneState, class Mask, class V>
  ODEFUSE_DETAIL_INLINE void update(LaneState& lanes, const Mask& accept, const Mask& reject, const V& h,
                                    const V& square) const {
    // Errors are held as log2 of their ratio to the error that the controller aims at.
    constexpr T log_target = T(-0.3 * Order);  // a step a fifth shorter than would just pass
    const V error = T(0.5) * rough_log2(square) - log_target;
    const V change = (gain_now * error + (gain_last * lanes.last_error + gain_older * lanes.older_error)) *
                     (T(-1) / Order);
    const V most = select(lanes.failures > 0, T(0), T(3.4));
    assign_where(accept, lanes.step, min(h * rough_exp2(clamp(change, T(-2.4), most)), max_step));
    assign_where(accept, lanes.older_error, lanes.last_error);
    assign_where(accept, lanes.last_error, max(error, T(-6)));
    assign_where(accept, lanes.failures, 0);
    if (!any(reject)) return;
    // An attempt that failed outright has no error to go by. After many in a row, the scale is far off.
    const V factor =
        select(isfinite(square), rough_exp2(clamp(error * (T(-1) / Order), T(-3.4), T(-0.3))), T(0.3));
    assign_where(reject, lanes.step, h * select(lanes.failures >= 6, T(0.02), factor));
    count_where(reject, lanes.failures);
  }
};

template <class T>
struct FixedController {
  static constexpr bool adaptive = false;

  T first_step;
  std::int64_t max_steps;
  /// Newton's iteration goes nearly to rounding, which leaves only the method's own error.
  T rtol = 500 * epsilon<T>;

  ODEFUSE_DETAIL_INLINE T atol(int /*i*/) const { return tiny<T>; }
};

}  // namespace odefuse::detail
