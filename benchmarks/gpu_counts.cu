// Small forms of the GPU's workloads, each once, for a simulator that counts instructions or for a profiler.
#include <thrust/device_vector.h>

#include <iostream>

#include "benchmarks/gpu_baselines.cuh"
#include "odefuse/odefuse.cuh"
#include "problems/cosmology.hpp"
#include "problems/small.hpp"

namespace {

namespace of = odefuse;
namespace b = problems::boltzmann;

template <bool Adaptive, class Steps>
bool sweep(int count, const Steps& steps) {
  std::vector<of::Ivp<float, 3, 1>> ivps(count);
  for (int i = 0; i < count; ++i)
    ivps[i] = problems::Lorenz::ivp(static_cast<float>(i) / static_cast<float>(count - 1));
  const thrust::device_vector<of::Ivp<float, 3, 1>> inputs(ivps);
  thrust::device_vector<float> ends(3 * ivps.size());
  baseline::hand_written<Adaptive>
      <<<count / 128, 128>>>(baseline::tsit5(), reinterpret_cast<float3*>(ends.data().get()), count, 1e-6F);
  return of::ensemble_solve(problems::Lorenz{}, inputs, of::Tsit5{}, steps, of::into(ends), of::Cuda{}).ok();
}

/// The cotangent of half the sum of the squares of all saved values.
struct Squares {
  ODEFUSE_HD auto operator()(auto /*index*/, auto /*slot*/, const auto& y) const { return y; }
};

bool boltzmann() {
  const b::Cosmology cosmology;
  const of::Cuda gpu;
  const auto modes = cosmology.modes(b::wavenumbers(16));
  const auto solver = of::switch_at(of::Kvaerno5{}, cosmology.cutoff(gpu), of::Tsit5{});
  const of::Adaptive steps{.rtol = 1e-4, .atol = 1e-7};
  const auto saves = of::save_at(b::save_times());
  return of::ensemble_solve(cosmology.equations(gpu), modes, solver, steps, saves, gpu).ok() &&
         of::ensemble_gradient(cosmology.equations(gpu), modes, solver, Squares{}, steps, saves, gpu).ok();
}

}  // namespace

int main() {
  if (of::Cuda::devices() == 0) {
    std::cout << "There is no GPU.\n";
    return 77;
  }
  return sweep<false>(4096, of::Fixed{.step = 0.001}) &&
                 sweep<true>(32768, of::Adaptive{.rtol = 1e-6, .atol = 1e-10}) && boltzmann()
             ? 0
             : 1;
}
