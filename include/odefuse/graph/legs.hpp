// The recorded legs of a solver, and each thread's slots for their programs.
#pragma once

#include <cstddef>

#include "odefuse/system/recorded_plan.hpp"

namespace odefuse::detail {

template <class Tree>
constexpr bool has_recorded_leg() {
  if constexpr (Tree::legs == 1) {
    return Tree::System::recorded;
  } else {
    return has_recorded_leg<decltype(Tree::early)>() || has_recorded_leg<decltype(Tree::late)>();
  }
}

/// Calls `body(system)` for each.
ODEFUSE_DETAIL_MAY_CALL_HOST template <class Tree, class Body>
ODEFUSE_DETAIL_INLINE void each_recorded_system(Tree& tree, [[maybe_unused]] Body body) {
  if constexpr (Tree::legs > 1) {
    detail::each_recorded_system(tree.early, body);
    detail::each_recorded_system(tree.late, body);
  } else if constexpr (Tree::System::recorded) {
    body(tree.system);
  }
}

/// Calls `body(program, null pointer to its number type)` for each that lanes of `V` need.
ODEFUSE_DETAIL_MAY_CALL_HOST template <class V, class Tree, class Body>
ODEFUSE_DETAIL_INLINE void each_program_of(Tree& tree, Body body) {
  detail::each_recorded_system(tree, [&]<class System>(System& system) {
    system.plan.template each_program<V, Over<typename System::Scalar, V>>(system.plan, body);
  });
}

/// For one thread.
template <class V, class Tree>
std::size_t slot_bytes(const Tree& tree) {
  std::size_t bytes = 0;
  each_program_of<V>(
      tree, [&]<class X>(const auto& program, X* /*number*/) { bytes += sizeof(X) * program.slot_count; });
  return bytes;
}

/// `memory` has `slot_bytes` for each of the `threads` that share this copy of a solver.
template <class V, class Tree>
void give_slots(Tree& tree, char* memory, std::size_t threads) {
  each_program_of<V>(tree, [&]<class X>(auto& program, X* /*number*/) {
    program.slots = memory;
    memory += sizeof(X) * program.slot_count * threads;
  });
}

/// Makes this thread's programs forget the p and t of an earlier run.
template <class V, int Stride, int Parameters, class Tree>
ODEFUSE_DETAIL_INLINE void clear_slots(const Tree& tree) {
  each_program_of<V>(tree, []<class X>(const auto& program, X* /*number*/) {
    const auto slots = slots_of<X, Stride>(program);
    for (int i = 0; i < program.slot_of_p + Parameters; ++i) slots[i] = 0;
  });
}

}  // namespace odefuse::detail
