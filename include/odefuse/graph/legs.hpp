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

/// For one thread.
template <class V, class Tree>
std::size_t slot_bytes(const Tree& tree) {
  std::size_t bytes = 0;
  detail::each_recorded_system(tree, [&]<class System>(const System& system) {
    system.plan.template each_program<V, Over<typename System::Scalar, V>>(
        system.plan,
        [&]<class X>(const auto& program, X* /*number*/) { bytes += sizeof(X) * program.slot_count; });
  });
  return bytes;
}

/// `memory` has `slot_bytes` for each of the `threads` that share this copy of a solver.
template <class V, class Tree>
void give_slots(Tree& tree, char* memory, std::size_t threads) {
  detail::each_recorded_system(tree, [&]<class System>(System& system) {
    system.plan.template each_program<V, Over<typename System::Scalar, V>>(
        system.plan, [&]<class X>(auto& program, X* /*number*/) {
          program.slots = memory;
          memory += sizeof(X) * program.slot_count * threads;
        });
  });
}

/// Makes this thread's programs forget the p and t of an earlier run.
template <class V, class Tree>
ODEFUSE_DETAIL_INLINE void clear_slots(const Tree& tree) {
  detail::each_recorded_system(tree, [&]<class System>(const System& system) {
    system.plan.template each_program<V, Over<typename System::Scalar, V>>(
        system.plan, [&]<class X>(const auto& program, X* /*number*/) {
          const auto slots = slots_of<X, decltype(System::plan)::stride>(program);
          for (int i = 0; i < program.slot_of_p + System::P; ++i) slots[i] = 0;
        });
  });
}

}  // namespace odefuse::detail
