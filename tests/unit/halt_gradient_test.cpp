// Reverse mode through actions, conditions and times that read a few of many inputs.
#include "tests/support/gradients.hpp"

namespace halt_gradient_test {

constexpr int states = 40;
constexpr int parameters = 1000;

struct Decay {
  void operator()(auto /*t*/, const auto& y, const auto& p, auto& dy) const {
    for (int i = 0; i < states; ++i) dy[i] = -p[i] * y[i];
  }
};

/// As users guard the derivative at 0.
auto guarded_root(const auto& x) {
  auto root = of::sqrt(x);
  if constexpr (requires { root.grad; }) {
    for (auto& derivative : root.grad) derivative = std::isfinite(derivative) ? derivative : 0;
  }
  return root;
}

/// Each state depends on itself, but for those that are set, exchanged or mixed.
struct Harvest {
  int* calls;
  bool guarded;

  void operator()(auto t, auto& y, const auto& p) const {
    ++*calls;
    for (auto& x : y) x *= p[500] + x / 10;
    std::swap(y[3], y[35]);  // whose indices differ in the highest bit alone
    y[8] += y[9] * p[parameters - 1];
    y[20] = of::sqrt(t) + p[700] - p[701];
    if (guarded) y[25] += guarded_root(p[850]) + guarded_root(y[26]);
    y[states - 1] = of::max(y[0], y[1]);
  }
};

struct HarvestTime {
  auto operator()(const auto& ivp) const { return ivp.p[640] * ivp.y0[17]; }
};

struct Threshold {
  auto operator()(auto /*t*/, const auto& y, const auto& p) const { return y[30] + y[31] - p[123]; }
};

/// Returns the calls of the action in reverse mode.
int compare_with_duals(bool guarded) {
  of::Ivp<double, states, parameters> ivp{.t0 = 0, .t1 = 1};
  for (int i = 0; i < states; ++i) ivp.y0[i] = 1 + i / 100.0;
  for (int j = 0; j < parameters; ++j) ivp.p[j] = 1 + j / 1000.0;
  ivp.p[640] = 0.2;
  ivp.p[500] = 0.8;
  int calls = 0;
  const auto solve_case = [&](auto solve, const auto& ivps, const auto&... more) {
    return solve(Decay{}, ivps, of::Tsit5{}, of::Adaptive{1e-10, 1e-12}, of::save_at({0.5, 1.0}),
                 of::action_at(HarvestTime{}, Harvest{&calls, guarded}),
                 of::event(Threshold{}, Harvest{&calls, guarded}), of::Cpu{1}, more...);
  };
  const auto r = solve_case(Reverse{}, std::vector{ivp}, of::one_lane);
  EXPECT_TRUE(r.ok()) << r.summary();
  const int reverse_calls = calls;
  const auto expected = by_duals(solve_case, ivp);
  for (const int j : {123, 500, 640, 700, 701, parameters - 1}) EXPECT_GT(std::abs(expected.p[j]), 1e-3) << j;
  EXPECT_TRUE(agree(r.gradient(0), expected, 1e-8));
  return reverse_calls;
}

TEST(HaltGradient, AgreesWithDualsInFarFewerCallsThanInputs) {
  EXPECT_LT(compare_with_duals(false), parameters / 3);  // for two actions
}

TEST(HaltGradient, AgreesWithDualsThoughTheActionReplacesNanDerivatives) { compare_with_duals(true); }

}  // namespace halt_gradient_test
