// The size of a team, and where in its memory everything goes.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <utility>

#include "odefuse/backend/executor.hpp"
#include "odefuse/control/own_tolerances.hpp"
#include "odefuse/gpu/team_member.hpp"

namespace odefuse::detail {

struct TeamTuning {
  static constexpr int least_states = warp_size;  ///< with fewer, a warp would have idle members
  /// Without a graph one member evaluates f for all, which pays only where a thread's stack would take
  /// gigabytes.
  static constexpr int least_states_without_graph = 128;
  static constexpr int most_components = 4;  ///< of each member, so that its vectors fit its registers
  /// A multiprocessor has about this much for each warp that its registers can hold.
  static constexpr std::size_t shared_bytes_per_warp = 28 << 10;
  static constexpr std::size_t most_shared_bytes = 47 << 10;  ///< which any GPU grants a block

  static constexpr bool gives_team(int states, Teamwork wanted) {
    return wanted == Teamwork::always || (wanted == Teamwork::if_large && states >= least_states) ||
           (wanted == Teamwork::if_very_large && states >= least_states_without_graph);
  }
};

constexpr int team_size(int states) {
  return std::max(warp_size, static_cast<int>(std::bit_ceil(static_cast<unsigned>(states))) /
                                 TeamTuning::most_components);
}

/// Shared memory takes what fits, in the order of how often it is used, and the workspace the rest.
template <class Config>
class TeamPlacement {
  using T = typename Config::T;
  static constexpr std::size_t alignment = chunk_bytes;

 public:
  TeamLayout layout;
  std::size_t bytes[2] = {};         ///< of shared memory and of workspace
  std::size_t checkpoint_bytes = 0;  ///< of the second

  /// Gives its places to all in `config` that names one.
  explicit TeamPlacement(Config& config) {
    using S = typename Config::Scalar;
    // An exchange area holds a state with one more derivative, `Tolerances`, what a switching rule sees,
    // the entries of the user's sparse Jacobian, or a diffusion.
    std::size_t exchange_bytes =
        std::max({sizeof(Vec<Tangent<S, 1>, Config::N>), sizeof(Tolerances<Config::N>),
                  sizeof(typename Config::Ivp) + alignment, Config::Output::exchange_bytes});
    bool uses_arena = true;
    each_leg(config.solver, [&]<class Leg>([[maybe_unused]] const Leg& leg) {
      if constexpr (requires { leg.system.jacobian.count; })
        exchange_bytes = std::max(exchange_bytes, leg.system.jacobian.count * sizeof(T));
      if constexpr (Leg::stochastic)
        exchange_bytes = std::max(
            exchange_bytes, sizeof(typename decltype(leg.system.noise)::template Entries<S, Config::N>));
      // Most of it is then a dense matrix that is there only to fall back on.
      uses_arena = uses_arena && leg.system.plan.entry_count() == 0;
    });
    layout.exchange[1] = take(exchange_bytes);
    const auto give_slots = [&](bool for_values) {
      each_recorded_system(config.solver, [&](auto& system) {
        auto& plan = system.plan;
        plan.template each_program<T, S>(plan, [&]<class X>(auto& program, X* /*number*/) {
          if ((&program == &plan.values || &program == &plan.dual_values) == for_values)
            program.slots = take(sizeof(X) * program.slot_count);
        });
      });
    };
    give_slots(true);
    each_leg(config.solver, [&]([[maybe_unused]] auto& leg) {
      if constexpr (requires { leg.system.plan.entries; })
        leg.system.plan.entries = take(sizeof(T) * leg.system.plan.entry_count());
    });
    layout.parked = take(Config::Team::size * parked_words<Config> * sizeof(std::uint64_t));
    layout.exchange[0] = take(exchange_bytes);
    const std::size_t before = bytes[1];
    config.observer.template place_workspace<T>(
        1, [&](std::size_t size, bool often_used) { return take(size, often_used); });
    checkpoint_bytes = bytes[1] - before;
    layout.arena = take(arena_bytes<T, 1>(config.solver), uses_arena);
    give_slots(false);
    layout.ivp = take(sizeof(typename Config::Ivp), false);
  }

 private:
  TeamPlace take(std::size_t size, bool often_used = true) {
    constexpr std::size_t room =
        std::min(TeamTuning::shared_bytes_per_warp * std::max(Config::Team::size / warp_size, 1),
                 TeamTuning::most_shared_bytes);
    const bool in_workspace = !often_used || bytes[0] + size > room;
    std::size_t& used = bytes[in_workspace ? 1 : 0];
    return {std::exchange(used, round_up(used + size, alignment)), in_workspace};
  }
};

}  // namespace odefuse::detail
