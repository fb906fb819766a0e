// Stochastic equations, against the closed forms of geometric Brownian motion and Ornstein-Uhlenbeck.
#include "tests/support/this_backend.hpp"

inline namespace THIS_NAMESPACE {
namespace noise_test {

BACKEND_SUITE(Noise, ThisBackend);

/// y0' = a y0, and nothing for y1.
struct Growth {
  ODEFUSE_HD void operator()(auto /*t*/, const auto& y, const auto& p, auto& dy) const {
    dy[0] = p[0] * y[0];
  }
};

/// One noise: y0 has (b y0 + c) dW, and y1 is W itself.
struct SharedNoise {
  ODEFUSE_HD void operator()(auto /*t*/, const auto& y, const auto& p, auto& g) const {
    g[0][0] = p[1] * y[0] + p[2];
    g[1][0] = 1;
  }
};

/// Two noises: y0 has (b y0 + c) dW0, and y1 has y0 dW1.
struct DiagonalNoise {
  ODEFUSE_HD void operator()(auto /*t*/, const auto& y, const auto& p, auto& g) const {
    g = {p[1] * y[0] + p[2], y[0]};
  }
};

using Ivp = of::Ivp<double, 2, 3>;

struct Copies {
  Ivp ivp;
  ODEFUSE_HD Ivp operator()(std::uint64_t /*index*/) const { return ivp; }
};

const Ivp geometric{0, 1, {1, 0}, {1, 0.2, 0}};
const Ivp ornstein_uhlenbeck{0, 1, {1, 0}, {-2, 0, 0.5}};

auto euler(const Ivp& ivp, std::size_t count, double step, std::uint64_t seed = 7, int threads = 2) {
  return of::ensemble_solve(of::sde<1>(Growth{}, SharedNoise{}, seed), of::generate(count, Copies{ivp}),
                            of::EulerMaruyama{}, of::Fixed{.step = step},
                            of::save_steps(static_cast<std::int64_t>(1 / step) + 2), backend(threads));
}

template <class Method>
auto moments(Method method, const Ivp& ivp, double step) {
  return of::ensemble_reduce(of::sde(Growth{}, DiagonalNoise{}, 11),
                             of::generate(heavy(1'000'000, 40'000), Copies{ivp}), method, of::Moments<2>{},
                             of::Fixed{.step = step}, of::save_at({0.5, 1.0}), backend());
}

TYPED_TEST(Noise, EulerMaruyamaHasStrongOrderOneHalfAndOneForAdditiveNoise) {
  const auto geometric_error = [](double step) {
    const auto r = euler({0, 1, {1, 0}, {0.1, 1, 0}}, 2000, step);
    double sum = 0;
    for (std::size_t i = 0; i < r.size(); ++i)
      sum += std::abs(r.y(i, 0)[0] - std::exp(0.1 - 0.5 + r.y(i, 0)[1]));
    return sum;
  };
  EXPECT_NEAR(std::log2(geometric_error(1.0 / 16) / geometric_error(1.0 / 256)) / 4, 0.5, 0.07);

  // Given the increments of W, the exact solution has this mean, and a spread of the same order as the error.
  const auto additive_error = [](double step) {
    const auto r = euler(ornstein_uhlenbeck, 200, step);
    double sum = 0;
    for (std::size_t i = 0; i < r.size(); ++i) {
      const auto path = r.path(i);
      double y = 1;
      for (std::size_t k = 1; k < path.size(); ++k) {
        y = y * std::exp(-2 * step) -
            0.5 * (path.y(k)[1] - path.y(k - 1)[1]) * std::expm1(-2 * step) / (2 * step);
      }
      sum += std::abs(r.y(i, 0)[0] - y);
    }
    return sum;
  };
  EXPECT_NEAR(std::log2(additive_error(1.0 / 16) / additive_error(1.0 / 256)) / 4, 1, 0.07);
}

TYPED_TEST(Noise, WeakOrders) {
  if (slow_steps) GTEST_SKIP() << "needs a million paths, to keep the sampling error below the method's";
  const auto order = [](auto method, const Ivp& ivp, double step, auto error) {
    return std::log2(error(moments(method, ivp, step).at(1)) / error(moments(method, ivp, step / 2).at(1)));
  };
  const auto mean = [](const of::Moments<2>& m) { return m.mean()[0] - std::exp(1.0); };
  const auto variance = [](const of::Moments<2>& m) { return m.variance()[0] + 0.0625 * std::expm1(-4.0); };
  const auto spread = [](const of::Moments<2>& m) {
    return m.variance()[0] - std::exp(2.0) * std::expm1(0.04);
  };
  EXPECT_NEAR(order(of::EulerMaruyama{}, geometric, 0.125, mean), 1, 0.35);
  EXPECT_NEAR(order(of::EulerMaruyama{}, ornstein_uhlenbeck, 0.125, variance), 1, 0.35);
  EXPECT_NEAR(order(of::Platen2{}, geometric, 0.25, mean), 2, 0.35);
  EXPECT_NEAR(order(of::Platen2{}, geometric, 0.25, spread), 2, 0.35);
  EXPECT_NEAR(order(of::Platen2{}, ornstein_uhlenbeck, 0.25, variance), 2, 0.35);
}

TYPED_TEST(Noise, SecondOrderHoldsWhereOneComponentDrivesAnothersNoise) {
  // With y0 = W0, the variance of the integral of y0 dW1 is t^2 / 2. One step of weak order 2 is exact in it.
  const auto r = moments(of::Platen2{}, {0, 1, {0, 0}, {0, 0, 1}}, 1);
  EXPECT_NEAR(r.at(0).variance()[1], 0.125, 0.005);
  EXPECT_NEAR(r.at(1).variance()[1], 0.5, 0.02);
}

TYPED_TEST(Noise, PathDependsOnTheSeedAndTheIndexAlone) {
  const auto few = euler(geometric, 3, 0.1, 7, 1);
  const auto many = euler(geometric, 100, 0.1);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(few.y(i, 0), many.y(i, 0));
  EXPECT_NE(few.y(0, 0), few.y(1, 0));
  EXPECT_NE(few.y(0, 0), euler(geometric, 3, 0.1, 8).y(0, 0));
}

struct Above {
  double level;
  ODEFUSE_HD auto operator()(auto /*t*/, const auto& y, const auto& /*p*/) const { return y[0] - level; }
};

struct Count {
  ODEFUSE_HD void operator()(auto /*t*/, auto& y, const auto& /*p*/) const { y[1] += 1000; }
};

/// y0 = W, and y1 = W plus 1000 for each crossing.
TYPED_TEST(Noise, AStepGoesOnWithItsIncrementAfterAnEvent) {
  const auto solve = [](double level) {
    return of::ensemble_solve(of::sde<1>(Growth{}, SharedNoise{}, 7),
                              of::generate(40, Copies{{0, 1, {0, 0}, {0, 0, 1}}}), of::EulerMaruyama{},
                              of::Fixed{.step = 0.05}, of::event(Above{level}, Count{}), of::save_steps(99),
                              backend());
  };
  const auto free = solve(1e9);
  const auto watched = solve(0.1);
  ASSERT_TRUE(watched.ok()) << watched.summary();
  for (std::size_t i = 0; i < free.size(); ++i) {
    const auto path = free.path(i);
    int crossings = 0;
    for (std::size_t k = 1; k < path.size(); ++k)
      crossings += (path.y(k)[0] > 0.1) != (path.y(k - 1)[0] > 0.1) ? 1 : 0;
    EXPECT_NEAR(watched.y(i, 0)[0], free.y(i, 0)[0], 1e-12);
    EXPECT_NEAR(watched.y(i, 0)[1], free.y(i, 0)[0] + 1000 * crossings, 1e-9);
  }
}

}  // namespace noise_test
}  // namespace THIS_NAMESPACE
