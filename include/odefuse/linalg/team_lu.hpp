// The LU factorisations of a team. Each function expects the members to have met since they last touched the
// matrix.
#pragma once

#include "odefuse/core/team_lists.hpp"
#include "odefuse/linalg/dense_lu.hpp"
#include "odefuse/linalg/sparse_lu.hpp"

namespace odefuse::detail {

/// An item of a row: x[target] = (x[target] - a[entry] x[known]) a[pivot], without the parts that are `none`.
struct alignas(16) LuStep {
  static constexpr int none = ListedShape::no_pivot;
  static constexpr int rows_together = 8;  ///< in a group

  int target = none;
  int pivot = none;
  int entry = none;
  int known = none;
};

/// Where it `Factorises`, a is x itself, and an entry that is its own pivot is inverted.
template <class Team, bool Factorises, class V, class S, int Count>
ODEFUSE_DETAIL_INLINE void run_lu_rows(const int* heads, const int* steps, const V* a, S* x,
                                       DualParts<Count> parts) {
  const auto read = [steps](int n) { return read_listed(reinterpret_cast<const LuStep*>(steps) + n); };
  const auto take = [&](const LuStep& step) {
    const V factor = step.entry == LuStep::none ? 0 : a[step.entry];
    const V scale = step.pivot == LuStep::none ? 1 : a[step.pivot];
    Vec<V, Count> sums;
    each<Count>([&](int k) {
      const V own = step.target == LuStep::none ? 0 : dual_part(x[step.target], parts.first + k);
      sums[k] = own - factor * (step.entry == LuStep::none ? 0 : dual_part(x[step.known], parts.first + k));
    });
    if (step.target == LuStep::none) return;
    each<Count>([&](int k) {
      dual_part(x[step.target], parts.first + k) =
          Factorises && step.pivot == step.target ? 1 / sums[k] : sums[k] * scale;
    });
  };
  const auto* const first = reinterpret_cast<const GroupHead*>(heads);
  each_group(read_listed(first), first + 1,
             [&](const GroupHead& head) { take_rows<Team, LuStep::rows_together>(head, read, take); });
}

/// It has the functions of `ListedPlan`. A member walks the rows and columns that it owns.
///
/// Its `sums` are rows of `LuStep`s. The heads up to `upper_end` solve, those up to `factor_end` factorise,
/// and those up to `transposed_end` solve with the transpose. The steps follow.
template <int N, class Members>
struct TeamListedPlan : ListedPlan {
  using Team = Members;
  static constexpr int tangents = 1;

  TeamPlace entries = {};

  template <int Which, class Body>
  ODEFUSE_DETAIL_INLINE void walk(Body body) const {
    if constexpr (Which == LuPhase::entries) {
      ListedPlan::walk<Which>([&](LuInstruction op) {
        if (owns<Team>(op.first)) body(op);
      });
    } else {
      each_own<Spread<int, N, Team>>([&](int i) {
        LuInstruction op = ops[shape.start[Which] + i];
        op.first = i;
        body(op);
      });
    }
  }

  template <class V>
  ODEFUSE_DETAIL_INLINE void eliminate(Strided<V, 1> a) const {
    Team::meet();
    run_lu_rows<Team, true>(sums + shape.upper_end, steps(), a.first, a.first, DualParts<1>{0});
  }

  template <class V, class S, int Count>
  ODEFUSE_DETAIL_INLINE void substitute(Strided<V, 1> a, Spread<S, N, Team>& x,
                                        DualParts<Count> parts) const {
    solve(0, a, x, parts);
  }

  template <class V>
  ODEFUSE_DETAIL_INLINE void substitute_transposed(Strided<V, 1> a, Spread<V, N, Team>& x) const {
    solve(shape.factor_end, a, x, DualParts<1>{0});
  }

 private:
  ODEFUSE_DETAIL_INLINE const int* steps() const { return sums + shape.transposed_end; }

  template <class V, class S, int Count>
  ODEFUSE_DETAIL_INLINE void solve(int first, Strided<V, 1> a, Spread<S, N, Team>& x,
                                   DualParts<Count> parts) const {
    change_together(x, [&](Vec<S, N>& all) {
      call_noinline_if<(Count > 1)>([heads = sums + first, items = steps(), a, &all, parts] {
        run_lu_rows<Team, false>(heads, items, a.first, all.data(), parts);
      });
    });
  }
};

/// It has the functions of `DenseLu`, and the same factors. The members share out the columns to factorise,
/// and the rows to solve.
template <class V, int N, class Team>
class TeamDenseLu {
  using Entries = Buffer<V, N * N, false, 1>;
  using Pivots = Buffer<V, N, false, 1>;

 public:
  static constexpr std::size_t arena_bytes = Entries::arena_bytes + Pivots::arena_bytes;

  ODEFUSE_DETAIL_INLINE explicit TeamDenseLu(Arena<1>& arena) : a_(arena), pivot_row_(arena) {}

  ODEFUSE_DETAIL_INLINE Entries& entries() { return a_; }
  ODEFUSE_DETAIL_INLINE void resume() { exchanged_ = true; }
  ODEFUSE_DETAIL_INLINE const V& inverse_pivot(int k) const { return a_[k * N + k]; }

  template <class Stays, class Sizes = Nothing>
  ODEFUSE_DETAIL_INLINE void factor(Stays stays, [[maybe_unused]] const Sizes& sizes = {}) {
    constexpr bool scaled = !std::is_same_v<Sizes, Nothing>;
    exchanged_ = false;
    if constexpr (scaled) find_scale_factors(&a_[0], whole(sizes, 1).data(), &pivot_row_[0]);
    ODEFUSE_DETAIL_ROLLED
    for (int k = 0; k < N; ++k)
      exchanged_ = eliminate<scaled>(&a_[0], &pivot_row_[0], k, stays(k, abs(a_[k * N + k]))) || exchanged_;
  }

  ODEFUSE_DETAIL_INLINE V determinant_sign(const V& scale) const {
    V flips = 0;
    each_shared<Team>(
        0, N, [&](int k) { count_where((inverse_pivot(k) * scale < 0) != (pivot_row_[k] != V(k)), flips); });
    team_sum<Team>(flips);
    return static_cast<int>(flips) % 2 == 0 ? 1 : -1;
  }

  template <class S, int Count>
  ODEFUSE_DETAIL_INLINE void solve(Spread<S, N, Team>& x, DualParts<Count> parts) const {
    if (exchanged_) change_whole(x, [&](Vec<S, N>& all) { exchange(&pivot_row_[0], all.data(), parts); });
    x = substitute(&a_[0], x, parts);
  }

  ODEFUSE_DETAIL_INLINE void solve_transposed(Spread<V, N, Team>& x) const {
    change_together(x, [&](Vec<V, N>& all) { substitute_transposed(&a_[0], &pivot_row_[0], all.data()); });
  }

 private:
  /// Entries that are loaded together, before a store or a barrier that would hold the next load back.
  static constexpr int batch = 4;

  ODEFUSE_DETAIL_NOINLINE static void find_scale_factors(const V* a, const V* sizes, V* factors) {
    Team::meet();
    each_shared<Team>(0, N, [&](int r) {
      V largest = 0;
      for (int c = 0; c < N; ++c) largest = max(largest, abs(a[r * N + c]) * sizes[c]);
      factors[r] = 1 / (largest + V(tiny<V>));
    });
    Team::meet();
  }

  /// Returns whether it has exchanged rows.
  template <bool Scaled>
  ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN static bool eliminate(V* a, V* pivot_row, int k,
                                                                       bool stays) {
    const auto size = [&](int r) { return Scaled ? abs(a[r * N + k]) * pivot_row[r] : abs(a[r * N + k]); };
    V largest = Scaled ? diagonal_preference * size(k) : size(k);
    V row = V(k);
    each_shared<Team>(k + 1, stays ? 0 : N, [&](int r) {
      assign_where(size(r) > largest, row, V(r));
      largest = max(largest, size(r));
    });
    const bool exchanges = Team::any(row != V(k));
    if (exchanges) {
      const V own = largest;
      team_max<Team>(largest);
      row = own == largest ? row : V(N);
      team_min<Team>(row);
      Team::meet();
      each_shared<Team>(0, N, [&](int c) { swap_values(a[k * N + c], a[static_cast<int>(row) * N + c]); });
      if (Scaled && leads<Team>()) pivot_row[static_cast<int>(row)] = pivot_row[k];
      Team::meet();
    }
    const V inverse = 1 / a[k * N + k];
    Team::meet();
    each_shared<Team>(k, N, [&](int r) { a[r * N + k] = r == k ? inverse : a[r * N + k] * inverse; });
    if (leads<Team>()) pivot_row[k] = row;
    Team::meet();
    each_shared<Team>(k + 1, N, [&](int c) {
      const V above = a[k * N + c];
      if (above == 0) return;
      ODEFUSE_DETAIL_ROLLED
      for (int first = k + 1; first < N; first += batch) {
        Vec<V, batch> column;
        each<batch>([&](int n) {
          const int r = min(first + n, N - 1);
          column[n] = a[r * N + c] - a[r * N + k] * above;
        });
        each<batch>([&](int n) { a[min(first + n, N - 1) * N + c] = column[n]; });
      }
    });
    Team::meet();
    return exchanges;
  }

  template <class S, int Count>
  ODEFUSE_DETAIL_NOINLINE static void exchange(const V* pivot_row, S* x, DualParts<Count> parts) {
    for (int k = 0; k < N; ++k) {
      const int row = static_cast<int>(pivot_row[k]);
      if (row != k) parts.each([&](int d) { swap_values(dual_part(x[k], d), dual_part(x[row], d)); });
    }
  }

  /// The components stay in registers, and each is shown to the other members once it is final.
  template <class S, int Count>
  ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN static Spread<S, N, Team> substitute(
      const V* a, Spread<S, N, Team> x, DualParts<Count> parts) {
    using Own = Spread<V, N, Team>;
    Vec<S, N>& shown = exchange_area<Vec<S, N>, Team>(1);
    Own scale;
    each_own<Own>([&](int r) { scale[r] = a[r * N + r]; });
    const auto sweep = [&](bool upper) {
      const auto column_at = [upper](int n) { return upper ? N - 1 - n : n; };
      Team::meet();
      ODEFUSE_DETAIL_ROLLED
      for (int first = 0; first < N; first += batch) {
        Vec<Own, batch> columns;
        each<batch>([&](int n) {
          each_own<Own>([&](int r) { columns[n][r] = a[r * N + column_at(min(first + n, N - 1))]; });
        });
        each<batch>([&](int n) {
          if (first + n >= N) return;
          const int k = column_at(first + n);
          each_own<Own>([&](int r) {
            parts.each([&](int d) {
              if (upper && r == k) dual_part(x[r], d) *= scale[r];
              if (r == k) dual_part(shown[k], d) = dual_part(x[r], d);
            });
          });
          Team::meet();
          parts.each([&](int d) {
            const V known = dual_part(shown[k], d);
            each_own<Own>([&](int r) {
              if (upper ? r < k : r > k) dual_part(x[r], d) -= columns[n][r] * known;
            });
          });
        });
      }
    };
    sweep(false);
    sweep(true);
    return x;
  }

  ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN static void substitute_transposed(const V* a,
                                                                                   const V* pivot_row, V* x) {
    using Vector = Spread<V, N, Team>;
    const auto subtract_row = [&](int k, bool of_upper) {
      Team::meet();
      const V known = of_upper ? x[k] * a[k * N + k] : x[k];
      each_own<Vector>([&](int c) {
        if (of_upper ? c > k : c < k) x[c] -= a[k * N + c] * known;
      });
    };
    for (int k = 0; k < N - 1; ++k) subtract_row(k, true);
    Team::meet();
    each_own<Vector>([&](int c) { x[c] *= a[c * N + c]; });
    for (int k = N - 1; k > 0; --k) subtract_row(k, false);
    Team::meet();
    for (int k = N - 1; leads<Team>() && k >= 0; --k) swap_values(x[k], x[static_cast<int>(pivot_row[k])]);
  }

  Entries a_;
  Pivots pivot_row_;
  bool exchanged_ = false;
};

}  // namespace odefuse::detail
