// What the compiler can tell of a right-hand side: the kind of plan for its LU, that plan if it can trace the
// function, and whether it may read a table.
#pragma once

#include "odefuse/system/iteration_matrix.hpp"

namespace odefuse::detail {

template <class F, int N, int P>
constexpr Pattern<N> trace_constant() {
  Pattern<N> pattern;
  Vec<Tracer<N>, N> y{};
  Vec<Tracer<N>, N> dy{};
  const Vec<Tracer<N>, P> p{};
  const F f{};
  for (int i = 0; i < N; ++i) y[i].inputs.add(i);
  f(Tracer<N>{}, std::as_const(y), p, dy);
  for (int i = 0; i < N; ++i) pattern.row[i] = dy[i].inputs;
  return pattern;
}

template <class F, int N, int P>
constexpr Symbolic<N> analyse_constant() {
  return Symbolic<N>(trace_constant<F, N, P>());
}

/// Renumbers the entries, so that those of the diagonal are 0 to N - 1.
template <int N, int Entries>
constexpr void put_diagonal_first(const SparseShape& shape, LuInstruction* ops) {
  int place[Entries] = {};
  bool on_diagonal[Entries] = {};
  for (int i = 0; i < N; ++i) {
    const int entry = ops[shape.start[LuPhase::diagonal] + i].entry;
    place[entry] = i;
    on_diagonal[entry] = true;
  }
  for (int entry = 0, placed = N; entry < Entries; ++entry) {
    if (!on_diagonal[entry]) place[entry] = placed++;
  }
  for (int i = shape.start[LuPhase::entries]; i < shape.start[LuPhase::count]; ++i)
    ops[i].entry = place[ops[i].entry];
  for (int i = shape.start[LuPhase::factor]; i < shape.start[LuPhase::factor + 1]; ++i) {
    ops[i].first = place[ops[i].first];
    ops[i].second = place[ops[i].second];
  }
}

/// The lists for a functor that is traced by the compiler.
template <class F, int N, int P>
struct ConstantLists {
  static constexpr Symbolic<N> analysis = analyse_constant<F, N, P>();
  static constexpr SparseShape shape = analysis.shape();
  struct Ops {
    LuInstruction item[shape.start[LuPhase::count]];
  };
  static constexpr Ops ops = [] {
    Ops all{};
    analysis.write(all.item);
    put_diagonal_first<N, shape.entry_count>(shape, all.item);
    return all;
  }();
};

inline constexpr int most_unrolled_operations = 1500;
inline constexpr int most_traced_states = 64;

constexpr bool worth_unrolling(const SparseShape& shape) {
  return shape.start[LuPhase::count] > 0 && shape.start[LuPhase::count] <= most_unrolled_operations;
}

/// A functor without members has no flag that could hide a branch from the trace, and one that branches on a
/// traced value is no constant expression.
template <class F, int N, int P>
concept Traceable = N <= most_traced_states && std::is_empty_v<F> && std::is_default_constructible_v<F> &&
                    std::bool_constant<(trace_constant<F, N, P>(), true)>::value;

template <class F, int N, int P>
concept Unrollable =
    Traceable<F, N, P> && std::bool_constant<worth_unrolling(analyse_constant<F, N, P>().shape())>::value;

/// A functor that the compiler can evaluate reads no table. On a GPU only the views among its members count,
/// so nor does one that is smaller than a view.
template <class I, class F, bool OnGpu>
ODEFUSE_HD constexpr bool may_read_tables() {
  if constexpr (sizeof(F) >= sizeof(TableHandle) || OnGpu) {
    return sizeof(F) >= sizeof(TableHandle);
  } else if constexpr (RhsFor<F, I, TestScalar<I>>) {
    return !Traceable<F, IvpShape<I>::states, IvpShape<I>::parameters>;
  } else {
    return true;
  }
}

template <class I, class F>
constexpr auto kind_of_sparse_plan() {
  constexpr int N = IvpShape<I>::states;
  constexpr int P = IvpShape<I>::parameters;
  if constexpr (N <= max_tiny_matrix || !RhsFor<F, I, TestScalar<I>>) {
    return NoSparsePlan{};
  } else if constexpr (Unrollable<F, N, P>) {
    return UnrolledPlan<ConstantLists<F, N, P>>{};
  } else {
    return ListedPlan{};
  }
}

template <class I, class F>
using SparsePlanFor = decltype(kind_of_sparse_plan<I, F>());

}  // namespace odefuse::detail
