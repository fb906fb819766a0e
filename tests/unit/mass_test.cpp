// Mass matrices with each route to a Jacobian, each kind of method, and in the caller's own loop.
#include <random>

#include "odefuse/odefuse.hpp"
#include "problems/daes.hpp"
#include "problems/reference.hpp"
#include "tests/support/backends.hpp"

namespace mass_test {

constexpr int nodes = 41;
constexpr double spacing = 1.0 / (nodes - 1);
using Matrix = of::Vec<of::Vec<double, nodes>, nodes>;

/// Linear finite elements for the heat equation. The values at the ends are algebraic states.
struct Heat {
  void operator()(auto /*t*/, const auto& y, const auto& p, auto& dy) const {
    dy[0] = y[0];
    for (int i = 1; i + 1 < nodes; ++i) dy[i] = p[0] / spacing * (y[i - 1] - 2 * y[i] + y[i + 1]);
    dy[nodes - 1] = y[nodes - 1];
  }
};

/// Its Jacobian is diagonal, so the LU has entries that only M gives it.
struct Decay {
  constexpr void operator()(auto /*t*/, const auto& y, const auto& p, auto& dy) const {
    for (int i = 0; i < nodes; ++i) dy[i] = -p[0] * y[i];
  }
};

Matrix element_mass() {
  Matrix m{};
  for (int i = 1; i + 1 < nodes; ++i) {
    m[i][i - 1] = m[i][i + 1] = spacing / 6;
    m[i][i] = 4 * spacing / 6;
  }
  return m;
}

double mode(int i) { return std::sin(std::numbers::pi * i * spacing); }

of::Ivp<double, nodes, 1> first_mode(double t1) {
  of::Ivp<double, nodes, 1> ivp{.t0 = 0, .t1 = t1, .p = {1}};
  for (int i = 0; i < nodes; ++i) ivp.y0[i] = mode(i);
  return ivp;
}

/// The eigenvalue of M for that mode.
const double mode_mass = spacing * (2 + std::cos(std::numbers::pi * spacing)) / 3;

TEST(Mass, FiniteElementsDecayAtTheirEigenvalueWithASparseLu) {
  const double rate = 2 * (1 - std::cos(std::numbers::pi * spacing)) / spacing / mode_mass;
  const auto prepared = of::prepare<of::Ivp<double, nodes, 1>>(of::with_mass_matrix(Heat{}, element_mass()),
                                                               of::Rodas5P{}, tight);
  const auto r = prepared.solve(std::vector{first_mode(0.1)});
  const auto solver = prepared.inline_solver();
  std::vector<double> workspace(solver.workspace_bytes() / sizeof(double));
  const auto inlined = solver.solve(first_mode(0.1), workspace.data(), solver.workspace_bytes());
  ASSERT_TRUE(r.ok() && inlined.ok()) << r.summary();
  EXPECT_TRUE(mentions(r.summary(), "with 119 entries"));
  for (int i = 0; i < nodes; ++i) {
    EXPECT_TRUE(near(r.y(0, 0)[i], mode(i) * std::exp(-0.1 * rate)));
    EXPECT_TRUE(near(inlined.y[i], mode(i) * std::exp(-0.1 * rate)));
  }
}

TEST(Mass, ThePatternOfTheLuHoldsThatOfEachMatrix) {
  Matrix identity{};
  for (int i = 0; i < nodes; ++i) identity[i][i] = 1;
  for (const bool elements : {false, true, false}) {
    const auto r = of::solve(of::with_mass_matrix(Decay{}, elements ? element_mass() : identity),
                             first_mode(0.05), of::Kvaerno3{}, tight);
    ASSERT_TRUE(r.ok()) << r.summary();
    EXPECT_TRUE(near(r.y(0)[7], mode(7) * std::exp(-0.05 / (elements ? mode_mass : 1))));
  }
}

void robertson(double t, const of::Vec<double, 3>& y, const of::Vec<double, 1>& p, of::Vec<double, 3>& dy) {
  problems::RobertsonDae{}(t, y, p, dy);
}

TEST(Mass, PlainFunctionsAndOwnJacobiansServe) {
  const auto reference = problems::read_rows("robertson")[2];
  const auto ivp = problems::RobertsonDae::ivp(0.5);
  const auto jacobian = [](double /*t*/, const auto& y, const auto& p, auto& rows) {
    rows[0] = {-p[0], 1e4 * y[2], 1e4 * y[1]};
    rows[1] = {p[0], -1e4 * y[2] - 6e7 * y[1], -1e4 * y[1]};
    rows[2] = {1, 1, 1};
  };
  const auto mass = problems::RobertsonDae::mass();
  const auto both = of::switch_at(of::Kvaerno5{}, 1.0, of::Rodas5P{});
  const auto by_differences = of::solve_inline(of::with_mass_matrix(&robertson, mass), ivp, both, tight);
  const auto by_own = of::solve_inline(of::with_mass_matrix(of::with_jacobian(&robertson, jacobian), mass),
                                       ivp, of::Rodas3{}, tight, of::non_negative());
  ASSERT_TRUE(by_differences.ok() && by_own.ok());
  EXPECT_LT(by_differences.stats.accepted, 2000);
  for (int i = 0; i < 3; ++i) {
    EXPECT_TRUE(near(by_differences.y[i], reference[2 + i]));
    EXPECT_TRUE(near(by_own.y[i], reference[2 + i]));
  }
}

/// 2 x' = -2 z^2 and z = x, so x = 1 / (1 + t).
struct Quadratic {
  constexpr void operator()(auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) const {
    dy = {-2 * y[1] * y[1], y[1] * y[1] * y[1] - y[0] * y[0] * y[0]};
  }
};

template <class Method>
double observed_order() {
  const auto error = [](double step) {
    const auto end = of::solve_inline(of::with_mass_matrix(Quadratic{}, of::Vec{2, 0}),
                                      of::Ivp<double, 2>{0, 1, {1, 2}}, Method{}, of::Fixed{.step = step});
    return std::abs(end.y[1] - 0.5);
  };
  return std::log2(error(1.0 / 16) / error(1.0 / 32));
}

TEST(Mass, FixedStepsKeepTheOrderInAlgebraicStates) {
  EXPECT_GT(observed_order<of::Rodas5P>(), 4.5);
  EXPECT_GT(observed_order<of::Kvaerno3>(), 2.7);
}

/// Two nodes are all but shorted, so the rounding of their currents is 1e6 times that of their voltages.
TEST(Mass, NewtonsMethodAtFixedStepsEndsAtTheRoundingOfTheEquations) {
  const auto currents = [](auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) {
    dy = {-y[1], (1e6 + 1) * y[1] - 1e6 * y[2] - y[0], (1e6 + 1) * y[2] - 1e6 * y[1]};
  };
  const auto end =
      of::solve_inline(of::with_mass_matrix(currents, of::Vec{1, 0, 0}), of::Ivp<double, 3>{0, 1, {1, 0, 0}},
                       of::Kvaerno3{}, of::Fixed{.step = 0x1p-8});
  ASSERT_TRUE(end.ok()) << of::to_string(end.status);
  EXPECT_TRUE(near(end.y[0], std::exp(-(1e6 + 1) / (2e6 + 1))));
}

TEST(Mass, ALaterLegMayBeAnExplicitOneWithEquationsOfItsOwn) {
  const auto reduced = [](auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) {
    dy = {-y[0] * y[0], -y[1] * y[1]};
  };
  const auto end =
      of::solve_inline(of::with_mass_matrix(Quadratic{}, of::Vec{2.0, 0.0}), of::Ivp<float, 2>{0, 3, {1, 2}},
                       of::switch_at(of::Rodas5P{}, 1.0, of::leg(of::Tsit5{}, of::rhs(reduced))),
                       of::Adaptive{.rtol = 1e-5, .atol = 1e-7});
  ASSERT_TRUE(end.ok());
  EXPECT_NEAR(end.y[1], 0.25, 1e-5);
}

TEST(Mass, AnAlgebraicStateFollowsATableThatJumps) {
  const of::TableBank supply(
      of::ensemble_solve([](const auto& /*t*/, const auto& /*y*/, const auto& /*p*/, auto& dy) { dy[0] = 0; },
                         std::vector<of::Ivp<double, 1>>{{0, 3, {1}}}, of::Tsit5{},
                         of::action_at({1.0, 2.0}, [](auto /*t*/, auto& y, const auto& /*p*/) { y[0] *= 8; }),
                         of::save_dense()));
  const auto f = [view = supply.view(of::Cpu{})](auto t, const auto& y, const auto& /*p*/, auto& dy) {
    dy = {y[1], y[1] * y[1] * y[1] - view(0, t)[0]};
  };
  const auto r = of::solve(of::with_mass_matrix(f, of::Vec{1, 0}), of::Ivp<double, 2>{0, 3, {0, 1}},
                           of::Rodas5P{}, tight, of::save_at({1.001, 3.0}));
  ASSERT_TRUE(r.ok()) << r.summary();
  EXPECT_TRUE(near(r.y(0)[1], 2));
  EXPECT_TRUE(near(r.y(1)[0], 7));
}

/// A femtofarad, and a leak from its node to one that has none.
TEST(Mass, AConsistentStartKeepsAChargeWhateverTheUnits) {
  for (const double siemens : {0.3, 0.7, 1.1}) {
    const auto currents = [=](auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) {
      dy = {-1e-15 * y[0], 3e-15 * y[0] + siemens * y[1] - 1};
    };
    for (const double guess : {0.0, 0.123, 17.0}) {
      const auto end = of::solve_inline(of::with_mass_matrix(currents, of::Vec{1e-15, 0.0}),
                                        of::Ivp<double, 2>{0, 1, {1, guess}}, of::Rodas3{}, tight);
      EXPECT_TRUE(near(end.y[0], std::exp(-1))) << siemens << " " << guess;
    }
  }
}

TEST(Mass, RankIsFoundThroughRoundingAndWhateverTheUnits) {
  // Three capacitors in a ring: the rows sum to zero but for rounding.
  const double a = 0.1e-12;
  const double b = 0.7e-12;
  const double c = 1e-12 / 3;
  const of::detail::MassLists<double> ring({a + c, -a, -c, -a, a + b, -b, -c, -b, b + c}, 3, 0x1p-52);
  EXPECT_EQ(ring.algebraic_count, 1);
  const of::detail::MassLists<double> scaled({0, 1e-30, 0, 1e20, 0, 0, 0, 1, 1}, 3, 0x1p-52);
  EXPECT_EQ(scaled.algebraic_count, 0);
  EXPECT_EQ(scaled.sign, -1);
}

/// Sums of outer products, whose rank is their number.
TEST(Mass, RankOfADenseMatrixIsNeitherTooHighNorTooLow) {
  constexpr int size = 60;
  std::mt19937 random(1);
  const auto draw = [&] { return static_cast<double>(random()) / 0x1p32 / 3 - 1.0 / 6; };
  for (int round = 0; round < 30; ++round) {
    const int missing = round;
    std::vector<double> matrix(std::size_t{size} * size);
    for (int k = missing; k < size; ++k) {
      std::array<double, size> right{};
      std::ranges::generate(right, draw);
      for (int r = 0; r < size; ++r) {
        const double left = draw();
        for (int c = 0; c < size; ++c) matrix[r * size + c] += left * right[c];
      }
    }
    EXPECT_EQ(of::detail::MassLists<double>(matrix, size, 0x1p-52).algebraic_count, missing) << round;
  }
}

TEST(Mass, AnEntryThatIsNotFiniteIsRefused) {
  Matrix mass = element_mass();
  mass[3][4] = NAN;
  EXPECT_TRUE(mentions(refusal([&] {
                         return of::solve(of::with_mass_matrix(Decay{}, mass), first_mode(1), of::Kvaerno3{},
                                          tight);
                       }),
                       "nan in row 3, column 4"));
}

}  // namespace mass_test
