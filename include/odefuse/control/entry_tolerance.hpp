// The tolerance of v, the derivative of the state along the twins of tables (system/entry_twins.hpp).
//
// The size of a twin is arbitrary, and its alternating signs leave v far below y, so atol means nothing for
// v. It is rescaled by the largest component of v.
#pragma once

#include "odefuse/core/rough_math.hpp"
#include "odefuse/core/team.hpp"
#include "odefuse/scalar/dual.hpp"

namespace odefuse::detail {

struct EntryTuning {
  /// The signs of a twin alternate so that its terms cancel in v, but their errors do not.
  static constexpr double looseness = 100;
};

/// With tol(i) that of state i, it is looseness (rtol |v[i]| + max(scale tol(i), epsilon |y[i]|)), where
/// scale = max(rtol max |v| / max tol, sqrt(epsilon)). The two floors keep the steps from resolving rounding.
template <class V>
class EntryTolerance {
  using T = RealOf<V>;

 public:
  /// `size(i, part)` is the magnitude of a part of component `i`.
  template <class Vector, class Tolerances, class Size>
  ODEFUSE_DETAIL_INLINE void measure(const Tolerances& tolerances, Size size) {
    V largest = 0;
    V widest = tiny<T>;
    each_own<Vector>([&](int i) {
      largest = rough_max(largest, size(i, entry_part));
      widest = rough_max(widest, V(tolerances.atol(i) + tolerances.rtol * size(i, 0)));
    });
    team_max<TeamOf<Vector>>(largest);
    team_max<TeamOf<Vector>>(widest);
    scale_ = rough_max(V(tolerances.rtol * largest / widest), V(root_epsilon<T>));
  }

  template <class Tolerances>
  ODEFUSE_DETAIL_INLINE V at(const Tolerances& tolerances, int i, const V& y, const V& v) const {
    const V least = rough_max(V(scale_ * (tolerances.atol(i) + tolerances.rtol * y)), V(epsilon<T> * y));
    return T(EntryTuning::looseness) * (tolerances.rtol * v + least);
  }

 private:
  V scale_;
};

}  // namespace odefuse::detail
