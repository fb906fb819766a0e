// Two other ways to run the float Lorenz sweep with Tsit5 on a GPU: a kernel written for it alone, and one
// Thrust pass over the ensemble for each stage, as array libraries do it.
#pragma once

#include <thrust/device_vector.h>
#include <thrust/execution_policy.h>
#include <thrust/fill.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>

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
__global__ void hand_written(const __grid_constant__ Coefficients c, float3* ends, int count, float rtol) {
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
struct StagePass {
  Coefficients c;
  float3* y;
  float3* k;
  int count;
  int stage;

  __device__ void operator()(int i) const {
    float3 sum = {};
    for (int j = 0; j < stage; ++j) sum = add(sum, c.a[stage][j], k[j * count + i]);
    const float3 next = add(y[i], 0.001F, sum);
    if (stage == 6) y[i] = next;
    k[stage % 6 * count + i] = lorenz(next, 21.F * static_cast<float>(i) / static_cast<float>(count - 1));
  }
};

inline void array_style(thrust::device_vector<float3>& ends) {
  const int count = static_cast<int>(ends.size());
  thrust::fill(ends.begin(), ends.end(), float3{1, 0, 0});
  thrust::device_vector<float3> k(6 * ends.size());
  StagePass pass{tsit5(), ends.data().get(), k.data().get(), count, 0};
  for (int n = 0; n <= 6000; ++n) {
    pass.stage = n == 0 ? 0 : 1 + (n - 1) % 6;
    thrust::for_each_n(thrust::device, thrust::counting_iterator<int>(0), count, pass);
  }
}

}  // namespace baseline
