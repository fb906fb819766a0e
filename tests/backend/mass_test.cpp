// Mass matrices: problems of the Test Set for IVP Solvers with its published values, and closed forms for
// starts, saves, events and derivatives.
#include "problems/daes.hpp"
#include "problems/reference.hpp"
#include "tests/support/gradients.hpp"
#include "tests/support/this_backend.hpp"

inline namespace THIS_NAMESPACE {
namespace mass_test {

BACKEND_SUITE(MassMatrix, ThisBackend);

constexpr double never = 1e30;

/// Rodas5P alone for the cutoff `never`, Kvaerno5 alone for `-never`, and otherwise each for a part.
inline auto either(double cutoff) { return of::switch_at(of::Rodas5P{}, cutoff, of::Kvaerno5{}); }

template <class Problem>
auto solve_published(double s, double cutoff, double rtol) {
  return of::ensemble_solve(of::with_mass_matrix(Problem{}, Problem::mass()), std::vector{Problem::ivp(s)},
                            either(cutoff), of::Adaptive{.rtol = rtol, .atol = rtol / 100}, backend());
}

TYPED_TEST(MassMatrix, AkzoNobelAndRobertsonMeetTheirReferences) {
  const double published[] = {0.1150794920661702,    0.1203831471567715e-2, 0.1611562887407974,
                              0.3656156421249283e-3, 0.1708010885264404e-1, 0.4873531310307455e-2};
  const auto robertson = problems::read_rows("robertson")[2];
  for (const double cutoff : {never, -never, 1.0}) {
    const auto akzo = solve_published<problems::AkzoNobel>(0.5, cutoff, 1e-8);
    ASSERT_TRUE(akzo.ok()) << akzo.summary();
    for (int i = 0; i < 6; ++i) EXPECT_TRUE(near(akzo.y(0, 0)[i], published[i])) << cutoff;
    const auto r = solve_published<problems::RobertsonDae>(0.5, cutoff, 1e-8);
    ASSERT_TRUE(r.ok()) << r.summary();
    for (int i = 0; i < 3; ++i) EXPECT_TRUE(near(r.y(0, 0)[i], robertson[2 + i])) << cutoff;
  }
}

TYPED_TEST(MassMatrix, TransistorAmplifierMeetsItsPublishedValues) {
  const double published[] = {-0.5562145012262709e-2, 3.006522471903042, 2.849958788608128,
                              2.926422536206241,      2.704617865010554, 2.761837778393145,
                              4.770927631616772,      1.236995868091548};
  const double rtol = slow_steps ? 1e-5 : 1e-8;
  for (const double cutoff : {never, -never}) {
    const auto r = solve_published<problems::Transistor>(0.5, cutoff, rtol);
    ASSERT_TRUE(r.ok()) << r.summary();
    for (int i = 0; i < 8; ++i) EXPECT_TRUE(near(r.y(0, 0)[i], published[i], rtol, rtol / 100)) << cutoff;
    EXPECT_TRUE(mentions(r.summary(), "sparse Jacobian"));
    EXPECT_FALSE(mentions(r.summary(), "bad pivots"));
  }
}

enum class Model : std::uint8_t {
  smooth,
  step_input,
  diode,
  no_root,
  index_two,
  hidden_index_two,
  root,
  binding,
  kink,
  floating,
  stray
};

/// x' = -p0 z with the algebraic states z and w. In `smooth`, z = x and w = x sin(p1 t). Every equation is
/// mixed with the others, and so is M.
struct Equations {
  Model model;

  auto with_mass() const {
    using Row = of::Vec<double, 3>;
    constexpr double large = 1e14;
    of::Vec mass{Row{0.3, 0, 0}, Row{0.7, 0, 0}, Row{-0.1, 0, 0}};
    if (model == Model::floating) mass = {Row{large, -large, 0}, Row{-large, large, 0}, Row{0, 0, 1}};
    if (model == Model::stray) mass = {Row{large + 1, -large, 0}, Row{-large, large, 0}, Row{}};
    return of::with_mass_matrix(*this, mass);
  }

  template <class Time, class Y, class P, class Out>
  ODEFUSE_DETAIL_NOINLINE void operator()(const Time& t, const Y& y, const P& p, Out& dy) const {
    using X = of::Number<Out>;
    const auto& [x, z, w] = y;
    const X motion = -p[0] * z;
    X first = z * z * z + z - x * x * x - x;
    X second = w - x * of::sin(p[1] * t);
    if (model == Model::step_input) first = z - of::select(t < 1, X(x), X(3 * x));
    if (model == Model::diode) second = 1e6 * (of::exp(w) - of::exp(15 * of::sin(p[1] * t)));
    if (model == Model::no_root) first = z * z + 1;
    if (model == Model::root) first = z * z - x * x;
    if (model == Model::binding) first = (x - z) * (1 - z) - p[1] * z;
    if (model == Model::kink) first = z + of::max(z - 0.7, X(0)) - x;
    if (model == Model::index_two) first = x - of::cos(t);
    if (model == Model::hidden_index_two) {
      first = 0.1 * z + 0.3 * w - x;
      second = (0.1 * z + 0.3 * w) / 7 - of::cos(t) / 7;
    }
    dy = {0.3 * motion + first, 0.7 * motion - first, second - 0.1 * motion};
    if (model == Model::floating) dy = {w - x, -z, p[0] * (1 - w)};
    if (model == Model::stray) dy = {-x, 0, w - z};
  }
};

/// Fires where z falls to a level. It never does if that is negative.
struct Level {
  double level;
  ODEFUSE_HD auto operator()(auto /*t*/, const auto& y, const auto& /*p*/) const { return y[1] - level; }
};

struct Scale {
  double factor;
  ODEFUSE_HD void operator()(auto /*t*/, auto& y, const auto& /*p*/) const { y[0] *= factor; }
};

/// A solve on plain numbers, in which x is multiplied by `jump` whenever z falls to 1/2.
struct Plain {
  Model model = Model::smooth;
  double cutoff = never;
  double jump = 1;
  double rtol = 1e-8;
  std::vector<double> times = {0, 0.3, 1, 1.7, 2};

  auto solve(const std::vector<of::Ivp<double, 3, 2>>& ivps) const {
    return of::ensemble_solve(Equations{model}.with_mass(), ivps, either(cutoff),
                              of::Adaptive{.rtol = rtol, .atol = rtol / 100}, of::save_at(times),
                              of::jumps_at(1.0), of::event(Level{0.5}, Scale{jump}), of::save_dense(20000),
                              backend());
  }

  /// With nothing that reads the interpolant.
  static auto solve_to_end(Model model, double cutoff, const std::vector<of::Ivp<double, 3, 2>>& ivps) {
    return of::ensemble_solve(Equations{model}.with_mass(), ivps, either(cutoff), backend());
  }
};

TYPED_TEST(MassMatrix, AGuessIsMadeConsistentAndSavedAlgebraicStatesMeetTheTolerance) {
  Plain plain{.rtol = 1e-6, .times = {}};
  for (int j = 0; j <= 200; ++j) plain.times.push_back(j / 100.0);
  for (const double cutoff : {never, -never}) {
    plain.cutoff = cutoff;
    const auto r = plain.solve({{0, 2, {1, -40, 7}, {0.8, 9}}, {2, 0, {std::exp(-1.6), 0, 0}, {0.8, 9}}});
    ASSERT_TRUE(r.ok()) << r.summary();
    for (std::size_t i = 0; i < 2; ++i) {
      EXPECT_EQ(r.stats(i).events, 1);
      EXPECT_NEAR(r.path(i).y(0)[1], r.path(i).y(0)[0], 1e-9);
      for (std::size_t j = 0; j < plain.times.size(); ++j) {
        const double t = plain.times[j];
        const double x = std::exp(-0.8 * t);
        EXPECT_NEAR(r.y(i, j)[1], x, 5e-6 * x) << t;
        EXPECT_NEAR(r.y(i, j)[2], x * std::sin(9 * t), 5e-6 * x) << t;
        EXPECT_NEAR(r.path(i)(t)[2], x * std::sin(9 * t), 5e-6 * x) << t;
      }
    }
  }
}

TYPED_TEST(MassMatrix, AnEquationWhoseSlopeFadesIsStillSolved) {
  Plain plain{.model = Model::diode, .rtol = 1e-4, .times = {}};
  for (int j = 0; j <= 50; ++j) plain.times.push_back(j / 25.0);
  for (const double cutoff : {never, -never}) {
    plain.cutoff = cutoff;
    const auto r = plain.solve({{0, 2, {1, 1, 0}, {0.1, 4}}});
    ASSERT_TRUE(r.ok()) << r.summary();
    for (std::size_t j = 0; j < r.path(0).size(); ++j)
      EXPECT_NEAR(r.path(0).y(j)[2], 15 * std::sin(4 * r.path(0).t(j)), 3 * 15e-4) << cutoff;
  }
}

/// x is at rest, and nothing is saved on the way.
TYPED_TEST(MassMatrix, AnAlgebraicStateThatFollowsASourceIsResolved) {
  for (const double cutoff : {never, -never}) {
    const auto r =
        Plain::solve_to_end(Model::smooth, cutoff, {{0, 2, {1, 1, 0}, {0, 10 * std::numbers::pi}}});
    ASSERT_TRUE(r.ok()) << r.summary();
    EXPECT_GT(r.stats(0).accepted, 4 * 10) << "for 10 periods";
  }
}

/// z is the bound part of x, which is about min(x, 1). The other root is about max(x, 1).
TYPED_TEST(MassMatrix, AStepStaysOnItsRootWhereTwoNearlyMeet) {
  std::vector<of::Ivp<double, 3, 2>> ivps(heavy(20, 2));
  for (std::size_t n = 0; n < ivps.size(); ++n) ivps[n] = {0, 2.0 + 0.1 * n, {2.0 + 0.1 * n, 0.9, 0}, {1, 0}};
  for (const double cutoff : {never, -never}) {
    // Newton's iteration is misled only by roots that are nearer than those that mislead a Rosenbrock step.
    for (auto& ivp : ivps) ivp.p[1] = cutoff > 0 ? 1e-9 : 1e-13;
    const auto r = Plain::solve_to_end(Model::binding, cutoff, ivps);
    ASSERT_TRUE(r.ok()) << r.summary();
    for (std::size_t n = 0; n < ivps.size(); ++n) EXPECT_NEAR(r.y_end(n)[1], std::exp(-1), 1e-4) << n;
  }
}

TYPED_TEST(MassMatrix, AlgebraicStatesFollowJumpsAndActions) {
  for (const double cutoff : {never, -never}) {
    const auto jumped = Plain{Model::step_input, cutoff}.solve({{0, 2, {0.1, 0, 0}, {0.5, 1}}});
    ASSERT_TRUE(jumped.ok()) << jumped.summary();
    EXPECT_TRUE(near(jumped.y(0, 2)[1], 0.1 * std::exp(-0.5)));
    EXPECT_TRUE(near(jumped.y(0, 4)[1], 0.3 * std::exp(-2)));

    // z jumps up through the level of the event, and falls through it again.
    EXPECT_EQ((Plain{Model::step_input, cutoff}.solve({{0, 2, {0.4, 0, 0}, {0.5, 1}}}).stats(0).events), 2);

    const auto acted = Plain{Model::smooth, cutoff, 3}.solve({{0, 2, {1, 0, 0}, {2, 1}}});
    ASSERT_TRUE(acted.ok()) << acted.summary();
    EXPECT_EQ(acted.stats(0).events, 4);
    EXPECT_TRUE(near(acted.y(0, 4)[1], 81 * std::exp(-4)));
  }
}

TYPED_TEST(MassMatrix, AnEmptySpanSolvesTheAlgebraicEquations) {
  const auto r = Plain{}.solve({{1, 1, {2, 0, 0}, {1, 1}}});
  ASSERT_TRUE(r.ok()) << r.summary();
  EXPECT_EQ(r.stats(0).accepted, 0);
  EXPECT_TRUE(near(r.y(0, 2)[1], 2));
  EXPECT_TRUE(near(r.y(0, 2)[2], 2 * std::sin(1)));
}

TYPED_TEST(MassMatrix, AGuessAtWhichTheJacobianIsSingularIsNoHighIndex) {
  const auto r = Plain{Model::root}.solve({{0, 2, {0.4, 0, 0}, {1, 1}}});
  ASSERT_TRUE(r.ok()) << r.summary();
  EXPECT_TRUE(near(r.y(0, 4)[1], 0.4 * std::exp(-2)));
}

/// A capacitor to ground of 45 epsilons of the floating one beside it.
TYPED_TEST(MassMatrix, AMassMatrixThatNearlyLosesRankIsNoHighIndex) {
  const auto r = Plain::solve_to_end(Model::stray, never, {{0, 0, {1, 1, 0}, {1, 1}}});
  ASSERT_TRUE(r.ok()) << r.summary();
  EXPECT_TRUE(near(r.y_end(0)[2], 1));
}

TYPED_TEST(MassMatrix, NoSolutionAndAHigherIndexGetPromptStatuses) {
  const std::pair<Model, of::Status> cases[] = {{Model::no_root, of::Status::inconsistent},
                                                {Model::index_two, of::Status::high_index},
                                                {Model::hidden_index_two, of::Status::high_index}};
  for (const auto& [model, status] : cases) {
    const auto r = Plain{model}.solve({{0, 2, {1, 1, 3}, {1, 1}}, {0, 2, {0.7, 0.3, 0.1}, {1, 1}}});
    for (std::size_t i = 0; i < 2; ++i) {
      EXPECT_EQ(r.status(i), status) << r.summary();
      EXPECT_EQ(attempts(r.stats(i)), 0);
      EXPECT_TRUE(std::isnan(r.y(i, 0)[0]));
    }
    EXPECT_TRUE(mentions(r.summary(), model == Model::no_root ? "better guess" : "index is above 1"));
  }
}

TYPED_TEST(MassMatrix, BitsDoNotDependOnNeighbours) {
  std::vector<of::Ivp<double, 3, 2>> ivps(37);
  for (int i = 0; i < 37; ++i) ivps[i] = {0, 2, {1 + i * 0.1, i % 3 * 50.0, 0}, {0.1 * i, 2}};
  const Plain plain{Model::smooth, 0.7, 3, 1e-5};
  const auto together = plain.solve(ivps);
  ASSERT_TRUE(together.ok()) << together.summary();
  for (const std::size_t i : {0, 13, 35})
    EXPECT_TRUE(same_bits(&together.y(i, 0), &plain.solve({ivps[i]}).y(0, 0), 5)) << i;
}

using D = of::Dual<double, 4>;

auto solve_with_duals(Model model, double cutoff, const of::Ivp<D, 3, 2>& ivp, double stop = -1) {
  return of::ensemble_solve(Equations{model}.with_mass(), std::vector{ivp}, either(cutoff), tight,
                            of::event(Level{0.5}, Scale{3}), of::event(Level{stop}, of::stop), backend());
}

/// x + 0.7 decays at the rate 1/2 until x = z = 0.7, and from then on x at the rate 1.
TYPED_TEST(MassMatrix, DerivativesCrossAKinkOfAnAlgebraicEquation) {
  for (const double cutoff : {never, -never}) {
    const auto r = solve_with_duals(Model::kink, cutoff, {0, 0.6, {D::variable(1, 0), 0, 0}, {1, 0}});
    ASSERT_TRUE(r.ok()) << r.summary();
    EXPECT_TRUE(near(r.y(0, 0)[1].grad[0], 0.7 * std::exp(-0.6) * 2 * 1.7 / (1.4 * 1.4))) << cutoff;
  }
}

/// x and z are the two sides of a capacitor that is too large to charge, so they divide w by 2.
TYPED_TEST(MassMatrix, RowsThatSumToZeroKeepTheirEquationInShortSteps) {
  for (const double cutoff : {never, -never}) {
    const auto r = solve_with_duals(Model::floating, cutoff, {0, 2, {0, 0, 0}, {D::variable(0.9, 0), 0}});
    ASSERT_TRUE(r.ok()) << r.summary();
    EXPECT_TRUE(near(r.y(0, 0)[1].value, (1 - std::exp(-1.8)) / 2)) << cutoff;
    EXPECT_TRUE(near(r.y(0, 0)[1].grad[0], std::exp(-1.8))) << cutoff;
  }
}

TYPED_TEST(MassMatrix, DerivativesPassThroughEndsCutoffsAndEventsOnAlgebraicStates) {
  const D t0 = D::variable(0.2, 0);
  const D t1 = D::variable(1.5, 1);
  const D x0 = D::variable(1, 2);
  const D k = D::variable(0.9, 3);
  const auto expect = [](const D& actual, const D& exact) {
    EXPECT_TRUE(near(actual.value, exact.value));
    for (int n = 0; n < 4; ++n) EXPECT_TRUE(near(actual.grad[n], exact.grad[n], 1e-8, 1e-8)) << n;
  };
  for (const double cutoff : {never, -never, 0.4}) {
    for (const double stop : {-1.0, 0.5}) {
      const auto r = solve_with_duals(Model::smooth, cutoff, {t0, t1, {x0, 0, 0}, {k, 3}}, stop);
      ASSERT_TRUE(r.ok()) << r.summary();
      // The action and the stop come together, and the state that is left is consistent.
      const D end = stop > 0 ? t0 + of::log(2 * x0) / k : t1;
      const D x = 3 * x0 * of::exp(-k * (end - t0));
      EXPECT_EQ(r.status(0), stop > 0 ? of::Status::stopped : of::Status::success);
      expect(r.stats(0).t_end, end);
      expect(r.y(0, 0)[0], x);
      expect(r.y(0, 0)[1], x);
      expect(r.y(0, 0)[2], x * of::sin(3 * end));
    }
  }
}

/// The loss is z at the end.
struct ByZ {
  ODEFUSE_HD of::Vec<double, 3> operator()(auto /*index*/, auto /*slot*/, const auto& /*y*/) const {
    return {0, 1, 0};
  }
};

/// With `floating`, x - z keeps its first value, and z = (w - (x - z)) / 2.
TYPED_TEST(MassMatrix, ReverseGradientsMeetClosedForms) {
  using Ivp = of::Ivp<double, 3, 2>;
  const double e = std::exp(-0.9 * 2);
  const std::pair<Model, Ivp> cases[] = {
      {Model::smooth, {0.9 * e, -0.9 * e, {e, 0, 0}, {-2 * e, 0}}},
      {Model::floating, {-0.45 * e, 0.45 * e, {-0.5, 0.5, e / 2}, {e, 0}}}};
  for (const auto& [model, exact] : cases) {
    for (const double cutoff : {never, -never, 0.4}) {
      const auto r =
          of::ensemble_gradient(Equations{model}.with_mass(), std::vector{Ivp{0, 2, {1, 0, 0}, {0.9, 3}}},
                                either(cutoff), ByZ{}, tight, backend());
      ASSERT_TRUE(r.ok()) << r.summary();
      EXPECT_TRUE(agree(r.gradient(0), exact, 1e-6)) << cutoff;
    }
  }
}

}  // namespace mass_test
}  // namespace THIS_NAMESPACE
