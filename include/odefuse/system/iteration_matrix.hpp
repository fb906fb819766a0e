// The matrix `inv_gamma_h M - J` of an implicit step, factorised: sparse where the plan says so, and dense
// with pivoting otherwise, or in lanes whose fixed pivots have kept failing. Dense factors are those of the
// reduced matrix (mass_matrix.hpp).
#pragma once

#include "odefuse/system/dense_pivoting.hpp"
#include "odefuse/system/jacobian.hpp"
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
             PivotHistoryOf<System, V> history, typename System::template Vector<S> x) {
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
  using Team = typename System::Team;
  template <class X>
  using Vector = typename System::template Vector<X>;
  using Dense = std::conditional_t<is_team<Team>, TeamDenseLu<V, N, Team>, DenseLu<V, N, Stride>>;
  using DenseForm = DensePlan<N, Team>;
  static constexpr bool tiny_matrix = has_tiny_matrix<System>;
  using SparsePlan = decltype(System::plan);
  static constexpr bool may_be_sparse = !std::is_same_v<SparsePlan, NoSparsePlan>;
  /// Whether a factorisation or a solve is so short that a pack notices the cost of calling it.
  static constexpr bool short_and_unrolled = System::small && is_unrolled<SparsePlan> && lanes_of<V> > 1;
  static constexpr bool has_full_mass = !System::Mass::diagonal_only;
  static_assert(!KeepsJacobian || !may_be_sparse);

 public:
  static constexpr int stride = Stride;

  ODEFUSE_DETAIL_INLINE static constexpr std::size_t arena_bytes(int sparse_entries) {
    return Dense::arena_bytes +
           sizeof(V) * ((is_team<Team> ? 0 : sparse_entries) + (KeepsJacobian ? N * N : 0));
  }

  ODEFUSE_DETAIL_INLINE IterationMatrix([[maybe_unused]] const System& system, Arena<Stride>& arena)
      : dense_(arena) {
    if constexpr (may_be_sparse && is_team<Team>) {
      sparse_ = {at_place<V, Team>(system.plan.entries)};
    } else if constexpr (may_be_sparse) {
      sparse_ = arena.template take<V>(system.plan.entry_count());
    }
    if constexpr (KeepsJacobian) kept_ = arena.template take<V>(N * N);
  }

  /// Goes on with the dense factors that an earlier attempt has left in the arena.
  ODEFUSE_DETAIL_INLINE void resume(const V& inv_gamma_h) {
    inv_gamma_h_ = inv_gamma_h;
    dense_lanes_ = !no_lanes<V>();
    dense_.resume();
  }

  /// Returns the lanes in which a fixed pivot was bad, or the pattern outdated. Without a `source` the kept
  /// Jacobian is not touched.
  template <class Tolerances>
  ODEFUSE_DETAIL_INLINE Mask factor(const Point<System, V>& at, const V& inv_gamma_h,
                                    const Tolerances& tolerances, const PivotHistoryOf<System, V>& history,
                                    const JacobianSource<V>* source = nullptr) {
    if constexpr (is_team<Team>) {
      using Parameters = std::remove_cvref_t<decltype(at.p)>;
      const Factored done = factor_apart<Borrowed<is_small<Parameters>, Parameters>>(
          *this, at.system, at.t, at.y, at.p, inv_gamma_h, tolerances, history, source != nullptr,
          source != nullptr ? *source : JacobianSource<V>{});
      *this = done.matrix;
      return done.bad;
    } else {
      return factor_here(at, inv_gamma_h, tolerances, history, source);
    }
  }

  /// Factorises K, which has the independent rows of M, and -Q J in the algebraic ones. It is the limit of
  /// the usual matrix for short steps, with its rows scaled, and is regular if the index is 1. Each entry of
  /// Q J is first changed by up to `jitter` of itself.
  template <class Tolerances>
  ODEFUSE_DETAIL_INLINE void factor_limit(const Point<System, V>& at, const Tolerances& tolerances,
                                          T jitter) {
    inv_gamma_h_ = 1;
    if constexpr (has_full_mass) is_limit_ = true;
    dense_lanes_ = at.active;
    if constexpr (may_be_sparse && System::Mass::diagonal_only) {
      if (const SparsePlan& plan = at.system.plan; plan.sparse()) {
        auto entries = sparse_;
        const Mask outdated = take_jacobian<Stride>(at, plan, entries, inv_gamma_h_, tolerances);
        make_sparse_limit(at.system.mass, plan, entries, jitter);
        dense_lanes_ = at.active && (outdated || !factor_sparse(at.system, entries, inv_gamma_h_));
        if (!any(dense_lanes_)) return;
      }
    }
    take_jacobian<Stride>(Point<System, V>{at.system, dense_lanes_, at.t, at.y, at.p}, DenseForm{},
                          dense_.entries(), inv_gamma_h_, tolerances);
    make_dense_limit<Vector<V>>(at.system.mass, dense_.entries(), jitter);
    Team::meet();
    dense_.factor([](int /*k*/, const V& /*pivot*/) { return no_lanes<V>(); },
                  sizes_for_pivoting(at, tolerances));
  }

  /// Replaces `Count` parts of `x`, from part `First`, by their solutions. All share the one factorisation.
  template <int First, int Count, class State>
  ODEFUSE_DETAIL_INLINE void solve_parts(const System& system, State& x) const {
    if constexpr (tiny_matrix || is_team<Team>) {
      solve_here(system, x, DualParts<Count>{First});
    } else {
      solve_noinline<First, Count>(system, x);
    }
  }

  template <class State>
  ODEFUSE_DETAIL_INLINE void solve(const System& system, State& x) const {
    solve_parts<0, derivatives_of<Number<State>> + 1>(system, x);
  }

  ODEFUSE_DETAIL_INLINE bool is_sparse() const { return !any(dense_lanes_); }

  /// `solve` where the factors are sparse, without a call.
  ODEFUSE_DETAIL_INLINE void substitute(const System& system, Vector<V>& x) const {
    system.plan.substitute(sparse_, x, DualParts<1>{0});
  }

  /// With the transpose of the reduced matrix.
  ODEFUSE_DETAIL_INLINE void solve_transposed(const System& system, Vector<V>& x) const {
    if constexpr (is_team<Team>) {
      solve_transposed_here(system, x);
    } else {
      solve_transposed_noinline(system, x);
    }
  }

  /// Multiplies `x` by the inverse of M - gamma h J. For M = I that removes its stiff components and keeps
  /// the others.
  template <class State>
  ODEFUSE_DETAIL_INLINE void filter(const System& system, State& x) const {
    each_own<State>([&](int i) { x[i] *= inv_gamma_h_; });
    solve(system, x);
  }

  /// A second matrix to factorise, for the same lanes. Sparse factors go where dense ones would.
  ODEFUSE_DETAIL_INLINE IterationMatrix storage() const {
    IterationMatrix other = *this;
    if constexpr (tiny_matrix) other.dense_.clear();
    other.growing_ = 0;
    if constexpr (may_be_sparse) {
      if (!has_shared_factors()) other.sparse_ = {&other.dense_.entries()[0]};
    }
    return other;
  }

  /// Whether that has overwritten the factors of the first, as large dense ones are shared.
  ODEFUSE_DETAIL_INLINE bool has_shared_factors() const {
    return !tiny_matrix && (!may_be_sparse || any(dense_lanes_));
  }

  ODEFUSE_DETAIL_INLINE V inv_gamma_h() const { return inv_gamma_h_; }

  /// Calls `body(i, 1 / pivot)` for the pivot in each column that the thread owns.
  template <class Body>
  ODEFUSE_DETAIL_INLINE void each_inverse_pivot([[maybe_unused]] const System& system, Body body) const {
    if constexpr (is_unrolled<SparsePlan> && simd_across_components<V>) {
      if (!any(dense_lanes_)) return each<N>([&](int i) { body(i, sparse_[i]); });
    }
    if constexpr (may_be_sparse) {
      if (system.plan.sparse()) {
        const bool mixed = any(dense_lanes_);
        return system.plan.template walk<LuPhase::diagonal>([&](LuInstruction op) {
          body(op.first, mixed ? select(dense_lanes_, dense_.inverse_pivot(op.first), sparse_[op.entry])
                               : sparse_[op.entry]);
        });
      }
    }
    each_own<Vector<V>>([&](int i) { body(i, dense_.inverse_pivot(i)); });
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
      if (system.plan.sparse()) {
        system.plan.template walk<LuPhase::diagonal>(
            [&](LuInstruction op) { assign_where(sparse_[op.entry] * scale < 0, sign, -sign); });
        combine_in<Team>(sign, [](auto a, auto b) { return a * b; });
      }
      if (any(dense_lanes_)) assign_where(dense_lanes_, sign, dense_.determinant_sign(scale));
    } else {
      sign = dense_.determinant_sign(scale);
    }
    return sign;
  }

 private:
  struct Factored;

  /// One copy of the code for a team. It takes copies, so that the caller's vectors stay in registers.
  template <class Parameters, class State, class Tolerances>
  ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN static Factored factor_apart(
      IterationMatrix matrix, const System& system, V t, State y, Parameters p, V inv_gamma_h,
      const Tolerances& tolerances, PivotHistoryOf<System, V> history, bool has_source,
      JacobianSource<V> source) {
    const Mask bad = matrix.factor_here({system, true, t, y, p}, inv_gamma_h, tolerances, history,
                                        has_source ? &source : nullptr);
    return {matrix, bad};
  }

  template <class Tolerances>
  ODEFUSE_DETAIL_INLINE Mask factor_here(const Point<System, V>& at, const V& inv_gamma_h,
                                         const Tolerances& tolerances,
                                         [[maybe_unused]] const PivotHistoryOf<System, V>& history,
                                         const JacobianSource<V>* source) {
    inv_gamma_h_ = inv_gamma_h;
    if constexpr (System::has_mass) orientation_ = history.orientation;
    if constexpr (has_full_mass) is_limit_ = false;
    Mask bad = no_lanes<V>();
    const auto factor_dense = [&](const Point<System, V>& point) {
      assemble(point, DenseForm{}, dense_.entries(), inv_gamma_h, tolerances, source);
      factor_keeping_zeros(dense_, point, inv_gamma_h, tolerances);
    };
    if constexpr (may_be_sparse) {
      const SparsePlan& plan = at.system.plan;
      dense_lanes_ = plan.sparse() ? at.active && history.failures >= tolerated_pivot_failures : at.active;
      if (any(dense_lanes_))
        call_noinline_alone<Team>([&] { factor_dense({at.system, dense_lanes_, at.t, at.y, at.p}); });
      if (!plan.sparse()) return bad;
      call_noinline_if<!is_team<Team> && !short_and_unrolled>([&] {
        auto entries = sparse_;
        const Mask outdated = assemble(at, plan, entries, inv_gamma_h, tolerances, source);
        bad = at.active && !dense_lanes_ && (outdated || !factor_sparse(at.system, entries, inv_gamma_h));
      });
    } else {
      call_noinline_if<!tiny_matrix && !is_team<Team>>([&] { factor_dense(at); });
    }
    return bad;
  }

  template <class Entries>
  ODEFUSE_DETAIL_INLINE static Mask factor_sparse(const System& system, Entries& a, const V& inv_gamma_h) {
    if constexpr (System::has_mass) {
      return sparse_factor_unscaled<N, V>(system.plan, a,
                                          [&](int i) { return V(inv_gamma_h * system.mass.diagonal(i)); });
    } else {
      return sparse_factor<N>(system.plan, a, inv_gamma_h);
    }
  }

  /// Has `dense(x)` or `sparse(plan, x)` solve, as each lane was factorised.
  template <class State, class SolveDense, class SolveSparse>
  ODEFUSE_DETAIL_INLINE void solve_each_lane([[maybe_unused]] const System& system, State& x,
                                             SolveDense dense, [[maybe_unused]] SolveSparse sparse) const {
    if constexpr (!may_be_sparse) {
      dense(x);
    } else if constexpr (lanes_of<V> == 1) {
      if (dense_lanes_) return dense(x);
      sparse(system.plan, x);
    } else {
      const bool mixed = any(dense_lanes_);
      if constexpr (short_and_unrolled) {
        if (!mixed) return sparse(system.plan, x);  // without the stack frame of `pivoted`
      }
      State pivoted;
      if (mixed) dense(pivoted = x);
      if (system.plan.sparse()) sparse(system.plan, x);
      if (mixed) assign_where(dense_lanes_, x, pivoted);
    }
  }

  /// Multiplies those `parts` of a right-hand side by R. One for K is reduced already.
  template <class State, int Count>
  ODEFUSE_DETAIL_INLINE void reduce([[maybe_unused]] const System& system, [[maybe_unused]] State& x,
                                    [[maybe_unused]] DualParts<Count> parts) const {
    if constexpr (has_full_mass) {
      if (!is_limit_) system.mass.reduce(x, parts);
    }
  }

  template <class State, int Count>
  ODEFUSE_DETAIL_INLINE void solve_here(const System& system, State& x, DualParts<Count> parts) const {
    solve_each_lane(
        system, x,
        [&](auto& v) {
          reduce(system, v, parts);
          dense_.solve(v, parts);
        },
        [&](const auto& plan, auto& v) { plan.substitute(sparse_, v, parts); });
  }

  template <int First, int Count, class State>
  ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN void solve_noinline(const System& system,
                                                                     State& __restrict x) const {
    solve_here(system, x, DualParts<Count>{First});
  }

  ODEFUSE_DETAIL_INLINE void solve_transposed_here(const System& system, Vector<V>& x) const {
    solve_each_lane(
        system, x, [&](auto& v) { dense_.solve_transposed(v); },
        [&](const auto& plan, auto& v) {
          plan.substitute_transposed(sparse_, v);
          detail::reduce_cotangent(system.mass, v);
        });
  }

  ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN void solve_transposed_noinline(
      const System& system, Vector<V>& __restrict x) const {
    solve_transposed_here(system, x);
  }

  /// Sets `growing_`, and returns what `take_jacobian` does.
  template <class Form, class Entries, class Tolerances>
  ODEFUSE_DETAIL_INLINE Mask assemble(const Point<System, V>& at, const Form& plan, Entries& a,
                                      const V& inv_gamma_h, const Tolerances& tolerances,
                                      [[maybe_unused]] const JacobianSource<V>* source) {
    Mask outdated = no_lanes<V>();
    if constexpr (KeepsJacobian) {
      const bool keeps = source != nullptr;
      const Mask wanted = keeps ? source->renewed : at.active;
      if (any(wanted))
        take_jacobian<Stride>(Point<System, V>{at.system, wanted, at.t, at.y, at.p}, plan, a,
                              keeps ? source->inv_gamma_h : inv_gamma_h, tolerances);
      Team::meet();
      each_shared<Team>(0, keeps ? plan.entry_count() : 0,
                        [&](int entry) { a[entry] = kept_[entry] = select(wanted, a[entry], kept_[entry]); });
      Team::meet();
    } else {
      outdated = take_jacobian<Stride>(at, plan, a, inv_gamma_h, tolerances);
    }
    growing_ = add_mass<N>(at.system.mass, plan, a, inv_gamma_h);
    return outdated;
  }

  Dense dense_;
  Strided<V, Stride> sparse_{};
  Strided<V, Stride> kept_{};  ///< minus the Jacobian
  Mask dense_lanes_{};
  V inv_gamma_h_{};
  V growing_{};  ///< the number of states with gamma h J[i][i] / M[i][i] > 1
  [[no_unique_address]] std::conditional_t<System::has_mass, V, Nothing> orientation_{};
  [[no_unique_address]] std::conditional_t<has_full_mass, bool, Nothing> is_limit_{};
};

template <class System, class V, int Stride, bool KeepsJacobian>
struct IterationMatrix<System, V, Stride, KeepsJacobian>::Factored {
  IterationMatrix matrix;
  Mask bad;
};

}  // namespace odefuse::detail
