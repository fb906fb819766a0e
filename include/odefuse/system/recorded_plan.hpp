// The plan of a right-hand side that has been recorded: the lists of its LU, and its programs.
#pragma once

#include "odefuse/linalg/sparse_lu.hpp"
#include "odefuse/system/program.hpp"

namespace odefuse::detail {

/// What a GPU has found to differ from the recording, in a call that the host could not wait for.
struct Changes {
  int constants;   ///< so the programs do not hold
  int operations;  ///< so the pattern does not either
};

/// The slots of `Stride` threads are interleaved.
template <class T, int Stride>
struct RecordedPlan : ListedPlan {
  static constexpr int stride = Stride;

  Program<T> values;       ///< f, where that is quicker than the functor
  Program<T> dual_values;  ///< the same lists, with slots for the user's dual numbers
  Program<T> jacobian;     ///< -df/dy, as the entries of the sparse matrix or else the dense one
  Program<T> rate;         ///< df/dt
  bool reads_tables = true;
  const Changes* changes = nullptr;
  void* keeper = nullptr;  ///< what owns all this

  /// Where a program does not run, the compiled functor serves. An inline solver has no slots.
  ODEFUSE_DETAIL_INLINE bool runs(const Program<T>& program) const {
    return program.slots != nullptr && (Stride == 1 || (changes->constants | changes->operations) == 0);
  }

  ODEFUSE_DETAIL_INLINE bool sparse() const {
    return ListedPlan::sparse() && (Stride == 1 || jacobian.slots == nullptr || changes->operations == 0);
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
template <class T, int Stride>
inline constexpr bool is_recorded<RecordedPlan<T, Stride>> = true;

}  // namespace odefuse::detail
