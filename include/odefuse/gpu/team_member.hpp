// What a GPU thread does as a member of a team. Plain C++, so that tests can run it on the host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>

#include "odefuse/gpu/launch.hpp"
#include "odefuse/gpu/parked_batch.hpp"
#include "odefuse/graph/legs.hpp"
#include "odefuse/integrate/single_lane.hpp"

namespace odefuse::detail {

/// Where a team's memory has what its programs and sparse factors do not name themselves.
struct TeamLayout {
  TeamPlace exchange[2];
  TeamPlace ivp;
  TeamPlace arena;
  TeamPlace parked;  ///< for each member
};

/// The trajectory, which stays where it is until the next one.
template <class Team, class Source, class I>
ODEFUSE_DETAIL_INLINE const I& take_trajectory(const Source& source, std::uint64_t row, std::uint64_t index,
                                               [[maybe_unused]] I* room) {
  if constexpr (std::is_reference_v<decltype(source(row, index))>) {
    return source(row, index);
  } else {
    Team::meet();
    if constexpr (requires { source.template fill<Team>(row, *room); }) {
      source.template fill<Team>(row, *room);
    } else if (leads<Team>()) {
      new (room) I(source(row, index));
    }
    Team::meet();
    return *room;
  }
}

/// Team `number` solves trajectories until the queue has none left.
template <class Config, class Source>
ODEFUSE_DETAIL_INLINE void run_team_member(const Launch<Config, Source>& launch, const TeamLayout& layout,
                                           unsigned number) {
  using Team = typename Config::Team;
  using Batch = ParkedBatch<Config>;
  const Config& config = launch.config;
  if (leads<Team>()) {
    TeamMemory& memory = Team::memory();
    memory.workspace = launch.workspace + number * launch.worker_bytes;
    for (int area = 0; area < 2; ++area) memory.exchange[area] = at_place<char, Team>(layout.exchange[area]);
    each_program_of<typename Config::T>(config.solver, []<class X>(const auto& program, X* /*number*/) {
      at_place<X, Team>(program.slots)[program.slot_of_one] = 0;
    });
  }
  Team::meet();
  config.observer.template clear_workspace<typename Config::T>();
  Batch batch(parked_at<Config>(at_place<std::uint64_t, Team>(layout.parked), Team::member()));
  DriverOf<Config, Batch> driver(config, batch, 0);
  for (;;) {
    auto row = leads<Team>() ? add_atomically(launch.counts->taken, 1) : 0;
    team_sum<Team>(row);
    if (row >= launch.numbering.rows) return;
    const std::uint64_t index = launch.numbering.index(row);
    driver.initialise(
        row, index,
        take_trajectory<Team>(launch.source, row, index, at_place<typename Source::Ivp, Team>(layout.ivp)));
    while (batch.lanes.phase != Phase::vacant) {
      Team::meet();  // The last leg may have shared out the arena differently.
      step_single_lane(config, batch, Arena<1>{at_place<char, Team>(layout.arena), 0},
                       [](unsigned /*running*/) { return true; });
      driver.handle_halt();
    }
    if (leads<Team>()) {
      add_atomically(launch.counts->finished, 1);
      if (!is_ok(batch.info[0].status)) add_atomically(launch.counts->failed, 1);
    }
  }
}

}  // namespace odefuse::detail
