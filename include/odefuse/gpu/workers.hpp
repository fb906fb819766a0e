// How the host starts the workers of a kernel, and gives each its workspace.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <memory>
#include <utility>

#include "odefuse/backend/executor.hpp"
#include "odefuse/control/own_tolerances.hpp"
#include "odefuse/gpu/budget.hpp"
#include "odefuse/gpu/team_member.hpp"
#include "odefuse/gpu/thread.hpp"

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

/// A thread for each trajectory. Its workspace has its arena, the slots of its programs, and its observer's.
template <class Runtime, class Config, class Source>
class Workers {
  using T = typename Config::T;

 public:
  KernelFacts facts;

  Workers(Runtime& runtime, const Config& config)
      : facts(runtime.template describe_threads<Config, Source>()), runtime_(runtime) {
    facts.group = warp_size;
    facts.worker_bytes = arena_bytes<T, warp_size>(config.solver) + slot_bytes<T>(config.solver) +
                         config.observer.template workspace_bytes<T>(1);
  }

  /// `workspace` has room for `count` workers, which are whole groups.
  void launch(Launch<Config, Source> launch, char* workspace, std::size_t count) const {
    Config& config = launch.config;
    launch.workspace = workspace;
    launch.worker_bytes = arena_bytes<T, warp_size>(config.solver);
    char* const slots = workspace + count * launch.worker_bytes;
    give_slots<T>(config.solver, slots, count);
    config.observer.template give_workspace<T>(slots + count * slot_bytes<T>(config.solver), count, 1);
    runtime_.launch_threads(launch, count);
  }

 private:
  Runtime& runtime_;
};

/// A team for each trajectory. Its shared memory takes what fits, in the order of how often it is used, and
/// its workspace the rest.
template <class Runtime, class Config, class Source>
  requires is_team<typename Config::Team>
class Workers<Runtime, Config, Source> {
  using T = typename Config::T;
  static constexpr std::size_t alignment = 16;

 public:
  KernelFacts facts{};

  Workers(Runtime& runtime, const Config& config) : runtime_(runtime), solver_(config.solver) {
    lay_out();
    facts = runtime.template describe_teams<Config, Source>(bytes_[0]);
    facts.worker_bytes = whole_lines(bytes_[1]);
  }

  void launch(Launch<Config, Source> launch, char* workspace, std::size_t count) const {
    std::construct_at(&launch.config.solver, solver_);
    launch.workspace = workspace;
    launch.worker_bytes = facts.worker_bytes;
    runtime_.launch_teams(launch, layout_, count, bytes_[0]);
  }

 private:
  TeamPlace take(std::size_t bytes, bool often_used = true) {
    constexpr std::size_t room =
        std::min(TeamTuning::shared_bytes_per_warp * std::max(Config::Team::size / warp_size, 1),
                 TeamTuning::most_shared_bytes);
    const int in_workspace = often_used && bytes_[0] + bytes <= room ? 0 : 1;
    return {std::exchange(bytes_[in_workspace], round_up(bytes_[in_workspace] + bytes, alignment)),
            in_workspace};
  }

  void lay_out() {
    using S = typename Config::Scalar;
    // An exchange area holds a state with one more derivative, `Tolerances`, what a switching rule sees, or
    // the entries of the user's sparse Jacobian.
    std::size_t exchange_bytes =
        std::max({sizeof(Vec<Tangent<S, 1>, Config::N>), sizeof(Tolerances<Config::N>),
                  sizeof(typename Config::Ivp) + alignment});
    bool uses_arena = true;
    each_leg(solver_, [&]<class Leg>([[maybe_unused]] const Leg& leg) {
      if constexpr (requires { leg.system.jacobian.count; })
        exchange_bytes = std::max(exchange_bytes, leg.system.jacobian.count * sizeof(T));
      // Most of it is then a dense matrix that is there only to fall back on.
      uses_arena = uses_arena && leg.system.plan.entry_count() == 0;
    });
    layout_.exchange[1] = take(exchange_bytes);
    const auto give_slots = [&](bool for_values) {
      each_recorded_system(solver_, [&](auto& system) {
        auto& plan = system.plan;
        plan.template each_program<T, S>(plan, [&]<class X>(auto& program, X* /*number*/) {
          if ((&program == &plan.values || &program == &plan.dual_values) == for_values)
            program.slots = take(sizeof(X) * program.slot_count);
        });
      });
    };
    give_slots(true);
    each_leg(solver_, [&]([[maybe_unused]] auto& leg) {
      if constexpr (requires { leg.system.plan.entries; })
        leg.system.plan.entries = take(sizeof(T) * leg.system.plan.entry_count());
    });
    layout_.parked = take(Config::Team::size * parked_words<Config> * sizeof(std::uint64_t));
    layout_.exchange[0] = take(exchange_bytes);
    layout_.arena = take(arena_bytes<T, 1>(solver_), uses_arena);
    give_slots(false);
    layout_.ivp = take(sizeof(typename Config::Ivp), false);
  }

  Runtime& runtime_;
  typename Config::Solver solver_;  ///< with its places
  TeamLayout layout_;
  std::size_t bytes_[2] = {};  ///< of shared memory and of workspace
};

}  // namespace odefuse::detail
