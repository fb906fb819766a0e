// The recorded legs of a solver: their plans, and each thread's slots for their programs.
#pragma once

#include <cstring>

#include "odefuse/graph/analysis.hpp"
#include "odefuse/integrate/integrator.hpp"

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
template <class Tree, class Body>
void each_recorded_system(Tree& tree, [[maybe_unused]] Body body) {
  detail::each_leg(tree, [&](auto& leg) {
    if constexpr (decltype(leg.system)::recorded) body(leg.system);
  });
}

/// Takes in what the functors now read through pointers.
template <class Tree>
void record_again(Tree& tree) {
  detail::each_recorded_system(tree, []<class System>(System& system) {
    auto& keeper = *static_cast<KeptRecording<typename System::T, System::N>*>(system.plan.keeper);
    system.plan = keeper.template update<System::P>(*system.f);
  });
}

template <class V, class Tree>
std::size_t slot_bytes(const Tree& tree) {
  std::size_t bytes = 0;
  detail::each_recorded_system(tree, [&](const auto& system) {
    system.plan.each_program(system.plan,
                             [&](const auto& program) { bytes += sizeof(V) * program.slot_count; });
  });
  return bytes;
}

/// Readies the programs of one thread's copy of a solver. `memory` has `slot_bytes`.
template <class V, class Tree>
void give_slots(Tree& tree, char* memory) {
  detail::each_recorded_system(tree, [&](auto& system) {
    system.plan.each_program(system.plan, [&](auto& program) {
      if (program.slot_count == 0) return;
      program.slots = std::memset(memory, 0, sizeof(V) * (program.slot_of_p + system.P));
      memory += sizeof(V) * program.slot_count;
    });
  });
}

}  // namespace odefuse::detail
