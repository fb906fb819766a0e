// A sweep of Robertson's stiff kinetics over its first rate constant.
#include <iostream>
#include <odefuse/odefuse.hpp>
namespace of = odefuse;

struct Robertson {
  ODEFUSE_HD void operator()(auto /*t*/, const auto& y, const auto& p, auto& dy) const {
    dy[0] = 1e4 * y[1] * y[2] - p[0] * y[0];
    dy[2] = 3e7 * y[1] * y[1];
    dy[1] = -dy[0] - dy[2];
  }
};

int main() {
  std::vector<of::Ivp<double, 3, 1>> ivps;  // number type, states, parameters
  for (int i = 1; i <= 1000; ++i) ivps.push_back({.t0 = 0, .t1 = 1e5, .y0 = {1, 0, 0}, .p = {4e-5 * i}});

  auto solver = of::switch_at(of::Tsit5{}, 1e-3, of::Kvaerno5{});  // not yet stiff before t = 0.001
  auto r = of::ensemble_solve(Robertson{}, ivps, solver, of::Adaptive{.rtol = 1e-8}, of::save_at({1.0, 1e5}));
  std::cout << r.summary() << r.y(999, 1)[0] << '\n';  // trajectory 999, save slot 1, component 0
}
