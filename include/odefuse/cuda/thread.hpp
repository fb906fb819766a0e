// What one GPU thread does. Plain C++, so that tests can run it on the host.
#pragma once

#include <cstddef>
#include <cstdint>

#include "odefuse/integrate/attend.hpp"
#include "odefuse/integrate/loop.hpp"

namespace odefuse::detail {

inline constexpr int warp_size = 32;

template <class Problem, class Source>
struct Launch {
  Problem problem;
  Source source;
  std::uint64_t rows;
  unsigned long long* queue;  ///< the next row that no thread has taken
  char* workspace;
  std::size_t thread_bytes;
};

/// Solves trajectories until `warp.take_row()` gives a row past the last. Each turn of the loop makes one
/// step, after the vote `warp.all`, at which the threads that ended or started a trajectory rejoin the
/// others. Without it nothing obliges a warp to reconverge. So a thread that has no more work stays for the
/// votes.
template <class Problem, class Source, class Warp>
ODEFUSE_DETAIL_INLINE void run_thread(const Launch<Problem, Source>& launch, unsigned thread, Warp warp) {
  using Team = Crew<Problem, typename Problem::T>;
  const Problem& problem = launch.problem;
  const int lane = static_cast<int>(thread % warp_size);
  const Arena<warp_size> arena{launch.workspace + (thread - lane) * launch.thread_bytes, lane};
  Team crew{};
  for (bool exhausted = false;;) {
    if (crew.phase >= Phase::arrived) Attendant<Problem, Team>(problem, crew, 0).attend();
    while (crew.phase == Phase::vacant && !exhausted) {
      const std::uint64_t row = warp.take_row();
      exhausted = row >= launch.rows;
      if (exhausted) break;
      const std::uint64_t index = problem.out.share.index(problem.out.first + row);
      Attendant<Problem, Team>(problem, crew, 0).admit(row, index, launch.source(row, index));
    }
    if (warp.all(exhausted)) return;
    if (crew.phase == Phase::waiting) crew.phase = Phase::starting;
    problem.solver.template visit<0>(crew.tracks[0].leg, [&](const auto& leg, auto index) {
      int steps = 0;
      integrate<decltype(index)::value>(problem, leg, crew, arena,
                                        [&](unsigned /*running*/) { return steps++ == 0; });
    });
  }
}

}  // namespace odefuse::detail
