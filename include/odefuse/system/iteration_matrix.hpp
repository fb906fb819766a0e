// The matrix `inv_gamma_h I - J` of an implicit step, factorised: sparse where the plan says so, and dense
// with pivoting otherwise, or in lanes whose fixed pivots have kept failing.
#pragma once

#include "odefuse/linalg/dense_lu.hpp"
#include "odefuse/system/derivatives.hpp"

namespace odefuse::detail {

/// The plan of a system whose matrix is never sparse.
struct NoSparsePlan {
  ODEFUSE_DETAIL_INLINE static constexpr int entry_count() { return 0; }
};

/// The steps of this leg that a bad fixed pivot has spoilt.
template <class V>
struct PivotFailures {
  V count;

  auto fields(auto visit) { return visit(count); }
  ODEFUSE_DETAIL_INLINE void reset(int lane, const auto& /*info*/) { set_lane(count, lane, 0); }
};

/// What the stiff steppers ask of their matrix. It owns the factors, and lives for one attempt.
template <class X, class System, class V, class Tolerances, class S = Over<typename System::Scalar, V>>
concept LinearSolver =
    requires(X matrix, const System& system, Point<System, V> at, V inv_gamma_h, const Tolerances& tolerances,
             PivotFailures<V> failures, Vec<S, System::N> x) {
      { X::arena_bytes(0) } -> std::same_as<std::size_t>;
      { matrix.factor(at, inv_gamma_h, tolerances, failures) } -> std::same_as<MaskOf<V>>;
      matrix.solve(system, x);
      matrix.template solve_parts<0, 1>(system, x);
      matrix.filter(system, x);
    };

template <class System, class V, int Stride>
class IterationMatrix {
  static constexpr int N = System::N;
  using T = RealOf<V>;
  using Mask = MaskOf<V>;
  using Dense = DenseLu<V, N, Stride>;
  using SparsePlan = decltype(System::plan);
  static constexpr bool may_be_sparse = !std::is_same_v<SparsePlan, NoSparsePlan>;
  static constexpr int tolerated_pivot_failures = 3;

 public:
  ODEFUSE_DETAIL_INLINE static constexpr std::size_t arena_bytes(int sparse_entries) {
    return Dense::arena_bytes + sizeof(V) * sparse_entries;
  }

  ODEFUSE_DETAIL_INLINE IterationMatrix([[maybe_unused]] const System& system, Arena<Stride>& arena)
      : dense_(arena) {
    if constexpr (may_be_sparse) sparse_ = arena.template take<V>(system.plan.entry_count());
  }

  /// Returns the lanes in which a fixed pivot was bad.
  template <class Controller>
  ODEFUSE_DETAIL_INLINE Mask factor(const Point<System, V>& at, const V& inv_gamma_h,
                                    const Controller& controller,
                                    [[maybe_unused]] const PivotFailures<V>& failures) {
    inv_gamma_h_ = inv_gamma_h;
    Mask bad = no_lanes<V>();
    const auto factor_dense = [&](const Point<System, V>& point) {
      assemble(point, DensePlan<N>{}, dense_.entries(), inv_gamma_h, controller);
      dense_.factor();
    };
    if constexpr (may_be_sparse) {
      const SparsePlan& plan = at.system.plan;
      dense_lanes_ = plan.sparse() ? at.active && failures.count >= tolerated_pivot_failures : at.active;
      if (any(dense_lanes_))
        call_noinline([&] { factor_dense({at.system, dense_lanes_, at.t, at.y, at.p}); });
      if (!plan.sparse()) return bad;
      call_noinline([&] {
        auto entries = sparse_;
        for (int entry = 0; entry < plan.entry_count(); ++entry) entries[entry] = 0;
        assemble(at, plan, entries, inv_gamma_h, controller);
        bad = at.active && !dense_lanes_ && !sparse_factor<N>(plan, entries, inv_gamma_h);
      });
    } else {
      call_noinline_if<(N > max_tiny_matrix)>([&] { factor_dense(at); });
    }
    return bad;
  }

  /// Replaces `Count` parts of `x`, from part `First`, by their solutions. All share the one factorisation.
  template <int First, int Count, class S>
  ODEFUSE_DETAIL_INLINE void solve_parts(const System& system, Vec<S, N>& x) const {
    if constexpr (N <= max_tiny_matrix) {
      dense_.solve(x, DualParts<Count>{First});
    } else {
      solve_noinline<First, Count>(system, x);
    }
  }

  template <class S>
  ODEFUSE_DETAIL_INLINE void solve(const System& system, Vec<S, N>& x) const {
    solve_parts<0, derivatives_of<S> + 1>(system, x);
  }

  /// Multiplies `x` by the inverse of I - gamma h J, which removes its stiff components and keeps the others.
  template <class S>
  ODEFUSE_DETAIL_INLINE void filter(const System& system, Vec<S, N>& x) const {
    each<N>([&](int i) { x[i] *= inv_gamma_h_; });
    solve(system, x);
  }

 private:
  template <int First, int Count, class S>
  ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN void solve_noinline([[maybe_unused]] const System& system,
                                                                     Vec<S, N>& __restrict x) const {
    constexpr DualParts<Count> parts{First};
    if constexpr (may_be_sparse) {
      Vec<S, N> pivoted;
      const bool mixed = any(dense_lanes_);
      if (mixed) {
        pivoted = x;
        dense_.solve(pivoted, parts);
      }
      if (system.plan.sparse()) sparse_solve(system.plan, Strided<V, Stride>{sparse_}, x, parts);
      if (mixed) assign_where(dense_lanes_, x, pivoted);
    } else {
      dense_.solve(x, parts);
    }
  }

  template <class Form, class Entries, class Controller>
  ODEFUSE_DETAIL_INLINE static void assemble(const Point<System, V>& at, const Form& plan, Entries& a,
                                             const V& inv_gamma_h, const Controller& controller) {
    constexpr bool tiny_matrix = N <= max_tiny_matrix;
    const auto each_entry = [&](auto body) {
      if constexpr (tiny_matrix) {
        each<N * N, N * N>(body);
      } else {
        for (int entry = 0; entry < plan.entry_count(); ++entry) body(entry);
      }
    };
    Mask unknown = at.active;
    if constexpr (System::has_jacobian || !System::differentiable)
      each_entry([&](int entry) { a[entry] = 0; });
    if constexpr (System::has_jacobian || System::differentiable) {
      if constexpr (System::has_jacobian) {
        jacobian_from_user(at, a);
      } else {
        jacobian_by_duals(at, plan, a);
      }
      V sum = 0;
      if constexpr (tiny_matrix || compiling_for_gpu) {
        each_entry([&](int entry) { sum += a[entry]; });
      } else {
        sum = interleaved_sum<V>(plan.entry_count(), [&](int entry) { return a[entry]; });
      }
      unknown = unknown && !isfinite(sum);
    }
    if (any(unknown)) {
      call_cold(at, unknown, a, [&plan, &controller, inv_gamma_h](const auto& point, Entries& entries) {
        jacobian_by_differences(point, plan, entries, 1 / inv_gamma_h, controller);
      });
    }
    plan.template walk<LuPhase::diagonal>([&](LuInstruction op) { a[op.entry] += inv_gamma_h; });
  }

  Dense dense_;
  Strided<V, Stride> sparse_{};
  Mask dense_lanes_{};
  V inv_gamma_h_{};
};

}  // namespace odefuse::detail
