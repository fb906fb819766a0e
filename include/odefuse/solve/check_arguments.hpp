// What the compiler checks of a solve's arguments.
#pragma once

#include "odefuse/solve/make_solver.hpp"

namespace odefuse::detail {

/// False, after one short message, if the arguments cannot make a solve.
template <class I, class F, class... Options>
ODEFUSE_HD constexpr bool check_arguments() {
  using S = ScalarOf<I>;
  constexpr int N = IvpShape<I>::states;
  constexpr bool number = std::is_same_v<RealOf<S>, float> || std::is_same_v<RealOf<S>, double>;
  constexpr bool sized = N >= 1 && N <= max_states && N * (derivatives_of<S> + 1) <= max_numbers;
  static_assert(number, "odefuse: the number type of an Ivp must be float, double or a Dual of one of them");
  static_assert(
      sized,
      "odefuse: a system has 1 to 1024 states, and at most 16384 numbers with their derivatives; for a "
      "larger one use a solver for single large systems, such as SUNDIALS CVODE");
  static_assert(no_repeats<Options...>,
                "odefuse: an option is given twice; only event and action_at may repeat");
  static_assert(count_of_kind<Kind::Equations, Options...> == 0,
                "odefuse: rhs(f) is an option of leg(method, ...)");
  static_assert(count_of_kind<Kind::Cotangent, Options...> > 0 ||
                    !(OfAnyKind<Options, Kind::Checkpoints, Kind::Entries> || ...),
                "odefuse: Checkpoints and by_entries are options of ensemble_gradient");
  if constexpr (number && sized) {
    constexpr bool callable = RightHandSide<typename Unwrapped<F>::Function, I>;
    static_assert(
        callable,
        "odefuse: the right-hand side must be callable as f(auto t, const auto& y, const auto& p, auto& dy) "
        "const, or with plain Vecs of the same sizes as the Ivp's");
    return callable && no_repeats<Options...>;
  } else {
    return false;
  }
}

}  // namespace odefuse::detail
