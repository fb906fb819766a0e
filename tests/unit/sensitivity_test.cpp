// Forward derivatives of the large problems, against central differences of plain solves.
#include "odefuse/odefuse.hpp"
#include "problems/cosmology.hpp"
#include "problems/small.hpp"
#include "tests/support/backends.hpp"

namespace sensitivity_test {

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

template <class Method, class T>
auto solve_pollu(T rate) {
  of::Ivp<T, 20, 1> ivp{.t1 = 60, .p = {rate}};
  std::copy_n(problems::Pollu::ivp(0).y0.begin(), 20, ivp.y0.begin());
  return of::solve(problems::Pollu{}, ivp, Method{}, of::Adaptive{.rtol = 1e-10, .atol = 1e-16});
}

TEST(Sensitivity, Pollu) {
  expect_derivatives_match(0.35, [](auto rate) { return solve_pollu<of::Rodas5P>(rate).y_end(); });
  expect_derivatives_match(0.35, [](auto rate) { return solve_pollu<of::Kvaerno5>(rate).y_end(); });
}

TEST(Sensitivity, DerivativesNeedNoFactorisationOfTheirOwn) {
  const auto stats = solve_pollu<of::Kvaerno5>(Dual::variable(0.35, 0)).stats();
  EXPECT_LE(stats.factorisations, 1.05 * static_cast<double>(stats.accepted + stats.rejected));
}

TEST(Sensitivity, OfAPlainFunctionAndAtFixedSteps) {
  using State = of::Vec<Dual, 1>;
  const auto plain = [](Dual /*t*/, const State& y, const State& p, State& dy) {
    dy[0] = -p[0] * y[0] * y[0];
  };
  const of::Ivp<Dual, 1, 1> ivp{0, 1, {1}, {Dual::variable(3, 0)}};
  // y = 1 / (1 + p t)
  EXPECT_TRUE(near(of::solve(plain, ivp, of::Kvaerno5{}, tight).y_end()[0].grad[0], -0.0625));
  EXPECT_TRUE(
      near(of::solve(plain, ivp, of::Kvaerno5{}, of::Fixed{.step = 0.01}).y_end()[0].grad[0], -0.0625));
}

TEST(Sensitivity, AnEventFiresOnceThoughTheStateMovesAgainstIt) {
  const auto decay = [](auto /*t*/, const auto& y, const auto& p, auto& dy) { dy[0] = -p[0] * y[0]; };
  const auto rising = [](auto t, const auto& y, const auto& p) { return y[0] - p[1] + t; };
  const auto nothing = [](auto /*t*/, auto& /*y*/, const auto& /*p*/) {};
  std::vector<of::Ivp<Dual, 1, 2>> ivps;
  ivps.reserve(1200);
  for (int n = 0; n < 1200; ++n) {
    const double y0 = std::pow(10, n % 4);
    ivps.push_back({0, 2, {y0}, {Dual((0.2 + n / 2000.0) / y0, {1 / y0}), y0 + 0.1}});
  }
  const auto r = of::ensemble_solve(decay, ivps, of::Tsit5{}, of::event(rising, nothing), of::one_lane);
  ASSERT_TRUE(r.ok()) << r.summary();
  for (std::size_t n = 0; n < r.size(); ++n) EXPECT_EQ(r.stats(n).events, 1) << n;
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

}  // namespace sensitivity_test
