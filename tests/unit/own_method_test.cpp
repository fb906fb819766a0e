// A user's own tableaus. tests/compile_fail has those that must be refused.
#include "tests/support/backends.hpp"
#include "tests/support/own_methods.hpp"

namespace own_method_test {

using Ivp = of::Ivp<double, 2, 2>;

/// y0' = -k (y0 - cos t) - sin t, which is solved by cos t, and y1' = y1^2 cos t, by 1 / (2 - sin t). With
/// p1 > 0 instead y0' = 1 - k (y0 - 1), where k falls from 1e9 to 0 about the time p1.
struct Equations {
  void operator()(auto t, const auto& y, const auto& p, auto& dy) const {
    dy[0] = of::select(p[1] > 0, 1 - 5e8 * (1 - of::tanh((t - p[1]) / 0.01)) * (y[0] - 1),
                       -p[0] * (y[0] - of::cos(t)) - of::sin(t));
    dy[1] = y[1] * y[1] * of::cos(t);
  }
};

double error_at(double t, const of::Vec<double, 2>& y) {
  return std::hypot(y[0] - std::cos(t), y[1] - 1 / (2 - std::sin(t)));
}

template <class Method>
using OwnMethod = testing::Test;
using Methods = testing::Types<own::DormandPrince, own::BogackiShampine, own::CashKarp, own::TrBdf2,
                               own::Rodas3, own::Ros2>;
TYPED_TEST_SUITE(OwnMethod, Methods, );

template <class Method>
constexpr bool stiff = !requires { Method::tableau.dense; };

TYPED_TEST(OwnMethod, HasItsOrder) {
  const auto error = [](double step) {
    return error_at(
        2,
        of::solve_inline(Equations{}, Ivp{0, 2, {1, 0.5}, {2, 0}}, TypeParam{}, of::Fixed{.step = step}).y);
  };
  const double step = TypeParam::tableau.order == 5 ? 0.05 : 0.004;
  EXPECT_NEAR(std::log2(error(step) / error(step / 2)), TypeParam::tableau.order, 0.4);
}

TYPED_TEST(OwnMethod, SavedValuesAreAsGoodAsSteps) {
  std::vector<double> times;
  for (int j = 0; j <= 100; ++j) times.push_back(j / 25.0);
  const of::Adaptive steps{.rtol = 1e-7, .atol = 1e-7};
  const std::vector<Ivp> ivps = {{0, 4, {1, 0.5}, {2, 0}}, {0, 4, {1, 0.5}, {stiff<TypeParam> ? 1e8 : 0, 0}}};
  const auto r =
      of::ensemble_solve(Equations{}, ivps, TypeParam{}, steps, of::save_at(times), of::save_steps());
  ASSERT_TRUE(r.ok()) << r.summary();
  for (std::size_t i = 0; i < r.size(); ++i) {
    double at_steps = 0;
    for (std::size_t k = 0; k < r.path(i).size(); ++k)
      at_steps = std::max(at_steps, error_at(r.path(i).t(k), r.path(i).y(k)));
    // A method whose estimate is of its own order makes an error of a tolerance in every step.
    const auto steps_taken = static_cast<double>(r.stats(i).accepted);
    EXPECT_LT(at_steps,
              2e-7 * (TypeParam::tableau.embedded_order > TypeParam::tableau.order ? steps_taken : 100));
    EXPECT_LT(steps_taken, 20 * std::pow(1e7, 1.0 / TypeParam::tableau.order));
    for (std::size_t j = 0; j < times.size(); ++j)
      EXPECT_LT(error_at(times[j], r.y(i, j)), at_steps + 1e-6) << times[j];
  }

  if constexpr (stiff<TypeParam>) {
    std::vector<Ivp> fading(16);
    for (int n = 0; n < 16; ++n) fading[n] = {0, 4, {1, 0}, {0, 2 + n / 16.0}};
    const auto late =
        of::ensemble_solve(Equations{}, fading, TypeParam{}, steps, of::save_at({4}), of::save_steps());
    for (std::size_t i = 0; i < fading.size(); ++i)
      EXPECT_TRUE(near(late.y_end(i)[0], 5 - fading[i].p[1] - fading_delay, 1e-7, 1e-7)) << i;
  }
}

TEST(OwnMethods, AutoSwitchNeedsNoTwoStagesAtOneTime) {
  const auto solver = of::auto_switch(own::BogackiShampine{}, own::Rodas3{});
  EXPECT_EQ(of::solve_inline(Equations{}, Ivp{0, 4, {1, 0.5}, {1, 0}}, solver).stats.switches, 0);
  const auto end = of::solve_inline(Equations{}, Ivp{0, 4, {1, 0.5}, {1e6, 0}}, solver);
  EXPECT_EQ(end.stats.switches, 1);
  EXPECT_LT(end.stats.accepted, 2000);
  EXPECT_LT(error_at(4, end.y), 1e-4);
}

TEST(OwnMethods, TableauWithoutAnEstimateTakesFixedSteps) {
  struct Growth {
    void operator()(double /*t*/, const of::Vec<double, 1>& y, const of::Vec<double, 0>& /*p*/,
                    of::Vec<double, 1>& dy) const {
      dy = y;
    }
  };
  EXPECT_EQ(
      of::solve_inline(Growth{}, of::Ivp<double, 1>{0, 1, {1}}, own::Euler{}, of::Fixed{.step = 0.5}).y[0],
      2.25);
}

// The stability limits are Hairer and Wanner's (Solving ODEs II, IV.2), and the orders the published ones.
TEST(OwnMethods, DerivedPropertiesAreThePublishedOnes) {
  using of::detail::MethodOf;
  EXPECT_NEAR(MethodOf<own::DormandPrince>::stability_limit, 3.3, 0.03);
  EXPECT_NEAR(MethodOf<own::BogackiShampine>::stability_limit, 2.51, 0.03);
  EXPECT_FALSE(MethodOf<own::DormandPrince>::check_dense);
  EXPECT_TRUE(MethodOf<own::CashKarp>::check_dense);
  EXPECT_TRUE(MethodOf<own::TrBdf2>::filter_error);

  const auto& vern7 = of::detail::vern7_tableau;
  const double none[vern7.stages][vern7.stages] = {};
  EXPECT_EQ(of::detail::OrderConditions(vern7.a, none, 8).order_of(vern7.a[vern7.step_stages - 1]), 7);
  const auto& rodas = of::detail::rodas5p_tableau;
  of::RosenbrockTableau<8> published{.gamma = rodas.gamma};
  std::memcpy(published.a, rodas.a, sizeof rodas.a);
  std::memcpy(published.b, rodas.b, sizeof rodas.b);
  std::memcpy(published.coupling, rodas.coupling, sizeof rodas.coupling);
  const auto form = of::detail::classical_form(published);
  EXPECT_EQ(of::detail::OrderConditions(form.alpha, form.gamma, 8).order_of(form.b), 5);
}

}  // namespace own_method_test
