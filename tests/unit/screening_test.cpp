// Events of systems on both sides of the sizes at which the samples of a step are screened differently.
#include <gtest/gtest.h>

#include <numbers>
#include <odefuse/odefuse.hpp>

namespace screening_test {

namespace of = odefuse;

/// The last state is (t - a) (t - a - 1) (t - a - 2), which one step spans, and the first is t.
template <int N>
struct Cubic {
  void operator()(auto /*t*/, const auto& y, const auto& p, auto& dy) const {
    const auto middle = y[0] - p[0] - 1;
    dy[0] = 1;
    dy[N - 1] = 3 * middle * middle - 1;
  }
};

template <int N>
void expect_roots(auto... options) {
  std::vector<of::Ivp<double, N, 1>> ivps(40);
  for (int n = 0; n < std::ssize(ivps); ++n) {
    const double a = 0.125 * (n + 1);  // Every other root is on a sample.
    ivps[n] = {.t0 = 0, .t1 = 8, .p = {a}};
    ivps[n].y0[N - 1] = -a * (a + 1) * (a + 2);
  }
  const auto last = [](auto /*t*/, const auto& y, const auto& /*p*/) { return y[N - 1]; };
  for (const auto& [crossing, root] :
       {std::pair{of::Crossing::any, 0}, {of::Crossing::rising, 0}, {of::Crossing::falling, 1}}) {
    const auto r = of::ensemble_solve(Cubic<N>{}, ivps, of::Tsit5{}, of::Fixed{.step = 8},
                                      of::event(last, of::stop, crossing), options...);
    for (std::size_t n = 0; n < r.size(); ++n) {
      EXPECT_NEAR(r.stats(n).t_end, ivps[n].p[0] + root, 1e-10) << N << " states, trajectory " << n;
      EXPECT_NEAR(r.y_end(n)[0], ivps[n].p[0] + root, 1e-10);
    }
  }
}

TEST(Screening, FirstCrossingInTheGivenDirectionIsFoundWithinOneStep) {
  expect_roots<12>();
  expect_roots<12>(of::one_lane);
  expect_roots<of::detail::most_screened_numbers + 1>(of::one_lane);
}

TEST(Screening, ConditionMayReadADerivative) {
  using D = of::Dual<double, 1>;
  using Parameters = of::Vec<D, 1>;
  // y = exp(p t), whose derivative by p is t exp(p t).
  const auto r = of::solve([](auto /*t*/, const auto& y, const auto& p, auto& dy) { dy[0] = p[0] * y[0]; },
                           of::Ivp<D, 1, 1>{0, 3, {1}, {D::variable(1, 0)}}, of::Tsit5{},
                           of::Adaptive{1e-10, 1e-12}, of::one_lane,
                           of::event([](D /*t*/, const of::Vec<D, 1>& y,
                                        const Parameters& /*p*/) { return y[0].grad[0] - std::numbers::e; },
                                     of::stop));
  EXPECT_EQ(r.status(), of::Status::stopped);
  EXPECT_NEAR(r.stats().t_end.value, 1, 1e-9);
}

}  // namespace screening_test
