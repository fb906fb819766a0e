// The direction in which the probe of a gradient moves the entries of tables (adjoint/probe.hpp).
//
// For each table in `by_entries` that direction is a second table on the same grid, its twin. A read with a
// `ProbeByEntries` adds the twin's value to the last derivative. A view may be anywhere in or behind a
// functor, so a worker has the list of twins in a global variable.
#pragma once

#include "odefuse/core/team.hpp"
#include "odefuse/scalar/dual.hpp"

namespace odefuse::detail {

/// A list of these ends with a null `twin`.
struct EntryTwin {
  const void* host_block;
  const char* device_block;
  const char* twin;  ///< where the solve runs

  /// The running worker's list, or null. The threads of a warp share theirs.
  ODEFUSE_DETAIL_SHARED_SYMBOL ODEFUSE_DETAIL_INLINE static const EntryTwin*& current() {
#if defined(__CUDA_ARCH__)
    __shared__ const EntryTwin* of_warp[most_warps_in_block];
    return of_warp[threadIdx.x / warp_size];
#else
    static thread_local const EntryTwin* twins = nullptr;
    return twins;
#endif
  }

  /// All threads of a warp call it together.
  ODEFUSE_DETAIL_INLINE static void make_current(const EntryTwin* twins) {
#if defined(__CUDA_ARCH__)
    if (threadIdx.x % warp_size == 0) current() = twins;
    __syncwarp();
#else
    current() = twins;
#endif
  }
};

/// A list never changes, so the compiler may move this call out of a loop over elements.
ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_CONST inline const char* find_twin(const EntryTwin* twins,
                                                                          const char* block) noexcept {
  if (twins == nullptr) return nullptr;
  while (twins->twin != nullptr && twins->host_block != block && twins->device_block != block) ++twins;
  return twins->twin;
}

/// Null unless the probe moves the entries in `block`.
ODEFUSE_DETAIL_INLINE const char* twin_of(const char* block) {
  return find_twin(EntryTwin::current(), block);
}

/// Gives element `n` of an array its derivative along the twin, if `X` has one at any level.
template <class X>
ODEFUSE_DETAIL_INLINE constexpr void move_element([[maybe_unused]] X& element,
                                                  [[maybe_unused]] const char* block,
                                                  [[maybe_unused]] std::ptrdiff_t n) {
  if constexpr (moves_entries<X>) {
    const auto* twin = reinterpret_cast<const RealOf<X>*>(twin_of(block));
    dual_part(element, entry_part) = twin == nullptr ? 0 : twin[n];
  } else if constexpr (derivatives_of<X> > 0) {
    detail::move_element(element.value, block, n);
  }
}

}  // namespace odefuse::detail
