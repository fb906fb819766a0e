// Lets one function make an option from any functor on the host, and from a simple one in a kernel.
#pragma once

#include <type_traits>
#include <utility>

#include "odefuse/core/config.hpp"

namespace odefuse::detail {

/// A type that is not trivially copyable can say so with a constant of this name.
template <class X>
concept CopyableOnGpu = std::is_trivially_copyable_v<X> || X::copyable_on_gpu;

#if defined(__CUDACC__)
/// Never defined, so that a kernel that needs it fails to link, with this name in the message.
extern "C" __device__ void odefuse_functors_in_a_kernel_must_be_trivially_copyable();
#endif

template <class Aggregate, class... Members>
ODEFUSE_HD Aggregate move_into([[maybe_unused]] Members&... members) {
#if defined(__CUDA_ARCH__)
  if constexpr (!CopyableOnGpu<Aggregate>) {
    for (;;) odefuse_functors_in_a_kernel_must_be_trivially_copyable();
  } else
#endif
    return {std::move(members)...};
}

}  // namespace odefuse::detail
