// The matrix `shift I - J` of an implicit step, factorised: sparse where the layout says so, and dense with
// pivoting otherwise, or in lanes whose fixed pivots have kept failing.
#pragma once

#include "odefuse/linalg/dense_lu.hpp"
#include "odefuse/system/derivatives.hpp"

namespace odefuse::detail {

/// The layout of a system whose matrix is never sparse.
struct NoLayout {};

template <class System, class V, int Stride>
class StepMatrix {
  static constexpr int N = System::N;
  using T = RealOf<V>;
  using Mask = MaskOf<V>;
  using Dense = DenseLu<V, N, Stride>;
  using Layout = decltype(System::layout);
  static constexpr bool may_be_sparse = !std::is_same_v<Layout, NoLayout>;
  static constexpr int tolerated_pivot_failures = 3;

 public:
  static std::size_t arena_bytes([[maybe_unused]] const System& system) {
    if constexpr (may_be_sparse) {
      return Dense::arena_bytes + sizeof(V) * system.layout.slots();
    } else {
      return Dense::arena_bytes;
    }
  }

  ODEFUSE_DETAIL_INLINE StepMatrix([[maybe_unused]] const System& system, Arena<Stride>& arena)
      : dense_(arena) {
    if constexpr (may_be_sparse) sparse_ = arena.template take<V>(system.layout.slots());
  }

  /// Returns the lanes in which a fixed pivot was bad. `failures` counts those steps.
  template <class Control>
  ODEFUSE_DETAIL_INLINE Mask factor(const Point<System, V>& at, const V& shift, const Control& control,
                                    [[maybe_unused]] const V& failures) {
    shift_ = shift;
    Mask bad = no_lanes<V>();
    const auto factor_dense = [&](const Point<System, V>& point) {
      assemble(point, DenseLayout<N>{}, dense_.entries(), shift, control);
      dense_.factor();
    };
    if constexpr (may_be_sparse) {
      const Layout& layout = at.system.layout;
      dense_lanes_ = layout.sparse() ? at.active && failures >= tolerated_pivot_failures : at.active;
      if (any(dense_lanes_)) outlined([&] { factor_dense({at.system, dense_lanes_, at.t, at.y, at.p}); });
      if (!layout.sparse()) return bad;
      outlined([&] {
        auto entries = sparse_;
        for (int slot = 0; slot < layout.slots(); ++slot) entries[slot] = 0;
        assemble(at, layout, entries, shift, control);
        bad = at.active && !dense_lanes_ && !sparse_factor<N>(layout, entries, shift);
      });
    } else {
      outlined_if<(N > max_tiny_matrix)>([&] { factor_dense(at); });
    }
    return bad;
  }

  /// Replaces `Count` parts of `x`, from part `First`, by their solutions. All share the one factorisation.
  template <int First, int Count, class S>
  ODEFUSE_DETAIL_INLINE void solve_parts(const System& system, Vec<S, N>& x) const {
    if constexpr (N <= max_tiny_matrix) {
      dense_.solve(x, Parts<Count>{First});
    } else {
      solve_apart<First, Count>(system, x);
    }
  }

  template <class S>
  ODEFUSE_DETAIL_INLINE void solve(const System& system, Vec<S, N>& x) const {
    solve_parts<0, derivatives_of<S> + 1>(system, x);
  }

  /// Multiplies `x` by the inverse of I - J / shift, which removes its stiff components and keeps the others.
  template <class S>
  ODEFUSE_DETAIL_INLINE void damp(const System& system, Vec<S, N>& x) const {
    each<N>([&](int i) { x[i] *= shift_; });
    solve(system, x);
  }

 private:
  template <int First, int Count, class S>
  ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN void solve_apart([[maybe_unused]] const System& system,
                                                                  Vec<S, N>& __restrict x) const {
    constexpr Parts<Count> parts{First};
    if constexpr (may_be_sparse) {
      Vec<S, N> pivoted;
      const bool mixed = any(dense_lanes_);
      if (mixed) {
        pivoted = x;
        dense_.solve(pivoted, parts);
      }
      if (system.layout.sparse()) sparse_solve(system.layout, Strided<V, Stride>{sparse_}, x, parts);
      if (mixed) assign_where(dense_lanes_, x, pivoted);
    } else {
      dense_.solve(x, parts);
    }
  }

  template <class Form, class Entries, class Control>
  ODEFUSE_DETAIL_INLINE static void assemble(const Point<System, V>& at, const Form& layout, Entries& a,
                                             const V& shift, const Control& control) {
    constexpr bool tiny_matrix = N <= max_tiny_matrix;
    const auto each_slot = [&](auto body) {
      if constexpr (tiny_matrix) {
        each<N * N, N * N>(body);
      } else {
        for (int slot = 0; slot < layout.slots(); ++slot) body(slot);
      }
    };
    Mask unknown = at.active;
    if constexpr (System::has_jacobian || !System::differentiable) each_slot([&](int slot) { a[slot] = 0; });
    if constexpr (System::has_jacobian || System::differentiable) {
      if constexpr (System::has_jacobian) {
        jacobian_from_user(at, a);
      } else {
        jacobian_by_duals(at, layout, a);
      }
      V sum = 0;
      each_slot([&](int slot) { sum += a[slot]; });
      unknown = unknown && !isfinite(sum);
    }
    if (any(unknown)) {
      on_rare_path(at, unknown, a, [&layout, &control, shift](const auto& point, Entries& entries) {
        jacobian_by_differences(point, layout, entries, 1 / shift, control);
      });
    }
    layout.template walk<List::diagonal>([&](Op op) { a[op.slot] += shift; });
  }

  Dense dense_;
  Strided<V, Stride> sparse_{};
  Mask dense_lanes_{};
  V shift_{};
};

}  // namespace odefuse::detail
