// The GPU's workloads on all cores of its host.
#include "benchmarks/ours.hpp"

#if defined(ODEFUSE_HAS_GRI30)
#include <large_problems.hpp>
#endif

namespace {

using namespace contest;
using problems::Lorenz;

template <class Steps>
void enter_sweeps(const std::string& name, const Steps& steps) {
  for (int count = least_sweep; count <= longest_sweep; count *= sweep_growth) {
    add_benchmark("sweep/" + name + "/" + std::to_string(count) + "/host", [=](benchmark::State& state) {
      const auto ivps = sweep<Lorenz, float>(count);
      while (state.KeepRunning()) checked_size(of::ensemble_solve(Lorenz{}, ivps, of::Tsit5{}, steps));
      state.SetItemsProcessed(state.iterations() * count);
    });
  }
}

const Registration registration([] {
  enter_sweeps("fixed", fixed_sweep);
  enter_sweeps("adaptive", adaptive_sweep);
  enter_boltzmann_shapes("host", of::Cpu{});
#if defined(ODEFUSE_HAS_GRI30)
  enter_ensemble<problems::Gri30, of::Rodas5P>(gri30_cells, of::Cpu{}, "host");
#endif
});

}  // namespace
