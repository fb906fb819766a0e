// The matrix `inv_gamma_h M - J` of an implicit step, factorised: sparse where the plan says so, and dense
// with pivoting otherwise, or in lanes whose fixed pivots have kept failing.
#pragma once

#include "odefuse/linalg/dense_lu.hpp"
#include "odefuse/system/derivatives.hpp"
#include "odefuse/system/mass_assembly.hpp"
#include "odefuse/system/pivot_history.hpp"

namespace odefuse::detail {

/// The plan of a system whose matrix is never sparse.
struct NoSparsePlan {
  ODEFUSE_DETAIL_INLINE static constexpr int entry_count() { return 0; }
};

/// What the stiff steppers ask of their matrix. It owns the factors, and lives for one attempt.
template <class X, class System, class V, class Tolerances, class S = Over<typename System::Scalar, V>>
concept LinearSolver =
    requires(X matrix, const System& system, Point<System, V> at, V inv_gamma_h, const Tolerances& tolerances,
             PivotHistoryOf<System, V> history, Vec<S, System::N> x) {
      { X::arena_bytes(0) } -> std::same_as<std::size_t>;
      { matrix.factor(at, inv_gamma_h, tolerances, history) } -> std::same_as<MaskOf<V>>;
      matrix.solve(system, x);
      matrix.template solve_parts<0, 1>(system, x);
      matrix.filter(system, x);
      { matrix.instability(system) } -> std::same_as<V>;
    };

/// For a matrix that keeps its Jacobian: the lanes in which to take that anew, and the 1 / (gamma h) by which
/// to choose the steps of differences.
template <class V>
struct JacobianSource {
  MaskOf<V> renewed;
  V inv_gamma_h;
};

template <class System, class V, int Stride, bool KeepsJacobian = false>
class IterationMatrix {
  static constexpr int N = System::N;
  using T = RealOf<V>;
  using Mask = MaskOf<V>;
  using Dense = DenseLu<V, N, Stride>;
  using SparsePlan = decltype(System::plan);
  static constexpr int max_cleared_unrolled = 200;
  static constexpr bool may_be_sparse = !std::is_same_v<SparsePlan, NoSparsePlan>;
  static_assert(!KeepsJacobian || !may_be_sparse);

 public:
  static constexpr int stride = Stride;

  ODEFUSE_DETAIL_INLINE static constexpr std::size_t arena_bytes(int sparse_entries) {
    return Dense::arena_bytes + sizeof(V) * (sparse_entries + (KeepsJacobian ? N * N : 0));
  }

  ODEFUSE_DETAIL_INLINE IterationMatrix([[maybe_unused]] const System& system, Arena<Stride>& arena)
      : dense_(arena) {
    if constexpr (may_be_sparse) sparse_ = arena.template take<V>(system.plan.entry_count());
    if constexpr (KeepsJacobian) kept_ = arena.template take<V>(N * N);
  }

  /// Goes on with the dense factors that an earlier attempt has left in the arena.
  ODEFUSE_DETAIL_INLINE void resume(const V& inv_gamma_h) {
    inv_gamma_h_ = inv_gamma_h;
    dense_lanes_ = !no_lanes<V>();
    dense_.resume();
  }

  /// Returns the lanes in which a fixed pivot was bad. Without a `source` the kept Jacobian is not touched.
  template <class Controller>
  ODEFUSE_DETAIL_INLINE Mask factor(const Point<System, V>& at, const V& inv_gamma_h,
                                    const Controller& controller,
                                    [[maybe_unused]] const PivotHistoryOf<System, V>& history,
                                    const JacobianSource<V>* source = nullptr) {
    inv_gamma_h_ = inv_gamma_h;
    if constexpr (System::has_mass) orientation_ = history.orientation;
    Mask bad = no_lanes<V>();
    const auto factor_dense = [&](const Point<System, V>& point) {
      growing_ = assemble(point, DensePlan<N>{}, dense_.entries(), inv_gamma_h, controller, source);
      // An exchange would mix the rounding of another row into a state that is exactly zero.
      dense_.factor([&](int k, const V& pivot) {
        if constexpr (System::has_mass) {
          const V least = T(root_epsilon<T>) * abs(inv_gamma_h * point.system.mass.diagonal(k));
          return value_of(point.y[k]) == 0 && pivot > least && least > 0;
        } else {
          return value_of(point.y[k]) == 0 && pivot > T(root_epsilon<T>) * abs(inv_gamma_h);
        }
      });
    };
    if constexpr (may_be_sparse) {
      const SparsePlan& plan = at.system.plan;
      dense_lanes_ = plan.sparse() ? at.active && history.failures >= tolerated_pivot_failures : at.active;
      if (any(dense_lanes_))
        call_noinline([&] { factor_dense({at.system, dense_lanes_, at.t, at.y, at.p}); });
      if (!plan.sparse()) return bad;
      call_noinline([&] {
        auto entries = sparse_;
        growing_ = assemble(at, plan, entries, inv_gamma_h, controller, source);
        bad = at.active && !dense_lanes_ && !factor_sparse(at.system, entries, inv_gamma_h);
      });
    } else {
      call_noinline_if<(N > max_tiny_matrix)>([&] { factor_dense(at); });
    }
    return bad;
  }

  /// Factorises K, which has the independent rows of M, and -Q J in the algebraic ones. It is the limit of
  /// the usual matrix for short steps, with its rows scaled, and is regular if the index is 1. Each entry is
  /// first changed by up to `jitter` of itself.
  template <class Controller>
  ODEFUSE_DETAIL_INLINE void factor_limit(const Point<System, V>& at, const Controller& controller,
                                          T jitter) {
    inv_gamma_h_ = 1;
    dense_lanes_ = at.active;
    if constexpr (may_be_sparse && System::Mass::diagonal_only) {
      if (const SparsePlan& plan = at.system.plan; plan.sparse()) {
        auto entries = sparse_;
        take_jacobian(at, plan, entries, inv_gamma_h_, controller);
        make_sparse_limit(at.system.mass, plan, entries, jitter);
        dense_lanes_ = at.active && !factor_sparse(at.system, entries, inv_gamma_h_);
        if (!any(dense_lanes_)) return;
      }
    }
    take_jacobian({at.system, dense_lanes_, at.t, at.y, at.p}, DensePlan<N>{}, dense_.entries(), inv_gamma_h_,
                  controller);
    make_dense_limit<N, V>(at.system.mass, dense_.entries(), jitter);
    dense_.factor([](int /*k*/, const V& /*pivot*/) { return no_lanes<V>(); });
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

  ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN void solve_transposed([[maybe_unused]] const System& system,
                                                                       Vec<V, N>& __restrict x) const {
    if constexpr (may_be_sparse) {
      Vec<V, N> pivoted;
      const bool mixed = any(dense_lanes_);
      if (mixed) {
        pivoted = x;
        dense_.solve_transposed(pivoted);
      }
      if (system.plan.sparse()) system.plan.substitute_transposed(Strided<V, Stride>{sparse_}, x);
      if (mixed) assign_where(dense_lanes_, x, pivoted);
    } else {
      dense_.solve_transposed(x);
    }
  }

  /// Multiplies `x` by the inverse of M - gamma h J. For M = I that removes its stiff components and keeps
  /// the others.
  template <class S>
  ODEFUSE_DETAIL_INLINE void filter(const System& system, Vec<S, N>& x) const {
    each<N>([&](int i) { x[i] *= inv_gamma_h_; });
    solve(system, x);
  }

  /// A second matrix to factorise, for the same lanes. Sparse factors go where dense ones would.
  ODEFUSE_DETAIL_INLINE IterationMatrix storage() const {
    IterationMatrix other = *this;
    if constexpr (N <= max_tiny_matrix) other.dense_.clear();
    other.growing_ = 0;
    if constexpr (may_be_sparse) {
      if (!has_shared_factors()) other.sparse_ = {&other.dense_.entries()[0]};
    }
    return other;
  }

  /// Whether that has overwritten the factors of the first, as large dense ones are shared.
  ODEFUSE_DETAIL_INLINE bool has_shared_factors() const {
    return N > max_tiny_matrix && (!may_be_sparse || any(dense_lanes_));
  }

  ODEFUSE_DETAIL_INLINE V inv_gamma_h() const { return inv_gamma_h_; }

  /// Calls `body(i, 1 / pivot)` for the pivot in each column.
  template <class Body>
  ODEFUSE_DETAIL_INLINE void each_inverse_pivot([[maybe_unused]] const System& system, Body body) const {
    if constexpr (may_be_sparse) {
      if (system.plan.sparse()) {
        const bool mixed = any(dense_lanes_);
        return system.plan.template walk<LuPhase::diagonal>([&](LuInstruction op) {
          body(op.first, mixed ? select(dense_lanes_, dense_.inverse_pivot(op.first), sparse_[op.entry])
                               : sparse_[op.entry]);
        });
      }
    }
    each<N>([&](int i) { body(i, dense_.inverse_pivot(i)); });
  }

  /// A number that rises when a mode comes to grow faster than 1 / (gamma h). It is 1 if det(M - gamma h J)
  /// has another sign than for short steps, plus 2 for each entry of that diagonal that has, as the
  /// determinant misses two modes that cross together.
  ODEFUSE_DETAIL_INLINE V instability(const System& system) const {
    V sign = determinant_sign(system, inv_gamma_h_);
    if constexpr (System::has_mass) sign *= orientation_;
    return 2 * growing_ + select(sign < 0, T(1), T(0));
  }

  /// Of the factorised matrix times `scale`.
  ODEFUSE_DETAIL_INLINE V determinant_sign([[maybe_unused]] const System& system, const V& scale) const {
    V sign = 1;
    if constexpr (may_be_sparse) {
      if (system.plan.sparse())
        system.plan.template walk<LuPhase::diagonal>(
            [&](LuInstruction op) { assign_where(sparse_[op.entry] * scale < 0, sign, -sign); });
      if (any(dense_lanes_)) assign_where(dense_lanes_, sign, dense_.determinant_sign(scale));
    } else {
      sign = dense_.determinant_sign(scale);
    }
    return sign;
  }

 private:
  template <class Entries>
  ODEFUSE_DETAIL_INLINE static Mask factor_sparse(const System& system, Entries& a, const V& inv_gamma_h) {
    if constexpr (System::has_mass) {
      return sparse_factor_unscaled<N, V>(system.plan, a,
                                          [&](int i) { return V(inv_gamma_h * system.mass.diagonal(i)); });
    } else {
      return sparse_factor<N>(system.plan, a, inv_gamma_h);
    }
  }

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
      if (system.plan.sparse()) system.plan.substitute(Strided<V, Stride>{sparse_}, x, parts);
      if (mixed) assign_where(dense_lanes_, x, pivoted);
    } else {
      dense_.solve(x, parts);
    }
  }

  /// Returns the count for `growing_`.
  template <class Form, class Entries, class Controller>
  ODEFUSE_DETAIL_INLINE V assemble(const Point<System, V>& at, const Form& plan, Entries& a,
                                   const V& inv_gamma_h, const Controller& controller,
                                   [[maybe_unused]] const JacobianSource<V>* source) {
    if constexpr (KeepsJacobian) {
      const bool keeps = source != nullptr;
      const Mask wanted = keeps ? source->renewed : at.active;
      if (any(wanted))
        take_jacobian({at.system, wanted, at.t, at.y, at.p}, plan, a,
                      keeps ? source->inv_gamma_h : inv_gamma_h, controller);
      for (int entry = 0; keeps && entry < plan.entry_count(); ++entry)
        a[entry] = kept_[entry] = select(wanted, a[entry], kept_[entry]);
    } else {
      take_jacobian(at, plan, a, inv_gamma_h, controller);
    }
    return add_mass<N>(at.system.mass, plan, a, inv_gamma_h);
  }

  /// Writes minus the Jacobian. Lanes in which one source of it is not finite go on to the next.
  template <class Form, class Entries, class Controller>
  ODEFUSE_DETAIL_INLINE static void take_jacobian(const Point<System, V>& at, const Form& plan, Entries& a,
                                                  const V& inv_gamma_h, const Controller& controller) {
    constexpr bool tiny_matrix = N <= max_tiny_matrix;
    constexpr bool dense = std::is_same_v<Form, DensePlan<N>>;
    const auto each_entry = [&](auto body) {
      if constexpr (tiny_matrix) {
        each<N * N, N * N>(body);
      } else {
        for (int entry = 0; entry < plan.entry_count(); ++entry) body(entry);
      }
    };
    const auto clear_entries = [&] {
      if constexpr (is_unrolled<Form>) {
        // The compiler then drops the zeros that are overwritten.
        each<Form::stored_entries, max_cleared_unrolled>([&](int entry) { a[entry] = 0; });
      } else {
        each_entry([&](int entry) { a[entry] = 0; });
      }
    };
    const auto not_finite = [&] {
      V sum = 0;
      if constexpr (tiny_matrix || compiling_for_gpu) {
        each_entry([&](int entry) { sum += a[entry]; });
      } else {
        sum = interleaved_sum<V>(plan.entry_count(), [&](int entry) { return a[entry]; });
      }
      return !isfinite(sum);
    };
    Mask unknown = at.active;
    if constexpr (System::recorded) {
      if (const SparsePlan& recorded = at.system.plan;
          recorded.runs(recorded.jacobian) && dense != recorded.sparse()) {
        run_program<SparsePlan::stride>(recorded.jacobian, at.t, at.y, at.p, &a[0], plan.entry_count(),
                                        Stride);
        unknown = unknown && not_finite();
      } else {
        clear_entries();
      }
    } else if constexpr (!dense || !System::exact_jacobian) {
      clear_entries();
    }
    if constexpr (System::has_jacobian) {
      jacobian_from_user(at, plan, a);
      unknown = unknown && not_finite();
    } else if constexpr (System::differentiable) {
      if (!System::recorded || any(unknown)) {
        call_noinline_if<(System::recorded && compiling_for_gpu)>(
            [&] { jacobian_by_duals(Point<System, V>{at.system, unknown, at.t, at.y, at.p}, plan, a); });
        unknown = unknown && not_finite();
      }
    }
    if (any(unknown)) {
      call_cold(at, unknown, a, [&plan, &controller, inv_gamma_h](const auto& point, Entries& entries) {
        jacobian_by_differences(point, plan, entries, 1 / inv_gamma_h, controller);
      });
    }
  }

  Dense dense_;
  Strided<V, Stride> sparse_{};
  Strided<V, Stride> kept_{};  ///< minus the Jacobian
  Mask dense_lanes_{};
  V inv_gamma_h_{};
  V growing_{};  ///< the number of states with gamma h J[i][i] / M[i][i] > 1
  [[no_unique_address]] std::conditional_t<System::has_mass, V, Nothing> orientation_{};
};

}  // namespace odefuse::detail
