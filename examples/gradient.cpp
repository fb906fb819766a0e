// The gradient of a misfit by a rate constant, by the initial state, and by every entry of a table.
#include <odefuse/odefuse.hpp>

#include "expect.hpp"

namespace of = odefuse;

/// A tank that drains at the rate p0, and is fed as a table says.
struct Tank {
  of::TableView<double, 1> inflow;

  ODEFUSE_HD void operator()(auto t, const auto& y, const auto& p, auto& dy) const {
    dy[0] = inflow(t)[0] - p[0] * y[0];
  }
};

/// Of L = the sum of (y - 3)^2 / 2 over the slots.
struct Misfit {
  ODEFUSE_HD auto operator()(auto /*index*/, auto /*slot*/, const auto& y) const { return of::Vec{y[0] - 3}; }
};

int main() {
  const of::Table<double, 1> inflow(std::vector{0.0, 1.0, 2.0}, std::vector{1.0, 1.0, 1.0},
                                    of::Interpolation::linear);
  const std::vector<of::Ivp<double, 1, 1>> tanks(10, {.t0 = 0, .t1 = 2, .y0 = {1}, .p = {1}});

  const auto r = of::ensemble_gradient(Tank{inflow.view(of::Cpu{})}, tanks, of::Tsit5{}, Misfit{},
                                       of::save_at({2.0}), of::by_entries(inflow));
  const double by_rate = r.gradient(0).p[0];
  const double by_last_row = r.gradient(inflow)[2][0];  // summed over the ten tanks

  expect("dL/dp", by_rate, 2 * (1 - std::exp(-2)));
  expect("dL/dy0", r.gradient(0).y0[0], -2 * std::exp(-2));
  expect("dL by the last row", by_last_row, -20 * std::exp(-1));
}
