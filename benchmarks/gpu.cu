// The GPU benchmarks: the float Lorenz sweep of Utkarsh et al. beside two baselines, pollu and Boltzmann.
#include <cstdio>

#include "benchmarks/gpu_baselines.cuh"
#include "benchmarks/ours.hpp"
#include "odefuse/odefuse.cuh"

namespace {

using namespace contest;
using problems::Lorenz;

/// Times `solve(inputs, ends)` with everything on the device, and checks the last trajectory.
template <class Solve>
void enter_sweep(const std::string& steps, int count, const std::string& solver, Solve solve) {
  const std::string name = "sweep/" + steps + "/" + std::to_string(count) + "/" + solver;
  benchmark::RegisterBenchmark(name.c_str(), [=](benchmark::State& state) {
    const thrust::device_vector<of::Ivp<float, 3, 1>> inputs(sweep<Lorenz, float>(count));
    thrust::device_vector<float3> ends(count);
    while (state.KeepRunning()) {
      solve(inputs, ends);
      if (cudaDeviceSynchronize() != cudaSuccess) return state.SkipWithError("the kernel failed");
    }
    state.SetItemsProcessed(state.iterations() * count);
    const float3 last = ends.back();
    const double error = std::abs(last.x / problems::read_rows("lorenz").back()[2] - 1);
    state.counters["error"] = error;
    if (!(error < 1e-3)) state.SkipWithError("wrong answer");
  })->UseRealTime();
}

/// The baselines' buffer, as the floats that `into` takes.
struct Floats {
  thrust::device_vector<float3>& ends;
  thrust::device_ptr<float> data() const { return thrust::device_ptr<float>(&ends.data().get()->x); }
  std::size_t size() const { return 3 * ends.size(); }
};

template <bool Adaptive, class Steps>
void enter_sweeps(const std::string& name, const Steps& steps) {
  for (int count = 1 << 11; count <= 1 << 23; count <<= 3) {
    enter_sweep(name, count, "hand-written",
                [=](const auto& /*inputs*/, thrust::device_vector<float3>& ends) {
                  baseline::hand_written<Adaptive>
                      <<<(count + 127) / 128, 128>>>(baseline::tsit5(), ends.data().get(), count, 1e-6F);
                });
    enter_sweep(name, count, "odefuse", [=](const auto& inputs, thrust::device_vector<float3>& ends) {
      Floats floats{ends};
      benchmark::DoNotOptimize(
          of::ensemble_solve(Lorenz{}, inputs, of::Tsit5{}, steps, of::into(floats), of::Cuda{}));
    });
    if (!Adaptive && count <= 1 << 20)
      enter_sweep(name, count, "array-style",
                  [](const auto& /*inputs*/, auto& ends) { baseline::array_style(ends); });
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (of::Cuda::devices() == 0) {
    std::puts("There is no CUDA device, so nothing was measured.");
    return 77;
  }
  enter_sweeps<false>("fixed", of::Fixed{.step = 0.001});
  enter_sweeps<true>("adaptive", of::Adaptive{.rtol = 1e-6, .atol = 1e-10});
  enter_small<Lorenz, of::Tsit5>(1 << 18, of::Cuda{});
  enter_small<problems::Pollu, of::Rodas5P>(1 << 14, of::Cuda{});
  enter(boltzmann_contender("Kvaerno5+Tsit5", 300, of::Cuda{}, kvaerno5_then_tsit5), {"2e-3"});
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
