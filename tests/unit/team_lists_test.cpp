// A team's factorisations against Eigen's, and its programs against the functor.
#include <Eigen/LU>
#include <functional>
#include <random>

#include "odefuse/odefuse.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/emulated_team.hpp"

namespace team_lists_test {

using namespace of::detail;
using Team = EmulatedTeam;

constexpr int n = 30;
using State = Spread<double, n, Team>;

/// Runs `body` on a team that has exchange areas, and `slots` as its shared memory.
void run_team(std::vector<double> slots, const std::function<void()>& body) {
  of::Vec<double, n> areas[2];
  Team::run(slots.data(), [&] {
    if (leads<Team>())
      Team::memory() = {nullptr, {reinterpret_cast<char*>(&areas[0]), reinterpret_cast<char*>(&areas[1])}};
    Team::meet();
    body();
  });
}

/// Eigen does not vectorise long double. Its AVX-512 code would make GCC 12 warn.
struct Equations {
  Eigen::MatrixX<long double> matrix = Eigen::MatrixX<long double>::Zero(n, n);
  Eigen::VectorX<long double> given = Eigen::VectorX<long double>::LinSpaced(n, 1, 2);

  /// `solve(x, z)` is for the matrix and for its transpose.
  void expect_solved_by(const auto& solve) const {
    const Eigen::VectorX<long double> exact = matrix.partialPivLu().solve(given);
    const Eigen::VectorX<long double> transposed = matrix.transpose().partialPivLu().solve(given);
    run_team({}, [&] {
      State x{};
      each_own<State>([&](int i) { x[i] = static_cast<double>(given(i)); });
      State z = x;
      solve(x, z);
      each_own<State>([&](int i) {
        EXPECT_NEAR(x[i], exact(i), 1e-11 * exact.norm());
        EXPECT_NEAR(z[i], transposed(i), 1e-11 * transposed.norm());
      });
    });
  }
};

TEST(TeamLu, DensePivotsAroundAZeroDiagonal) {
  using Lu = TeamDenseLu<double, n, Team>;
  std::mt19937 random(1);
  Equations equations;
  std::vector<double> a(Lu::arena_bytes / sizeof(double));
  for (int entry = 0; entry < n * n; ++entry) {
    a[entry] = entry % (n + 1) == 0 ? 0 : std::uniform_real_distribution(-1.0, 1.0)(random);
    equations.matrix(entry / n, entry % n) = a[entry];
  }
  // Row 1 has the largest candidate for the first pivot only in units that make all its entries huge.
  equations.matrix(1, 0) = a[n] = 1e-13;
  for (const double unit : {1.0, 0x1p60}) {
    std::vector<double> factors = a;
    for (int c = 0; c < n; ++c) factors[n + c] *= unit;
    equations.expect_solved_by([&](State& x, State& z) {
      Arena<1> arena{reinterpret_cast<char*>(factors.data()), 0};
      Lu lu(arena);
      const auto stays = [](int /*k*/, double /*pivot*/) { return false; };
      State sizes;
      each_own<State>([&](int i) { sizes[i] = 1; });
      unit == 1 ? lu.factor(stays) : lu.factor(stays, sizes);
      if (owns<Team>(1)) x[1] *= unit;
      lu.solve(x, DualParts<1>{0});
      lu.solve_transposed(z);
      if (owns<Team>(1)) z[1] *= unit;
      EXPECT_EQ(lu.determinant_sign(1) > 0, equations.matrix.determinant() > 0);
    });
  }
}

TEST(TeamLu, SparseOnRandomPatternsWithADenseRow) {
  std::mt19937 random(1);
  for (int round = 0; round < 5; ++round) {
    Pattern<n> pattern;
    for (int i = 0; i < n; ++i) {
      pattern.row[round].add(i);
      pattern.row[random() % n].add(static_cast<int>(random() % n));
      pattern.row[i].add(static_cast<int>(random() % n));
    }
    const LuLists lists(pattern, Int<Team::size>{});
    const TeamListedPlan<n, Team> plan{plan_of(lists, in_place)};
    ASSERT_TRUE(plan.sparse());
    Equations equations;
    std::vector<double> a(plan.entry_count());
    for (const LuInstruction& op : lists.list(LuPhase::entries))
      equations.matrix(op.first, op.second) = a[op.entry] = std::uniform_real_distribution(-1.0, 1.0)(random);
    for (const LuInstruction& op : lists.list(LuPhase::diagonal))
      equations.matrix(op.first, op.first) = a[op.entry] += 4;
    equations.expect_solved_by([&](State& x, State& z) {
      const Strided<double, 1> entries{a.data()};
      EXPECT_TRUE(sparse_factor<n>(plan, entries, 4.0));
      plan.substitute(entries, x, DualParts<1>{0});
      plan.substitute_transposed(entries, z);
    });
  }
}

/// It has every kind of operation, a sum to split, and more operations than one window.
struct Tangle {
  of::TableView<double, 2> table;

  void operator()(auto t, const auto& y, const auto& p, auto& dy) const {
    of::Number<decltype(dy)> sum = 0;
    for (int i = 0; i < n; ++i) sum += y[i] * y[(7 * i) % n];
    const auto row = table(t);
    for (int i = 1; i < n; ++i) {
      const auto own = of::sin(y[i] + of::exp(p[0] * t + 0.1 * i)) / (sum + of::sqrt(p[0]));
      dy[i] = of::select(own < y[i - 1] - 1, own * row[i % 2], table(y[i])[1] - own);
    }
  }
};

TEST(TeamProgram, GivesTheFunctorsValuesAtForeseenTimesAndOthers) {
  const of::Table<double, 2> table(std::vector{0, 1, 3},
                                   std::vector<of::Vec<double, 2>>{{1, 2}, {3, 5}, {0, 4}},
                                   of::Interpolation::linear);
  const Tangle f{table.view(of::Cpu{})};
  KeptRecording<double, n, Team::size> kept(
      {.iterates = false, .mass_places = {}, .stiff = false, .team_size = Team::size, .stage_times = 2}, 0);
  const auto plan = kept.update<1>(f).plan<RecordedPlan<double, 1, TeamListedPlan<n, Team>>>({}, in_place);
  of::Vec<double, n> y;
  for (int i = 0; i < n; ++i) y[i] = 0.1 * (i * 11 % n);
  run_team(std::vector<double>(plan.values.slot_count), [&] {
    State own{};
    set_lane(own, 0, y);
    const auto expect = [&](const State& dy, double t, double p) {
      of::Vec<double, n> exact{};
      f(t, y, of::Vec{p}, exact);
      each_own<State>([&](int i) { EXPECT_NEAR(dy[i], exact[i], 1e-13); });
    };
    const auto run_at = [&](double t, double p) {
      State dy{};
      run_program(plan.values, t, own, of::Vec{p}, dy);
      expect(dy, t, p);
    };
    constexpr of::Vec times{0.25, 2.0};
    const auto foresee = [&] {
      return Foresight<Team, double, double>(plan.values, true, times, of::Vec{0.5});
    };
    run_at(0.5, 0.25);
    const auto foreseen = foresee();
    for (int round = 0; round < 2; ++round) {
      for (const int number : {1, 0}) {
        State dy{};
        foreseen.evaluate(number, own, dy);
        expect(dy, times[number], 0.5);
      }
      run_at(0.25, 0.5);
    }
    run_at(0.25, 1);
    run_at(1.5, 1);
    foresee();
    run_at(1.5, 0.5);
  });
}

}  // namespace team_lists_test
