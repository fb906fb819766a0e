// ESDIRK methods that keep a dense Jacobian over several steps.
#include "odefuse/odefuse.hpp"
#include "tests/support/backends.hpp"

namespace kept_jacobian_test {

constexpr int states = 16;
using State = of::Vec<double, states>;
using Ivp = of::Ivp<double, states, 1>;
using Parameters = of::Vec<double, 1>;

enum class First : std::uint8_t { follows, fades, turns_unstable };

/// Each state follows cos t at its own rate, except perhaps the first. That changes at t = p.
struct Equations {
  First first = First::follows;

  static double rate(int i) { return 10.0 * (i + 1) * (i + 1); }

  double first_rate(double t, double when) const {
    return first == First::follows ? rate(0)
           : first == First::fades ? 0.5e9 * (1 - std::tanh((t - when) / 0.01))
                                   : -300 * std::tanh(50 * (t - when));
  }

  void operator()(double t, const State& y, const Parameters& p, State& dy) const {
    for (int i = 0; i < states; ++i) dy[i] = rate(i) * (std::cos(t) - y[i]) - std::sin(t);
    if (first != First::follows) dy[0] = (first == First::fades ? 1 : 0) - first_rate(t, p[0]) * y[0];
  }
};

struct Jacobian {
  Equations f;
  int* calls;

  void operator()(double t, const State& /*y*/, const Parameters& p, of::Vec<State, states>& matrix) const {
    ++*calls;
    for (int i = 0; i < states; ++i) matrix[i][i] = i == 0 ? -f.first_rate(t, p[0]) : -Equations::rate(i);
  }
};

Ivp start(double end, double when, double first = 1) {
  Ivp ivp{0, end, {}, {when}};
  for (double& y : ivp.y0) y = 1;
  ivp.y0[0] = first;
  return ivp;
}

const of::Adaptive steps{.rtol = 1e-7, .atol = 1e-9};

TEST(KeptJacobian, ServesManyStepsAndOnOneLaneSoDoItsFactors) {
  int calls = 0;
  const auto r = of::solve(of::with_jacobian(Equations{}, Jacobian{{}, &calls}), start(5, 0), of::Kvaerno3{},
                           steps, of::one_lane, of::save_at({0.7, 2.2, 5.0}));
  for (int slot = 0; slot < 3; ++slot) {
    for (const double y : r.y(slot)) EXPECT_TRUE(near(y, std::cos(r.t(slot)), 1e-8, 1e-8));
  }
  EXPECT_LT(5 * calls, r.stats().accepted);
  EXPECT_LT(2 * r.stats().factorisations, r.stats().accepted);
}

// The steps grow steadily, so factors of a slightly older h would leave Newton errors of one sign.
TEST(KeptJacobian, KeptFactorsLeaveNoErrorThatAddsUp) {
  const auto decay = [](double /*t*/, const State& y, const Parameters& /*p*/, State& dy) {
    for (int i = 0; i < states; ++i) dy[i] = -y[i] * y[i];
  };
  const of::Adaptive relative{.rtol = 1e-9, .atol = 1e-30};
  const auto r = of::solve(decay, start(999, 0), of::Kvaerno3{}, relative, of::one_lane);
  EXPECT_NEAR(1000 * r.y(0)[0], 1, 2 * relative.rtol);
  EXPECT_LT(2 * r.stats().factorisations, r.stats().accepted);
}

struct Cutoff {
  double operator()(const Ivp& ivp) const { return 0.9 * ivp.t1; }
};

auto solve(First first, const std::vector<Ivp>& ivps) {
  return of::ensemble_solve(Equations{first}, ivps, of::switch_at(of::Kvaerno5{}, Cutoff{}, of::Tsit5{}),
                            steps, of::Cpu{1});
}

// The explicit leg of one trajectory overwrites the Jacobians of the others.
TEST(KeptJacobian, StiffnessMayFadeAndBitsDoNotDependOnNeighbours) {
  std::vector<Ivp> ivps(40);
  for (int n = 0; n < 40; ++n) ivps[n] = start(3 + n % 7, 1 + n / 30.0, 0);
  const auto all = solve(First::fades, ivps);
  for (int n = 0; n < 40; ++n) {
    EXPECT_TRUE(near(all.y_end(n)[0], ivps[n].t1 - ivps[n].p[0] - fading_delay, 1e-7)) << n;
  }
  for (int n = 0; n < 40; n += 9) EXPECT_EQ(solve(First::fades, {ivps[n]}).y_end(0), all.y_end(n));
}

// The first state is far below atol, so that only the sign of the determinant shows its growth.
TEST(KeptJacobian, ChangeOfStabilityIsNotPassedOver) {
  std::vector<Ivp> ivps(8);
  for (int n = 0; n < 8; ++n) ivps[n] = start(0.9 + 0.1 * n, 0.3 + 0.03 * n, 1e-12);
  const auto r = solve(First::turns_unstable, ivps);
  for (int n = 0; n < 8; ++n) EXPECT_GT(std::abs(r.y_end(n)[0]), 1) << n;
}

}  // namespace kept_jacobian_test
