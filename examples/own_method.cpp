// A method and a switch rule of your own.
#include <odefuse/odefuse.hpp>

#include "expect.hpp"

namespace of = odefuse;

namespace {

/// Held to cos t by a force that fades.
struct Fading {
  ODEFUSE_HD void operator()(auto t, const auto& y, const auto& p, auto& dy) const {
    dy[0] = -p[0] * of::exp(-4 * t) * (y[0] - of::cos(t)) - of::sin(t);
  }
};

struct Heun {
  static constexpr const char* name = "Heun";
  static constexpr of::ExplicitTableau<2> tableau{
      .order = 2,
      .embedded_order = 1,
      .c = {0, 1},
      .a = {{}, {1}},
      .b = {0.5, 0.5},
      .b_embedded = {1, 0},
  };
};

/// Leaves the stiff method once three steps in a row were short enough for an explicit one.
struct OnceStable {
  struct Memory {
    int in_a_row = 0;
  };

  ODEFUSE_HD bool operator()(const auto& step, Memory& memory) const {
    memory.in_a_row = step.h * step.p[0] * of::exp(-4 * step.t) < 2 ? memory.in_a_row + 1 : 0;
    return step.on_second || (step.t > 1 && memory.in_a_row >= 3);
  }
};

}  // namespace

int main() {
  const auto solver = of::switch_by(of::Rodas5P{}, OnceStable{}, Heun{});
  const auto r = of::solve(Fading{}, of::Ivp<double, 1, 1>{.t0 = 0, .t1 = 12, .y0 = {1}, .p = {1e8}}, solver);
  expect("y(12)", r.y(0)[0], std::cos(12.0), 1e-4);
  expect("switches", r.stats().switches, 1);
}
