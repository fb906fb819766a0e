// The plan of a right-hand side that has been recorded: the lists of its LU, and its programs.
#pragma once

#include "odefuse/linalg/team_lu.hpp"
#include "odefuse/system/foresight.hpp"

namespace odefuse::detail {

/// What a GPU has found to differ from the recording, in a call that the host could not wait for.
struct Changes {
  int constants;   ///< so the programs do not hold
  int operations;  ///< so the pattern does not either
};

template <int N, class Team>
using ListedPlanOf = std::conditional_t<is_team<Team>, TeamListedPlan<N, Team>, ListedPlan>;

/// `Stride` is 1 on a CPU. The slots of that many threads that are alone are interleaved.
template <class T, int Stride, class Lists = ListedPlan>
struct RecordedPlan : Lists {
  using Code = ProgramOf<T, typename Lists::Team>;
  static constexpr int stride = Stride;

  Code values;       ///< f, where that is quicker than the functor
  Code dual_values;  ///< the same lists, with slots for the user's dual numbers
  Code jacobian;     ///< -df/dy, as the entries of the sparse matrix or else the dense one
  Code rate;         ///< df/dt
  bool reads_tables = true;
  bool may_branch = true;
  const Changes* changes = nullptr;
  void* keeper = nullptr;  ///< what owns all this

  /// Where a program does not run, the compiled functor serves. An inline solver has no slots.
  ODEFUSE_DETAIL_INLINE bool runs(const Code& program) const {
    return program.has_slots() && (Stride == 1 || (changes->constants | changes->operations) == 0);
  }

  ODEFUSE_DETAIL_INLINE bool sparse() const {
    return ListedPlan::sparse() && (Stride == 1 || !jacobian.has_slots() || changes->operations == 0);
  }

  /// Runs a program whose output is a vector.
  template <class V, class State, class Parameters>
  ODEFUSE_DETAIL_INLINE static void run(const Code& program, const V& t, const State& y, const Parameters& p,
                                        State& out) {
    if constexpr (is_vec<State>) {
      run_program<Stride>(program, t, y, p, out.data(), State::size());
    } else {
      run_program(program, t, y, p, out);
    }
  }

  /// Calls `body(program, null pointer to its number type)` for each that a solve on `S` needs.
  ODEFUSE_DETAIL_MAY_CALL_HOST template <class V, class S, class Self, class Body>
  ODEFUSE_DETAIL_INLINE static void each_program(Self& plan, Body body) {
    if (plan.values.slot_count > 0) body(plan.values, static_cast<V*>(nullptr));
    if (plan.dual_values.slot_count > 0 && derivatives_of<S> > 0)
      body(plan.dual_values, static_cast<S*>(nullptr));
    if (plan.jacobian.slot_count > 0) body(plan.jacobian, static_cast<V*>(nullptr));
    if (plan.rate.slot_count > 0) body(plan.rate, static_cast<S*>(nullptr));
  }
};

template <class SparsePlan>
inline constexpr bool is_recorded = false;
template <class T, int Stride, class Lists>
inline constexpr bool is_recorded<RecordedPlan<T, Stride, Lists>> = true;

}  // namespace odefuse::detail
