// What every trajectory has, whatever its method and options.
#pragma once

#include <cstdint>

#include "odefuse/core/status.hpp"
#include "odefuse/core/team.hpp"
#include "odefuse/state/fields.hpp"
#include "odefuse/state/time.hpp"

namespace odefuse::detail {

/// What a lane is doing. From `arrived` on it has halted, and waits for the driver.
struct Phase {
  static constexpr int retired = -1;  ///< on a GPU, when there is no more work
  static constexpr int vacant = 0;
  static constexpr int waiting = 1;   ///< for a lane in the pack of its new leg
  static constexpr int starting = 2;  ///< its slope is not yet known
  static constexpr int running = 3;
  static constexpr int arrived = 4;      ///< at a tstop
  static constexpr int interrupted = 5;  ///< by a part, whose `handle_interrupt` goes on from there
  static constexpr int paused = 6;       ///< for its counts to be flushed
  static constexpr int restarting = 7;   ///< its leg is to be selected again
  static constexpr int ended = 8;        ///< plus the status

  ODEFUSE_DETAIL_INLINE static constexpr int ended_with(Status status) {
    return ended + static_cast<int>(status);
  }
};

/// Flushed into the integer statistics at every halt, long before floating point could round them.
template <class V>
struct WorkCounts {
  V accepted;
  V rhs_calls;
  V factorisations;
  V attempts_before_flush;  ///< it counts down, and so tells of the rejected ones too

  auto fields(auto visit) { return visit(accepted, rhs_calls, factorisations, attempts_before_flush); }
};

template <class State, int P>
struct LaneState {
  using S = typename State::value_type;
  using V = ValueOf<S>;

  State y;
  State f;  ///< the slope y'
  Vec<S, P> p;
  V phase;
  V h;  ///< the magnitude of the next attempt; 0 to choose one
  TimeState<V> time;
  WorkCounts<V> work;

  auto fields(auto visit) { return visit(y, f, p, phase, h, time, work); }

  ODEFUSE_DETAIL_INLINE void set_phase(const MaskOf<V>& where, int next) { assign_where(where, phase, next); }
};

/// The scalar bookkeeping of one trajectory.
template <class S>
struct TrajectoryInfo {
  std::uint64_t row;    ///< in the present chunk of the output
  std::uint64_t index;  ///< in the whole ensemble
  Stats<S> stats;
  RealOf<S> t0;
  S t1;
  S next_tstop;
  int attempts_granted;       ///< what `attempts_before_flush` started from
  int leg;                    ///< -1 before the first
  int stability_limited_leg;  ///< 1 + an explicit leg whose steps stability limited, or 0
  Status status;
};

}  // namespace odefuse::detail
