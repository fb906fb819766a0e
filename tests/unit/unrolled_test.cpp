// Right-hand sides whose LU the compiler unrolls: their Jacobians from constant seeds, and the chain of
// Rosenbrock stages that one trajectory takes.
#include "odefuse/odefuse.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/own_methods.hpp"

namespace unrolled_test {

constexpr int states = 10;

/// From y = g(0) the solution is g[i](t) = 1 + 1 / (i + 1 + t). Its rules of differentiation meet zero seeds
/// on either side.
struct Forced {
  constexpr void operator()(auto t, const auto& y, const auto& p, auto& dy) const {
    const auto g = [&](int i) { return 1 + 1 / (i + 1 + t); };
    for (int i = 0; i < states; ++i) {
      const int next = (i + 1) % states;
      const auto off = (y[i] * y[next] - y[next] / y[i]) - (g(i) * g(next) - g(next) / g(i));
      dy[i] = -(p[0] * off + (y[next] - g(next) + (y[i] - g(i)) * 3) / 2) - (g(i) - 1) * (g(i) - 1);
    }
  }
};
static_assert(of::detail::Unrollable<Forced, states, 1>);

template <class T>
of::Ivp<T, states, 1> start(T rate) {
  of::Ivp<T, states, 1> ivp{0, 2, {}, {rate}};
  for (int i = 0; i < states; ++i) ivp.y0[i] = 1 + T(1) / static_cast<T>(i + 1);
  return ivp;
}

double error_at(double t, const auto& y) {
  double worst = 0;
  for (int i = 0; i < states; ++i) worst = std::max(worst, std::abs(double{y[i]} - (1 + 1 / (i + 1 + t))));
  return worst;
}

// A Rosenbrock method loses its order with any fault in the Jacobian, df/dt or a stage.
TEST(Unrolled, RosenbrockMethodsKeepTheirOrderOnOneLane) {
  const auto order = [](auto method) {
    const auto error = [&](double h) {
      return error_at(2, of::solve_inline(Forced{}, start(1.0), method, of::Fixed{.step = h}).y);
    };
    return std::log2(error(1.0 / 32) / error(1.0 / 64));
  };
  EXPECT_NEAR(order(of::Rodas5P{}), 5, 0.3);
  EXPECT_NEAR(order(of::Rodas3{}), 3, 0.3);  // Its second stage takes f from the start.
  EXPECT_NEAR(order(own::Ros2{}), 2, 0.3);   // It is not stiffly accurate.
}

TEST(Unrolled, StiffSolveTakesTheStepsOfAPackAndSavesWithinItsTolerance) {
  const auto saves = of::save_at({0.3, 1.1, 2.0});
  const of::Adaptive steps{.rtol = 1e-8, .atol = 1e-10};
  const auto alone = of::solve(Forced{}, start(1e4), of::Rodas5P{}, steps, saves, of::one_lane);
  const auto packed = of::solve(Forced{}, start(1e4), of::Rodas5P{}, steps, saves);
  for (int slot = 0; slot < 3; ++slot) {
    EXPECT_LT(error_at(alone.t(slot), alone.y(slot)), 1e-7);
    EXPECT_LT(error_at(packed.t(slot), packed.y(slot)), 1e-7);
  }
  EXPECT_LE(std::abs(attempts(alone.stats()) - attempts(packed.stats())), 1);
}

TEST(Unrolled, FloatStaysPositive) {
  const auto end = of::solve_inline(Forced{}, start(100.0F), of::Rodas3{},
                                    of::Adaptive{.rtol = 1e-4, .atol = 1e-6}, of::non_negative());
  EXPECT_TRUE(end.ok());
  EXPECT_LT(error_at(2, end.y), 1e-3);
}

/// The compiler's trace sees no branch, but dual numbers meet one.
struct Ramps {
  constexpr void operator()(auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) const {
    for (int i = 0; i < 6; ++i) {
      if constexpr (requires { y[i].grad; }) {
        dy[i] = y[i] > 0 ? -6 * y[i] : -y[i];
      } else {
        dy[i] = -5 * of::max(y[i], 0) - y[i];
      }
    }
  }
};
static_assert(of::detail::Unrollable<Ramps, 6, 0>);

TEST(Unrolled, EachLaneGetsTheJacobianOfItsOwnBranch) {
  const std::vector<of::Ivp<double, 6>> ivps = {{0, 1, {-1, -1, -1, -1, -1, -1}}, {0, 1, {1, 1, 1, 1, 1, 1}}};
  const auto r = of::ensemble_solve(Ramps{}, ivps, of::Rodas5P{}, of::Fixed{.step = 0.05});
  EXPECT_NEAR(r.y(0, 0)[0], -std::exp(-1.0), 1e-9);
  EXPECT_NEAR(r.y(1, 0)[0], std::exp(-6.0), 1e-9);
}

/// With p = 1 / (gamma h) the first pivot is zero, although the matrix is regular.
struct Rotating {
  constexpr void operator()(auto /*t*/, const auto& y, const auto& p, auto& dy) const {
    dy[0] = p[0] * y[0] - 40 * y[1];
    dy[1] = 40 * y[0] - p[0] * y[1];
    for (int i = 2; i < 6; ++i) dy[i] = -y[i];
  }
};

TEST(Unrolled, OneLaneGoesOverToPivoting) {
  const double step = 0.125;
  const double a = 1 / (step * of::Rodas5P::Scheme::gamma);
  const auto end = of::solve_inline(Rotating{}, of::Ivp<double, 6, 1>{0, 1, {1, 0, 1, 1, 1, 1}, {a}},
                                    of::Rodas5P{}, of::Fixed{.step = step});
  const double omega = std::sqrt(1600 - a * a);
  EXPECT_EQ(end.stats.rejected, 3);
  EXPECT_NEAR(end.y[1], 40 * std::sin(omega) / omega, 0.2);
  EXPECT_NEAR(end.y[5], std::exp(-1.0), 1e-7);
}

}  // namespace unrolled_test
