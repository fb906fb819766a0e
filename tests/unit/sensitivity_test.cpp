// Forward derivatives of the large problems, against central differences of plain solves.
#include "odefuse/odefuse.hpp"
#include "problems/cosmology.hpp"
#include "problems/small.hpp"
#include "tests/support/backends.hpp"

namespace {

using Dual = of::Dual<double, 1>;

/// `solve(x)` gives an end state in the type of `x`.
template <class Solve>
void expect_derivatives_match(double x, Solve solve) {
  const auto dual = solve(Dual::variable(x, 0));
  const auto above = solve(x * (1 + 1e-4));
  const auto below = solve(x * (1 - 1e-4));
  for (int i = 0; i < dual.size(); ++i) {
    const double difference = (above[i] - below[i]) / 2e-4;
    EXPECT_NEAR(dual[i].grad[0] * x, difference,
                1e-4 * std::abs(difference) + 1e-5 * std::abs(above[i]) + 1e-12)
        << i;
  }
}

TEST(Sensitivity, Pollu) {
  expect_derivatives_match(0.35, []<class T>(T rate) {
    of::Ivp<T, 20, 1> ivp{.t1 = 60, .p = {rate}};
    std::copy_n(problems::Pollu::ivp(0).y0.begin(), 20, ivp.y0.begin());
    return of::solve(problems::Pollu{}, ivp, of::Rodas5P{}, of::Adaptive{.rtol = 1e-10, .atol = 1e-16})
        .y_end();
  });
}

TEST(Sensitivity, BoltzmannInTheWavenumberThroughItsStartTimeAndTheSwitch) {
  const problems::boltzmann::Cosmology cosmology;
  expect_derivatives_match(0.012, [&]<class T>(T k) {
    auto mode = cosmology.modes(std::vector{k})[0];
    mode.t1 = -5;
    return of::solve(cosmology.equations(), mode,
                     of::switch_at(of::Kvaerno5{}, cosmology.cutoff(), of::Tsit5{}),
                     of::Adaptive{.rtol = 1e-10, .atol = 1e-15})
        .y_end();
  });
}

}  // namespace
