// What a stiff leg remembers of its factorisations from step to step.
#pragma once

#include <type_traits>

#include "odefuse/core/math.hpp"

namespace odefuse::detail {

/// After this many a trajectory goes over to the dense LU.
inline constexpr int tolerated_pivot_failures = 3;

/// What the factorisations of this leg have shown.
template <class V>
struct PivotHistory {
  V failures;     ///< steps that a bad fixed pivot has spoilt
  V instability;  ///< the most that the solution is known to have

  auto fields(auto visit) { return visit(failures, instability); }
  ODEFUSE_DETAIL_INLINE void reset(int lane, const auto& /*info*/) {
    set_lane(failures, lane, 0);
    set_lane(instability, lane, 0);
  }
};

template <class V>
struct OrientedHistory : PivotHistory<V> {
  V orientation;  ///< the sign of det(M - gamma h J) for short steps, which is set where the lane starts

  auto fields(auto visit) { return visit(this->failures, this->instability, orientation); }
};

template <class System, class V>
using PivotHistoryOf = std::conditional_t<System::has_mass, OrientedHistory<V>, PivotHistory<V>>;

}  // namespace odefuse::detail
