// What one GPU thread does. Plain C++, so that tests can run it on the host.
#pragma once

#include <cstddef>
#include <cstdint>

#include "odefuse/backend/numbering.hpp"
#include "odefuse/graph/legs.hpp"
#include "odefuse/integrate/single_lane.hpp"
#include "odefuse/system/signs.hpp"

namespace odefuse::detail {

inline constexpr int warp_size = 32;

/// The workspace of one thread: its arena, the slots of its programs, and its observer's.
template <class Config>
std::size_t thread_bytes(const Config& config) {
  using T = typename Config::T;
  std::size_t bytes = arena_bytes<T, warp_size>(config.solver) + slot_bytes<T>(config.solver);
  if constexpr (requires { config.observer; }) bytes += config.observer.template workspace_bytes<T>(1);
  return bytes;
}

template <class Config, class Source>
struct Launch {
  Config config;
  Source source;
  Numbering numbering;
  unsigned long long* queue;  ///< the next row that no thread has taken
  char* arenas = nullptr;
  std::size_t arena_bytes = 0;

  /// `workspace` has `thread_bytes` for each of the `threads`, which are whole warps.
  void share_out(char* workspace, std::size_t threads) {
    arenas = workspace;
    arena_bytes = detail::arena_bytes<typename Config::T, warp_size>(config.solver);
    using T = typename Config::T;
    char* const slots = workspace + threads * arena_bytes;
    give_slots<T>(config.solver, slots, threads);
    config.observer.template give_workspace<T>(slots + threads * slot_bytes<T>(config.solver), threads, 1);
  }
};

/// Solves trajectories until `warp.take_row()` gives a row past the last. Each turn of the loop makes one
/// step, after the vote `warp.all`, at which the threads that ended or started a trajectory rejoin the
/// others. Without it nothing obliges a warp to reconverge. So a thread that has no more work stays for the
/// votes.
template <class Config, class Source, class Warp>
ODEFUSE_DETAIL_INLINE void run_thread(const Launch<Config, Source>& launch, unsigned thread, Warp warp) {
  static_assert(Config::N * (derivatives_of<typename Config::Scalar> + 1) <= max_numbers_on_gpu,
                "odefuse: on a GPU a system has at most 4096 numbers with their derivatives; take the "
                "derivatives in groups");
  using Batch = detail::Batch<Config, typename Config::T>;
  const Config& config = launch.config;
  const int lane = static_cast<int>(thread % warp_size);
  const Arena<warp_size> arena{launch.arenas + (thread - lane) * launch.arena_bytes, lane};
  clear_slots<typename Config::T>(config.solver);
  config.observer.template clear_workspace<typename Config::T>();
  Batch batch{};
  for (bool exhausted = false;;) {
    if (batch.lanes.phase >= Phase::arrived) DriverOf<Config, Batch>(config, batch, 0).handle_halt();
    while (batch.lanes.phase == Phase::vacant && !exhausted) {
      const std::uint64_t row = warp.take_row();
      exhausted = row >= launch.numbering.rows;
      if (exhausted) break;
      const std::uint64_t index = launch.numbering.index(row);
      DriverOf<Config, Batch>(config, batch, 0).initialise(row, index, launch.source(row, index));
    }
    if (warp.all(exhausted)) return;
    step_single_lane(config, batch, arena,
                     [steps = 0](unsigned /*running*/) mutable { return steps++ == 0; });
  }
}

}  // namespace odefuse::detail
