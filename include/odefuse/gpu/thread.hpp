// What a GPU thread does that has a trajectory to itself. Plain C++, so that tests can run it on the host.
#pragma once

#include <cstddef>
#include <cstdint>

#include "odefuse/gpu/launch.hpp"
#include "odefuse/gpu/parked_batch.hpp"
#include "odefuse/graph/legs.hpp"
#include "odefuse/integrate/single_lane.hpp"
#include "odefuse/system/signs.hpp"

namespace odefuse::detail {

/// What it costs a warp to end one trajectory and start the next, in steps of one of its threads.
struct RefillTuning {
  /// Those of a small system with an explicit method.
  static constexpr int beside_cheap_steps = 2 * warp_size;
  static constexpr int beside_other_steps = warp_size / 2;
};

/// The threads of the mask `busy` step on while others have halted, until the steps that those have lost
/// would have paid for a refill. One refill then serves them all.
template <class Warp, class Config, class Batch>
ODEFUSE_DETAIL_INLINE void step_together(const Config& config, Batch& batch, Arena<warp_size> arena,
                                         unsigned busy) {
  using Leg = typename Config::Solver;
  constexpr bool cheap = !Leg::Method::stiff && !cruises<Config, Leg, warp_size>;
  volatile int& patience = batch.states.parked->patience;  // to keep it out of the registers
  patience = cheap ? RefillTuning::beside_cheap_steps : RefillTuning::beside_other_steps;
  for (unsigned stepping = busy;;) {
    const bool running = batch.lanes.phase == Phase::running;
    stepping = Warp::ballot(stepping, running);
    if (stepping != busy) {
      const int left = patience - Warp::count(busy ^ stepping);
      if (!running || left <= 0) return;
      patience = left;
    }
    detail::take_turn(config, config.solver, batch, arena, true);
  }
}

/// Solves trajectories until `warp.take_row` gives a row past the last. The threads of a warp meet at a vote
/// before each step, as nothing else obliges them to reconverge. So one that has no more work stays for the
/// votes.
template <class Config, class Source, class Warp>
ODEFUSE_DETAIL_INLINE void run_thread(const Launch<Config, Source>& launch, unsigned thread, Warp warp,
                                      Parked<Config>& parked) {
  const int lane = static_cast<int>(thread % warp_size);
  const Arena<warp_size> arena{launch.workspace + (thread - lane) * launch.worker_bytes, lane};
  clear_slots<typename Config::T, warp_size, Config::P>(launch.config.solver);
  launch.config.observer.template clear_workspace<typename Config::T>();
  auto batch = batch_of_thread(parked);
  using Batch = decltype(batch);
  parked.finished = 0;
  const auto count_if_finished = [&] {
    if (batch.lanes.phase != Phase::vacant) return;
    ++parked.finished;
    if (!is_ok(batch.info[0].status)) add_atomically(launch.counts->failed, 1);
  };
  for (;;) {
    int zero = 0;
    renew(zero);
    const Config& config = (&launch.config)[zero];
    if (batch.lanes.phase >= Phase::arrived) {
      DriverOf<Config, Batch>(config, batch, 0).handle_halt();
      count_if_finished();
    }
    while (batch.lanes.phase == Phase::vacant) {
      const std::uint64_t row = warp.take_row(*launch.counts);
      if (row >= launch.numbering.rows) {
        batch.lanes.phase = Phase::retired;
        break;
      }
      const std::uint64_t index = launch.numbering.index(row);
      DriverOf<Config, Batch>(config, batch, 0).initialise(row, index, launch.source(row, index));
      count_if_finished();
    }
    const bool exhausted = batch.lanes.phase == Phase::retired;
    const unsigned busy = Warp::ballot(Warp::everyone, !exhausted);
    if (busy == 0) break;
    if constexpr (Config::packs == 1 && parks_in_shared_memory<Config>) {
      detail::take_up(config, config.solver, batch, arena);
      if (!exhausted) step_together<Warp>(launch.config, batch, arena, busy);
    } else if (!exhausted) {
      // Threads in different legs take turns, a step at a time. Beside a large system's step a refill is
      // cheap.
      step_single_lane(launch.config, batch, arena,
                       [steps = 0](unsigned /*running*/) mutable { return steps++ == 0; });
    }
    Warp::meet();
  }
  if (parked.finished > 0) add_atomically(launch.counts->finished, parked.finished);
}

}  // namespace odefuse::detail
