// Derivatives of stochastic equations, whose means are compared with closed forms.
#include "odefuse/odefuse.hpp"
#include "tests/support/backends.hpp"

namespace noise_derivative_test {

using D = of::Dual<double, 2>;
using Ivp = of::Ivp<D, 2, 2>;

/// dy0 = (p0 - p1 y0) dt + dW and dy1 = p0 dt. It stops where the state `watched` reaches `level`.
auto solve(const Ivp& ivp, std::size_t count, int non_negative, int watched = 0, double level = 1e9) {
  const auto drift = [](auto /*t*/, const auto& y, const auto& p, auto& dy) {
    dy = {p[0] - p[1] * y[0], p[0]};
  };
  const auto diffusion = [](auto /*t*/, const auto& /*y*/, const auto& /*p*/, auto& g) { g[0] = 1; };
  const auto condition = [=](auto /*t*/, const auto& y, const auto& /*p*/) { return y[watched] - level; };
  return of::ensemble_solve(of::sde(drift, diffusion, 3), std::vector(count, ivp), of::Platen2{},
                            of::Fixed{.step = 0.0625}, of::non_negative({non_negative}),
                            of::event(condition, of::stop), of::EventOptions{.samples = 1}, of::one_lane);
}

/// The mean of y0^2 is (1 - exp(-2 (t1 - t0))) / 2.
TEST(NoiseDerivative, ByTheEndsHasTheTermOfItosFormula) {
  const auto r = solve({D::variable(0, 0), D::variable(0.5, 1), {0, 0}, {0, 1}}, 40'000, 1);
  ASSERT_TRUE(r.ok()) << r.summary();
  D mean = 0;
  for (std::size_t i = 0; i < r.size(); ++i) mean += r.y(i, 0)[0] * r.y(i, 0)[0] / 40'000.0;
  EXPECT_NEAR(mean.grad[0], -std::exp(-1), 0.06);
  EXPECT_NEAR(mean.grad[1], std::exp(-1), 0.06);
}

/// A path that has been cut off at 0 has forgotten where it started.
TEST(NoiseDerivative, OfAPathThatIsCutOffAgreesWithADifference) {
  const auto r = solve({0, 1, {D::variable(0.5, 0), 0}, {0, 0}}, 50, 0);
  const auto moved = solve({0, 1, {0.5 + 1e-6, 0}, {0, 0}}, 50, 0);
  for (std::size_t i = 0; i < r.size(); ++i)
    EXPECT_NEAR(r.y(i, 0)[0].grad[0], (moved.y(i, 0)[0].value - r.y(i, 0)[0].value) / 1e-6, 1e-6) << i;
}

TEST(NoiseDerivative, OfARootIsNanOnlyIfNoiseMovesItsCondition) {
  const Ivp ivp{0, 99, {0, 0}, {D::variable(3, 0), 0}};
  const D noisy = solve(ivp, 1, 1, 0, 1).stats(0).t_end;
  EXPECT_TRUE(std::isnan(noisy.grad[0]));
  EXPECT_EQ(noisy.grad[1], 0);
  EXPECT_TRUE(near(solve(ivp, 1, 1, 1, 1).stats(0).t_end.grad[0], -1.0 / 9));
}

/// Noise drives the velocity. A slow particle may turn back into the wall within the step after a bounce.
TEST(NoiseEvent, AParticleNeverPassesThroughAWall) {
  const auto drift = [](auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) { dy = {y[1], -1 - y[1]}; };
  const auto diffusion = [](auto /*t*/, const auto& /*y*/, const auto& /*p*/, auto& g) { g[1] = 1; };
  const auto wall = of::event([](auto /*t*/, const auto& y, const auto& /*p*/) { return y[0]; },
                              [](auto /*t*/, auto& y, const auto& /*p*/) { y[1] = std::abs(y[1]); });
  const auto r =
      of::ensemble_solve(of::sde(drift, diffusion, 3), std::vector(300, of::Ivp<double, 2>{0, 3, {0.1, 0}}),
                         of::Platen2{}, of::Fixed{.step = 0.05}, wall, of::one_lane);
  for (std::size_t i = 0; i < r.size(); ++i) EXPECT_GT(r.y_end(i)[0], -1e-12) << i;
}

}  // namespace noise_derivative_test
