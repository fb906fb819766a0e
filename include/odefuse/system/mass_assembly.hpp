// Puts the mass matrix into a matrix that holds minus the Jacobian, in its dense or its sparse form.
#pragma once

#include "odefuse/core/irregular.hpp"
#include "odefuse/system/derivatives.hpp"

namespace odefuse::detail {

/// Multiplies a dense matrix by R. A member of a team works on the columns that it owns.
template <int N, class Team, class T, class Entries>
ODEFUSE_DETAIL_INLINE void reduce_rows(const FullMass<T, N>& mass, Entries& a) {
  constexpr T cancelled = 16 * epsilon<T>;  // What is left below this is rounding.
  mass.each_reduction([&](const MassTerm<T>& op) {
    each_shared<Team>(0, N, [&](int c) {
      auto& entry = a[op.row * N + c];
      const auto difference = entry - op.value * a[op.column * N + c];
      entry = select(abs(difference) <= T(cancelled) * abs(entry), T(0), difference);
    });
  });
}

/// Adds M / (gamma h). A dense matrix is also reduced, as the sum would lose Q J to rounding in a short step.
/// Returns the number of diagonal entries whose sign is not that of a diagonal M's.
template <int N, class Mass, class Form, class Entries, class V>
ODEFUSE_DETAIL_INLINE V add_mass([[maybe_unused]] const Mass& mass, [[maybe_unused]] const Form& plan,
                                 Entries& a, V inv_gamma_h) {
  using Team = typename Form::Team;
  V growing = 0;
  if constexpr (Mass::identity && is_unrolled<Form> && simd_across_components<V>) {
    using T = RealOf<V>;
    each<N, N>([&](int i) { a[i] += inv_gamma_h; });
    growing = static_cast<T>(count_components<T, N>([&](int i) { return a[i] * inv_gamma_h < 0; }));
  } else if constexpr (Mass::diagonal_only) {
    plan.template walk<LuPhase::diagonal>([&](LuInstruction op) {
      V shift = inv_gamma_h;
      if constexpr (!Mass::identity) shift *= mass.diagonal(op.first);
      count_where((a[op.entry] += shift) * shift < 0, growing);
    });
    team_sum<Team>(growing);
  } else if constexpr (is_dense_plan<Form>) {
    Team::meet();
    reduce_rows<N, Team>(mass, a);
    Team::meet();
    mass.each_entry([&](const auto& entry) {
      if (owns<Team>(entry.row) && !mass.is_algebraic(entry.row))
        a[entry.row * N + entry.column] += inv_gamma_h * entry.value;
    });
  } else {
    // Both lists go by rows, and the plan's has every entry of M.
    int next = 0;
    plan.template walk<LuPhase::entries>([&](LuInstruction op) {
      while (is_team<Team> && next < mass.entries_end && mass.terms[next].row < op.first) ++next;
      if (next < mass.entries_end && mass.terms[next].row == op.first && mass.terms[next].column == op.second)
        a[op.entry] += inv_gamma_h * mass.terms[next++].value;
    });
  }
  return growing;
}

/// Makes the K of `IterationMatrix::factor_limit`, for a diagonal M.
template <class Mass, class SparsePlan, class Entries, class T>
ODEFUSE_DETAIL_INLINE void make_sparse_limit(const Mass& mass, const SparsePlan& plan, Entries& a, T jitter) {
  plan.template walk<LuPhase::entries>([&](LuInstruction op) {
    if (mass.is_algebraic(op.first)) {
      a[op.entry] *= 1 + jitter * irregular<T>(op.entry);
    } else {
      a[op.entry] = 0;
    }
  });
  plan.template walk<LuPhase::diagonal>([&](LuInstruction op) { a[op.entry] += mass.diagonal(op.first); });
}

/// The same for a dense matrix, and any M. A member of a team works on the columns that it owns.
template <class Vector, class Mass, class Entries, class T>
ODEFUSE_DETAIL_INLINE void make_dense_limit(const Mass& mass, Entries& a, T jitter) {
  using Team = TeamOf<Vector>;
  constexpr int N = Vector::size();
  if constexpr (!Mass::diagonal_only) reduce_rows<N, Team>(mass, a);
  each<N>([&](int r) {
    if (!mass.is_algebraic(r)) each_own<Vector>([&](int c) { a[r * N + c] = 0; });
    if (Mass::diagonal_only && owns<Team>(r)) a[r * N + r] += mass.diagonal(r);
  });
  if constexpr (!Mass::diagonal_only) {
    mass.each_entry([&](const MassTerm<T>& entry) {
      if (!mass.is_algebraic(entry.row) && owns<Team>(entry.column))
        a[entry.row * N + entry.column] = entry.value;
    });
  }
  for (int r = 0; jitter != 0 && r < N; ++r)
    each_shared<Team>(0, mass.is_algebraic(r) ? N : 0,
                      [&](int c) { a[r * N + c] *= 1 + jitter * irregular<T>(r * N + c); });
}

}  // namespace odefuse::detail
