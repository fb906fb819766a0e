// Inputs and outputs that stay on the GPU.
#include <thrust/device_vector.h>
#include <thrust/reduce.h>

#include <iostream>
#include <odefuse/odefuse.cuh>

#include "expect.hpp"

namespace of = odefuse;

struct Decay {
  ODEFUSE_HD void operator()(auto /*t*/, const auto& y, const auto& p, auto& dy) const {
    dy[0] = -p[0] * y[0];
  }
};

int main() {
  if (of::Cuda::devices() == 0) return 77;  // skipped
  using Ivp = of::Ivp<double, 1, 1>;
  const thrust::device_vector<Ivp> ivps(100'000, Ivp{0, 1, {1}, {2}});
  thrust::device_vector<double> ends(ivps.size());
  const of::Cuda gpu{.device = 0};

  std::cout << of::memory_plan(Decay{}, ivps, of::Tsit5{}, of::into(ends), gpu);
  const auto r = of::ensemble_solve(Decay{}, ivps, of::Tsit5{}, of::into(ends), gpu);
  const double sum = thrust::reduce(ends.begin(), ends.end());

  expect("sum", sum, 1e5 * std::exp(-2.0));
  return r.ok() ? 0 : 1;
}
