// Sparse LU with fixed pivots. A plan walks the lists of symbolic.hpp, in a loop or unrolled.
#pragma once

#include <utility>

#include "odefuse/linalg/symbolic.hpp"

namespace odefuse::detail {

/// Lists that were made at run time. Without any, the matrix is dense.
struct ListedPlan {
  static constexpr bool unrolled = false;
  static constexpr int tangents = 4;
  SparseShape shape;
  const LuInstruction* ops = nullptr;
  WhyDense why_dense = WhyDense::fill;

  ODEFUSE_DETAIL_INLINE bool sparse() const { return ops != nullptr; }
  ODEFUSE_DETAIL_INLINE int colours() const { return shape.colours; }
  ODEFUSE_DETAIL_INLINE int entry_count() const { return shape.entry_count; }

  template <int Which, class Body>
  ODEFUSE_DETAIL_INLINE void walk(Body body) const {
    const LuInstruction* end = ops + shape.start[Which + 1];
    for (const LuInstruction* op = ops + shape.start[Which]; op != end; ++op) body(*op);
  }
};

/// Lists that are constants: `Lists::shape` and `Lists::ops.item`.
template <class Lists>
struct UnrolledPlan {
  static constexpr bool unrolled = true;
  static constexpr int colour_count = Lists::shape.colours;
  static constexpr int stored_entries = Lists::shape.entry_count;
  static constexpr int tangents = colour_count <= 12 ? colour_count : 4;

  ODEFUSE_DETAIL_INLINE static constexpr bool sparse() { return true; }
  ODEFUSE_DETAIL_INLINE static constexpr int colours() { return colour_count; }
  ODEFUSE_DETAIL_INLINE static constexpr int entry_count() { return stored_entries; }

  template <int Which, class Body>
  ODEFUSE_DETAIL_INLINE static void walk(Body body) {
    constexpr int first = Lists::shape.start[Which];
    expand<first>(body, std::make_integer_sequence<int, Lists::shape.start[Which + 1] - first>{});
  }

 private:
  template <int I>
  ODEFUSE_DETAIL_INLINE static constexpr LuInstruction at() {
    constexpr LuInstruction op = Lists::ops.item[I];
    return op;
  }

  // An initialiser list, as compilers limit the depth of a fold.
  template <int First, class Body, int... I>
  ODEFUSE_DETAIL_INLINE static void expand([[maybe_unused]] Body& body,
                                           std::integer_sequence<int, I...> /*indices*/) {
    [[maybe_unused]] const int in_order[] = {0, (body(at<First + I>()), 0)...};
  }
};

/// Factorises `inv_gamma_h I - J` in place and returns the lanes whose pivots were sound. A pivot is judged
/// against `inv_gamma_h` and its own first value, so the verdict does not depend on the units of the states.
template <int N, class SparsePlan, class Entries, class V>
ODEFUSE_DETAIL_INLINE MaskOf<V> sparse_factor(const SparsePlan& plan, Entries& a, const V& inv_gamma_h) {
  using T = RealOf<V>;
  Vec<V, N> before;
  plan.template walk<LuPhase::diagonal>(
      [&](LuInstruction op) { before[op.first] = abs(a[op.entry]) + abs(inv_gamma_h); });
  plan.template walk<LuPhase::factor>([&](LuInstruction op) {
    if (op.kind == Elimination::update) {
      a[op.entry] -= a[op.first] * a[op.second];
    } else if (op.kind == Elimination::scale) {
      a[op.entry] *= a[op.first];
    } else {
      a[op.entry] = 1 / a[op.entry];
    }
  });
  V largest_inverse = 0;
  V least_ratio = 1;
  plan.template walk<LuPhase::diagonal>([&](LuInstruction op) {
    largest_inverse = max(largest_inverse, abs(a[op.entry]));
    least_ratio = min(least_ratio, abs(a[op.entry]) * before[op.first]);
  });
  return largest_inverse * abs(inv_gamma_h) < T(1 / root_epsilon<T>) && least_ratio > T(root_epsilon<T>);
}

/// Each of the `parts` of `x` is a right-hand side. They share one walk of a list that is read at run time.
/// An unrolled list takes them in turn, so that each stays in registers.
template <class SparsePlan, class Entries, class S, int N, int Count>
ODEFUSE_DETAIL_INLINE void sparse_solve(const SparsePlan& plan, const Entries& a, Vec<S, N>& x,
                                        DualParts<Count> parts) {
  if constexpr (SparsePlan::unrolled && derivatives_of<S> > 0) {
    each<Count, 1>([&](int k) {
      Vec<ValueOf<S>, N> column;
      each<N, N>([&](int i) { column[i] = dual_part(x[i], parts.first + k); });
      sparse_solve(plan, a, column, DualParts<1>{0});
      each<N, N>([&](int i) { dual_part(x[i], parts.first + k) = column[i]; });
    });
  } else {
    const auto substitute = [&](LuInstruction op) {
      const auto entry = a[op.entry];
      parts.each([&](int k) { dual_part(x[op.first], k) -= entry * dual_part(x[op.second], k); });
    };
    plan.template walk<LuPhase::lower>(substitute);
    plan.template walk<LuPhase::diagonal>([&](LuInstruction op) {
      const auto entry = a[op.entry];
      parts.each([&](int k) { dual_part(x[op.first], k) *= entry; });
    });
    plan.template walk<LuPhase::upper>(substitute);
  }
}

}  // namespace odefuse::detail
