// Both factorisations against Eigen's, and the sparsity that tracing finds.
#include <Eigen/LU>
#include <random>

#include "odefuse/odefuse.hpp"
#include "problems/cosmology.hpp"
#include "problems/small.hpp"
#include "tests/support/backends.hpp"

namespace linalg_test {

using namespace of::detail;
using V = Pack<double, 1>;

// Eigen does not vectorise long double. Its AVX-512 code would make GCC 12 warn.
using Matrix = Eigen::MatrixX<long double>;
using Vector = Eigen::VectorX<long double>;

/// One random matrix and right-hand side for each lane, with the entries that `present` allows.
template <int N>
struct Systems {
  std::vector<Matrix> matrices;
  of::Vec<V, N> x{};
  std::vector<Vector> solutions;

  template <class Present>
  Systems(double diagonal, Present present) {
    std::mt19937 random(N);
    std::uniform_real_distribution<double> entry(-1, 1);
    for (int lane = 0; lane < V::lanes; ++lane) {
      Matrix a(N, N);
      Vector b(N);
      for (int r = 0; r < N; ++r) {
        x[r].set(lane, b(r) = entry(random));
        for (int c = 0; c < N; ++c) a(r, c) = r == c ? diagonal : present(r, c) ? entry(random) : 0;
      }
      solutions.emplace_back(a.partialPivLu().solve(b));
      matrices.push_back(a);
    }
  }

  V entry(int r, int c) const {
    V value{};
    for (int lane = 0; lane < V::lanes; ++lane) value.set(lane, matrices[lane](r, c));
    return value;
  }

  /// `solve(x, parts)` gets the right-hand side alone, and then two multiples of it as derivatives.
  template <class Solve>
  void expect_solved_by(Solve solve) const {
    auto plain = x;
    of::Vec<of::Dual<V, 2>, N> dual;
    for (int r = 0; r < N; ++r) dual[r] = {x[r], {2 * x[r], -x[r]}};
    solve(plain, DualParts<1>{0});
    solve(dual, DualParts<2>{1});
    for (int lane = 0; lane < V::lanes; ++lane) {
      const double tolerance = 1e-11 * solutions[lane].norm();
      for (int r = 0; r < N; ++r) {
        EXPECT_NEAR(plain[r].get(lane), solutions[lane](r), tolerance);
        EXPECT_EQ(dual[r].value.get(lane), x[r].get(lane));
        EXPECT_NEAR(dual[r].grad[0].get(lane) / 2, solutions[lane](r), tolerance);
        EXPECT_NEAR(-dual[r].grad[1].get(lane), solutions[lane](r), tolerance);
      }
    }
  }
};

template <int N>
void check_dense() {
  Systems<N> systems(0, [](int /*r*/, int /*c*/) { return true; });
  const Block block = allocate_block(DenseLu<V, N, 1>::arena_bytes);
  Arena<1> arena{block.get(), 0};
  DenseLu<V, N, 1> lu(arena);
  for (int i = 0; i < N * N; ++i) lu.entries()[i] = systems.entry(i / N, i % N);
  lu.factor([](int /*k*/, const V& /*pivot*/) { return no_lanes<V>(); });
  systems.expect_solved_by([&](auto& x, auto parts) { lu.solve(x, parts); });
}

TEST(DenseLu, EachLanePivotsAroundAZeroDiagonal) {
  check_dense<2>();
  check_dense<4>();
  check_dense<6>();
  check_dense<23>();
  check_dense<24>();
}

TEST(DenseLu, OnPlainNumbers) {
  constexpr int n = 23;
  const Systems<n> systems(0, [](int r, int c) { return (r + c) % 5 != 0; });
  const Block block = allocate_block(DenseLu<double, n, 1>::arena_bytes);
  Arena<1> arena{block.get(), 0};
  DenseLu<double, n, 1> lu(arena);
  for (int i = 0; i < n * n; ++i) lu.entries()[i] = systems.entry(i / n, i % n).get(0);
  lu.factor([](int /*k*/, double /*pivot*/) { return false; });
  auto x = lane_of(systems.x, 0);
  lu.solve(x, DualParts<1>{0});
  for (int r = 0; r < n; ++r) EXPECT_NEAR(x[r], systems.solutions[0](r), 1e-11 * systems.solutions[0].norm());
}

TEST(SparseLu, AgreesWithEigenOnRandomPatterns) {
  constexpr int n = 70;
  std::mt19937 random(1);
  for (int round = 0; round < 5; ++round) {
    Pattern<n> pattern;
    for (int entry = 0; entry < 2 * n; ++entry) pattern.row[random() % n].add(static_cast<int>(random() % n));
    const LuLists lists(pattern);
    const ListedPlan layout{lists.shape, lists.ops.data(), lists.sums.data()};
    Systems<n> systems(3, [&](int r, int c) { return pattern.row[r].has(c); });
    std::vector<V> a(layout.entry_count(), V(0));
    std::vector<IndexSet<n>> colours(n);
    layout.walk<LuPhase::diagonal>([&](LuInstruction op) { a[op.entry] = 3; });
    layout.walk<LuPhase::entries>([&](LuInstruction op) {
      a[op.entry] = systems.entry(op.first, op.second);
      EXPECT_FALSE(colours[op.first].has(op.kind)) << "two columns of one colour share a row";
      colours[op.first].add(op.kind);
    });
    const Strided<V, 1> entries{a.data()};
    EXPECT_FALSE(any(!sparse_factor<n>(layout, entries, V(3))));
    systems.expect_solved_by([&](auto& x, auto parts) { layout.substitute(entries, x, parts); });
  }
}

template <int N, int P>
LuLists recorded(const auto& f) {
  return *KeptRecording<double, N>({}, 0).template update<P>(f).lu;
}

int nonzeros(const SparseShape& shape) {
  return shape.start[LuPhase::entries + 1] - shape.start[LuPhase::entries];
}

TEST(Sparsity, OfTheBoltzmannSystem) {
  const LuLists lists = recorded<45, 1>(problems::boltzmann::Equations{});
  EXPECT_EQ(nonzeros(lists.shape), 151);
  EXPECT_LE(lists.shape.colours, 13);  // Its fullest row has 12 entries.
}

TEST(Sparsity, HubIsEliminatedLastSoNothingFillsIn) {
  const LuLists lists = recorded<30, 0>([](auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) {
    for (int i = 1; i < 30; ++i) dy[0] += dy[i] = y[0] * y[i];
  });
  EXPECT_EQ(lists.shape.entry_count, 30 + 2 * 29);
}

TEST(Sparsity, CoversEveryBranchOrIsDense) {
  const auto entries = [](auto f) { return nonzeros(recorded<20, 1>(f).shape); };
  EXPECT_EQ(entries([](auto t, const auto& y, const auto& p, auto& dy) {
              dy[0] = t < 1 ? y[1] : y[2];
              if (y[0] > 0 && p[0] > 0) dy[1] = y[3] < y[4] ? y[5] : of::select(y[6] > 0, y[7], y[8]);
              if (y[9] < 0) throw std::domain_error("negative");
            }),
            5);
  EXPECT_EQ(entries([](auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) {
              for (dy[0] = y[0]; dy[0] > 1;) dy[0] *= y[1];
            }),
            0);
  EXPECT_EQ(
      entries([](auto t, const auto& y, const auto& /*p*/, auto& dy) { dy[0] = y[static_cast<int>(t)]; }), 0);
}

struct Flagged {
  bool coupled = false;
  constexpr void operator()(auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) const {
    dy[0] = coupled ? y[1] + y[2] : y[0];
  }
};

TEST(Sparsity, OnlyConstantFunctorsWithoutMembersOrBranchesAreUnrolled) {
  static_assert(Unrollable<problems::Hires, 8, 1> && Unrollable<problems::Pollu, 20, 1>);
  static_assert(!Unrollable<Flagged, 20, 1>);
  const auto branching = [](auto t, const auto& y, const auto& /*p*/, auto& dy) {
    dy[0] = t < 1 ? y[1] : y[2];
  };
  static_assert(!Unrollable<std::remove_const_t<decltype(branching)>, 20, 1>);
  EXPECT_EQ(nonzeros(recorded<20, 1>(Flagged{true}).shape), 2);
}

TEST(Sparsity, LaneWhoseFixedPivotsKeepFailingGoesOverToPivoting) {
  // With y0' = a y0 - y1 and a = 1 / (gamma h), the first pivot is zero although the matrix is regular.
  const auto f = [](auto /*t*/, const auto& y, const auto& p, auto& dy) {
    dy[0] = p[0] * y[0] - 40 * y[1];
    dy[1] = 40 * y[0] - p[0] * y[1];
    for (int i = 2; i < 6; ++i) dy[i] = -y[i];
  };
  const double step = 0.125;
  const double a = 1 / (step * of::Rodas5P::Scheme::gamma);
  const std::vector<of::Ivp<double, 6, 1>> ivps = {{0, 1, {1, 0, 1, 1, 1, 1}, {a}},
                                                   {0, 1, {1, 0, 1, 1, 1, 1}, {39.9}}};
  const auto r = of::ensemble_solve(f, ivps, of::Rodas5P{}, of::Fixed{.step = step});
  const double omega = std::sqrt(1600 - a * a);
  EXPECT_EQ(r.stats(0).rejected, 3);
  EXPECT_EQ(r.stats(1).rejected, 0);
  EXPECT_NEAR(r.y(0, 0)[1], 40 * std::sin(omega) / omega, 0.2);
  EXPECT_NEAR(r.y(0, 0)[5], std::exp(-1.0), 1e-7);
  EXPECT_EQ(r.y(1, 0), of::solve(f, ivps[1], of::Rodas5P{}, of::Fixed{.step = step}).y(0));
}

}  // namespace linalg_test
