// A counter that threads share, on the host or on a GPU.
#pragma once

#include "odefuse/core/config.hpp"

namespace odefuse::detail {

/// Returns the count from before.
ODEFUSE_DETAIL_INLINE unsigned long long add_atomically(unsigned long long& counter,
                                                        unsigned long long amount) {
#if defined(__CUDA_ARCH__)
  return atomicAdd(&counter, amount);
#else
  return __atomic_fetch_add(&counter, amount, __ATOMIC_RELAXED);
#endif
}

}  // namespace odefuse::detail
