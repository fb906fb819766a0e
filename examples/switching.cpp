// Three ways to change method.
#include <odefuse/odefuse.hpp>

#include "expect.hpp"

namespace of = odefuse;

namespace {

using Ivp = of::Ivp<double, 1, 1>;

/// Held to cos t by a force that fades.
struct Full {
  ODEFUSE_HD void operator()(auto t, const auto& y, const auto& p, auto& dy) const {
    dy[0] = -p[0] * of::exp(-4 * t) * (y[0] - of::cos(t)) - of::sin(t);
  }
};

struct Free {
  ODEFUSE_HD void operator()(auto t, const auto& /*y*/, const auto& /*p*/, auto& dy) const {
    dy[0] = -of::sin(t);
  }
};

struct Cutoff {
  ODEFUSE_HD auto operator()(const auto& ivp) const { return of::log(ivp.p[0] / 10) / 4; }
};

struct Negative {
  ODEFUSE_HD auto operator()(auto /*t*/, const auto& y, const auto& /*p*/) const { return y[0] < 0; }
};

}  // namespace

int main() {
  const auto at_cutoff = of::switch_at(of::Kvaerno5{}, Cutoff{}, of::Tsit5{});
  const auto automatic = of::auto_switch(of::Tsit5{}, of::Rodas5P{});
  const auto late = of::leg(of::Vern7{}, of::rhs(Free{}), of::Adaptive{.rtol = 1e-10});
  const auto on_state = of::switch_when(of::Rodas5P{}, Negative{}, late);

  const Ivp ivp{.t0 = 0, .t1 = 6, .y0 = {1}, .p = {1e8}};
  expect("switch_at", of::solve(Full{}, ivp, at_cutoff).y(0)[0], std::cos(6.0), 1e-4);
  expect("auto_switch", of::solve(Full{}, ivp, automatic).y(0)[0], std::cos(6.0), 1e-4);
  expect("time of switch_when", of::solve(Full{}, ivp, on_state).stats(0).t_end, std::acos(0.0));
}
