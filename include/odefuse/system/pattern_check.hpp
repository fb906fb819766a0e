// Tests whether a sparsity pattern still holds. An inline solver keeps one while the data behind its functor
// may change, and the colours would add an entry that the pattern lacks to another of its row.
#pragma once

#include "odefuse/core/irregular.hpp"
#include "odefuse/system/system.hpp"

namespace odefuse::detail {

/// Compares the sparse matrix times a pseudo-random direction v with the derivative of f along v.
template <class System, class Tolerances>
struct PatternCheck {
  using T = typename System::T;
  static constexpr int roundings = 256;  ///< of the terms of a row, by which the two may differ

  const System& system;
  const Tolerances& tolerances;
  T inv_gamma_h;
  bool failed = false;

  ODEFUSE_DETAIL_INLINE bool wanted() const { return !system.plan.jacobian.has_slots(); }

  /// Makes v the first derivatives of `y`. It stays clear of subnormal numbers.
  template <class State>
  ODEFUSE_DETAIL_INLINE void aim(State& y) const {
    each_own<State>([&](int i) {
      y[i].grad[0] = (2 + irregular<T>(i)) * (abs(y[i].value) + tolerances.atol(i) + sqrt(T(tiny<T>)));
    });
  }

  /// `a` holds minus the Jacobian, and `dy`, which is used up, is f at that `y`. Terms that cancel within f
  /// leave more rounding, so a difference that is negligible beside M v / (gamma h) passes too.
  template <class Entries, class State>
  ODEFUSE_DETAIL_INLINE void compare(const Entries& a, const State& y, State& dy) {
    each_own<State>([&](int i) {
      dy[i].value = T(root_epsilon<T>) * abs(inv_gamma_h * system.mass.diagonal(i)) * y[i].grad[0];
    });
    system.plan.template walk<LuPhase::entries>([&](LuInstruction op) {
      const T term = a[op.entry] * y[op.second].grad[0];
      dy[op.first].grad[0] += term;
      dy[op.first].value += T(roundings * epsilon<T>) * abs(term);
    });
    each_own<State>([&](int i) { failed = failed || abs(dy[i].grad[0]) > dy[i].value; });
  }
};

/// `Nothing` where the pattern cannot be an inline solver's.
template <class Form, class System, class V, class Tolerances>
ODEFUSE_DETAIL_INLINE auto make_pattern_check([[maybe_unused]] const System& system,
                                              [[maybe_unused]] const Tolerances& tolerances,
                                              [[maybe_unused]] const V& inv_gamma_h) {
  if constexpr (is_recorded<Form> && Arithmetic<V> && !is_team<typename System::Team>) {
    return PatternCheck<System, Tolerances>{system, tolerances, inv_gamma_h};
  } else {
    return Nothing{};
  }
}

}  // namespace odefuse::detail
