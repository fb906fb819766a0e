// Nonlinear algebraic equations at loose tolerances, and what actions and events see of their solution.
#include "odefuse/odefuse.hpp"
#include "tests/support/backends.hpp"

namespace consistency_test {

enum class Model : std::uint8_t { sine, square, titration, binding, acid, fuse };

using Ivp = of::Ivp<double, 5, 2>;

/// Only y0 is a differential state. Those that a model does not use are 0.
struct Equations {
  Model model;

  template <class Time, class Y, class P, class Out>
  ODEFUSE_DETAIL_NOINLINE void operator()(const Time& t, const Y& y, const P& p, Out& dy) const {
    using X = of::Number<Out>;
    for (int i = 2; i < 5; ++i) dy[i] = y[i];
    if (model == Model::titration) {  // Na, H, OH, A and HA
      dy = {p[0], y[0] + y[1] - y[2] - y[3], y[1] * y[2] - 1e-14, y[1] * y[3] - p[1] * y[4],
            y[3] + y[4] - 0.1};
    } else if (model == Model::binding) {  // all ligand, free ligand, free receptor and complex
      dy = {0, y[1] + y[3] - y[0], y[2] + y[3] - 1, y[1] * y[2] - p[1] * y[3], y[4]};
    } else if (model == Model::acid) {
      dy[1] = y[1] - of::log10(y[0]);
    } else if (model == Model::fuse) {  // the voltage and the current of a capacitor
      dy[0] = y[1];
      dy[1] = of::select(t < 1, X(p[0]), X(p[1])) - y[0] - y[1];
    } else {  // a rectifier, with the voltages of its load and its anode
      const X diode = 1e-14 * (of::exp((y[1] - y[0]) / 0.026) - 1);
      X source = p[0] * of::sin(std::numbers::pi * t);
      if (model == Model::square) source = of::select(of::abs(t - 1.5) > 0.5, X(p[0]), X(-p[0]));
      dy[0] = 100 * diode - y[0] / 10;
      dy[1] = (source - y[1]) / 10 - diode;
    }
  }
};

auto equations(Model model) { return of::with_mass_matrix(Equations{model}, of::Vec{1, 0, 0, 0, 0}); }

/// The root of a function that falls.
double bisect(double low, double high, auto g) {
  for (int n = 0; n < 100; ++n) (g((low + high) / 2) > 0 ? low : high) = (low + high) / 2;
  return low;
}

/// Rodas5P for the first result and Kvaerno5 for the second.
auto solve_by_both(Model model, const std::vector<Ivp>& ivps, const of::Adaptive& steps) {
  const auto solve = [&](double cutoff) {
    return of::ensemble_solve(equations(model), ivps, of::switch_at(of::Rodas5P{}, cutoff, of::Kvaerno5{}),
                              steps, of::jumps_at({1.0, 2.0}), of::one_lane);
  };
  return std::array{solve(1e30), solve(-1e30)};
}

/// A tolerance of the anode's voltage is far more than the 26 mV in which the current grows e-fold.
TEST(Consistency, ARectifierIsSolvedAtLooseTolerances) {
  std::vector<Ivp> ivps;
  for (int n = 1; n <= 200; ++n) ivps.push_back({0, 2.3 + 0.003 * (n % 50), {}, {1.625 * n, 0}});
  for (const Model model : {Model::sine, Model::square}) {
    for (const double rtol : {1e-2, 1e-3, 1e-4}) {
      for (const auto& r : solve_by_both(model, ivps, {rtol, rtol / 1000})) {
        ASSERT_TRUE(r.ok()) << r.summary();
        for (std::size_t n = 0; n < ivps.size(); ++n) {
          const double source =
              ivps[n].p[0] * (model == Model::sine ? std::sin(std::numbers::pi * ivps[n].t1) : 1);
          const double anode = bisect(-400, 400, [&](double u) {
            return (source - u) / 10 - 1e-14 * std::expm1((u - r.y_end(n)[0]) / 0.026);
          });
          EXPECT_NEAR(r.y_end(n)[1], anode, 10 * rtol * anode) << n;
        }
      }
    }
  }
}

/// H falls below atol at the equivalence point, where the other root has H < 0.
TEST(Consistency, ATitrationStaysOnItsRoot) {
  std::vector<Ivp> ivps;
  for (const double constant : {1e-1, 1e-2, 1e-5}) {
    for (int n = 0; n < 20; ++n)
      ivps.push_back({0, 1, {0, 1e-7, 1e-7, 0, 0.1}, {0.11 + 0.005 * n, constant}});
  }
  for (const of::Adaptive& steps : {of::Adaptive{1e-3, 1e-9}, of::Adaptive{1e-6, 1e-6}}) {
    for (const auto& r : solve_by_both(Model::titration, ivps, steps)) {
      ASSERT_TRUE(r.ok()) << r.summary();
      for (std::size_t n = 0; n < ivps.size(); ++n) EXPECT_NEAR(r.y_end(n)[2], ivps[n].p[0] - 0.1, 1e-4) << n;
    }
  }
}

const auto over_two = [](auto /*t*/, const auto& y, const auto& /*p*/) { return y[1] - 2; };

/// At the time `when`, y0 gains `dose` and `share` of y1. It stops where y1 rises through 2.
auto solve_with_dose(Model model, const Ivp& ivp, double when, double dose, double share) {
  return of::solve(
      equations(model), ivp, of::Rodas5P{}, tight, of::save_at({0.0, ivp.t1}), of::jumps_at(1.0),
      of::action_at(when, [=](auto /*t*/, auto& y, const auto& /*p*/) { y[0] += dose + share * y[1]; }),
      of::event(over_two, of::stop, of::Crossing::rising), of::non_negative({2}), of::one_lane);
}

/// The free ligand jumps through 2 as well, which fires nothing as an action is the cause.
TEST(Consistency, AStartAfterADoseKeepsToTheNonNegativeRoot) {
  for (const double constant : {1e-1, 1e-3, 1e-6}) {
    const auto r = solve_with_dose(Model::binding, {0, 2, {0.5, 0.5, 1, 0, 0}, {0, constant}}, 0.5, 4, 0);
    ASSERT_EQ(r.status(), of::Status::success) << r.summary();
    const double b = 5.5 + constant;
    EXPECT_TRUE(near(r.y(1)[3], 9 / (b + std::sqrt(b * b - 18))));
  }
}

TEST(Consistency, AnActionAndASaveAtT0SeeTheSolutionAndNotTheGuess) {
  const auto r = solve_with_dose(Model::fuse, {0, 0.5, {}, {1.5, 0}}, 0, 0, 0.5);
  ASSERT_TRUE(r.ok()) << r.summary();
  EXPECT_TRUE(near(r.y(0)[1], 1.5));
  EXPECT_TRUE(near(r.y(1)[1], 0.75 * std::exp(-0.5)));
}

TEST(Consistency, AnActionAtT0MayBeWhatGivesTheEquationsASolution) {
  const auto r = solve_with_dose(Model::acid, {0, 0.5, {}, {}}, 0, 0.01, 0);
  ASSERT_TRUE(r.ok()) << r.summary();
  EXPECT_TRUE(near(r.y(1)[1], -2));
}

TEST(Consistency, AnEventFiresInItsDirectionWhereAnAlgebraicStateJumps) {
  const auto rising = solve_with_dose(Model::fuse, {0, 3, {}, {0, 5}}, 9, 0, 0);
  EXPECT_EQ(rising.status(), of::Status::stopped);
  EXPECT_EQ(rising.stats().t_end, 1);
  EXPECT_TRUE(near(rising.y_end()[1], 5));
  // The current also goes from its guess through 2 at t0.
  EXPECT_EQ(solve_with_dose(Model::fuse, {0, 3, {}, {9, 0}}, 9, 0, 0).status(), of::Status::success);
}

/// The smaller jump is of a few tolerances.
TEST(Consistency, SuchAnEventMovesWithTheJump) {
  using D = of::Dual<double, 2>;
  const auto shifted = [](auto t, const auto& y, const auto& p, auto& dy) {
    dy = {1, of::select(t < p[0], 0 * t + 2 - p[1], 0 * t + 2 + p[1]) + 1e-3 * (t - 1) - y[1]};
  };
  for (const double height : {1.0, 2e-3}) {
    const auto end = of::solve_inline(of::with_mass_matrix(shifted, of::Vec{1, 0}),
                                      of::Ivp<D, 2, 2>{0, 3, {}, {D::variable(1, 0), D::variable(height, 1)}},
                                      of::Rodas3{}, of::Adaptive{.rtol = 1e-3},
                                      of::jumps_at([](const auto& ivp) { return ivp.p[0]; }),
                                      of::event(over_two, of::stop));
    EXPECT_EQ(end.status, of::Status::stopped);
    EXPECT_EQ(end.t.grad, (of::Vec{1.0, 0.0}));
    EXPECT_TRUE(near(end.y[0].grad[0], 1) && near(end.y[1].grad[1], 1));
  }
}

TEST(Consistency, FixedStepsStartFromAGuessOfZeros) {
  const auto end = of::solve_inline(equations(Model::binding), Ivp{0, 0, {4.5, 0, 0, 0, 0}, {0, 0.1}},
                                    of::Rodas3{}, of::Fixed{.step = 0.1}, of::non_negative());
  ASSERT_TRUE(end.ok());
  EXPECT_TRUE(near(end.y[3], 9 / (5.6 + std::sqrt(5.6 * 5.6 - 18))));
}

}  // namespace consistency_test
