// Reverse mode with sparse factors, mass matrices and each kind of table, and what it refuses.
#include "problems/cosmology.hpp"
#include "problems/daes.hpp"
#include "problems/reference.hpp"
#include "tests/support/gradients.hpp"
#include "tests/support/own_methods.hpp"

namespace gradient_test {

template <class Ivp>
void expect_as_duals(const auto& solve_case, const Ivp& ivp, double tolerance = 1e-6) {
  const auto r = solve_case(Reverse{}, std::vector{ivp}, of::one_lane);
  ASSERT_TRUE(r.ok()) << r.summary();
  EXPECT_TRUE(agree(r.gradient(0), by_duals(solve_case, ivp), tolerance));
}

TEST(Reverse, TransposesAnUnrolledLu) {
  expect_as_duals(
      [](auto solve, const auto& ivps, const auto& lanes) {
        return solve(problems::Hires{}, ivps, of::Rodas3{}, of::Adaptive{1e-7, 1e-9},
                     of::save_components<0, 5>, of::non_negative(), lanes);
      },
      problems::Hires::ivp(0.5), 1e-5);
}

struct Recharge {
  void operator()(auto /*t*/, auto& y, const auto& p) const { y[2] += p[0] + y[3] / 100; }
};

const auto first_and_later = [](const auto& ivp) { return of::Vec<decltype(ivp.t0), 2>{ivp.t0, 0.001}; };

TEST(Reverse, PassesThroughAlgebraicEquationsAndAFullMassMatrix) {
  auto ivp = problems::Transistor::ivp(0.5);
  ivp.t1 = 0.004;
  ivp.y0[3] = 5.5;
  // With large floating capacitors, rows of M / (gamma h) cancel to far below their rounding.
  for (const double enlargement : {1.0, 1e13}) {
    auto mass = problems::Transistor::mass();
    for (const int row : {0, 1, 3, 4, 6, 7}) {
      for (double& entry : mass[row]) entry *= enlargement;
    }
    expect_as_duals(
        [&](auto solve, const auto& ivps, const auto& lanes) {
          return solve(of::with_mass_matrix(problems::Transistor{}, mass), ivps,
                       of::switch_at(of::Rodas5P{}, 0.002, of::Kvaerno5{}), of::Adaptive{1e-8, 1e-8},
                       of::action_at(first_and_later, Recharge{}), of::save_at({0.0005, 0.003, 0.004}),
                       lanes);
        },
        ivp, 1e-5);
  }
}

const auto decay = [](auto /*t*/, const auto& y, const auto& p, auto& dy) { dy[0] = -p[0] * y[0]; };
const auto unit = [](auto /*index*/, auto /*slot*/, const auto& /*y*/) { return 1; };

TEST(Reverse, GivesTheDerivativesByBothEndsEvenOfAnEmptySpan) {
  const std::vector<of::Ivp<float, 1, 1>> ivps = {{1, 3, {2}, {0.5}}, {1, 1, {2}, {0.5}}};
  const auto r = of::ensemble_gradient(decay, ivps, of::Vern7{}, unit, of::Fixed{.step = 0.25});
  ASSERT_TRUE(r.ok()) << r.summary();
  const float e = std::exp(-1.0F);
  EXPECT_TRUE(agree(r.gradient(0), {e, -e, {e}, {-4 * e}}, 1e-5));
  EXPECT_TRUE(agree(r.gradient(1), {1, -1, {1}, {0}}, 1e-6));
}

TEST(Reverse, TransposesTheFurtherStagesOfAnInterpolant) {
  const std::vector<of::Ivp<double, 1, 1>> ivps = {{0, 3, {2}, {0.5}}};
  const auto r = of::ensemble_gradient(decay, ivps, of::Vern7{}, unit, tight, of::save_at({1.0, 2.0}));
  ASSERT_TRUE(r.ok()) << r.summary();
  EXPECT_TRUE(near(r.gradient(0).p[0], -2 * std::exp(-0.5) - 4 * std::exp(-1)));
}

/// Its stages give no estimate of the stiffness.
TEST(Reverse, IsStableWhereStabilityLimitsATableauOfOnesOwn) {
  const auto slaved = [](auto t, const auto& y, const auto& p, auto& dy) {
    dy[0] = 1e3 * (p[0] * of::sin(t) + p[1] * of::cos(3 * t) - y[0]);
  };
  std::vector<of::Ivp<double, 1, 2>> ivps(300);
  for (std::size_t n = 0; n < ivps.size(); ++n) ivps[n].t1 = 4 + 3.0 * n / ivps.size();
  const auto r =
      of::ensemble_gradient(slaved, ivps, own::CashKarp{}, unit, of::Adaptive{1e-4, 1e-7}, of::one_lane);
  ASSERT_TRUE(r.ok()) << r.summary();
  for (std::size_t n = 0; n < ivps.size(); ++n) {
    const double t = ivps[n].t1;
    EXPECT_NEAR(r.gradient(n).p[0], std::sin(t) - 1e-3 * std::cos(t), 1e-3) << t;
    EXPECT_NEAR(r.gradient(n).p[1], std::cos(3 * t) + 3e-3 * std::sin(3 * t), 1e-3) << t;
  }
}

/// The source of y1 is off, so y1 decays to 0, and its derivative by the source to a constant.
TEST(Reverse, IsStableAfterANonNegativeStateHasDecayed) {
  const auto chain = [](auto /*t*/, const auto& y, const auto& p, auto& dy) {
    dy = {-p[0] * y[0], p[0] * y[0] - p[1] * y[1], p[1] * y[1]};
  };
  std::vector<of::Ivp<double, 3, 2>> ivps(10);
  for (int n = 0; n < 10; ++n) ivps[n] = {0, 10, {1, 0.1, 0}, {0, 20.0 + 10 * n}};
  const std::vector<of::Vec<double, 3>> last(10, {0, 0, 1});
  const auto r = of::ensemble_gradient(chain, ivps, of::Tsit5{}, last, of::non_negative(), of::one_lane);
  ASSERT_TRUE(r.ok()) << r.summary();
  for (int n = 0; n < 10; ++n) EXPECT_NEAR(r.gradient(n).p[0], 10 - 1 / ivps[n].p[1], 1e-4);
}

/// A tank spills fast above the level p0, so the stages of a step fall on both sides of a kink.
TEST(Reverse, IsStableWhereStiffnessComesAndGoesAtAKink) {
  const auto tank = [](auto t, const auto& y, const auto& p, auto& dy) {
    dy = {1 + 2 * of::sin(3 * t) - 3000 * of::max(y[0] - p[0], 0), y[0] - p[1] * y[1]};
  };
  std::vector<of::Ivp<double, 2, 2>> ivps;
  ivps.reserve(96);
  for (int n = 0; n < 96; ++n) ivps.push_back({0, 3 + n / 32.0, {0.9, 0}, {1 + n / 256.0, 0.75}});
  const std::vector<of::Vec<double, 2>> cotangents(ivps.size(), {1, 0.5});
  const auto solve = [&](const of::Adaptive& steps, std::size_t bytes) {
    return of::ensemble_gradient(tank, ivps, of::Tsit5{}, cotangents, steps, of::Checkpoints{bytes});
  };
  const auto r = solve({1e-4, 1e-7}, 0);
  const auto repeated = solve({1e-4, 1e-7}, 100'000);
  ASSERT_TRUE(r.ok()) << r.summary();
  for (std::size_t n = 0; n < ivps.size(); ++n) {
    // The equations keep their form if y0 and p0 rise by d, and y1 by d / p1.
    const auto& by = r.gradient(n);
    EXPECT_NEAR(by.y0[0] + by.p[0] + by.y0[1] / 0.75, 1 + 0.5 / 0.75, 1e-3) << n;
    EXPECT_TRUE(same_bits(&by, &repeated.gradient(n))) << n;
  }
}

/// The probe must be large enough for these to see it.
TEST(Reverse, FollowsATrajectorysOwnTolerances) {
  const auto loose = [](const auto& /*ivp*/, of::Tolerances<1>& own) { own.atol[0] = 1; };
  const std::vector<of::Ivp<double, 1, 1>> ivps = {{0, 3, {0}, {1}}};
  const auto r =
      of::ensemble_gradient(decay, ivps, of::Tsit5{}, unit, tight, of::own_tolerances(loose), of::one_lane);
  EXPECT_NEAR(r.gradient(0).y0[0], std::exp(-3), 1e-7);
}

TEST(Reverse, GoesRoundAgainUntilNoParameterIsFaintOrSaysThatItCannot) {
  const auto f = [](auto t, const auto& y, const auto& p, auto& dy) {
    dy[0] = p[0] * p[1] * of::exp(-p[1] * t) * of::cos(p[2] * t) - y[0];
  };
  const std::vector<of::Ivp<double, 1, 3>> ivps = {{0, 3, {1}, {1e-14, 1e12, 0}},
                                                   {0, 3, {1}, {1e-9, 1, 1e5}}};
  const auto r =
      of::ensemble_gradient(f, ivps, of::Tsit5{}, unit, of::Adaptive{.max_steps = 2000}, of::one_lane);
  // The first round overrates this derivative by 1e12, so the second moves p0 too little.
  EXPECT_NEAR(r.gradient(0).p[0], std::exp(-3), 1e-6);
  EXPECT_EQ(r.status(1), of::Status::no_gradient);
  EXPECT_TRUE(mentions(r.summary(), "a parameter near 0"));
}

TEST(Reverse, TakesManyParametersInPacks) {
  constexpr int species = 9;
  const auto web = [](auto /*t*/, const auto& y, const auto& p, auto& dy) {
    for (int i = 0; i < species; ++i) {
      for (int j = 0; j < species; ++j) dy[i] += p[i * species + j] * y[j];
      dy[i] = y[i] * (1 + dy[i]);
    }
  };
  std::vector<of::Ivp<double, species, species * species>> ivps(20);
  for (int n = 0; n < std::ssize(ivps); ++n) {
    ivps[n].t1 = 1 + n % 3;
    for (int i = 0; i < species; ++i) ivps[n].y0[i] = 1 + std::sin(n + i) / 2;
    for (int k = 0; k < species * species; ++k)
      ivps[n].p[k] = k % (species + 1) == 0 ? -1 : std::sin(n + k * k) / 8;
  }
  const auto solve_case = [&](auto solve, const auto& given, const auto& backend) {
    return solve(web, given, of::Tsit5{}, tight, backend);
  };
  const auto r = solve_case(Reverse{}, ivps, of::Cpu{1});
  for (const std::size_t n : {0, 10, 19})
    EXPECT_TRUE(agree(r.gradient(n), by_duals(solve_case, ivps[n]), 1e-6)) << n;
  const auto alone = solve_case(Reverse{}, std::vector{ivps[10]}, of::Cpu{1});
  EXPECT_TRUE(same_bits(&alone.gradient(0), &r.gradient(10)));
}

TEST(Reverse, TakesALongFunctionOfOneState) {
  constexpr int count = 200;
  const auto sinks = [](auto /*t*/, const auto& y, const auto& p, auto& dy) {
    for (int j = 0; j < count; ++j) dy[0] -= (j % 2 + 1) * p[j] * y[0] / count;
  };
  std::vector<of::Ivp<double, 1, count>> ivps(3, {0, 2, {1}});
  for (int n = 0; n < 3; ++n) std::ranges::fill(ivps[n].p, n + 0.5);
  const auto r = of::ensemble_gradient(sinks, ivps, of::Rodas3{}, unit, of::Adaptive{1e-7, 1e-10});
  for (int n = 0; n < 3; ++n) {
    for (const int j : {0, count - 1})
      EXPECT_NEAR(r.gradient(n).p[j] * count, -2 * (j % 2 + 1) * std::exp(-3 * (n + 0.5)), 1e-6);
  }
}

/// y = y0 / (1 + p s t^2 / 2), where s is the sum of y0.
TEST(Reverse, TakesAShortFunctionWithADenseJacobian) {
  constexpr int count = 32;
  const auto crowded = [](auto t, const auto& y, const auto& p, auto& dy) {
    of::Number<decltype(dy)> sum = 0;
    for (int i = 0; i < count; ++i) sum += y[i];
    for (int i = 0; i < count; ++i) dy[i] = -p[0] * t * sum * y[i];
  };
  std::vector<of::Ivp<double, count, 1>> ivps = {{0, 2, {}, {0.5}}};
  std::ranges::fill(ivps[0].y0, 1.0 / count);
  std::vector<double> first(count);
  first[0] = 1;
  const auto r =
      of::ensemble_gradient(crowded, ivps, of::Rodas3{}, first, of::Adaptive{1e-8, 1e-10}, of::one_lane);
  EXPECT_NEAR(r.gradient(0).p[0] * count, -0.5, 1e-7);
  EXPECT_NEAR(r.gradient(0).y0[0], 0.5 - 0.25 / count, 1e-7);
  EXPECT_NEAR(r.gradient(0).y0[count - 1] * count, -0.25, 1e-7);
}

TEST(Reverse, MemoryHasTheStatedCheckpointsWhateverTheStepsAndTrajectories) {
  const auto checkpoints = [](std::size_t count, std::int64_t max_steps) {
    const of::MemoryPlan plan =
        of::memory_plan(decay, std::vector<of::Ivp<double, 1, 1>>(count), of::Vern7{}, unit,
                        of::Adaptive{.max_steps = max_steps}, of::save_at({1.0, 2.0}),
                        of::Checkpoints{1 << 20}, of::one_lane, of::Cpu{.threads = 3});
    return std::ranges::find(plan.workspace, "checkpoints", &of::MemoryPlan::Item::purpose)->bytes;
  };
  // A thread holds one trajectory on its way forward, and one on its way back.
  EXPECT_NEAR(checkpoints(100, 1000), 6 << 20, 8192);
  EXPECT_EQ(checkpoints(100'000, 1'000'000'000), checkpoints(100, 1000));
}

/// The entries of tables of every kind, which may have the derivative in one direction.
template <class T>
struct Tables {
  using Row = of::Vec<T, 1>;
  of::Table<T, 1> monotone;
  of::Table<T, 1, of::Log::x | of::Log::values> logarithmic;
  of::Table2d<T, 1> plane;
  of::Array<T, 2> array;

  static double direction(int n) { return std::sin(3.0 * n + 1); }

  static std::vector<T> numbers(int count) {
    std::vector<T> all;
    for (int n = 0; n < count; ++n) {
      all.emplace_back(1 + 0.1 * n + 0.04 * std::cos(n));
      if constexpr (!std::is_same_v<T, double>) all.back().grad[0] = direction(n);
    }
    return all;
  }

  Tables()
      : monotone(std::vector{3.0, 2.0, 1.2, 0.5, -1.0}, numbers(5), of::Interpolation::monotone),
        logarithmic(std::vector{0.01, 0.1, 0.5, 1.0, 9.0, 20.0}, numbers(6), of::Interpolation::bspline),
        plane(std::vector{0.0, 0.7, 1.5, 3.0}, std::vector{0.0, 0.4, 2.0}, numbers(12),
              of::Interpolation::cubic),
        array(numbers(6), {2, 3}) {}

  auto f() const {
    return [a = monotone.view(of::Cpu{}), b = logarithmic.view(of::Cpu{}), c = plane.view(of::Cpu{}),
            d = array.view(of::Cpu{})](auto t, const auto& y, const auto& p, auto& dy) {
      dy[0] = a(t)[0] + a.slope(t)[0] * d(1, p[0]) - y[0] * (b(y[0])[0] + c(t, y[0])[0]) + c(y[0], t)[0];
    };
  }
};

TEST(Reverse, ByTheEntriesOfEveryKindOfTableAgreesWithDuals) {
  using D = of::Dual<double, 1>;
  constexpr double past_the_ends = 3.5;
  const Tables<D> seeded;
  const auto forward = of::solve(seeded.f(), of::Ivp<D, 1, 1>{0, past_the_ends, {0.2}, {2}}, of::Tsit5{},
                                 of::Adaptive{1e-11, 1e-12}, of::one_lane);
  const Tables<double> tables;
  const auto r = of::ensemble_gradient(
      tables.f(), std::vector<of::Ivp<double, 1, 1>>{{0, past_the_ends, {0.2}, {2}}}, of::Rodas5P{}, unit,
      tight, of::by_entries(tables.monotone, tables.logarithmic, tables.plane, tables.array), of::one_lane);
  const auto along = [](const auto& gradient) {
    double sum = 0;
    for (int n = 0; n < std::ssize(gradient); ++n)
      sum += of::Vec<double, 1>(gradient[n])[0] * Tables<D>::direction(n);
    return sum;
  };
  EXPECT_TRUE(near(along(r.gradient(tables.monotone)) + along(r.gradient(tables.logarithmic)) +
                       along(r.gradient(tables.plane)) + along(r.gradient(tables.array)),
                   forward.y(0)[0].grad[0]));
}

namespace b = problems::boltzmann;

struct CountedLoss {
  int* calls;
  auto operator()(std::uint64_t index, std::size_t slot, const of::Vec<double, b::states>& y) const {
    ++*calls;
    return Loss{}(index, slot, y);
  }
};

/// Nothing drives the probe here, as without landing it leaves the entries alone.
TEST(Reverse, ByEntriesIsStableForAStiffSystemAtRest) {
  const of::Table<double, 1> level(std::vector{0.0, 10.0}, std::vector{1.0, 1.0}, of::Interpolation::linear);
  const auto f = [u = level.view(of::Cpu{})](auto t, const auto& y, const auto& p, auto& dy) {
    dy[0] = 1e3 * (1.5 + p[0] * of::sin(3 * t)) * (u(t)[0] - y[0]);
  };
  for (const double swing : {0.0, 1.0}) {
    for (int n = 0; n < 12; ++n) {
      const double t = 3 + 0.37 * n;
      const auto r = of::ensemble_gradient(
          f, std::vector{of::Ivp<double, 1, 1>{0, t, {1}, {swing}}}, of::Tsit5{}, std::vector{1.0},
          of::Adaptive{1e-9, 1e-12}, of::by_entries(level), of::land_on(of::TableRows::none), of::one_lane);
      // The response to u = t / 10 lags by the reciprocal of the rate, to first order.
      EXPECT_NEAR(r.gradient(level)[1][0], (t - 1e-3 / (1.5 + swing * std::sin(3 * t))) / 10, 1e-5) << t;
    }
  }
}

/// A forward pass that is repeated asks for its cotangents again.
TEST(Reverse, TheDefaultRoomHoldsBoltzmannsLongestMode) {
  const b::Cosmology cosmology;
  int calls = 0;
  const auto r =
      of::ensemble_gradient(cosmology.equations(), cosmology.modes(std::vector{0.4}),
                            of::switch_at(of::Kvaerno5{}, cosmology.cutoff(), of::Tsit5{}),
                            CountedLoss{&calls}, of::Adaptive{1e-6, 1e-9}, of::save_at(b::save_times(500)),
                            of::by_entries(cosmology.smooth), of::one_lane);
  ASSERT_TRUE(r.ok()) << r.summary();
  EXPECT_EQ(calls, 500);
}

TEST(Reverse, ByBoltzmannsBackgroundAgreesWithDifferences) {
  const b::Cosmology cosmology;
  const auto modes = cosmology.modes(std::vector{0.003, 0.02});
  const auto solver = of::switch_at(of::Kvaerno5{}, cosmology.cutoff(), of::Tsit5{});
  const auto saves = of::save_at({-9.0, -6.5, 0.0});
  int calls = 0;
  const auto r =
      of::ensemble_gradient(cosmology.equations(), modes, solver, CountedLoss{&calls},
                            of::Adaptive{1e-7, 1e-10}, saves, of::by_entries(cosmology.smooth), of::one_lane);
  const auto by_entries = r.gradient(cosmology.smooth);
  const problems::Rows rows = problems::read_rows("boltzmann_background");
  const auto saved = [&](std::size_t row, int column, double change) {
    std::vector<double> x;
    std::vector<of::Vec<double, 4>> entries;
    for (const auto& line : rows) {
      x.push_back(line[0]);
      entries.push_back({line[1], line[2], line[3], line[4]});
    }
    entries[row][column] += change;
    const of::Table<double, 4> table(x, entries, of::Interpolation::bspline);
    return of::ensemble_solve(b::Equations{table.view(of::Cpu{})}, modes, solver, of::Adaptive{1e-10, 1e-13},
                              saves, of::land_on(of::TableRows::all), of::one_lane);
  };
  for (const auto& [row, column] : {std::pair{600, b::hubble}, {835, b::opacity}, {1100, b::hubble}}) {
    constexpr double change = 1e-3;
    const auto above = saved(row, column, change);
    const auto below = saved(row, column, -change);
    double difference = 0;
    for (std::size_t n = 0; n < above.values().size(); ++n) {
      const auto& [high, low] = std::tie(above.values()[n], below.values()[n]);
      const auto [at_high, at_low] = std::pair(Loss{}(0, n % 3, high), Loss{}(0, n % 3, low));
      for (int i = 0; i < b::states; ++i)
        difference += (at_high[i] + at_low[i]) * (high[i] - low[i]) / (4 * change);
    }
    EXPECT_NEAR(by_entries[row][column], difference, 1e-4 * std::abs(difference)) << row;
  }
}

struct Reading {
  of::TableView<double, 1> table;
  void operator()(auto t, const auto& y, const auto& p, auto& dy) const {
    dy[0] = table(t)[0] * y[0];
    if (indexes) dy[0] *= static_cast<int>(p[0]);
  }
  bool indexes = false;
};

struct ReadingCondition {
  of::TableView<double, 1> table;
  auto operator()(auto t, const auto& y, const auto& /*p*/) const { return y[0] - 100 * table(t)[0]; }
};

TEST(Reverse, WhatCannotBeDifferentiatedIsRefusedWithTheReason) {
  const of::Table<double, 1> table(std::vector{0.0, 1.0}, std::vector{1.0, 2.0}, of::Interpolation::linear);
  const of::Table<double, 1> other(std::vector{0.0, 1.0}, std::vector{1.0, 2.0}, of::Interpolation::linear);
  const auto solve = [&](const auto& tracked, const auto& watched, double y0, bool indexes,
                         std::size_t cotangents) {
    return of::ensemble_gradient(
        Reading{table.view(of::Cpu{}), indexes}, std::vector<of::Ivp<double, 1, 1>>{{0, 1, {y0}, {1}}},
        of::Tsit5{}, std::vector<double>(cotangents, 1), of::by_entries(tracked),
        of::event(ReadingCondition{watched.view(of::Cpu{})}, of::stop), of::one_lane);
  };
  EXPECT_NEAR(solve(table, other, 1, false, 1).gradient(table)[0][0], std::exp(1.5) / 2, 1e-5);
  EXPECT_TRUE(
      mentions(refusal([&] { return solve(table, table, 1, false, 1); }), "a condition holds a view"));
  EXPECT_TRUE(
      mentions(refusal([&] { return solve(other, table, 1, false, 1); }), "no right-hand side reads"));
  EXPECT_TRUE(mentions(refusal([&] { return solve(table, other, 1, true, 1); }), "to an integer"));
  EXPECT_TRUE(mentions(refusal([&] { return solve(table, other, 1, false, 2); }), "has 2 elements"));
  EXPECT_TRUE(
      mentions(refusal([&] { return solve(table, other, 1, false, 1).gradient(other); }), "by_entries"));
  EXPECT_TRUE(
      mentions(refusal([&] { return solve(table, other, NAN, false, 1).gradient(table); }), "invalid_input"));
}

}  // namespace gradient_test
