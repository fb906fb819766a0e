// Fixed pseudo-random numbers, for perturbations and probes.
#pragma once

#include "odefuse/core/config.hpp"

namespace odefuse::detail {

/// A number in [-1, 1) that follows no pattern which a matrix is likely to share.
template <class T>
ODEFUSE_DETAIL_INLINE T irregular(int n) {
  unsigned bits = static_cast<unsigned>(n + 1) * 0x9e3779b9U;
  bits = (bits ^ bits >> 15) * 0x85ebca6bU;
  return static_cast<T>(bits >> 16) * T(0x1p-15) - 1;
}

}  // namespace odefuse::detail
