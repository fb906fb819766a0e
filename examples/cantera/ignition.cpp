// Ignition delays of methane in air, from GRI-Mech 3.0. make_functor.py writes mechanism.hpp.
#include <algorithm>
#include <cstdio>
#include <mechanism.hpp>
#include <string_view>
#include <vector>

namespace of = odefuse;

using Reactor = of::Ivp<double, Mechanism::states, 1>;

/// A stoichiometric mixture.
Reactor mixture(double kelvin, double pascal) {
  Reactor reactor{.t0 = 0, .t1 = 10, .p = {pascal}};
  double mass = 0;
  for (const auto& [name, moles] : {std::pair<std::string_view, double>{"CH4", 1}, {"O2", 2}, {"N2", 7.52}}) {
    const auto k = std::ranges::find(Mechanism::names, name) - Mechanism::names;
    mass += reactor.y0[k + 1] = moles * Mechanism::molar_masses[k];
  }
  for (double& fraction : reactor.y0) fraction /= mass;
  reactor.y0[0] = kelvin;
  return reactor;
}

int main() {
  std::vector<Reactor> reactors;
  for (const double pascal : {101325.0, 2e6}) {
    for (const double kelvin : {950, 1200, 1400, 1700}) reactors.push_back(mixture(kelvin, pascal));
  }

  const auto ignited = [](auto /*t*/, const auto& y, const auto& /*p*/) { return y[0] - 2100; };
  const auto r = of::ensemble_solve(Mechanism{}, reactors, of::Rodas5P{},
                                    of::Adaptive{.rtol = 1e-6, .atol = 1e-14}, of::event(ignited, of::stop));
  std::puts("kelvin,pascal,seconds");
  for (std::size_t i = 0; i < r.size(); ++i)
    std::printf("%g,%g,%.9g\n", reactors[i].y0[0], reactors[i].p[0], r.stats(i).t_end);
  std::fputs(r.summary().c_str(), stderr);
  return r.ok() ? 0 : 1;
}
