// The verdict on each iteration of the simplified Newton method for one implicit stage.
#pragma once

#include "odefuse/core/math.hpp"

namespace odefuse::detail {

/// A tolerance at the rounding of the largest number in a state.
template <class V>
struct RoundingOfLargest {
  V largest = 0;
  RealOf<V> rtol;

  template <class S, int N, int Count>
  ODEFUSE_DETAIL_INLINE RoundingOfLargest(const Vec<S, N>& y, DualParts<Count> parts, RealOf<V> relative)
      : rtol(relative) {
    each<N>([&](int i) { parts.each([&](int k) { largest = max(largest, abs(dual_part(y[i], k))); }); });
  }

  ODEFUSE_DETAIL_INLINE V atol(int /*i*/) const {
    return RealOf<V>(1e-2) * rtol * largest + RealOf<V>(tiny<RealOf<V>>);
  }
};

/// At adaptive steps a stage that is hard to solve is given up early, as a shorter step is cheaper.
template <class V, bool Adaptive>
class NewtonMonitor {
  using T = RealOf<V>;
  using Mask = MaskOf<V>;

 public:
  static constexpr int max_iterations = Adaptive ? 10 : 60;

  static constexpr T goal = T(0.03);  ///< for the error that is left, in tolerances

  Mask pending;
  V worst_rate = 0;  ///< of convergence; 0 while none has been measured

  /// The first correction is judged by `known_rate`, which is 1 if nothing is known.
  ODEFUSE_DETAIL_INLINE NewtonMonitor(const Mask& active, T rtol, const V& known_rate)
      : pending(active), rounding_(4 * epsilon<T> / rtol), known_rate_(known_rate) {}

  /// Judges a correction of `size` tolerances, made with a Jacobian from this very iterate in the lanes
  /// `fresh`. Lanes that are `skip_rate_test` need show no rate of convergence. Those that have a `stagnant`,
  /// a component that is stuck behind the others, need a Jacobian from this stage. Takes lanes that diverge
  /// out of `solved`, and returns those that need a new Jacobian.
  ODEFUSE_DETAIL_INLINE Mask test_convergence(const V& size, const Mask& fresh, const Mask& skip_rate_test,
                                              const Mask& stagnant, Mask& solved) {
    // A small correction proves nothing by itself, as the Jacobian may be far too large.
    const Mask rated = !fresh && previous_ > 0;
    const V rate = select(rated, size / previous_, known_rate_);
    const V left = size * rate;
    const V allowed = T(goal) * (1 - rate);
    const Mask stuck = stagnant && rated && refreshes_ == 0;
    const Mask converged = size <= rounding_ || skip_rate_test || (left <= allowed && !stuck);
    const Mask slow = pending && rated && !converged && (stuck || !(left * rate * rate <= allowed));
    Mask failed = !isfinite(size);
    if constexpr (Adaptive) failed = failed || (slow && refreshes_ >= 2);
    count_where(slow, refreshes_);
    assign_where(pending && rated, worst_rate, max(worst_rate, rate));
    solved = solved && !(pending && failed);
    pending = pending && !converged && !failed;
    previous_ = size;
    known_rate_ = 1;
    return slow && pending;
  }

  /// The lanes in which new Jacobians have stopped helping, given the next correction.
  ODEFUSE_DETAIL_INLINE Mask stalled(const V& size, const Mask& fresh) const {
    return (!fresh && size > T(0.9) * previous_ && refreshes_ >= 2) || refreshes_ >= 8;
  }

 private:
  T rounding_;
  V known_rate_;
  V previous_ = 0;
  V refreshes_ = 0;
};

}  // namespace odefuse::detail
