// Choosing what to save, and writing it to files.
#include <odefuse/odefuse.hpp>

#include "expect.hpp"

namespace of = odefuse;

int main() {
  const auto spring = [](auto /*t*/, const auto& y, const auto& p, auto& dy) { dy = {y[1], -p[0] * y[0]}; };
  const std::vector<of::Ivp<double, 2, 1>> ivps = {{0, 1, {1, 0}, {1}}, {0, 2, {1, 0}, {4}}};

  const auto energy = of::save_values(
      [](auto /*t*/, const auto& y, const auto& p) { return (y[1] * y[1] + p[0] * y[0] * y[0]) / 2; });
  const auto own_grid = of::save_at(11, [](const auto& ivp, int j) { return ivp.t1 * j / 10; });
  const auto r = of::ensemble_solve(spring, ivps, of::Tsit5{}, energy, own_grid, of::save_dense());
  const double position = r.path(1)(0.123)[0];

  expect("energy", r.y(1, 10)[0], 2);
  expect("position", position, std::cos(2 * 0.123));

  of::write_npy("springs.npy", r, ivps);
  of::write_csv("springs.csv", r, ivps, {.values = {"energy"}, .parameters = {"stiffness"}});

  const auto within_a_minute = of::on_progress([](const of::Progress& now) { return now.seconds < 60; });
  return of::ensemble_solve(spring, ivps, of::Tsit5{}, within_a_minute).ok() ? 0 : 1;
}
