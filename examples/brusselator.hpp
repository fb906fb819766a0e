// The model of the two reaction-diffusion examples: a stiff Brusselator of three species on a ring of cells,
// with a field laid out [species][cell].
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <numbers>
#include <odefuse/odefuse.hpp>
#include <vector>

namespace of = odefuse;

inline constexpr int species = 3;
inline constexpr int cell_count = 16;
inline constexpr double diffusivity = 2;  // over the square of a cell's width
inline constexpr double duration = 1;
inline constexpr double supply = 3.5;  // the parameter of every cell

using Cell = of::Ivp<double, species, 1>;

struct Reactions {
  ODEFUSE_HD void operator()(auto /*t*/, const auto& y, const auto& p, auto& dy) const {
    dy[1] = y[2] * y[0] - y[1] * y[0] * y[0];
    dy[0] = 1 - y[0] - dy[1];
    dy[2] = 1e5 * (p[0] - y[2]) - y[2] * y[0];
  }
};

/// Element `i` of the field, or that `offset` cells further round the ring.
ODEFUSE_HD inline int along(int i, int offset) {
  return i - i % cell_count + (i + cell_count + offset) % cell_count;
}

ODEFUSE_HD auto laplacian(const auto& field, int i) {
  return diffusivity * (field[along(i, -1)] - 2 * field[i] + field[along(i, 1)]);
}

/// Element `i` after diffusion for the time `dt`, to second order.
ODEFUSE_HD inline double diffused(const double* field, int i, double dt) {
  const double here = laplacian(field, i);
  const double twice =
      diffusivity * (laplacian(field, along(i, -1)) - 2 * here + laplacian(field, along(i, 1)));
  return field[i] + dt * (here + dt / 2 * twice);
}

inline std::vector<double> initial_field() {
  std::vector<double> field(species * cell_count, supply);
  for (int i = 0; i < cell_count; ++i) {
    field[i] = 1 + 0.5 * std::sin(2 * std::numbers::pi * i / cell_count);
    field[cell_count + i] = 3;
  }
  return field;
}

/// Reactions and diffusion as one system.
struct Unsplit {
  ODEFUSE_HD void operator()(auto t, const auto& y, const auto& p, auto& dy) const {
    for (int i = 0; i < cell_count; ++i) {
      of::Vec<of::Number<decltype(dy)>, species> rates;
      Reactions{}(t, of::Vec{y[i], y[cell_count + i], y[2 * cell_count + i]}, p, rates);
      for (int k = 0; k < species; ++k) dy[k * cell_count + i] = rates[k] + laplacian(y, k * cell_count + i);
    }
  }
};

/// `simulate(steps)` returns the field after Strang splitting, whose error must fall as 1 / steps^2.
inline void compare_with_unsplit(const char* name, auto simulate) {
  of::Ivp<double, species * cell_count, 1> whole{.t0 = 0, .t1 = duration, .p = {supply}};
  std::ranges::copy(initial_field(), whole.y0.begin());
  const auto unsplit = of::solve(Unsplit{}, whole, of::Rodas5P{}, of::Adaptive{.rtol = 1e-9}, of::one_lane);
  const auto error = [&](int steps) {
    const std::vector<double> field = simulate(steps);
    double sum = 0;
    for (std::size_t i = 0; i < field.size(); ++i) sum += std::abs(field[i] - unsplit.y(0)[i]);
    return sum / static_cast<double>(field.size());
  };
  const double coarse = error(20);
  const double fine = error(40);
  std::printf("%s: mean error %.2e in 20 steps, and %.2e in 40\n", name, coarse, fine);
  if (!(fine < 1e-3 && std::abs(std::log2(coarse / fine) - 2) < 0.2)) std::exit(1);
}
