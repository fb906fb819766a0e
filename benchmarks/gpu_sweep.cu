// The float Lorenz sweep of Utkarsh et al. beside two baselines, with inputs and outputs on the device.
#include <thrust/device_vector.h>

#include <memory>
#include <optional>
#include <span>

#include "benchmarks/gpu_baselines.cuh"
#include "benchmarks/ours.hpp"
#include "odefuse/odefuse.cuh"

namespace {

using namespace contest;
using problems::Lorenz;

/// The most that the ends of a sweep may be off.
constexpr double allowed_error = 1e-3;

struct Arrays {
  int count;
  thrust::device_vector<of::Ivp<float, 3, 1>> inputs = sweep<Lorenz, float>(count);
  thrust::device_vector<float3> ends = std::vector(count, float3{NAN, NAN, NAN});
  thrust::device_vector<float3> stages = {};

  std::span<float> floats() { return {&ends.data().get()->x, 3 * ends.size()}; }
};

/// Of the first and last trajectories, which the reference has. NaN if any trajectory is not finite.
double error_of(const thrust::device_vector<float3>& on_device) {
  std::vector<float3> ends(on_device.size());
  thrust::copy(on_device.begin(), on_device.end(), ends.begin());
  if (std::any_of(ends.begin(), ends.end(), [](float3 y) { return !std::isfinite(y.x + y.y + y.z); }))
    return NAN;
  const auto rows = problems::read_rows("lorenz");
  return problems::end_state_error({rows.front(), rows.back()}, [&](std::size_t row, int i) {
    const float3 y = row == 0 ? ends.front() : ends.back();
    return i == 0 ? y.x : i == 1 ? y.y : y.z;
  });
}

template <class Solve>
void enter_sweep(const std::string& steps, int count, const std::string& solver, Solve solve) {
  add_benchmark("sweep/" + steps + "/" + std::to_string(count) + "/" + solver, [=](benchmark::State& state) {
    Arrays arrays{count};
    const auto run = [&] {
      solve(arrays);
      for (const cudaError_t error : {cudaGetLastError(), cudaDeviceSynchronize()}) {
        if (error != cudaSuccess)
          throw std::runtime_error(std::string("the kernel failed: ") + cudaGetErrorString(error));
      }
    };
    run();  // which loads the kernel, and gives the answer that is checked
    const double error = error_of(arrays.ends);
    if (!(error < allowed_error))
      throw std::runtime_error("wrong answer: the error is " + std::to_string(error));
    while (state.KeepRunning()) run();
    state.SetItemsProcessed(state.iterations() * count);
    state.counters["error"] = error;
  });
}

template <bool Adaptive, class Steps>
void enter_sweeps(const std::string& name, const Steps& steps) {
  for (int count = least_sweep; count <= longest_sweep; count *= sweep_growth) {
    enter_sweep(name, count, "hand-written", [=](Arrays& arrays) {
      baseline::hand_written<Adaptive>
          <<<(count + 127) / 128, 128>>>(baseline::tsit5(), arrays.ends.data().get(), count, 1e-6F);
    });
    enter_sweep(name, count, "odefuse", [=](Arrays& arrays) {
      const std::span floats = arrays.floats();
      checked_size(
          of::ensemble_solve(Lorenz{}, arrays.inputs, of::Tsit5{}, steps, of::into(floats), of::Cuda{}));
    });
    const auto prepare = [=] {
      return of::prepare<of::Ivp<float, 3, 1>>(Lorenz{}, of::Tsit5{}, steps, of::Cuda{});
    };
    enter_sweep(name, count, "odefuse.prepared",
                [=, prepared = std::make_shared<std::optional<decltype(prepare())>>()](Arrays& arrays) {
                  if (!*prepared) *prepared = prepare();
                  const std::span floats = arrays.floats();
                  checked_size((*prepared)->solve(arrays.inputs, of::into(floats)));
                });
    if (Adaptive || count > 1 << 20) continue;
    enter_sweep(name, count, "array-style", [=](Arrays& arrays) {
      arrays.stages.resize(6 * arrays.ends.size());
      baseline::array_style(arrays.ends.data().get(), arrays.stages.data().get(), count);
    });
  }
}

const Registration registration([] {
  enter_sweeps<false>("fixed", fixed_sweep);
  enter_sweeps<true>("adaptive", adaptive_sweep);
});

}  // namespace
