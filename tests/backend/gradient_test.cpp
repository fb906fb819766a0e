// Reverse mode, against closed forms and against dual numbers.
#include "tests/support/gradients.hpp"
#include "tests/support/this_backend.hpp"

inline namespace THIS_NAMESPACE {
namespace gradient_test {

BACKEND_SUITE(Gradient, ThisBackend);

using Ivp = of::Ivp<double, 3, 3>;

enum class Model : std::uint8_t {
  forced,
  at_rest,
  drifting,
  slaved,
  decaying,
  robertson,
  ball,
  infusion,
  lagged,
  fractional
};

/// p1 is the time of a dose, and p2 that of the first cutoff.
struct Equations {
  Model model;

  template <class Time, class Y, class P, class Out>
  ODEFUSE_DETAIL_NOINLINE void operator()(const Time& t, const Y& y, const P& p, Out& dy) const {
    using X = of::Number<Out>;
    if (model == Model::forced) {
      dy = {y[1], of::sin(3 * t) - p[0] * of::sin(y[0]) - y[1] * y[2], y[0] * y[0] - y[2]};
    } else if (model == Model::at_rest) {
      dy = {8 * y[1], -8 * y[0], p[0] * of::cos(20 * t)};
    } else if (model == Model::drifting) {
      dy[2] = p[0] * of::cos(20 * t) - y[2];
    } else if (model == Model::slaved) {
      dy[0] = 1e3 * (p[0] * of::sin(t) + (p[1] + 1) * of::cos(3 * t) - y[0]);
    } else if (model == Model::decaying) {
      dy = {-1e3 * y[0], 1e3 * (y[0] - y[1]), 900 * (y[1] - y[2])};
    } else if (model == Model::robertson) {
      dy = {1e4 * y[1] * y[2] - p[0] * y[0], p[0] * y[0] - 1e4 * y[1] * y[2] - 3e7 * y[1] * y[1],
            3e7 * y[1] * y[1]};
    } else if (model == Model::lagged) {
      dy[2] = of::select(t + 1.7 < p[1] + 1.7, X(1), X(0));
    } else if (model == Model::fractional) {
      dy = {0, p[0], of::pow(y[1], 1.5)};
    } else if (model == Model::ball) {
      dy = {y[1], -p[0] - 0.1 * y[1] * y[2], y[0]};
    } else {
      dy = {of::select(t < p[1], X(2), X(0)) - p[0] * y[0], of::select(t < p[2], X(y[0]), X(-y[1])), y[1]};
    }
  }
};

/// p2 plus an offset.
struct Cutoff {
  double offset;
  ODEFUSE_HD auto operator()(const auto& ivp) const { return ivp.p[2] + offset; }
};

struct DoseTime {
  ODEFUSE_HD auto operator()(const auto& ivp) const { return ivp.p[1]; }
};

struct Dose {
  ODEFUSE_HD void operator()(auto t, auto& y, const auto& p) const { y[0] += p[0] * t * y[2] + 0.1; }
};

struct Floor {
  double level;
  ODEFUSE_HD auto operator()(auto t, const auto& y, const auto& p) const {
    return y[0] - level + 0.01 * t * p[0];
  }
};

struct Bounce {
  ODEFUSE_HD void operator()(auto /*t*/, auto& y, const auto& p) const { y[1] *= -8 / p[0]; }
};

constexpr double never = 1e3;

/// Kvaerno5 until p2, then Rodas5P for `middle`, and then Tsit5.
struct Case {
  Model model;
  double middle = 0.5;
  double floor = -never;
  double stop = -never;
  std::vector<double> times = {0, 0.2, 0.21, 0.6, 1.1, 1.6, 2};
  of::Adaptive steps = tight;

  auto operator()(auto solve, const auto& ivps, const auto&... more) const {
    const auto solver =
        of::switch_at(of::Kvaerno5{}, Cutoff{0}, of::switch_at(of::Rodas5P{}, Cutoff{middle}, of::Tsit5{}));
    return solve(Equations{model}, ivps, solver, steps, of::save_at(times), of::action_at(DoseTime{}, Dose{}),
                 of::event(Floor{floor}, Bounce{}, of::Crossing::falling), of::event(Floor{stop}, of::stop),
                 more...);
  }

  auto reverse(const std::vector<Ivp>& ivps, std::size_t bytes = 0, int threads = 2) const {
    return (*this)(Reverse{}, ivps, of::Checkpoints{bytes}, backend(threads));
  }

  void expect_as_duals(const Ivp& ivp, double tolerance = 1e-6) const {
    const auto r = reverse({ivp});
    ASSERT_TRUE(r.ok()) << r.summary();
    EXPECT_TRUE(agree(r.gradient(0), by_duals(*this, ivp), tolerance));
  }
};

TYPED_TEST(Gradient, AgreesWithDualsInEachFamilyOfMethodsAndAcrossSwitches) {
  for (const auto& [first, middle] : {std::pair{never, 1.0}, {-1.0, never}, {-1.0, 0.0}, {0.4, 0.9}}) {
    SCOPED_TRACE(testing::Message() << first << " " << middle);
    Case{Model::forced, middle}.expect_as_duals({-0.1, 2.1, {1, 0, 0.5}, {2, never, first}});
  }
  Case{Model::forced}.expect_as_duals({2.1, -0.1, {1, 0, 0.5}, {2, never, 1}});
}

TYPED_TEST(Gradient, PassesThroughDosesJumpsAndTheirTimes) {
  Case{Model::infusion}.expect_as_duals({-0.1, 2.1, {1, 0, 0.5}, {2, 0.9, 0.5}});
  Case{Model::infusion}.expect_as_duals({-0.1, 2.1, {1, 0, 0.5}, {2, 0.3, 1.3}});
}

TYPED_TEST(Gradient, HasTheTermOfAJumpWhoseTestRoundsOtherwise) {
  const auto r = Case{.model = Model::lagged, .times = {2}}.reverse(
      {{0, 2, {}, {0, 0.1, never}}, {0, 2, {}, {0, 0.01, -0.2}}, {0, 2, {}, {0, 0.001, -1}}});
  ASSERT_TRUE(r.ok()) << r.summary();
  for (const std::size_t i : {0, 1, 2})
    EXPECT_NEAR(r.gradient(i).p[1], Loss{}(0, 0, of::Vec<double, 3>{})[2], 1e-9) << i;
}

/// The second derivative of f is infinite at the start, and y2 = 0.4 ((y1(0) + p0 t)^2.5 - y1(0)^2.5) / p0.
TYPED_TEST(Gradient, OfAFractionalOrderFromZeroByARosenbrockMethod) {
  const auto r =
      Case{.model = Model::fractional, .middle = never, .times = {1}}.reverse({{0, 1, {}, {1, never, -1}}});
  ASSERT_TRUE(r.ok()) << r.summary();
  const auto weights = Loss{}(0, 0, of::Vec<double, 3>{});
  EXPECT_NEAR(r.gradient(0).y0[1], weights[1] + weights[2], 1e-6);
  EXPECT_NEAR(r.gradient(0).p[0], weights[1] + 0.6 * weights[2], 1e-6);
}

TYPED_TEST(Gradient, AllowsAParameterThatIsInfinite) {
  for (const double end : {double{INFINITY}, std::numeric_limits<double>::max()})
    Case{Model::infusion}.expect_as_duals({-0.1, 2.1, {1, 0, 0.5}, {2, end, 0.5}});
}

TYPED_TEST(Gradient, PassesThroughEventsInEveryLeg) {
  const Ivp ivp{-0.1, 2.1, {0.4, 0, 0.5}, {9.8, never, 0.45}};
  const Case bouncing{.model = Model::ball, .floor = 0};
  EXPECT_GE(bouncing.reverse({ivp}).stats(0).events, 4);
  bouncing.expect_as_duals(ivp);
  const Case stopping{.model = Model::ball, .stop = -3};
  EXPECT_EQ(stopping.reverse({ivp}).status(0), of::Status::stopped);
  stopping.expect_as_duals(ivp);
}

TYPED_TEST(Gradient, IsStableOnAStiffProblem) {
  for (const double first : {-1.0, 1e9}) {
    const Case stiff{.model = Model::robertson, .middle = 1e9, .times = {0.1, 10, 1e3, 1e5}};
    stiff.expect_as_duals({0, 2e5, {1, 0, 0}, {0.04, -1, first}}, 1e-5);
  }
}

/// The solution is at rest, so the controller sees the probe alone, and can hold that with unstable steps.
TYPED_TEST(Gradient, IsStableWhereStabilityLimitsAnExplicitMethod) {
  for (std::size_t n = 0; n < heavy(12, 1); ++n) {
    const double t = 4 + 0.25 * n;
    const Case slaved{.model = Model::slaved, .middle = 0, .times = {t}, .steps = {1e-4, 1e-7}};
    const auto r = slaved.reverse({{0, t, {0, 0, 0}, {0, -1, -2}}});
    ASSERT_TRUE(r.ok()) << r.summary();
    const double weight = Loss{}(0, 0, of::Vec<double, 3>{})[0];
    EXPECT_NEAR(r.gradient(0).p[0] / weight, (std::sin(t) - 1e-3 * std::cos(t)) / (1 + 1e-6), 1e-3) << t;
    EXPECT_NEAR(r.gradient(0).p[1] / weight, (std::cos(3 * t) + 3e-3 * std::sin(3 * t)) / (1 + 9e-6), 1e-3);
  }
}

/// All that is left of the probe is its excitation or, with short steps, subnormal rounding.
TYPED_TEST(Gradient, PassesItsCheckWhenAllHasDecayed) {
  for (const double max_step : {1.0, 1e-3}) {
    const Case decaying{.model = Model::decaying,
                        .middle = 0,
                        .times = {1},
                        .steps = {.rtol = 1e-6, .atol = 1e-9, .max_step = max_step}};
    const auto r = decaying.reverse({{0, 1, {0, 0, 0}, {0, -1, -2}}});
    ASSERT_TRUE(r.ok()) << r.summary();
    EXPECT_TRUE(agree(r.gradient(0), Ivp{}, 1e-5));
  }
}

/// Steps that were chosen for the solution alone would be far too long.
TYPED_TEST(Gradient, IsResolvedWhereTheSolutionIsAtRest) {
  for (const auto& [first, middle] : {std::pair{never, 1.0}, {-1.0, never}, {-1.0, 0.0}}) {
    const auto r = Case{.model = Model::at_rest, .middle = middle, .times = {2}}.reverse(
        {{0, 2, {0, 0, 0}, {0, never, first}}});
    ASSERT_TRUE(r.ok()) << r.summary();
    const auto weights = Loss{}(0, 0, of::Vec<double, 3>{});
    EXPECT_NEAR(r.gradient(0).y0[0], weights[0] * std::cos(16) - weights[1] * std::sin(16), 1e-6);
    EXPECT_NEAR(r.gradient(0).p[0], weights[2] * std::sin(40) / 20, 1e-6);
  }
}

/// Its effect is below the tolerance, so it would not steer the steps.
TYPED_TEST(Gradient, IsResolvedForAParameterNearZero) {
  for (const auto& [first, middle] : {std::pair{never, 1.0}, {-1.0, never}, {-1.0, 0.0}}) {
    const Case drifting{.model = Model::drifting, .middle = middle, .times = {2}};
    const std::vector<Ivp> ivps = {{0, 2, {1, 1, 1}, {1e-6, never, first}},
                                   {0, 2, {1, 1, 1}, {-1e-17, never, first}}};
    const auto r = drifting.reverse(ivps);
    ASSERT_TRUE(r.ok()) << r.summary();
    const double weight = Loss{}(0, 0, of::Vec<double, 3>{})[2];
    for (const std::size_t i : {0, 1}) {
      EXPECT_NEAR(r.gradient(i).p[0], weight * (std::cos(40) + 20 * std::sin(40) - std::exp(-2)) / 401, 1e-7);
      EXPECT_NEAR(r.gradient(i).y0[2], weight * std::exp(-2), 1e-7);
    }
    if (middle == 0) {
      EXPECT_TRUE(same_bits(&drifting.reverse({ivps[0]}, 5000).gradient(0), &r.gradient(0)));
    }
  }
}

TYPED_TEST(Gradient, BitsDependNeitherOnNeighboursNorOnTheRoomForCheckpoints) {
  std::vector<Ivp> ivps(heavy(70, 5));
  for (std::size_t i = 0; i < ivps.size(); ++i)
    ivps[i] = {0, 0.3 + 0.02 * i, {0.1 + 0.01 * i, 0, 0.5}, {9.8, 0.1725, 0.1 + 0.01 * i}};
  const Case bouncing{.model = Model::ball, .middle = 0.1, .floor = 0};
  const auto together = bouncing.reverse(ivps);
  ASSERT_TRUE(together.ok()) << together.summary();
  for (const std::size_t bytes : {1, 5000}) {
    const std::vector few(ivps.begin(), ivps.begin() + 3);
    const auto r = bouncing.reverse(few, bytes, 1);
    ASSERT_TRUE(r.ok()) << r.summary();
    for (std::size_t i = 0; i < few.size(); ++i) {
      EXPECT_TRUE(same_bits(&r.gradient(i), &together.gradient(i))) << i;
      EXPECT_EQ(r.stats(i).accepted, together.stats(i).accepted);
    }
  }
}

TYPED_TEST(Gradient, AFailureOrACoincidenceGetsAStatusAndLeavesTheOthers) {
  const Ivp good{-0.1, 2.1, {1, 0, 0.5}, {2, 0.9, 0.5}};
  const Case infusion{Model::infusion};
  const auto r = infusion.reverse({good,
                                   {0, 2, {NAN, 0, 0}, {2, 0.9, 0.5}},
                                   {0, 2, {1, 0, 0}, {NAN, 0.9, 0.5}},
                                   {0, 2, {1, 0, 0}, {2, 0.5, 0.5}}});
  EXPECT_EQ(r.status(1), of::Status::invalid_input);
  EXPECT_EQ(r.status(2), of::Status::non_finite);
  EXPECT_EQ(r.status(3), of::Status::no_gradient);
  EXPECT_TRUE(mentions(r.summary(), "may coincide"));
  for (const std::size_t i : {1, 2, 3}) EXPECT_TRUE(std::isnan(r.gradient(i).p[0] + r.gradient(i).y0[0]));
  EXPECT_TRUE(same_bits(&r.gradient(0), &infusion.reverse({good}).gradient(0)));
}

/// The one table that a right-hand side reads, or all but the plane.
enum class Reads : std::uint8_t { all, rates, sources, two_sources, kinked_rates, plane, weights };

/// y0' = -y0 rate(t) + source(member p0, y0), with weights from an array. p1 takes a second round.
struct Tabulated {
  of::TableView<double, 2> rates;
  of::TableBankView<double, 1> sources;
  of::ArrayView<double> weights;
  bool plain;
  Reads reads = Reads::all;
  of::Table2dView<double, 1> plane = {};

  template <class Time, class Y, class P, class Out>
  ODEFUSE_DETAIL_NOINLINE void operator()(const Time& t, const Y& y, const P& p, Out& dy) const {
    using X = of::Number<Out>;
    if (reads == Reads::all) {
      const auto rate = rates(t);
      dy[0] = weights(p[0]) * sources(p[0], y[0])[0] - rate[0] * y[0];
      dy[1] = (plain ? X(weights(1)) : weights.at<X>(1)) * rate[1] * y[0] * y[0] + p[1] * of::cos(60 * t);
    } else if (reads == Reads::rates) {
      dy[0] = rates(t)[1] * of::cos(60 * t);
    } else if (reads == Reads::sources) {
      dy[0] = 1 + sources(p[0], y[0])[0];
    } else if (reads == Reads::two_sources) {
      dy[0] = 1 + sources(p[0], y[0])[0] - sources(p[0] - 1, y[0])[0];
    } else if (reads == Reads::kinked_rates) {
      dy[0] = of::max(rates(t)[0] + t - 1.9, X(0));
    } else if (reads == Reads::plane) {
      dy[0] = 1 + plane(p[0], y[0])[0];
    } else {
      dy[0] = weights.at<X>(1) * of::cos(60 * t);
    }
  }
};

struct Data {
  std::vector<of::Vec<double, 2>> rates;
  std::vector<double> source = {1, 0.8, 0.7, 0.2, 0.1};
  std::vector<double> weights = {1, 2};
  bool plain = false;

  Data() {
    for (int i = 0; i <= 20; ++i) rates.push_back({1 + 0.01 * i, 2});
  }

  /// Calls `body(f, rates, sources, weights)`.
  auto with_tables(auto body) const {
    std::vector<double> times;
    for (int i = 0; i <= 20; ++i) times.push_back(0.1 * i);
    const of::Table<double, 2> table(times, rates, of::Interpolation::cubic);
    const std::vector<double> levels = {0, 0.5, 1, 1.5, 2};
    const of::TableBank<double, 1> bank(
        {of::Table<double, 1>(levels, source, of::Interpolation::cubic),
         of::Table<double, 1>(levels, std::vector{0.5, 0.4, 0.2, 0.1, 0.05}, of::Interpolation::cubic)});
    const of::Array<double> array(weights);
    return body(Tabulated{table.view(backend()), bank.view(backend()), array.view(backend()), plain}, table,
                bank, array);
  }
};

TYPED_TEST(Gradient, ByEntriesAgreesWithDifferencesAndDoesNotDependOnOrder) {
  std::vector<of::Ivp<double, 2, 2>> ivps(heavy(40, 4));
  for (std::size_t i = 0; i < ivps.size(); ++i) ivps[i] = {0, 2, {0.1 + 0.04 * i, 0}, {i % 2, 1e-9}};
  const auto solver = of::switch_at(of::Rodas5P{}, 0.75, of::Tsit5{});
  const auto gradient = [&](int threads, bool plain = false) {
    const std::vector<of::Vec<double, 2>> cotangents(ivps.size(), {1, 2});
    Data data;
    data.plain = plain;
    return data.with_tables([&](const auto& f, const auto& table, const auto& bank, const auto& array) {
      const auto r = of::ensemble_gradient(f, ivps, solver, cotangents, tight,
                                           of::by_entries(table, bank, array), backend(threads));
      return std::tuple(r.gradient(table), r.gradient(bank), r.gradient(array));
    });
  };
  const auto difference = [&](auto entry) {
    double sum = 0;
    for (const double step : {1e-4, -1e-4}) {
      Data data;
      entry(data) += step;
      const auto r = data.with_tables([&](const auto& f, const auto&... /*owners*/) {
        return of::ensemble_solve(f, ivps, of::Tsit5{}, of::Adaptive{1e-11, 1e-12},
                                  of::land_on(of::TableRows::all), backend());
      });
      for (const auto& y : r.values()) sum += (y[0] + 2 * y[1]) / (2 * step);
    }
    return sum;
  };
  const auto [rates, sources, weights] = gradient(2);
  const auto expect = [&](double actual, auto entry) {
    EXPECT_NEAR(actual, difference(entry), 1e-5 * ivps.size());
  };
  for (const int row : {0, 4, 13}) {
    expect(rates[row][0], [&](Data& data) -> double& { return data.rates[row][0]; });
    expect(rates[row][1], [&](Data& data) -> double& { return data.rates[row][1]; });
  }
  expect(sources[0][1][0], [](Data& data) -> double& { return data.source[1]; });
  expect(weights[1], [](Data& data) -> double& { return data.weights[1]; });

  std::reverse(ivps.begin(), ivps.end());
  EXPECT_TRUE(gradient(1) == std::tuple(rates, sources, weights));
  EXPECT_TRUE(mentions(refusal([&] { return gradient(1, true); }),
                       "argument 2 of by_entries, counted from 0, at plain"));
}

/// The entries are 0, so the solution is linear in time and one step would do for it.
TYPED_TEST(Gradient, ByEntriesIsResolvedWhereTheyLeaveTheSolutionSmooth) {
  const std::vector<of::Ivp<double, 2, 2>> ivps = {{0, 2, {0, 0}, {1, 0}}};
  const std::vector<of::Vec<double, 2>> cotangents = {{1, 0}};
  const std::vector grid = {0.0, 0.5, 1.0, 1.5, 2.0};
  constexpr auto linear = of::Interpolation::linear;
  const of::Table<double, 2> rates(grid, std::vector<of::Vec<double, 2>>(5), linear);
  const of::Table<double, 1> source(grid, std::vector(5, 0.0), linear);
  const of::TableBank<double, 1> sources({source, source});
  const of::Table2d<double, 1> plane(std::vector{0.0, 1.0}, grid, std::vector(10, 0.0), linear);
  const of::Array<double> weights(std::vector{0.0, 0.0, std::numeric_limits<double>::max()});
  for (const double cutoff : {-1.0, never}) {
    const auto by = [&](Reads reads, const auto& owner, const of::Adaptive& steps = tight) {
      const Tabulated f{rates.view(backend()), sources.view(backend()), weights.view(backend()), false, reads,
                        plane.view(backend())};
      return of::ensemble_gradient(f, ivps, of::switch_at(of::Rodas5P{}, cutoff, of::Tsit5{}), cotangents,
                                   steps, of::by_entries(owner), backend(1))
          .gradient(owner);
    };
    const auto by_rates = by(Reads::rates, rates);
    const auto by_sources = by(Reads::sources, sources);
    const auto by_two_sources = by(Reads::two_sources, sources);
    const auto by_plane = by(Reads::plane, plane);
    for (const int row : {1, 2, 3}) {
      // The integrals of a hat function, times the cosine or alone.
      EXPECT_NEAR(by_rates[row][1], 0.5 * std::cos(30 * row) * std::pow(std::sin(15) / 15, 2), 1e-6);
      EXPECT_NEAR(by_sources[1][row][0], 0.5, 1e-3);
      EXPECT_NEAR(by_two_sources[0][row][0], -0.5, 1e-3);
      EXPECT_NEAR(by_plane[5 + row][0], 0.5, 1e-3);
    }
    EXPECT_NEAR(by(Reads::weights, weights)[1], std::sin(120) / 60, 1e-6);
    // Up to the kink the derivative is exactly 0, and atol gives it no room.
    EXPECT_NEAR(by(Reads::kinked_rates, rates, {1e-8, 1e-22})[4][0], 0.09, 1e-6);
  }
}

}  // namespace gradient_test
}  // namespace THIS_NAMESPACE
