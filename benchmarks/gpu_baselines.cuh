// Two other ways to run the float Lorenz sweep with Tsit5 on a GPU: a kernel written for it alone, and one
// Thrust pass over the ensemble for each stage, as array libraries do it.
#pragma once

#include <thrust/execution_policy.h>
#include <thrust/fill.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>

#include <utility>

#include "odefuse/steppers/tableaus/tsit5.hpp"

namespace baseline {

struct Coefficients {
  float a[7][7];
  float error[7];
};

inline Coefficients tsit5() {
  Coefficients c{};
  for (int i = 0; i < 7; ++i) {
    c.error[i] = static_cast<float>(odefuse::detail::tsit5_tableau.error[i]);
    for (int j = 0; j < i; ++j) c.a[i][j] = static_cast<float>(odefuse::detail::tsit5_tableau.a[i][j]);
  }
  return c;
}

__host__ __device__ inline float3 lorenz(float3 y, float p) {
  return {10 * (y.y - y.x), y.x * (p - y.z) - y.y, y.x * y.y - 8.F / 3 * y.z};
}

__host__ __device__ inline float3 add(float3 y, float weight, float3 k) {
  return {y.x + weight * k.x, y.y + weight * k.y, y.z + weight * k.z};
}

template <bool Adaptive>
__global__ void hand_written(const Coefficients c, float3* ends, int count, float rtol) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i >= count) return;
  const float p = 21.F * static_cast<float>(i) / static_cast<float>(count - 1);
  float3 y = {1, 0, 0};
  float3 k[7] = {lorenz(y, p)};
  float t = 0;
  float h = Adaptive ? 0.01F : 0.001F;
  for (int step = 0; Adaptive ? t < 1 : step < 1000; ++step) {
    float3 next = y;
#pragma unroll
    for (int s = 1; s < 7; ++s) {
      float3 sum = {};
#pragma unroll
      for (int j = 0; j < s; ++j) sum = add(sum, c.a[s][j], k[j]);
      next = add(y, h, sum);
      k[s] = lorenz(next, p);
    }
    float error = 0;
    if constexpr (Adaptive) {
      float3 e = {};
#pragma unroll
      for (int j = 0; j < 7; ++j) e = add(e, c.error[j], k[j]);
      error = h / rtol * 0.577F *
              norm3df(e.x / (1e-4F + fabsf(next.x)), e.y / (1e-4F + fabsf(next.y)),
                      e.z / (1e-4F + fabsf(next.z)));
    }
    if (error <= 1) {
      t += h;
      y = next;
      k[0] = k[6];
    }
    if constexpr (Adaptive) h = fminf(h * fminf(10, fmaxf(0.2F, 0.81F * __powf(error, -0.2F))), 1 - t);
  }
  ends[i] = y;
}

/// Stage 6 ends a step, and its slope is stage 0 of the next.
template <int Stage>
struct StagePass {
  Coefficients c;
  float3* y;
  float3* k;
  int count;

  __device__ void operator()(int i) const {
    const float3 next = add(y[i], 0.001F, weighted_sum(i, std::make_integer_sequence<int, Stage>{}));
    if constexpr (Stage == 6) y[i] = next;
    k[Stage % 6 * count + i] = lorenz(next, 21.F * static_cast<float>(i) / static_cast<float>(count - 1));
  }

  template <int... J>
  __device__ float3 weighted_sum([[maybe_unused]] int i, std::integer_sequence<int, J...> /*stages*/) const {
    float3 sum = {};
    ((sum = add(sum, c.a[Stage][J], k[J * count + i])), ...);
    return sum;
  }
};

template <int... Stage>
void queue_passes(const Coefficients& c, float3* y, float3* k, int count) {
  const thrust::counting_iterator<int> first(0);
  (thrust::for_each_n(thrust::cuda::par_nosync, first, count, StagePass<Stage>{c, y, k, count}), ...);
}

/// `k` has room for 6 stages. Like an array library, this keeps its memory and does not wait between passes.
inline void array_style(float3* ends, float3* k, int count) {
  const Coefficients c = tsit5();
  thrust::fill_n(thrust::cuda::par_nosync, ends, count, float3{1, 0, 0});
  queue_passes<0>(c, ends, k, count);
  for (int step = 0; step < 1000; ++step) queue_passes<1, 2, 3, 4, 5, 6>(c, ends, k, count);
}

}  // namespace baseline
