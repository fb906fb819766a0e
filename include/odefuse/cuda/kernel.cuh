// The one kernel: a whole chunk, with its switches, saves and events.
#pragma once

#include "odefuse/cuda/callables.cuh"
#include "odefuse/cuda/thread.hpp"

namespace odefuse::detail {

inline constexpr int block_size = 64;

struct TakeFromQueue {
  unsigned long long* queue;

  ODEFUSE_HD std::uint64_t operator()() const {
#if defined(__CUDA_ARCH__)
    return atomicAdd(queue, 1ULL);
#else
    return ~std::uint64_t{0};
#endif
  }
};

template <class Problem, class Source>
__global__ void __launch_bounds__(block_size)
    solve_kernel(const __grid_constant__ Launch<Problem, Source> launch, unsigned threads) {
  // NOLINTNEXTLINE(readability-simplify-boolean-expr)
  if (false) MustHaveOdefuseHd<typename Problem::Ivp>{}.check_all(launch.problem, launch.source);
  const unsigned thread = blockIdx.x * block_size + threadIdx.x;
  if (thread < threads) run_thread(launch, thread, TakeFromQueue{launch.queue});
}

}  // namespace odefuse::detail
