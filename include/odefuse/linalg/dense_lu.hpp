// LU factorisation with partial pivoting. Each lane pivots by itself.
#pragma once

#include "odefuse/core/arena.hpp"
#include "odefuse/core/math.hpp"

namespace odefuse::detail {

/// Up to this many states, the dense factorisation is unrolled and no sparse one is tried.
inline constexpr int max_tiny_matrix = 4;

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
  /// `stays(k, its magnitude)`.
  template <class Stays>
  ODEFUSE_DETAIL_INLINE void factor(Stays stays) {
    exchanged_ = false;
    range(0, [&](int k) {
      V largest = abs(at(k, k));
      const auto free = !stays(k, largest);
      V row = T(k);
      range(k + 1, [&](int r) {
        const auto better = free && abs(at(r, k)) > largest;
        assign_where(better, largest, abs(at(r, k)));
        assign_where(better, row, T(r));
      });
      pivot_row_[k] = row;
      exchanged_ = exchanged_ || any(row != T(k));
      each_exchange(k, [&](const auto& lanes, int r) {
        range(k, [&](int c) { exchange(lanes, at(k, c), at(r, c)); });
      });
      const V inverse = at(k, k) = 1 / at(k, k);
      range(k + 1, [&](int r) {
        const V multiplier = at(r, k) *= inverse;
        if (!tiny_matrix && !any(multiplier != 0)) return;
        range(k + 1, [&](int c) { at(r, c) -= multiplier * at(k, c); });
      });
    });
  }

  ODEFUSE_DETAIL_INLINE const V& inverse_pivot(int k) const { return a_[k * N + k]; }

  /// Of the factorised matrix times `scale`.
  ODEFUSE_DETAIL_INLINE V determinant_sign(const V& scale) const {
    V sign = 1;
    range(0, [&](int k) {
      assign_where(inverse_pivot(k) * scale < 0, sign, -sign);
      assign_where(pivot_row_[k] != T(k), sign, -sign);
    });
    return sign;
  }

  /// Each of the `parts` of `x` is a right-hand side.
  template <class S, int Count>
  ODEFUSE_DETAIL_INLINE void solve(Vec<S, N>& x, DualParts<Count> parts) const {
    range(0, [&](int k) {
      each_exchange(k, [&](const auto& lanes, int r) {
        parts.each([&](int d) { exchange(lanes, dual_part(x[k], d), dual_part(x[r], d)); });
      });
      const S known = x[k];
      range(k + 1, [&](int r) {
        const V entry = a_[r * N + k];
        parts.each([&](int d) { dual_part(x[r], d) -= entry * dual_part(known, d); });
      });
    });
    range(0, [&](int reversed) {
      const int k = N - 1 - reversed;
      S sum = x[k];
      range(k + 1, [&](int c) {
        parts.each([&](int d) { dual_part(sum, d) -= a_[k * N + c] * dual_part(x[c], d); });
      });
      parts.each([&](int d) { dual_part(x[k], d) = dual_part(sum, d) * a_[k * N + k]; });
    });
  }

 private:
  ODEFUSE_DETAIL_INLINE V& at(int row, int column) { return a_[row * N + column]; }

  template <class Body>
  ODEFUSE_DETAIL_INLINE static void range(int first, Body body) {
    if constexpr (tiny_matrix) {
      each<N>([&](int i) {
        if (i >= first) body(i);
      });
    } else {
      for (int i = first; i < N; ++i) body(i);
    }
  }

  /// Calls `body(lanes, r)` for the lanes that exchange row `k` with row `r`.
  template <class Body>
  ODEFUSE_DETAIL_INLINE void each_exchange(int k, Body body) const {
    if (!exchanged_ || (!tiny_matrix && !any(pivot_row_[k] != T(k)))) return;
    range(k + 1, [&](int r) {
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
  Pivots pivot_row_;
  bool exchanged_ = false;  ///< in any lane; most stiff matrices need no exchange
};

}  // namespace odefuse::detail
