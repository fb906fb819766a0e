// A part is a feature that follows a trajectory: switching, tstops, events, sensitivities, constraints or
// output. The loop and the driver know parts only by the hooks below, which they call for each part in turn.
// A part derives from `Part`, hides the hooks that it needs, and names its own states, which it alone resets.
#pragma once

#include "odefuse/state/lane_state.hpp"

namespace odefuse::detail {

/// Where an accepted step ends.
template <class V>
struct StepEnd {
  StepInterval<V> interval;
  V h_wanted;           ///< the controller's size, before the step was fitted to a tstop
  MaskOf<V> accepted;   ///< a part that fails a lane takes it out
  MaskOf<V> shortened;  ///< the lanes that go only the fraction `theta` of the way
  V theta;
  V t;
  MaskOf<V> arrived;  ///< at the next tstop
  MaskOf<V> landed;   ///< on a part's target before that

  /// A step that was cut short to end on a given time says little of longer ones. Unless its error asks for a
  /// shorter step still, the size from before the cut stands.
  ODEFUSE_DETAIL_INLINE void keep_size(const MaskOf<V>& cut, V& h) const {
    const V taken = abs(interval.h);
    assign_where(cut && taken < h_wanted && h >= taken, h, max(h, h_wanted));
  }
};

/// What parts ask of the next attempt.
template <class V>
struct StepBounds {
  V target;  ///< a time that it must not cross: the next tstop, or a nearer one that does not halt the lane
  V t_min;
  V t_max;  ///< of the times at which it calls the right-hand side
  V longest;
};

/// Something that happens at a halt. `apply(y, sides)` does it to a state, and to a bit for each switch.
enum class Occurrence : std::uint8_t {
  earlier,  ///< it happened before this halt, and only sets the sides
  change,
  end,
};

/// What parts say of an attempt that its method has passed.
template <class V>
struct Verdict {
  MaskOf<V> ok;  ///< a part that takes a lane out sets its `next_h`
  V next_h;      ///< in place of the controller's choice, unless it is 0 or the controller `retreats`
  V most_h;      ///< a bound on that choice
};

struct Part {
  template <class V>
  using States = StateList<>;
  static constexpr bool reads_every_step = false;  ///< whether it needs every step's interpolant
  static constexpr bool sees_every_step = false;   ///< whether `cruise` must not bypass its hooks
  static constexpr bool bounds_steps = false;
  static constexpr bool vets_steps = false;
  static constexpr bool shortens_steps = false;
  static constexpr bool may_stop = false;  ///< whether it can end a span that has no end
  /// Whether it starts all valid trajectories of one span alike, sets no tstop, and changes no result at t1.
  static constexpr bool starts_alike = false;

  // Called by the driver, for one lane.

  /// Resets the part's states for a new trajectory, and clears `valid` if that cannot be solved.
  ODEFUSE_DETAIL_INLINE void initialise(auto& /*driver*/, const auto& /*ivp*/, bool& /*valid*/) const {}
  /// Sets `wanted` if its `leave_tstop` at t0 needs a state that a start has made consistent.
  ODEFUSE_DETAIL_INLINE void request_consistent_y0(auto& /*driver*/, bool& /*wanted*/) const {}
  /// At the start of the span and at each later tstop but the last. It may change y, or finish.
  ODEFUSE_DETAIL_INLINE void leave_tstop(auto& /*driver*/, const auto& /*time*/) const {}
  ODEFUSE_DETAIL_INLINE void consider_tstops(auto& /*driver*/, auto& /*next*/) const {}
  ODEFUSE_DETAIL_INLINE void enter_leg(auto& /*driver*/, const auto& /*leg*/) const {}
  ODEFUSE_DETAIL_INLINE void leave_leg(auto& /*driver*/, const auto& /*time*/) const {}
  /// The lane is about to start from `time`, or has halted at it. Unlike the lane's own, it has derivatives.
  ODEFUSE_DETAIL_INLINE void start_from(auto& /*driver*/, const auto& /*time*/) const {}
  ODEFUSE_DETAIL_INLINE void halt_at(auto& /*driver*/, const auto& /*time*/) const {}
  /// Adds to `attempts` those that do not count against `max_steps`.
  ODEFUSE_DETAIL_INLINE void extend_budget(auto& /*driver*/, std::int64_t& /*attempts*/) const {}
  ODEFUSE_DETAIL_INLINE void handle_interrupt(auto& /*driver*/) const {}
  /// `action` is the address of one that `each_action` gives.
  ODEFUSE_DETAIL_INLINE void before_action(auto& /*driver*/, const void* /*action*/) const {}
  ODEFUSE_DETAIL_INLINE void after_action(auto& /*driver*/) const {}
  /// When a lane has finished at a halt. It may have it start once more.
  ODEFUSE_DETAIL_INLINE void review_finish(auto& /*driver*/) const {}
  /// When a lane halts only to pause or to restart. It may have a paused lane start again.
  ODEFUSE_DETAIL_INLINE void review(auto& /*driver*/) const {}
  /// Calls `visit(time, occurrence, apply)` for all that the part does at this halt; see coincidences.hpp.
  ODEFUSE_DETAIL_INLINE void each_occurrence(auto& /*driver*/, bool /*at_tstop*/,
                                             const auto& /*visit*/) const {}

  // For reverse mode, which calls the user's functors again.

  /// Calls `visit` with the `FunctorRef` of each action.
  ODEFUSE_DETAIL_INLINE void each_action(const auto& /*visit*/) const {}
  /// Calls `visit` with each tstop that a functor of the `Ivp` gives.
  ODEFUSE_DETAIL_INLINE void each_own_time(const auto& /*solver*/, const auto& /*ivp*/,
                                           const auto& /*visit*/) const {}

  // Called by the loop, for the lanes of a mask.

  /// Adds to `wanted` the lanes of `starting` that need their slope although their span is empty.
  ODEFUSE_DETAIL_INLINE void request_slope(const auto& /*leg*/, auto& /*batch*/, const auto& /*starting*/,
                                           auto& /*wanted*/) const {}
  /// May correct the state of lanes that start, and their slope `f`.
  ODEFUSE_DETAIL_INLINE void correct_start(const auto& /*leg*/, auto& /*batch*/, const auto& /*starting*/,
                                           auto& /*f*/) const {}
  /// `start` is the `Start` that has made them consistent.
  ODEFUSE_DETAIL_INLINE void after_start(const auto& /*leg*/, auto& /*batch*/, const auto& /*starting*/,
                                         const auto& /*start*/) const {}
  ODEFUSE_DETAIL_INLINE void bound_step(const auto& /*leg*/, auto& /*batch*/, const auto& /*active*/,
                                        auto& /*bounds*/) const {}
  /// Reads the stages of an attempt. Unless a later hook does too, they are then no longer held in registers.
  ODEFUSE_DETAIL_INLINE void inspect(const auto& /*leg*/, auto& /*batch*/, const auto& /*step*/) const {}
  /// May reject an attempt, or correct its result.
  ODEFUSE_DETAIL_INLINE void vet(const auto& /*leg*/, auto& /*batch*/, auto& /*step*/,
                                 const auto& /*interval*/, auto& /*verdict*/) const {}
  /// Called once the controller has chosen a shorter step for the lanes `rejected`.
  ODEFUSE_DETAIL_INLINE void after_rejection(const auto& /*leg*/, auto& /*batch*/,
                                             const auto& /*rejected*/) const {}
  /// May end an accepted step early, in the state `y` with the slope `f`.
  ODEFUSE_DETAIL_INLINE void shorten(const auto& /*leg*/, auto& /*batch*/, const auto& /*step*/,
                                     auto& /*end*/, auto& /*y*/, auto& /*f*/) const {}
  /// The lanes have moved to the end of the step, so its stages and its interpolant can no longer be read.
  ODEFUSE_DETAIL_INLINE void after_step(const auto& /*leg*/, auto& /*batch*/, const auto& /*step*/,
                                        const auto& /*end*/) const {}
};

template <class Config, class Batch>
class Driver;

/// The last part, which takes the results. A hook that returns false has no room, which fails the trajectory.
struct Observer : Part {
  /// If so, it has `distance_to_output(batch)`, and reads the interpolant of the step that reaches that far.
  static constexpr bool has_output_times = false;
  /// With 2, lanes come back through each leg, as if it were a further one, in its `go_back`.
  static constexpr int passes = 1;
  template <class Config, class Batch>
  using Driving = Driver<Config, Batch>;

  /// Has `take(bytes, often_used)` place memory of its own for each worker, which holds up to so many
  /// `trajectories` at once.
  template <class V>
  static void place_workspace(int /*trajectories*/, const auto& /*take*/) {}
  static constexpr std::size_t exchange_bytes = 0;  ///< that it needs in an exchange area of a team
  template <class V>
  ODEFUSE_DETAIL_INLINE static void clear_workspace() {}
  /// For a CPU thread that has no more work.
  template <class V>
  ODEFUSE_DETAIL_INLINE static void leave_workspace() {}

  /// Called by the loop for lanes that start, and for accepted steps before the lanes move on to `y`.
  ODEFUSE_DETAIL_INLINE void on_start(auto& /*batch*/, const auto& /*starting*/) const {}
  ODEFUSE_DETAIL_INLINE void on_step(auto& /*batch*/, const auto& /*step*/, auto& /*end*/,
                                     const auto& /*y*/) const {}

  /// The lane's state holds for every time up to `slack` ahead of its own.
  ODEFUSE_DETAIL_INLINE void on_point(auto& /*driver*/, auto /*slack*/) const {}
  ODEFUSE_DETAIL_INLINE bool on_event(auto& /*driver*/, int /*event*/, const auto& /*time*/) const {
    return true;
  }
  ODEFUSE_DETAIL_INLINE bool on_action(auto& /*driver*/) const { return true; }
  ODEFUSE_DETAIL_INLINE void on_finish(auto& /*driver*/) const {}
};

}  // namespace odefuse::detail
