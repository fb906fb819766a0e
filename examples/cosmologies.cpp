// One solve feeds the next: the backgrounds of 16 cosmologies, and then 64 wavenumbers of each in one call.
#include "examples/cosmologies.hpp"

#include <cstdio>

using namespace cosmologies;

int main() {
  const std::vector<Universe> all = universes();
  const auto backgrounds = of::ensemble_solve(Background{}, all, of::Rodas5P{}, of::Adaptive{1e-9, 1e-9},
                                              of::jumps_at({onset}), of::save_dense());
  const of::TableBank bank(backgrounds);
  const auto paths = bank.view(of::Cpu{});
  const std::vector<Mode> ivps = modes(all, paths, 0.05);
  const auto today = of::ensemble_solve(Perturbations{paths}, ivps,
                                        of::switch_at(of::Kvaerno5{}, Cutoff{paths}, of::Tsit5{}));

  std::printf("# %s\n# k, baryons, cold dark matter; delta_c, delta_b and eta today\n",
              today.ok() ? "ok" : "failed");
  for (std::size_t i = 0; i < ivps.size(); ++i) {
    const auto& y = today.y_end(i);
    std::printf("%.15g %g %g %.9g %.9g %.9g\n", ivps[i].p[0], ivps[i].p[2], ivps[i].p[3], y[b::delta_c],
                y[b::delta_b], y[b::eta]);
  }
  return backgrounds.ok() && today.ok() ? 0 : 1;
}
