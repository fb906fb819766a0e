// A million paths of geometric Brownian motion, of which none is stored.
#include <odefuse/odefuse.hpp>

#include "expect.hpp"

namespace of = odefuse;

int main() {
  const auto drift = [](auto /*t*/, const auto& y, const auto& p, auto& dy) { dy[0] = p[0] * y[0]; };
  const auto diffusion = [](auto /*t*/, const auto& y, const auto& p, auto& g) { g[0] = p[1] * y[0]; };
  const auto motion = of::sde(drift, diffusion, /*seed=*/42);

  const auto paths = of::generate(1'000'000, [](std::uint64_t /*index*/) {
    return of::Ivp<double, 1, 2>{.t0 = 0, .t1 = 1, .y0 = {1}, .p = {0.05, 0.2}};
  });
  const auto r = of::ensemble_reduce(motion, paths, of::Platen2{}, of::Moments<1>{}, of::Fixed{.step = 0.05},
                                     of::save_at({0.5, 1.0}));
  const double mean = r.at(1).mean()[0];

  expect("mean", mean, std::exp(0.05), 1e-3);
  expect("variance", r.at(1).variance()[0], std::exp(0.1) * std::expm1(0.04), 1e-2);
}
