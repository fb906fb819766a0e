// The tolerance of v, the derivative of the state along the twins of tables (system/entry_twins.hpp).
//
// The size of a twin is arbitrary, and its alternating signs may leave v far below y, so atol means nothing
// for v. It is rescaled by the largest components of v.
#pragma once

#include "odefuse/control/own_tolerances.hpp"
#include "odefuse/core/rough_math.hpp"
#include "odefuse/scalar/dual.hpp"

namespace odefuse::detail {

struct EntryTuning {
  /// v changes sign at every row, so it costs far more steps than y at the same relative tolerance.
  static constexpr double looseness = 1000;
  static constexpr double loosest = 0.01;  ///< relative tolerance, unless rtol itself is above it
  /// A kink of f is a jump of v'. From v = 0 no step would pass it at a relative tolerance below 1.
  static constexpr double roundings_in_free_step = 16;  ///< of t, in a step whose relative tolerance is 1
};

/// The tolerances `Base`, for a step of a forward pass that has v.
template <class Base, class V>
struct WithTimeRounding : Base {
  V time_rounding;  ///< epsilon |t| / h
};

template <class Base, class V>
ODEFUSE_DETAIL_INLINE WithTimeRounding<Base, V> with_time_rounding(const Base& tolerances, const V& t,
                                                                   const V& h) {
  using T = RealOf<V>;
  const V rounding = T(epsilon<T>) * abs(t);
  return {tolerances, rounding / max(max(h, rounding), T(tiny<T>))};
}

template <class Base, class V>
ODEFUSE_DETAIL_INLINE const auto& unweighted(const WithTimeRounding<Base, V>& tolerances) {
  return unweighted(static_cast<const Base&>(tolerances));
}

/// With tol(i) that of state i, it is looseness (rtol |v[i]| + max(scale tol(i), epsilon |y[i]|)). The scale
/// is the largest of rtol max |v| / max tol, of min(1, max (rtol |v[i]| / tol(i))), and of sqrt(epsilon). The
/// terms in epsilon keep the steps from resolving rounding.
template <class V>
class EntryTolerance {
  using T = RealOf<V>;

 public:
  /// `size(i, part)` is the magnitude of a part of component `i`.
  template <class Vector, class Tolerances, class Size>
  ODEFUSE_DETAIL_INLINE void measure(const Tolerances& tolerances, Size size) {
    V largest = 0;
    V largest_ratio = 0;
    V widest = tiny<T>;
    each_own<Vector>([&](int i) {
      const V v = size(i, entry_part);
      const V of_state = tolerance_at(tolerances, i, size(i, 0));
      largest = rough_max(largest, v);
      largest_ratio = rough_max(largest_ratio, V(v * rough_reciprocal(of_state)));
      widest = rough_max(widest, of_state);
    });
    team_max<TeamOf<Vector>>(largest);
    team_max<TeamOf<Vector>>(largest_ratio);
    team_max<TeamOf<Vector>>(widest);
    const V rtol = tolerances.rtol;
    scale_ = rough_max(V(rtol * largest / widest), clamp(V(rtol * largest_ratio), T(root_epsilon<T>), T(1)));
    looseness_ = clamp(V(T(EntryTuning::loosest) / rtol), T(1), T(EntryTuning::looseness));
    if constexpr (requires { tolerances.time_rounding; })
      looseness_ = max(looseness_, T(EntryTuning::roundings_in_free_step) * tolerances.time_rounding / rtol);
  }

  template <class Tolerances>
  ODEFUSE_DETAIL_INLINE V at(const Tolerances& tolerances, int i, const V& y, const V& v) const {
    const V least = rough_max(V(scale_ * tolerance_at(tolerances, i, y)), V(epsilon<T> * y));
    return looseness_ * (tolerances.rtol * v + least);
  }

 private:
  V scale_;
  V looseness_;
};

}  // namespace odefuse::detail
