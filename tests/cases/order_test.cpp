// Orders of convergence, on a nonlinear system that depends on time and has a closed form.
#include "tests/support/zoo.hpp"

namespace order_test {

BACKEND_SUITE(Order, AllBackends);

of::Vec<double, 3> exact(double t) {
  const double radius = 1 / std::sqrt(1 + 3 * std::exp(-2 * t));
  return {radius * std::cos(t), radius * std::sin(t), 1 / (2 - std::sin(t))};
}

double distance(const of::Vec<double, 3>& y, double t) {
  return std::hypot(y[0] - exact(t)[0], y[1] - exact(t)[1], y[2] - exact(t)[2]);
}

struct Expected {
  Method method;
  int order;
  int interpolant_order;
  double step;  ///< short enough to be asymptotic, and long enough to stay above rounding
};

constexpr Expected expected[] = {{Method::tsit5, 5, 4, 0.04},    {Method::vern7, 7, 6, 0.2},
                                 {Method::vern9, 9, 9, 0.4},     {Method::kvaerno3, 3, 3, 0.02},
                                 {Method::kvaerno5, 5, 4, 0.05}, {Method::rodas3, 3, 2, 0.02},
                                 {Method::rodas5p, 5, 4, 0.05}};

TYPED_TEST(Order, OfEachMethod) {
  for (const Expected& row : expected) {
    const auto error = [&](double step) {
      return distance(
          solve_zoo_fixed<TypeParam>(row.method, {Equation::cycle, {{0, 4, exact(0)}}}, step).y_end(0), 4);
    };
    const double order = std::log2(error(row.step) / error(row.step / 2));
    EXPECT_GT(order, row.order - 0.35) << name_of(row.method);
    EXPECT_LT(order, row.order + 1.5) << name_of(row.method);
  }
}

TYPED_TEST(Order, OfEachInterpolant) {
  for (const Expected& row : expected) {
    for (const int steps : {1, 3}) {  // Kvaerno5 takes a lone step with its closing method.
      const auto error = [&](double step) {
        const std::vector<double> times = {0.5 + 0.2 * step, 0.5 + 0.5 * step, 0.5 + 0.8 * step};
        const auto r = solve_zoo_fixed<TypeParam>(
            row.method, {Equation::cycle, {{0.5, 0.5 + steps * step, exact(0.5)}}, times}, step);
        return std::max(
            {distance(r.y(0, 0), times[0]), distance(r.y(0, 1), times[1]), distance(r.y(0, 2), times[2])});
      };
      EXPECT_GT(std::log2(error(row.step) / error(row.step / 2)), row.interpolant_order + 1 - 0.5)
          << name_of(row.method);
    }
  }
}

TYPED_TEST(Order, ControllerRejectsFewStepsAndItsGainsCanBeSet) {
  FOR_METHODS(m, all_methods) {
    ZooCall<> call{Equation::van_der_pol, {{0, 30, {2, 0, 0}, {1, 0}}}};
    const auto usual = solve_zoo<TypeParam>(m, call);
    EXPECT_LT(5 * usual.stats(0).rejected, usual.stats(0).accepted);
    call.steps.pid = {0.1, 0.2, 0.05};
    const auto gentle = solve_zoo<TypeParam>(m, call);
    EXPECT_NE(gentle.y_end(0), usual.y_end(0));
    EXPECT_TRUE(near(gentle.y_end(0)[0], usual.y_end(0)[0]));
  }
}

}  // namespace order_test
