// Blocked LU factorisation with partial pivoting. Each lane pivots by itself.
#pragma once

#include "odefuse/core/arena.hpp"
#include "odefuse/core/math.hpp"

namespace odefuse::detail {

/// Up to this many states, the dense factorisation is unrolled and no sparse one is tried.
inline constexpr int max_tiny_matrix = 4;

/// With scaled pivoting, a row must be this many times as good to replace the diagonal, as exchanges are
/// slow.
inline constexpr int diagonal_preference = 8;

// Where GCC 15 does not inline the body of a `range`, it warns of indices that no caller passes.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Warray-bounds"

template <class V, int N, int Stride>
class DenseLu {
  using T = RealOf<V>;
  static constexpr bool tiny_matrix = N <= max_tiny_matrix;
  using Entries = Buffer<V, N * N, tiny_matrix, Stride>;
  using Pivots = Buffer<V, N, tiny_matrix, Stride>;

 public:
  static constexpr std::size_t arena_bytes = Entries::arena_bytes + Pivots::arena_bytes;

  ODEFUSE_DETAIL_INLINE explicit DenseLu(Arena<Stride>& arena) : a_(arena), pivot_row_(arena) {}

  /// The matrix, by rows. `factor` overwrites it.
  ODEFUSE_DETAIL_INLINE Entries& entries() { return a_; }

  ODEFUSE_DETAIL_INLINE void clear() {
    each<N * N, N * N>([&](int entry) { a_[entry] = 0; });
    each<N>([&](int k) { pivot_row_[k] = 0; });
  }

  /// A singular matrix gives solutions that are not finite. Diagonal entry `k` stays the pivot where
  /// `stays(k, its magnitude)`. Where the rows have different units, give the `sizes` of the unknowns. A
  /// candidate is then measured by the largest term |a[r][c]| sizes[c] that its row had at first.
  template <class Stays, class Sizes = Nothing>
  ODEFUSE_DETAIL_INLINE void factor(Stays stays, [[maybe_unused]] const Sizes& sizes = {}) {
    constexpr bool scaled = !std::is_same_v<Sizes, Nothing>;
    exchanged_ = false;
    if constexpr (scaled) {
      range(0, N, [&](int r) {
        V largest = 0;
        range(0, N, [&](int c) { largest = max(largest, abs(at(r, c)) * sizes[c]); });
        pivot_row_[r] = 1 / (largest + T(tiny<T>));
      });
    }
    constexpr int last = (N - 1) / panel * panel;
    if constexpr (last > 0) {
      for (int first = 0; first < last; first += panel) {
        factor_panel<scaled>(first, first + panel, stays);
        update_beside_panel(first);
      }
    }
    factor_panel<scaled>(last, N, stays);
  }

  /// Takes the factors that are in the arena as its own.
  ODEFUSE_DETAIL_INLINE void resume() { exchanged_ = true; }

  ODEFUSE_DETAIL_INLINE const V& inverse_pivot(int k) const { return a_[k * N + k]; }

  /// Of the factorised matrix times `scale`.
  ODEFUSE_DETAIL_INLINE V determinant_sign(const V& scale) const {
    V sign = 1;
    range(0, N, [&](int k) {
      assign_where(inverse_pivot(k) * scale < 0, sign, -sign);
      assign_where(pivot_row_[k] != T(k), sign, -sign);
    });
    return sign;
  }

  /// Each of the `parts` of `x` is a right-hand side.
  template <class S, int Count>
  ODEFUSE_DETAIL_INLINE void solve(Vec<S, N>& x, DualParts<Count> parts) const {
    range(0, N, [&](int k) {
      each_exchange(k, [&](const auto& lanes, int r) {
        parts.each([&](int d) { exchange(lanes, dual_part(x[k], d), dual_part(x[r], d)); });
      });
    });
    constexpr int together = tiny_matrix || Count > 1 ? 1 : rows_in_a_solve;
    const auto in_blocks = [&](auto body) {
      range(0, N / together, [&](int block) { body(Int<together>{}, block * together); });
      if constexpr (N % together > 0) body(Int<N % together>{}, N - N % together);
    };
    in_blocks([&](auto rows, int done) { substitute<decltype(rows)::value, false>(x, parts, done); });
    in_blocks([&](auto rows, int done) { substitute<decltype(rows)::value, true>(x, parts, done); });
  }

  ODEFUSE_DETAIL_INLINE void solve_transposed(Vec<V, N>& x) const {
    range(0, N, [&](int r) {
      const V known = x[r] *= inverse_pivot(r);
      range(r + 1, N, [&](int c) { x[c] -= a_[r * N + c] * known; });
    });
    range(0, N, [&](int back) {
      const V known = x[N - 1 - back];
      range(0, N - 1 - back, [&](int c) { x[c] -= a_[(N - 1 - back) * N + c] * known; });
    });
    range(0, N, [&](int back) {
      each_exchange(N - 1 - back, [&](const auto& lanes, int r) { exchange(lanes, x[N - 1 - back], x[r]); });
    });
  }

 private:
  /// Columns are eliminated this many at a time, so that each pass over the rest does as many operations on
  /// an entry. Two rows of multipliers fit in 16 registers.
  static constexpr int panel = tiny_matrix ? N : lanes_of<V> > 1 ? 6 : 2;
  static constexpr int rows_in_a_solve = lanes_of<V> > 1 ? 4 : 2;  ///< whose sums hide each other's latency

  ODEFUSE_DETAIL_INLINE V& at(int row, int column) { return a_[row * N + column]; }

  template <class Body>
  ODEFUSE_DETAIL_INLINE static void range(int first, int end, Body body) {
    if constexpr (tiny_matrix) {
      each<N>([&](int i) {
        if (i >= first && i < end) body(i);
      });
    } else {
      for (int i = first; i < end; ++i) body(i);
    }
  }

  template <bool Scaled, class Stays>
  ODEFUSE_DETAIL_INLINE void factor_panel(int first, int end, Stays& stays) {
    range(first, end, [&](int k) {
      const auto size = [&](int r) { return Scaled ? abs(at(r, k)) * pivot_row_[r] : abs(at(r, k)); };
      V largest = Scaled ? T(diagonal_preference) * size(k) : size(k);
      const auto free = !stays(k, abs(at(k, k)));
      V row = T(k);
      range(k + 1, N, [&](int r) {
        const auto better = free && size(r) > largest;
        assign_where(better, largest, size(r));
        assign_where(better, row, T(r));
      });
      if constexpr (Scaled)
        range(k + 1, N, [&](int r) { assign_where(row == T(r), pivot_row_[r], pivot_row_[k]); });
      pivot_row_[k] = row;
      exchanged_ = exchanged_ || any(row != T(k));
      each_exchange(k, [&](const auto& lanes, int r) {
        range(0, N, [&](int c) { exchange(lanes, at(k, c), at(r, c)); });
      });
      const V inverse = at(k, k) = 1 / at(k, k);
      range(k + 1, N, [&](int r) {
        const V multiplier = at(r, k) *= inverse;
        range(k + 1, end, [&](int c) { at(r, c) -= multiplier * at(k, c); });
      });
    });
  }

  ODEFUSE_DETAIL_INLINE void update_beside_panel(int first) {
    static_for<panel - 1>(
        [&](auto j) { update_rows<1, decltype(j)::value + 1>(first + j.value + 1, first); });
    int r = first + panel;
    for (; r + 2 <= N; r += 2) update_rows<2, panel>(r, first);
    if (r < N) update_rows<1, panel>(r, first);
  }

  /// Takes multiples of `Terms` rows of the panel at `first` from `Rows` rows, to the right of that panel.
  template <int Rows, int Terms>
  ODEFUSE_DETAIL_INLINE void update_rows(int row, int first) {
    Vec<Vec<V, Terms>, Rows> multipliers;
    auto needed = no_lanes<V>();
    each<Rows>([&](int r) {
      each<Terms>([&](int k) {
        multipliers[r][k] = at(row + r, first + k);
        needed = needed || multipliers[r][k] != 0;
      });
    });
    if (!any(needed)) return;
    for (int c = first + panel; c < N; ++c) {
      Vec<V, Rows> sums;
      each<Rows>([&](int r) { sums[r] = at(row + r, c); });
      each<Terms>([&](int k) {
        const V above = at(first + k, c);
        each<Rows>([&](int r) { sums[r] -= multipliers[r][k] * above; });
      });
      each<Rows>([&](int r) { at(row + r, c) = sums[r]; });
    }
  }

  /// The next `Rows` components of a forward or back substitution, of which `done` are known.
  template <int Rows, bool Back, class S, int Count>
  ODEFUSE_DETAIL_INLINE void substitute(Vec<S, N>& x, DualParts<Count> parts, int done) const {
    const auto index = [&](int n) { return Back ? N - 1 - n : n; };
    Vec<Vec<V, Count>, Rows> sums;
    const auto subtract = [&](int r, int c) {
      const V entry = a_[index(done + r) * N + c];
      each<Count>([&](int d) { sums[r][d] -= entry * dual_part(x[c], parts.first + d); });
    };
    each<Rows>([&](int r) {
      each<Count>([&](int d) { sums[r][d] = dual_part(x[index(done + r)], parts.first + d); });
    });
    range(Back ? N - done : 0, Back ? N : done, [&](int c) { each<Rows>([&](int r) { subtract(r, c); }); });
    each<Rows>([&](int r) {
      const int k = index(done + r);
      each<Count>([&](int d) {
        dual_part(x[k], parts.first + d) = Back ? sums[r][d] * inverse_pivot(k) : sums[r][d];
      });
      each<Rows>([&](int later) {
        if (later > r) subtract(later, k);
      });
    });
  }

  /// Calls `body(lanes, r)` for the lanes that exchange row `k` with row `r`.
  template <class Body>
  ODEFUSE_DETAIL_INLINE void each_exchange(int k, Body body) const {
    if (!exchanged_ || (!tiny_matrix && !any(pivot_row_[k] != T(k)))) return;
    range(k + 1, N, [&](int r) {
      const auto lanes = pivot_row_[k] == T(r);
      if (tiny_matrix || any(lanes)) body(lanes, r);
    });
  }

  ODEFUSE_DETAIL_INLINE static void exchange(const MaskOf<V>& lanes, V& a, V& b) {
    const V old = a;
    assign_where(lanes, a, b);
    assign_where(lanes, b, old);
  }

  Entries a_;
  Pivots pivot_row_;        ///< until its turn, each row's scale factor
  bool exchanged_ = false;  ///< in any lane; most stiff matrices need no exchange
};

#pragma GCC diagnostic pop

}  // namespace odefuse::detail
