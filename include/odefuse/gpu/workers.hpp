// How the host starts the workers of a kernel, and gives each its workspace.
#pragma once

#include <cstddef>

#include "odefuse/gpu/budget.hpp"
#include "odefuse/gpu/thread.hpp"

namespace odefuse::detail {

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

}  // namespace odefuse::detail
