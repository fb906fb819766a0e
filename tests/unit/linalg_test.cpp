// The dense and the sparse LU against Eigen's.
#include <Eigen/LU>
#include <random>

#include "odefuse/odefuse.hpp"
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

  // With scaled pivoting, powers of two in the rows and in the unknowns change no bit.
  const auto solve_in_units = [&](int exponent) {
    const auto unit = [&](int r) { return std::ldexp(1.0, exponent * (r * r % 7 - 3)); };
    auto x = systems.x;
    for (int r = 0; r < N; ++r) x[r] *= unit(r);
    of::Vec<V, N> sizes;
    for (int c = 0; c < N; ++c) sizes[c] = unit(c + 1);
    for (int i = 0; i < N * N; ++i)
      lu.entries()[i] = systems.entry(i / N, i % N) * unit(i / N) / sizes[i % N];
    lu.factor([](int /*k*/, const V& /*pivot*/) { return no_lanes<V>(); }, sizes);
    lu.solve(x, DualParts<1>{0});
    for (int c = 0; c < N; ++c) x[c] /= sizes[c];
    return lane_of(x, 1);
  };
  EXPECT_NEAR(solve_in_units(0)[1], systems.solutions[1](1), 1e-11 * systems.solutions[1].norm());
  EXPECT_EQ(solve_in_units(20), solve_in_units(0));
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

constexpr int sparse_size = 70;

void check_sparse(const Pattern<sparse_size>& pattern) {
  constexpr int n = sparse_size;
  const LuLists lists(pattern);
  ASSERT_FALSE(lists.ops.empty());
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

  auto z = systems.x;
  layout.substitute_transposed(entries, z);
  for (int c = 0; c < n; ++c) {
    V product = 0;
    for (int r = 0; r < n; ++r) product += systems.entry(r, c) * z[r];
    EXPECT_FALSE(any(!(abs(product - systems.x[c]) < 1e-12))) << "column " << c;
  }
}

TEST(SparseLu, AgreesWithEigenOnRandomPatterns) {
  constexpr int n = sparse_size;
  std::mt19937 random(1);
  for (int round = 0; round < 5; ++round) {
    Pattern<n> pattern;
    for (int entry = 0; entry < 2 * n; ++entry) pattern.row[random() % n].add(static_cast<int>(random() % n));
    check_sparse(pattern);
  }
}

TEST(SparseLu, AgreesWithEigenOnChainsThatBranchAndJoin) {
  for (const int length : {1, 2, 9, sparse_size}) {
    Pattern<sparse_size> pattern;
    for (int i = 1; i < sparse_size; ++i) {
      const int parent = i % length == 0 ? i / 2 : i - 1;
      pattern.row[i].add(parent);
      pattern.row[parent].add(i);
    }
    check_sparse(pattern);
  }
}

}  // namespace linalg_test
