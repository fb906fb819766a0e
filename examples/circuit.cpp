// A circuit and an equilibrium, as M y' = f.
#include <odefuse/odefuse.hpp>

#include "expect.hpp"

namespace of = odefuse;

/// A source of p0 volts charges a capacitor between nodes 0 and 1, through 1 kOhm before it and 3 kOhm after.
struct Currents {
  ODEFUSE_HD void operator()(auto /*t*/, const auto& v, const auto& p, auto& current) const {
    current[0] = (p[0] - v[0]) / 1000;
    current[1] = -v[1] / 3000;
  }
};

/// A monomer y0 is used up, and its dimer y1 is always in equilibrium with it.
struct Dimer {
  ODEFUSE_HD void operator()(auto /*t*/, const auto& y, const auto& p, auto& dy) const {
    dy[0] = -y[0];
    dy[1] = p[0] * y[0] * y[0] - y[1];
  }
};

int main() {
  const auto dimer = of::with_mass_matrix(Dimer{}, of::Vec{1, 0});
  const auto r = of::solve(dimer, of::Ivp<double, 2, 1>{.t1 = 1, .y0 = {1, 0}, .p = {5}}, of::Rodas5P{});
  expect("dimer", r.y(0)[1], 5 * std::exp(-2));

  const double farads = 1e-6;
  const of::Vec capacitance{of::Vec{farads, -farads}, of::Vec{-farads, farads}};
  const of::Ivp<double, 2, 1> uncharged{.t0 = 0, .t1 = 0.004, .y0 = {0, 0}, .p = {8}};
  const auto volts = of::solve(of::with_mass_matrix(Currents{}, capacitance), uncharged, of::Rodas5P{},
                               of::save_at({0.0, 0.004}));
  expect("node 1 at first", volts.y(0)[1], 6);
  expect("node 1 after one time constant", volts.y(1)[1], 6 * std::exp(-1));
}
