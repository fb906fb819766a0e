// Peak heap memory beside the output, on the Boltzmann workload.
#include <benchmark/benchmark.h>

#include "problems/cosmology.hpp"
#include "problems/heap_meter.hpp"

namespace {

using namespace problems::boltzmann;

/// `job(solve, cosmology, modes)` may call `solve(solver, modes, times)` any number of times.
template <class Job>
void measure(const char* name, Job job) {
  benchmark::RegisterBenchmark(name, [job](benchmark::State& state) {
    const Cosmology cosmology;
    auto modes = cosmology.modes(wavenumbers(300));
    const auto solve = [&](const auto& solver, const std::vector<Mode<>>& ivps,
                           const std::vector<double>& times) {
      return of::ensemble_solve(cosmology.equations(), ivps, solver, of::Adaptive{.rtol = 1e-4, .atol = 1e-7},
                                of::save_at(times));
    };
    while (state.KeepRunning()) {
      const std::size_t peak = problems::heap::peak_of([&] { job(solve, cosmology, modes); });
      state.counters["extra_bytes"] = static_cast<double>(peak) - 300.0 * 500 * states * sizeof(double);
    }
  })->Iterations(1);
}

}  // namespace

int main(int argc, char** argv) {
  measure("memory/a shared t0/odefuse", [](auto solve, const Cosmology& /*cosmology*/, auto& modes) {
    for (auto& mode : modes) mode.t0 = -17;
    return solve(of::Kvaerno5{}, modes, save_times());
  });
  measure("memory/a t0 for each/odefuse", [](auto solve, const Cosmology& /*cosmology*/, auto& modes) {
    return solve(of::Kvaerno5{}, modes, save_times());
  });
  measure("memory/the switch/odefuse", [](auto solve, const Cosmology& cosmology, auto& modes) {
    return solve(of::switch_at(of::Kvaerno5{}, cosmology.cutoff(), of::Tsit5{}), modes, save_times());
  });
  // Cutoffs differ, so each solve has slots for the whole grid, as in diffrax.
  measure("memory/two solves/odefuse", [](auto solve, const Cosmology& cosmology, auto& modes) {
    for (auto& mode : modes) mode.t1 = cosmology.cutoff()(mode);
    const auto early = solve(of::Kvaerno5{}, modes, save_times());
    for (std::size_t i = 0; i < modes.size(); ++i) modes[i] = {modes[i].t1, 0, early.y_end(i), modes[i].p};
    return solve(of::Tsit5{}, modes, save_times());
  });
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
