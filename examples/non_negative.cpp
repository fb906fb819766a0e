// A substrate that runs out.
#include <odefuse/odefuse.hpp>

#include "expect.hpp"

namespace of = odefuse;

/// Michaelis-Menten uptake of y0 into y1.
struct Uptake {
  ODEFUSE_HD void operator()(auto /*t*/, const auto& y, const auto& p, auto& dy) const {
    dy[1] = y[0] / (p[0] + y[0]);
    dy[0] = -dy[1];
  }
};

int main() {
  const of::Ivp<double, 2, 1> ivp{.t0 = 0, .t1 = 20, .y0 = {10, 0}, .p = {1e-5}};
  const auto r = of::solve(Uptake{}, ivp, of::Tsit5{}, of::non_negative());  // or non_negative({0, 2})
  expect("product", r.y(0)[1], 10);
}
