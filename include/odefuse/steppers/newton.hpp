// The verdict on each iteration of the simplified Newton method for one implicit stage.
#pragma once

#include "odefuse/core/team.hpp"

namespace odefuse::detail {

/// The test rate / (1 - rate) |correction| <= goal is Hairer and Wanner's (Solving ODEs II, IV.8), and the
/// goal within their range. The other values are this project's; see docs/numerics.md.
struct NewtonTuning {
  static constexpr double goal = 0.03;  ///< for the error that is left, in tolerances
  static constexpr int adaptive_iterations = 10;
  static constexpr int fixed_iterations = 60;
  static constexpr int jacobians_before_giving_up = 2;  ///< new ones, in one stage
  static constexpr int most_jacobians = 8;              ///< the same at fixed steps, which cannot retreat
  static constexpr double stalled_above = 0.9;          ///< a rate of convergence
  static constexpr double repeats_within = 0.25;  ///< of a correction: the last one then counts as the same
  static constexpr double predicted_rate_margin = 2;   ///< multiplies a rate that was not measured
  static constexpr double rounding_of_largest = 1e-2;  ///< in rtols of the largest component
};

/// A tolerance at the rounding of the largest number in a state.
template <class V>
struct RoundingOfLargest {
  V largest = 0;
  RealOf<V> rtol;

  template <class State, int Count>
  ODEFUSE_DETAIL_INLINE RoundingOfLargest(const State& y, DualParts<Count> parts, RealOf<V> relative)
      : rtol(relative) {
    each_own<State>(
        [&](int i) { parts.each([&](int k) { largest = max(largest, abs(dual_part(y[i], k))); }); });
    team_max<TeamOf<State>>(largest);
  }

  ODEFUSE_DETAIL_INLINE V atol(int /*i*/) const {
    return RealOf<V>(NewtonTuning::rounding_of_largest) * rtol * largest + RealOf<V>(tiny<RealOf<V>>);
  }
};

/// At adaptive steps a stage that is hard to solve is given up early, as a shorter step is cheaper.
template <class V, bool Adaptive, class Rtol>
class NewtonMonitor {
  using T = RealOf<V>;
  using Mask = MaskOf<V>;
  using Tuning = NewtonTuning;

 public:
  static constexpr int max_iterations = Adaptive ? Tuning::adaptive_iterations : Tuning::fixed_iterations;
  static constexpr T goal = T(Tuning::goal);

  Mask pending;
  V worst_rate = 0;  ///< of convergence; 0 while none has been measured

  /// The first correction is judged by `known_rate`, which is 1 if nothing is known.
  ODEFUSE_DETAIL_INLINE NewtonMonitor(const Mask& active, const Rtol& rtol, const V& known_rate)
      : pending(active), rounding_(4 * epsilon<T> / rtol), known_rate_(known_rate) {}

  /// Judges a correction of `size` tolerances, made with a Jacobian from this very iterate in the lanes
  /// `fresh`. The lanes `skip_rate_test` need show no rate of convergence, and the `stagnant` ones need a
  /// Jacobian from this stage. Takes lanes that diverge out of `solved`, and returns those that need a new
  /// Jacobian.
  ODEFUSE_DETAIL_INLINE Mask test_convergence(const V& size, const Mask& fresh, const Mask& skip_rate_test,
                                              const Mask& stagnant, Mask& solved) {
    // A small correction alone does not show convergence: too large a Jacobian shrinks every correction.
    const Mask rated = !fresh && previous_ > 0;
    const V rate = select(rated, size / previous_, known_rate_);
    const V left = size * rate;
    const V allowed = T(goal) * (1 - rate);
    const Mask stuck = stagnant && rated && refreshes_ == 0;
    const Mask converged = size <= rounding_ || skip_rate_test || (left <= allowed && !stuck);
    const Mask slow = pending && rated && !converged && (stuck || !(left * rate * rate <= allowed));
    Mask failed = !isfinite(size);
    if constexpr (Adaptive) failed = failed || (slow && refreshes_ >= Tuning::jacobians_before_giving_up);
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
    return (!fresh && size > T(Tuning::stalled_above) * previous_ &&
            refreshes_ >= Tuning::jacobians_before_giving_up) ||
           refreshes_ >= Tuning::most_jacobians;
  }

 private:
  Rtol rounding_;
  V known_rate_;
  V previous_ = 0;
  V refreshes_ = 0;
};

}  // namespace odefuse::detail
