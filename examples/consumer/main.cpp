// A stiff problem with a table, a switch and an event: gas follows the temperature of its radiation until
// they decouple, and then cools by itself until it is cold.
#include <cmath>
#include <iostream>
#include <odefuse/odefuse.hpp>
#if defined(__CUDACC__)
#include <odefuse/odefuse.cuh>
#endif

namespace of = odefuse;
using Ivp = of::Ivp<double, 1, 1>;

struct Gas {
  of::TableView<double, 1> radiation;

  ODEFUSE_HD void operator()(auto t, const auto& y, const auto& p, auto& dy) const {
    dy[0] = t < p[0] ? 1e9 * (radiation(t)[0] - y[0]) : -y[0];
  }
};

struct Decoupling {
  ODEFUSE_HD double operator()(const Ivp& ivp) const { return ivp.p[0]; }
};

struct Cold {
  ODEFUSE_HD auto operator()(auto /*t*/, const auto& y, const auto& /*p*/) const { return y[0] - 1; }
};

template <class Backend>
static int run(const Backend& backend) {
  const of::Table<double, 1> radiation(std::vector{0, 5}, std::vector{10, 5}, of::Interpolation::linear);
  std::vector<Ivp> ivps(40);
  for (int i = 0; i < 40; ++i) ivps[i] = Ivp{0, 100, {10}, {0.1 * i}};
  const auto r = of::ensemble_solve(Gas{radiation.view(backend)}, ivps,
                                    of::switch_at(of::Rodas5P{}, Decoupling{}, of::Tsit5{}),
                                    of::event(Cold{}, of::stop), backend);
  std::cout << r.summary();
  bool right = r.ok();
  for (int i = 0; i < 40; ++i) right = right && std::abs(r.t(i, 0) - 0.1 * i - std::log(10 - 0.1 * i)) < 1e-5;
  return right ? 0 : 1;
}

int main() {
#if defined(__CUDACC__)
  if (of::Cuda::devices() > 0) return run(of::Cuda{});
#endif
  return run(of::Cpu{});
}
