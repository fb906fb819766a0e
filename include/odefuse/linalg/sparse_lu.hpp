// Sparse LU with fixed pivots. A layout walks the lists of symbolic.hpp, in a loop or unrolled.
#pragma once

#include <utility>

#include "odefuse/linalg/symbolic.hpp"

namespace odefuse::detail {

/// Lists that were made at run time. Without any, the matrix is dense.
struct ListedLayout {
  static constexpr bool unrolled = false;
  static constexpr int tangents = 4;
  SparseShape shape;
  const Op* ops = nullptr;

  ODEFUSE_DETAIL_INLINE bool sparse() const { return ops != nullptr; }
  ODEFUSE_DETAIL_INLINE int colours() const { return shape.colours; }
  ODEFUSE_DETAIL_INLINE int slots() const { return shape.slots; }

  template <int Which, class Body>
  ODEFUSE_DETAIL_INLINE void walk(Body body) const {
    const Op* end = ops + shape.start[Which + 1];
    for (const Op* op = ops + shape.start[Which]; op != end; ++op) body(*op);
  }
};

/// Lists that are constants: `Lists::shape` and `Lists::ops.item`.
template <class Lists>
struct UnrolledLayout {
  static constexpr bool unrolled = true;
  static constexpr int colour_count = Lists::shape.colours;
  static constexpr int slot_count = Lists::shape.slots;
  static constexpr int tangents = colour_count <= 12 ? colour_count : 4;

  ODEFUSE_DETAIL_INLINE static constexpr bool sparse() { return true; }
  ODEFUSE_DETAIL_INLINE static constexpr int colours() { return colour_count; }
  ODEFUSE_DETAIL_INLINE static constexpr int slots() { return slot_count; }

  template <int Which, class Body>
  ODEFUSE_DETAIL_INLINE static void walk(Body body) {
    constexpr int first = Lists::shape.start[Which];
    expand<first>(body, std::make_integer_sequence<int, Lists::shape.start[Which + 1] - first>{});
  }

 private:
  template <int I>
  ODEFUSE_DETAIL_INLINE static constexpr Op at() {
    constexpr Op op = Lists::ops.item[I];
    return op;
  }

  // An initialiser list, as compilers limit the depth of a fold.
  template <int First, class Body, int... I>
  ODEFUSE_DETAIL_INLINE static void expand([[maybe_unused]] Body& body,
                                           std::integer_sequence<int, I...> /*indices*/) {
    [[maybe_unused]] const int in_order[] = {0, (body(at<First + I>()), 0)...};
  }
};

/// Factorises `shift I - J` in place and returns the lanes whose pivots were sound. A pivot is judged against
/// the shift and its own first value, so the verdict does not depend on the units of the states.
template <int N, class Layout, class Entries, class V>
ODEFUSE_DETAIL_INLINE MaskOf<V> sparse_factor(const Layout& layout, Entries& a, const V& shift) {
  using T = RealOf<V>;
  Vec<V, N> before;
  layout.template walk<List::diagonal>([&](Op op) { before[op.first] = abs(a[op.slot]) + abs(shift); });
  layout.template walk<List::factor>([&](Op op) {
    if (op.kind == Elimination::update) {
      a[op.slot] -= a[op.first] * a[op.second];
    } else if (op.kind == Elimination::scale) {
      a[op.slot] *= a[op.first];
    } else {
      a[op.slot] = 1 / a[op.slot];
    }
  });
  V largest_inverse = 0;
  V least_ratio = 1;
  layout.template walk<List::diagonal>([&](Op op) {
    largest_inverse = max(largest_inverse, abs(a[op.slot]));
    least_ratio = min(least_ratio, abs(a[op.slot]) * before[op.first]);
  });
  return largest_inverse * abs(shift) < T(1 / root_epsilon<T>) && least_ratio > T(root_epsilon<T>);
}

/// Each of the `parts` of `x` is a right-hand side. They share one walk of a list that is read at run time.
/// An unrolled list takes them in turn, so that each stays in registers.
template <class Layout, class Entries, class S, int N, int Count>
ODEFUSE_DETAIL_INLINE void sparse_solve(const Layout& layout, const Entries& a, Vec<S, N>& x,
                                        Parts<Count> parts) {
  if constexpr (Layout::unrolled && derivatives_of<S> > 0) {
    each<Count, 1>([&](int k) {
      Vec<ValueOf<S>, N> column;
      each<N, N>([&](int i) { column[i] = part(x[i], parts.first + k); });
      sparse_solve(layout, a, column, Parts<1>{0});
      each<N, N>([&](int i) { part(x[i], parts.first + k) = column[i]; });
    });
  } else {
    const auto substitute = [&](Op op) {
      const auto entry = a[op.slot];
      parts.each([&](int k) { part(x[op.first], k) -= entry * part(x[op.second], k); });
    };
    layout.template walk<List::lower>(substitute);
    layout.template walk<List::diagonal>([&](Op op) {
      const auto entry = a[op.slot];
      parts.each([&](int k) { part(x[op.first], k) *= entry; });
    });
    layout.template walk<List::upper>(substitute);
  }
}

}  // namespace odefuse::detail
