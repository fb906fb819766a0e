// The kernels: those that solve a whole chunk, with its switches, saves and events, one that folds results,
// and one that records a functor.
#pragma once

#include "odefuse/cuda/callables.cuh"
#include "odefuse/cuda/team.cuh"
#include "odefuse/gpu/device_recording.hpp"
#include "odefuse/gpu/team_member.hpp"
#include "odefuse/gpu/thread.hpp"

// It spares each thread a copy of the arguments, and exists from compute capability 7.0 on.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#define ODEFUSE_DETAIL_GRID_CONSTANT
#else
#define ODEFUSE_DETAIL_GRID_CONSTANT __grid_constant__
#endif

namespace odefuse::detail {

inline constexpr int block_size = 2 * warp_size;

/// The `Warp` of `run_thread`.
struct CudaWarp {
  static constexpr unsigned everyone = ~0U;

  ODEFUSE_HD static std::uint64_t take_row(LaunchCounts& counts) { return add_atomically(counts.taken, 1); }

  // The host's side of these is parsed, and never run.
#if defined(__CUDA_ARCH__)
  ODEFUSE_HD static unsigned ballot(unsigned threads, bool vote) { return __ballot_sync(threads, vote); }
  ODEFUSE_HD static int count(unsigned threads) { return __popc(threads); }
  ODEFUSE_HD static void meet() { __syncwarp(); }
#else
  ODEFUSE_HD static unsigned ballot(unsigned threads, bool /*vote*/) { return threads; }
  ODEFUSE_HD static int count(unsigned /*threads*/) { return 0; }
  ODEFUSE_HD static void meet() {}
#endif
};

/// `threads` is a multiple of the warp size.
template <class Config, class Source>
__global__ void __launch_bounds__(block_size)
    solve_kernel(const ODEFUSE_DETAIL_GRID_CONSTANT Launch<Config, Source> launch, unsigned threads) {
  // NOLINTNEXTLINE(readability-simplify-boolean-expr)
  if (false) MustHaveOdefuseHd<typename Config::Ivp>{}.check_all(launch.config, launch.source);
  const unsigned thread = blockIdx.x * block_size + threadIdx.x;
  if (thread >= threads) return;
  if constexpr (parks_in_shared_memory<Config>) {
    __shared__ std::uint64_t words[block_size * parked_words<Config>];
    run_thread(launch, thread, CudaWarp{}, parked_at<Config>(words, static_cast<int>(threadIdx.x)));
  } else {
    Parked<Config> parked;
    run_thread(launch, thread, CudaWarp{}, parked);
  }
}

/// Each block is a team.
template <class Config, class Source>
__global__ void __launch_bounds__(Config::Team::size, 1)
    team_solve_kernel(const ODEFUSE_DETAIL_GRID_CONSTANT Launch<Config, Source> launch, TeamLayout layout) {
  // NOLINTNEXTLINE(readability-simplify-boolean-expr)
  if (false) MustHaveOdefuseHd<typename Config::Ivp>{}.check_all(launch.config, launch.source);
  run_team_member(launch, layout, blockIdx.x);
}

/// Calls `job(0)` to `job(count - 1)`.
template <class Job>
__global__ void __launch_bounds__(block_size)
    each_kernel(const ODEFUSE_DETAIL_GRID_CONSTANT Job job, std::size_t count) {
  if (false) must_have_odefuse_hd(job);  // NOLINT(readability-simplify-boolean-expr)
  if (const std::size_t n = std::size_t{blockIdx.x} * block_size + threadIdx.x; n < count) job(n);
}

template <class Launch>
__global__ void __launch_bounds__(1) tape_kernel(const ODEFUSE_DETAIL_GRID_CONSTANT Launch launch) {
  run_tape(launch, blockIdx.x);
}

}  // namespace odefuse::detail

#undef ODEFUSE_DETAIL_GRID_CONSTANT
