// Sparse LU with fixed pivots. A plan walks the lists of symbolic.hpp, in a loop or unrolled.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "odefuse/core/arena.hpp"
#include "odefuse/linalg/symbolic.hpp"

namespace odefuse::detail {

/// The lists up to `LuPhase::diagonal` are instructions. The others are runs of sums that have n terms each.
/// A run starts with n and its own length, and a sum is
///   lower   row, n columns    x[row] = (x[row] - sum a x[column]) / pivot, with the entries in turn
///   upper   the same, with no pivot
///   factor  entry, pivot, n pairs of entries
/// After them come the places of the runs of the first two, for the transposed solve.
struct ListedShape : SparseShape {
  static constexpr int no_pivot = -1;  ///< for an entry of L; a pivot names itself, and is stored inverted
  int lower_end = 0;
  int upper_end = 0;
  int factor_end = 0;
  int transposed_end = 0;
};

enum class WhyDense : std::uint8_t { fill, branches, integer, index, no_entries, threads, size };

/// Lists that were made at run time, for the factors L U with a unit U. Without any, the matrix is dense.
struct ListedPlan {
  using Team = Alone;
  static constexpr int tangents = 4;
  ListedShape shape;
  const LuInstruction* ops = nullptr;
  const int* sums = nullptr;
  WhyDense why_dense = WhyDense::fill;

  ODEFUSE_DETAIL_INLINE bool sparse() const { return ops != nullptr; }
  ODEFUSE_DETAIL_INLINE int colours() const { return shape.colours; }
  ODEFUSE_DETAIL_INLINE int entry_count() const { return shape.entry_count; }

  template <int Which, class Body>
  ODEFUSE_DETAIL_INLINE void walk(Body body) const {
    static_assert(Which < LuPhase::factor);
    const LuInstruction* end = ops + shape.start[Which + 1];
    for (const LuInstruction* op = ops + shape.start[Which]; op != end; ++op) body(*op);
  }

  template <class Entries>
  ODEFUSE_DETAIL_INLINE void eliminate(Entries a) const {
    const int* next = sums + shape.upper_end;
    const auto take = [&](auto each_term) {
      const int entry = next[0];
      const int pivot = next[1];
      next += 2;
      auto sum = a[entry];
      each_term([&] {
        sum -= a[next[0]] * a[next[1]];
        next += 2;
      });
      if (pivot == entry) {
        sum = 1 / sum;
      } else if (pivot != ListedShape::no_pivot) {
        sum *= a[pivot];
      }
      a[entry] = sum;
    };
    each_sum(next, sums + shape.factor_end, take, [](const int* /*run_end*/) {});
  }

  /// The `parts` of `x` share one walk of the lists.
  template <class V, int Stride, class S, int N, int Count>
  ODEFUSE_DETAIL_INLINE void substitute(Strided<V, Stride> a, Vec<S, N>& x, DualParts<Count> parts) const {
    const int* next = sums;
    const V* entry = a.first;
    const auto sweep = [&](const int* end, bool divides) {
      Vec<V, Count> sum;
      const auto finish = [&](S& target) {
        if (divides) each<Count>([&](int k) { sum[k] *= *entry; });
        each<Count>([&](int k) { dual_part(target, parts.first + k) = sum[k]; });
        entry += divides ? Stride : 0;
      };
      const auto take = [&](auto each_term) {
        S& target = x[*next++];
        each<Count>([&](int k) { sum[k] = dual_part(target, parts.first + k); });
        each_term([&] {
          const S& known = x[*next++];
          each<Count>([&](int k) { sum[k] -= *entry * dual_part(known, parts.first + k); });
          entry += Stride;
        });
        finish(target);
      };
      // Along a chain, as in a tridiagonal matrix, each result stays in a register for the next sum.
      each_sum(next, end, take, [&](const int* run_end) {
        ODEFUSE_DETAIL_ROLLED
        for (; next != run_end && next[1] == next[-2]; next += 2) {
          S& target = x[next[0]];
          each<Count>([&](int k) { sum[k] = dual_part(target, parts.first + k) - *entry * sum[k]; });
          entry += Stride;
          finish(target);
        }
      });
    };
    const int* const upper_end = sums + shape.upper_end;
    sweep(sums + shape.lower_end, true);
    sweep(upper_end, false);
  }

  template <class V, int Stride, int N>
  ODEFUSE_DETAIL_INLINE void substitute_transposed(Strided<V, Stride> a, Vec<V, N>& x) const {
    int entry = shape.entry_count;
    for (int place = shape.transposed_end - 1; place >= shape.factor_end; --place) {
      const int* const run = sums + sums[place];
      const int terms = run[0];
      const bool divides = sums[place] < shape.lower_end;
      for (const int* sum = run + run[1] - (terms + 1);; sum -= terms + 1) {
        if (divides) x[sum[0]] *= a[--entry];
        const V known = x[sum[0]];
        ODEFUSE_DETAIL_ROLLED
        for (int n = terms; n > 0; --n) x[sum[n]] -= a[--entry] * known;
        if (sum == run + 2) break;
      }
    }
  }

 private:
  /// Calls `take(each_term)` for each sum up to `end`, and that moves `next` past it. `each_term(body)` calls
  /// `body()` once for each term. Most sums are so short that a loop would cost more than its terms.
  /// On a CPU, `go_on(end of the run)` may take further sums after one that has a single term.
  template <class Take, class GoOn>
  ODEFUSE_DETAIL_INLINE static void each_sum(const int*& next, const int* end, Take take, GoOn go_on) {
    while (next != end) {
      const int terms = next[0];
      const int* const run_end = next + next[1];
      next += 2;
      const auto run = [&](auto each_term) {
        ODEFUSE_DETAIL_ROLLED
        do take(each_term);
        while (next != run_end);
      };
      if (!compiling_for_gpu && terms == 1) {
        ODEFUSE_DETAIL_ROLLED
        do {
          take([](auto body) { body(); });
          go_on(run_end);
        } while (next != run_end);
      } else if (!compiling_for_gpu && terms == 2) {
        run([](auto body) { body(), body(); });
      } else {
        run([terms](auto body) {
          ODEFUSE_DETAIL_ROLLED
          for (int left = terms; left > 0; --left) body();
        });
      }
    }
  }
};

/// Lists that are constants: `Lists::shape` and `Lists::ops.item`. The first N entries are the diagonal, so a
/// row's number is also that of its pivot.
template <class Lists>
struct UnrolledPlan {
  using Team = Alone;
  static constexpr int colour_count = Lists::shape.colours;
  static constexpr int stored_entries = Lists::shape.entry_count;
  static constexpr int tangents = colour_count <= 12 ? colour_count : 4;

  ODEFUSE_DETAIL_INLINE static constexpr bool sparse() { return true; }
  ODEFUSE_DETAIL_INLINE static constexpr int colours() { return colour_count; }
  ODEFUSE_DETAIL_INLINE static constexpr int entry_count() { return stored_entries; }

  template <int Which, bool Back = false, class Body>
  ODEFUSE_DETAIL_INLINE static void walk(Body body) {
    constexpr int first = Lists::shape.start[Which];
    constexpr int end = Lists::shape.start[Which + 1];
    expand<Back ? end - 1 : first, Back ? -1 : 1>(body, std::make_integer_sequence<int, end - first>{});
  }

  template <class Entries>
  ODEFUSE_DETAIL_INLINE static void eliminate(Entries& a) {
    walk<LuPhase::factor>([&](LuInstruction op) {
      if (op.kind == Elimination::update) {
        a[op.entry] -= a[op.first] * a[op.second];
      } else if (op.kind == Elimination::scale) {
        a[op.entry] *= a[op.first];
      } else {
        a[op.entry] = 1 / a[op.entry];
      }
    });
  }

  /// The `parts` of `x` go in turn, so that each stays in registers.
  template <class Entries, class S, int N, int Count>
  ODEFUSE_DETAIL_INLINE static void substitute(const Entries& a, Vec<S, N>& x,
                                               [[maybe_unused]] DualParts<Count> parts) {
    if constexpr (derivatives_of<S> > 0) {
      each<Count, 1>([&](int k) {
        Vec<ValueOf<S>, N> column;
        each<N, N>([&](int i) { column[i] = dual_part(x[i], parts.first + k); });
        substitute(a, column, DualParts<1>{0});
        each<N, N>([&](int i) { dual_part(x[i], parts.first + k) = column[i]; });
      });
    } else {
      const auto subtract = [&](LuInstruction op) { x[op.first] -= a[op.entry] * x[op.second]; };
      walk<LuPhase::lower>(subtract);
      walk<LuPhase::diagonal>([&](LuInstruction op) {
        if (op.kind == 0) x[op.first] *= a[op.entry];
      });
      walk<LuPhase::upper>([&](LuInstruction op) {
        if (op.kind == 0) return subtract(op);
        // Of two products GCC fuses the earlier with their difference. `term` is ready last, so it comes
        // first.
        const S term = a[op.entry] * x[op.second];
        x[op.first] = x[op.first] * a[op.first] - term;
      });
    }
  }

  template <class Entries, class V, int N>
  ODEFUSE_DETAIL_INLINE static void substitute_transposed(const Entries& a, Vec<V, N>& x) {
    const auto subtract = [&](LuInstruction op) { x[op.second] -= a[op.entry] * x[op.first]; };
    walk<LuPhase::upper, true>(subtract);
    walk<LuPhase::diagonal>([&](LuInstruction op) { x[op.first] *= a[op.entry]; });
    walk<LuPhase::lower, true>(subtract);
  }

 private:
  template <int I>
  ODEFUSE_DETAIL_INLINE static constexpr LuInstruction at() {
    constexpr LuInstruction op = Lists::ops.item[I];
    return op;
  }

  // An initialiser list, as compilers limit the depth of a fold.
  template <int First, int Step, class Body, int... I>
  ODEFUSE_DETAIL_INLINE static void expand([[maybe_unused]] Body& body,
                                           std::integer_sequence<int, I...> /*indices*/) {
    [[maybe_unused]] const int in_order[] = {0, (body(at<First + Step * I>()), 0)...};
  }
};

template <class SparsePlan>
inline constexpr bool is_unrolled = false;
template <class Lists>
inline constexpr bool is_unrolled<UnrolledPlan<Lists>> = true;

/// Factorises `inv_gamma_h I - J` in place and returns the lanes whose pivots were sound. A pivot is judged
/// against `inv_gamma_h` and its own first value, so the verdict does not depend on the units of the states.
template <int N, class SparsePlan, class Entries, class V>
ODEFUSE_DETAIL_INLINE MaskOf<V> sparse_factor(const SparsePlan& plan, Entries& a, const V& inv_gamma_h) {
  using T = RealOf<V>;
  using Team = typename SparsePlan::Team;
  VectorOf<V, N, Team> before;
  constexpr T least = T(root_epsilon<T>);
  if constexpr (is_unrolled<SparsePlan> && simd_across_components<V>) {
    each<N>([&](int i) { before[i] = abs(a[i]) + abs(inv_gamma_h); });
    plan.eliminate(a);
    const auto shrunk =
        count_components<T, N>([&](int i) { return abs(a[i]) * abs(inv_gamma_h) >= 1 / least; });
    const auto grown = count_components<T, N>([&](int i) { return abs(a[i]) * before[i] <= least; });
    return shrunk + grown == 0;
  } else {
    plan.template walk<LuPhase::diagonal>(
        [&](LuInstruction op) { before[op.first] = abs(a[op.entry]) + abs(inv_gamma_h); });
    plan.eliminate(a);
    V largest_inverse = 0;
    V least_ratio = 1;
    plan.template walk<LuPhase::diagonal>([&](LuInstruction op) {
      largest_inverse = max(largest_inverse, abs(a[op.entry]));
      least_ratio = min(least_ratio, abs(a[op.entry]) * before[op.first]);
    });
    team_max<Team>(largest_inverse);
    team_min<Team>(least_ratio);
    return largest_inverse * abs(inv_gamma_h) < 1 / least && least_ratio > least;
  }
}

/// The same for a matrix with algebraic rows, whose pivots have no scale but their own. `shift(i)` is what
/// the mass matrix has added to diagonal entry i. A tiny pivot shows in a later one that has grown.
template <int N, class V, class SparsePlan, class Entries, class Shift>
ODEFUSE_DETAIL_INLINE MaskOf<V> sparse_factor_unscaled(const SparsePlan& plan, Entries& a, Shift shift) {
  using T = RealOf<V>;
  using Team = typename SparsePlan::Team;
  VectorOf<V, N, Team> before;
  plan.template walk<LuPhase::diagonal>(
      [&](LuInstruction op) { before[op.first] = abs(a[op.entry]) + abs(shift(op.first)); });
  plan.eliminate(a);
  MaskOf<V> sound = !no_lanes<V>();
  plan.template walk<LuPhase::diagonal>([&](LuInstruction op) {
    const V shrinking = abs(a[op.entry]) * before[op.first];
    sound = sound && shrinking < T(1 / root_epsilon<T>) &&
            (shrinking > T(root_epsilon<T>) || before[op.first] == 0);
  });
  team_all<Team>(sound);
  return sound;
}

}  // namespace odefuse::detail
