// A block of threads as a team; see core/team.hpp.
#pragma once

#include <cstdint>

#include "odefuse/core/team.hpp"
#include "odefuse/gpu/launch.hpp"

namespace odefuse::detail {

template <int Size>
struct CudaTeam {
  static constexpr int size = Size;

#if defined(__CUDA_ARCH__)
  ODEFUSE_DETAIL_INLINE static int member() { return static_cast<int>(threadIdx.x % Size); }

  ODEFUSE_DETAIL_INLINE static void meet() {
    if constexpr (Size == warp_size) {
      __syncwarp();
    } else {
      __syncthreads();
    }
  }

  ODEFUSE_DETAIL_INLINE static bool any(bool vote) {
    return (Size == warp_size ? __any_sync(~0U, vote) : __syncthreads_or(vote)) != 0;
  }

  template <class V, class Op>
  ODEFUSE_DETAIL_INLINE static V combine(V x, Op op) {
#pragma unroll
    for (int distance = warp_size / 2; distance > 0; distance /= 2)
      x = op(x, __shfl_down_sync(~0U, x, distance));
    if constexpr (Size == warp_size) {
      return __shfl_sync(~0U, x, 0);
    } else {
      V* const of_warp = static_cast<V*>(partial_results());
      __syncthreads();
      if (member() % warp_size == 0) of_warp[member() / warp_size] = x;
      __syncthreads();
      x = of_warp[0];
      each<Size / warp_size - 1>([&](int warp) { x = op(x, of_warp[warp + 1]); });
      return x;
    }
  }

  ODEFUSE_DETAIL_INLINE static char* shared_memory() {
    extern __shared__ uint4 odefuse_team_memory[];
    return reinterpret_cast<char*>(odefuse_team_memory);
  }

  ODEFUSE_DETAIL_INLINE static TeamMemory& memory() {
    __shared__ TeamMemory places;
    return places;
  }

 private:
  ODEFUSE_DETAIL_INLINE static void* partial_results() {
    __shared__ std::uint64_t words[Size / warp_size];
    return words;
  }
#else
  // The host's side is parsed, and never run.
  ODEFUSE_HD static int member() { return 0; }
  ODEFUSE_HD static void meet() {}
  ODEFUSE_HD static bool any(bool vote) { return vote; }
  template <class V, class Op>
  ODEFUSE_HD static V combine(V x, Op /*op*/) {
    return x;
  }
  ODEFUSE_HD static char* shared_memory() { return nullptr; }
  ODEFUSE_HD static TeamMemory& memory() {
    static TeamMemory places;
    return places;
  }
#endif
};

}  // namespace odefuse::detail
