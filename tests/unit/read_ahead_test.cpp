// Tables that are read at t for all stages of a step at once. This needs an optimising compiler, and a system
// that is not small.
#include "odefuse/odefuse.hpp"
#include "tests/support/backends.hpp"

namespace read_ahead_test {

constexpr int states = 17;

/// Each table holds a polynomial or a power that its interpolation reproduces, on an uneven grid.
template <class T>
struct Data {
  static std::vector<T> grid() {
    std::vector<T> x;
    for (int i = 0; i <= 40; ++i) x.push_back(T(0.5 + 0.0025 * i * i));
    return x;
  }

  template <class Table>
  static Table table(auto row, of::Interpolation kind = of::Interpolation::cubic) {
    std::vector<decltype(row(T{}))> rows;
    for (const T x : grid()) rows.push_back(row(x));
    return {grid(), rows, kind};
  }

  using Plain = of::Table<T, 1>;
  using Power = of::Table<T, 1, of::Log::x | of::Log::values>;

  of::Table<T, 2> pair = table<of::Table<T, 2>>([](T x) { return of::Vec<T, 2>{x, x * x * x}; });
  Power inverse = table<Power>([](T x) { return 1 / x; }, of::Interpolation::linear);
  of::TableBank<T, 1> bank{
      {table<Plain>([](T x) { return 2 * x; }), table<Plain>([](T x) { return 3 * x * x; })}};
};

template <class T>
struct Equations {
  of::TableView<T, 2> pair;
  of::TableView<T, 1, of::Log::x | of::Log::values> inverse;
  of::TableBankView<T, 1> bank;
  bool branches;

  explicit Equations(const Data<T>& data, bool branching = false)
      : pair(data.pair.view(of::Cpu{})),
        inverse(data.inverse.view(of::Cpu{})),
        bank(data.bank.view(of::Cpu{})),
        branches(branching) {}

  void operator()(auto t, const auto& y, const auto& p, auto& dy) const {
    dy[0] = pair(t)[1];
    dy[1] = inverse(t)[0];
    dy[2] = bank(p[0], t)[0];
    dy[3] = bank(of::select(y[0] < p[1], 0, 1), t)[0];  // another member within a step
    dy[4] = -pair(y[4])[0] / 8;
    dy[5] = pair(t / 2 + 1)[0];
    dy[6] = pair.slope(t)[1];
    if (branches && y[4] > 0) dy[7] = pair(t)[0];
    dy[8] = 1;
    if (branches && (p[1] < 0 || of::abs(y[8] + 1 - t) > 1e-3))
      throw std::domain_error("no trajectory comes here");
  }
};

#if ODEFUSE_DETAIL_VECTOR_BYTES > 0 && defined(__OPTIMIZE__) && !ODEFUSE_TEST_SANITIZED

template <class S>
void expect_rows_of_each_time() {
  using V = of::detail::ValueOf<S>;
  using T = of::detail::RealOf<S>;
  const Data<T> data;
  const Equations f(data);
  of::Vec<V, 2> times{of::detail::from_lanes<V>([](int lane) { return 1 + T(lane) / 8; }), 4};
  const of::Vec<S, 2> p{1, 1};
  of::Vec<S, states> y{};
  const auto read_ahead = [&](const Equations<T>& g) {
    return of::detail::ReadAhead<V, 2>(g, !of::detail::no_lanes<V>(), V(1), y, p, [&] { return times; });
  };
  const auto ahead = read_ahead(f);
  ASSERT_TRUE(ahead.ready());
  EXPECT_FALSE(read_ahead(Equations(data, true)).ready());
  of::detail::set_lane(of::detail::dual_part(y[0], 0), 1, 2);
  for (int n = 0; n < 2; ++n) {
    of::Vec<S, states> dy;
    // It is given another t, so only what was read ahead can be right.
    EXPECT_EQ(of::detail::lane_bits(ahead.evaluate(f, n, V(3), y, p, dy)), 2U);
    for (int lane = 0; lane < of::detail::lanes_of<V>; ++lane) {
      const double t = of::detail::lane_of(times[n], lane);
      const of::Vec<double, 3> exact{t * t * t, 1 / t, 3 * t * t};
      for (int i = 0; i < 3; ++i)
        EXPECT_NEAR(of::detail::lane_of(of::detail::value_of(dy[i]), lane), exact[i],
                    100 * of::detail::epsilon<T> * exact[i]);
    }
  }
}

TEST(ReadAhead, ServesTheReadsAtTButNotALaneThatChangesItsMember) {
  expect_rows_of_each_time<of::detail::Pack<float, 1>>();
  expect_rows_of_each_time<of::Dual<of::detail::Pack<double, 1>, 1>>();
}

#endif

TEST(ReadAhead, SolvesAreRightAndDoNotDependOnNeighbours) {
  const Data<double> data;
  std::vector<of::Ivp<double, states, 2>> ivps;
  // The member changes where t^4 / 4 passes p1.
  const auto change = [](std::size_t i) { return 1.1 + 0.09 * i; };
  for (std::size_t i = 0; i < 20; ++i) {
    ivps.push_back({1, 3, {}, {i % 2, std::pow(change(i), 4) / 4}});
    ivps[i].y0[0] = 0.25;
    ivps[i].y0[4] = 2;
  }
  // Its lane stays idle while the others of its pack step.
  const of::Ivp<double, states, 2> empty{1, 1, {}, {0, -1}};
  for (const bool branches : {false, true}) {
    const auto solve = [&](const auto& some) {
      return of::ensemble_solve(Equations(data, branches), some,
                                of::switch_at(of::Kvaerno3{}, 1.5, of::Tsit5{}), tight,
                                of::land_on(of::TableRows::none));
    };
    const auto r = solve(ivps);
    ASSERT_TRUE(r.ok()) << r.summary();
    for (std::size_t i = 0; i < ivps.size(); ++i) {
      const double c = change(i);
      const of::Vec<double, 8> exact{
          20.25, std::log(3), i % 2 == 0 ? 8 : 26, c * c + 26 - c * c * c, 2 * std::exp(-0.25),
          4,     26,          branches ? 4 : 0};
      for (int n = 0; n < 8; ++n) EXPECT_TRUE(near(r.y_end(i)[n], exact[n], 1e-5)) << i << " " << n;
      EXPECT_TRUE(same_bits(&r.y_end(i), &solve(std::vector{empty, ivps[i]}).y_end(1))) << i;
    }
  }
}

}  // namespace read_ahead_test
