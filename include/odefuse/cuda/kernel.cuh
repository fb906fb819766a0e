// The kernel that solves a whole chunk, with its switches, saves and events, and the one that records a
// functor.
#pragma once

#include "odefuse/cuda/callables.cuh"
#include "odefuse/gpu/device_recording.hpp"
#include "odefuse/gpu/thread.hpp"

// It spares each thread a copy of the arguments, and exists from compute capability 7.0 on.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#define ODEFUSE_DETAIL_GRID_CONSTANT
#else
#define ODEFUSE_DETAIL_GRID_CONSTANT __grid_constant__
#endif

namespace odefuse::detail {

inline constexpr int block_size = 2 * warp_size;

/// The `Warp` of `run_thread`. The host's side is parsed, and never run.
struct CudaWarp {
  unsigned long long* queue;

  ODEFUSE_HD std::uint64_t take_row() const {
#if defined(__CUDA_ARCH__)
    return atomicAdd(queue, 1ULL);
#else
    return ~std::uint64_t{0};
#endif
  }

  ODEFUSE_HD static bool all(bool vote) {
#if defined(__CUDA_ARCH__)
    return __all_sync(~0U, vote) != 0;
#else
    return vote;
#endif
  }
};

/// `threads` is a multiple of the warp size.
template <class Config, class Source>
__global__ void __launch_bounds__(block_size)
    solve_kernel(const ODEFUSE_DETAIL_GRID_CONSTANT Launch<Config, Source> launch, unsigned threads) {
  // NOLINTNEXTLINE(readability-simplify-boolean-expr)
  if (false) MustHaveOdefuseHd<typename Config::Ivp>{}.check_all(launch.config, launch.source);
  const unsigned thread = blockIdx.x * block_size + threadIdx.x;
  if (thread < threads) run_thread(launch, thread, CudaWarp{launch.queue});
}

template <class Launch>
__global__ void __launch_bounds__(1) tape_kernel(const ODEFUSE_DETAIL_GRID_CONSTANT Launch launch) {
  run_tape(launch, blockIdx.x);
}

}  // namespace odefuse::detail

#undef ODEFUSE_DETAIL_GRID_CONSTANT
