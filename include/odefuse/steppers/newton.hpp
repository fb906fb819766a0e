// The verdict on each iteration of the simplified Newton method for one implicit stage.
#pragma once

#include "odefuse/core/math.hpp"

namespace odefuse::detail {

/// At adaptive steps a stage that is hard to solve is given up early, as a shorter step is cheaper.
template <class V, bool Adaptive>
class NewtonMonitor {
  using T = RealOf<V>;
  using Mask = MaskOf<V>;

 public:
  static constexpr int max_iterations = Adaptive ? 10 : 60;

  Mask pending;

  ODEFUSE_DETAIL_INLINE NewtonMonitor(const Mask& active, T rtol)
      : pending(active), rounding_(4 * epsilon<T> / rtol) {}

  /// Judges a correction of `size` tolerances, made with a Jacobian from this very iterate in the lanes
  /// `fresh`. Takes lanes that diverge out of `solved`, and returns those that need a new Jacobian.
  ODEFUSE_DETAIL_INLINE Mask judge(const V& size, const Mask& fresh, Mask& solved) {
    constexpr T goal = T(0.03);
    // A small correction proves nothing by itself: a stale Jacobian may be far too large. Only a fresh one,
    // or a measured rate, bounds the error that is left.
    const Mask rated = !fresh && previous_ > 0;
    const V rate = size / previous_;
    const V left = size * rate;
    const V allowed = goal * (1 - rate);
    const Mask converged = size <= rounding_ || (fresh && size <= goal) || (rated && left <= allowed);
    const Mask slow = pending && rated && !converged && !(left * rate * rate <= allowed);
    Mask failed = !isfinite(size);
    if constexpr (Adaptive) failed = failed || (slow && refreshes_ >= 2);
    count_where(slow, refreshes_);
    solved = solved && !(pending && failed);
    pending = pending && !converged && !failed;
    previous_ = size;
    return slow && pending;
  }

 private:
  T rounding_;
  V previous_ = 0;
  V refreshes_ = 0;
};

}  // namespace odefuse::detail
