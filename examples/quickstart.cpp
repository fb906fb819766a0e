#include <iostream>
#include <odefuse/odefuse.hpp>
#include <vector>
namespace of = odefuse;

// Gas follows the temperature of radiation until their coupling fades. t is the log of the universe's size.
struct Gas {
  // ODEFUSE_HD lets it run on a GPU too.
  ODEFUSE_HD void operator()(auto t, const auto& y, const auto& p, auto& dy) const {
    dy[0] = -2 * y[0] + p[0] * of::exp(-2.5 * t) * (of::exp(-t) - y[0]);
  }
};

int main() {
  std::vector<of::Ivp<double, 1, 1>> ivps;  // number type, states, parameters
  for (int i = 1; i <= 1000; ++i) ivps.push_back({.t0 = 0, .t1 = 8, .y0 = {1}, .p = {1e4 * i}});

  auto cutoff = [](const auto& ivp) { return of::log(ivp.p[0] / 30) / 2.5; };  // the coupling is then 30
  auto solver = of::switch_at(of::Kvaerno5{}, cutoff, of::Tsit5{});            // stiff before, explicit after
  auto r = of::ensemble_solve(Gas{}, ivps, solver, of::Adaptive{.atol = 1e-14}, of::save_at({4.0, 8.0}));
  std::cout << r.summary() << r.y(999, 1)[0] << '\n';  // trajectory 999, second save, first state
  return r.ok() ? 0 : 1;
}
