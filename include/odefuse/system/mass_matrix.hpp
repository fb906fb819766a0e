// The constant matrix M of M y' = f(t, y), in the forms that the steppers use.
//
// Some rows of M are independent. The others, the algebraic rows, are combinations of those: Q M = 0, so that
// Q f = 0 are the algebraic equations. The matrix R *reduces* a vector x: it puts Q x in the algebraic rows,
// and leaves the others. For a diagonal M it is the identity.
#pragma once

#include "odefuse/core/team.hpp"

namespace odefuse::detail {

/// An ODE.
struct IdentityMass {
  static constexpr bool identity = true;
  static constexpr bool diagonal_only = true;

  ODEFUSE_DETAIL_INLINE static int diagonal(int /*i*/) { return 1; }
  template <class State>
  ODEFUSE_DETAIL_INLINE static void multiply(State& /*x*/) {}
  template <class State>
  ODEFUSE_DETAIL_INLINE static void divide(State& /*x*/) {}
  template <class State>
  ODEFUSE_DETAIL_INLINE static void multiply_transposed(State& /*x*/) {}
  template <class State>
  ODEFUSE_DETAIL_INLINE static void divide_transposed(State& /*x*/) {}
  template <class State, class Term>
  ODEFUSE_DETAIL_INLINE static void add_product(State& sum, Term term) {
    each_own<State>([&](int i) { sum[i] += term(i); });
  }
};

/// `Numbers` is a `Vec` or a pointer.
template <class T, int N, class Numbers>
struct DiagonalMass {
  static constexpr bool identity = false;
  static constexpr bool diagonal_only = true;

  Numbers entries;
  Numbers inverses;  ///< 0 in an algebraic row
  int algebraic_count;
  T sign;  ///< of the determinant, unless that is 0

  ODEFUSE_DETAIL_INLINE T diagonal(int i) const { return entries[i]; }
  ODEFUSE_DETAIL_INLINE bool is_algebraic(int row) const { return entries[row] == 0; }

  /// x = M x
  template <class State>
  ODEFUSE_DETAIL_INLINE void multiply(State& x) const {
    each_own<State>([&](int i) { x[i] *= T(entries[i]); });
  }

  /// Replaces x by a solution of the independent rows of M s = x.
  template <class State>
  ODEFUSE_DETAIL_INLINE void divide(State& x) const {
    each_own<State>([&](int i) { x[i] *= T(inverses[i]); });
  }

  /// sum += M x, where x[i] = term(i).
  template <class State, class Term>
  ODEFUSE_DETAIL_INLINE void add_product(State& sum, Term term) const {
    each_own<State>([&](int i) { sum[i] += term(i) * T(entries[i]); });
  }

  /// Leaves Q x in the algebraic rows, and zeros in the others.
  template <class State>
  ODEFUSE_DETAIL_INLINE void keep_algebraic(State& x) const {
    each_own<State>([&](int i) { x[i] = is_algebraic(i) ? x[i] : Number<State>(T(0)); });
  }

  ODEFUSE_DETAIL_INLINE void multiply_transposed(auto& x) const { multiply(x); }
  ODEFUSE_DETAIL_INLINE void divide_transposed(auto& x) const { divide(x); }
  ODEFUSE_DETAIL_INLINE void keep_algebraic_transposed(auto& x) const { keep_algebraic(x); }
};

template <class T>
struct MassTerm {
  int row;
  int column;
  T value;
};

template <class T>
struct MassRow {
  T diagonal;
  T inverse_pivot;  ///< 0 in an algebraic row
  int column;       ///< of the pivot
};

/// It has the functions of `DiagonalMass`. host/mass_lists.hpp makes its lists.
template <class T, int N>
struct FullMass {
  static constexpr bool identity = false;
  static constexpr bool diagonal_only = false;

  /// The nonzeros of M by rows, the substitutions of `divide`, and then R by rows. In the last two a term
  /// stands for x[row] -= value x[column].
  const MassTerm<T>* terms;
  const MassRow<T>* rows;
  int entries_end;
  int substitutions_end;
  int reductions_end;
  int algebraic_count;
  T sign;

  ODEFUSE_DETAIL_INLINE T diagonal(int i) const { return rows[i].diagonal; }
  ODEFUSE_DETAIL_INLINE bool is_algebraic(int row) const { return rows[row].inverse_pivot == 0; }

  template <class Body>
  ODEFUSE_DETAIL_INLINE void each_entry(Body body) const {
    each_term(0, entries_end, body);
  }

  template <class Body>
  ODEFUSE_DETAIL_INLINE void each_reduction(Body body) const {
    each_term(substitutions_end, reductions_end, body);
  }

  /// The algebraic rows are made from the others. So Q M x stays 0 to the rounding of M x, which may be far
  /// below that of its terms.
  template <class State>
  ODEFUSE_DETAIL_INLINE void multiply(State& x) const {
    State product{};
    const auto& all = whole(x);
    each_entry([&](const MassTerm<T>& entry) {
      if (owns<TeamOf<State>>(entry.row) && !is_algebraic(entry.row))
        product[entry.row] += all[entry.column] * T(entry.value);
    });
    x = product;
    substitute(substitutions_end, reductions_end, -1, x);
  }

  template <class State>
  ODEFUSE_DETAIL_INLINE void divide(State& x) const {
    State reduced = x;
    substitute(entries_end, substitutions_end, 1, reduced);
    change_together(x, [&](auto& all) {
      each_own<State>([&](int i) { all[rows[i].column] = reduced[i] * T(rows[i].inverse_pivot); });
    });
  }

  template <class State, class Term>
  ODEFUSE_DETAIL_INLINE void add_product(State& sum, Term term) const {
    State x;
    each_own<State>([&](int i) { x[i] = term(i); });
    multiply(x);
    each_own<State>([&](int i) { sum[i] += x[i]; });
  }

  /// x = R x, in those `parts`.
  template <class State, class Parts>
  ODEFUSE_DETAIL_INLINE void reduce(State& x, Parts parts) const {
    if (substitutions_end == reductions_end) return;
    change_whole(x, [&](auto& all) {
      each_reduction([&](const MassTerm<T>& term) {
        parts.each(
            [&](int k) { dual_part(all[term.row], k) -= dual_part(all[term.column], k) * T(term.value); });
      });
    });
  }

  template <class State>
  ODEFUSE_DETAIL_INLINE void keep_algebraic(State& x) const {
    substitute(substitutions_end, reductions_end, 1, x);
    each_own<State>([&](int i) { x[i] = is_algebraic(i) ? x[i] : Number<State>(T(0)); });
  }

  /// x = (R M)^T x
  template <class State>
  ODEFUSE_DETAIL_INLINE void multiply_transposed(State& x) const {
    State product{};
    const auto& all = whole(x);
    each_entry([&](const MassTerm<T>& entry) {
      if (owns<TeamOf<State>>(entry.column) && !is_algebraic(entry.row))
        product[entry.column] += all[entry.row] * T(entry.value);
    });
    x = product;
  }

  template <class State>
  ODEFUSE_DETAIL_INLINE void divide_transposed(State& x) const {
    const State given = x;
    const auto& all = whole(given);
    each_own<State>([&](int i) { x[i] = all[rows[i].column] * T(rows[i].inverse_pivot); });
    substitute_transposed(entries_end, substitutions_end, 1, x);
  }

  /// x = R^T x, or the inverse of that with `power` -1.
  template <class State>
  ODEFUSE_DETAIL_INLINE void reduce_transposed(State& x, T power = 1) const {
    substitute_transposed(substitutions_end, reductions_end, power, x);
  }

  template <class State>
  ODEFUSE_DETAIL_INLINE void keep_algebraic_transposed(State& x) const {
    each_own<State>([&](int i) { x[i] = is_algebraic(i) ? x[i] : Number<State>(T(0)); });
    reduce_transposed(x);
  }

 private:
  template <class Body>
  ODEFUSE_DETAIL_INLINE void each_term(int first, int end, Body& body) const {
    ODEFUSE_DETAIL_ROLLED
    for (int n = first; n < end; ++n) body(terms[n]);
  }

  /// Applies the terms from `first` to before `end`, with their values times `factor`.
  template <class State>
  ODEFUSE_DETAIL_INLINE void substitute(int first, int end, T factor, State& x) const {
    if (first == end) return;
    change_whole(x, [&](auto& all) {
      const auto subtract = [&](const MassTerm<T>& term) {
        all[term.row] -= all[term.column] * (factor * term.value);
      };
      each_term(first, end, subtract);
    });
  }

  template <class State>
  ODEFUSE_DETAIL_INLINE void substitute_transposed(int first, int end, T factor, State& x) const {
    if (first == end) return;
    change_whole(x, [&](auto& all) {
      for (int n = end - 1; n >= first; --n)
        all[terms[n].column] -= all[terms[n].row] * (factor * terms[n].value);
    });
  }
};

/// Makes the cotangent of f that of R f.
template <class Mass, class State>
ODEFUSE_DETAIL_INLINE void reduce_cotangent([[maybe_unused]] const Mass& mass, [[maybe_unused]] State& mu) {
  if constexpr (!Mass::diagonal_only) mass.reduce_transposed(mu, -1);
}

/// The cotangent of f, from that of R f.
template <class Mass, class State>
ODEFUSE_DETAIL_INLINE decltype(auto) unreduced_cotangent([[maybe_unused]] const Mass& mass, const State& mu) {
  if constexpr (Mass::diagonal_only) {
    return mu;
  } else {
    State by_f = mu;
    mass.reduce_transposed(by_f);
    return by_f;
  }
}

/// Makes `f` the defect f - M slope.
template <class Mass, class State>
ODEFUSE_DETAIL_INLINE void subtract_slope([[maybe_unused]] const Mass& mass, State& f, const State& slope) {
  if constexpr (Mass::identity) {
    each_own<State>([&](int i) { f[i] -= slope[i]; });
  } else {
    mass.add_product(f, [&](int i) { return -slope[i]; });
  }
}

/// Makes `f` a slope y' that solves the independent rows of M y' = f. What those leave open is from `guess`.
template <class Mass, class State>
ODEFUSE_DETAIL_INLINE void solve_for_slope([[maybe_unused]] const Mass& mass, [[maybe_unused]] State& f,
                                           [[maybe_unused]] const State& guess) {
  if constexpr (!Mass::identity) {
    detail::subtract_slope(mass, f, guess);
    mass.divide(f);
    each_own<State>([&](int i) { f[i] += guess[i]; });
  }
}

}  // namespace odefuse::detail
