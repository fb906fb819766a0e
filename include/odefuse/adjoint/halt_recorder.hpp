// The part that leaves checkpoints of what happens between the steps of a gradient's forward pass. They
// mirror sensitivity/time_sensitivity.hpp, and it comes just before that part.
#pragma once

#include "odefuse/adjoint/adjoint_state.hpp"
#include "odefuse/sensitivity/coincidences.hpp"

namespace odefuse::detail {

/// Notes that lanes have been projected onto the algebraic equations of their leg.
template <class Batch, class Mask>
ODEFUSE_DETAIL_INLINE void record_projection(Batch& batch, const Mask& projected) {
  each_lane(projected, [&](int lane) {
    const int leg = batch.info[lane].leg;
    auto& stack = adjoint_of(batch.states).progress[lane].stack;
    if (auto* top =
            stack.push(CheckpointKind::projection, leg, lane_of(batch.lanes.time.rhs_time(), lane), 1))
      write_row(stack.row(top, 0), batch.lanes.y, lane);
  });
}

template <class I>
struct HaltRecorder : Part {
  using S = ScalarOf<I>;
  using T = RealOf<S>;
  static constexpr int N = IvpShape<I>::states;

  ODEFUSE_DETAIL_INLINE void initialise(auto& driver, const I& ivp, bool& valid) const {
    auto& progress = progress_of(driver);
    progress.halted = progress.moving = true;
    progress.stack.push(CheckpointKind::halt, TimeSource::t0, driver.now(), 0);
    if (valid && times_differ(driver, ivp.t0, true)) progress.refused = true;
  }

  ODEFUSE_DETAIL_INLINE void halt_at(auto& driver, const S& time) const {
    auto& progress = progress_of(driver);
    if (progress.halted) return;
    progress.halted = progress.moving = true;
    if (!driver.finished() && times_differ(driver, time, false)) progress.refused = true;
    const int flags = time.grad[0] != 0 ? Checkpoint<T>::varies : 0;
    if (auto* top =
            progress.stack.push(CheckpointKind::halt, source_of_time(driver), driver.now(), 2, flags)) {
      write_row(progress.stack.row(top, 0), driver.lanes.f, driver.lane);
      write_row(progress.stack.row(top, 1), driver.lanes.y, driver.lane);
    }
  }

  /// An action is known by its number among those of all parts.
  ODEFUSE_DETAIL_INLINE void before_action(auto& driver, const void* action) const {
    int number = 0;
    int count = 0;
    driver.config.each_part([&](const auto& part) {
      part.each_action([&](const auto& other) {
        if (static_cast<const void*>(&other) == action) number = count;
        ++count;
      });
    });
    auto& stack = progress_of(driver).stack;
    if (auto* top = stack.push(CheckpointKind::action, number, driver.now(), 1))
      write_row(stack.row(top, 0), driver.lanes.y, driver.lane);
  }

  ODEFUSE_DETAIL_INLINE void start_from(auto& driver, const S& /*time*/) const {
    progress_of(driver).halted = false;
  }

  /// The derivatives by t0 and t1 need it.
  ODEFUSE_DETAIL_INLINE void request_slope(const auto& /*leg*/, auto& /*batch*/, const auto& starting,
                                           auto& wanted) const {
    wanted = starting;
  }

  template <class Leg>
  ODEFUSE_DETAIL_INLINE void correct_start(const Leg& /*leg*/, auto& batch, const auto& starting,
                                           auto& f) const {
    each_lane(starting, [&](int lane) {
      auto& progress = adjoint_of(batch.states).progress[lane];
      progress.new_slope = true;
      if (!progress.moving) return;
      progress.moving = false;
      if (auto* top = progress.stack.push(CheckpointKind::start, 0, 0, 1))
        write_row(progress.stack.row(top, 0), f, lane);
    });
    if constexpr (Leg::has_mass) record_projection(batch, starting);
  }

  ODEFUSE_DETAIL_INLINE void after_step(const auto& /*leg*/, auto& batch, const auto& /*step*/,
                                        const auto& end) const {
    each_lane(end.accepted && end.landed,
              [&](int lane) { adjoint_of(batch.states).progress[lane].new_slope = true; });
  }

 private:
  ODEFUSE_DETAIL_INLINE static auto& progress_of(auto& driver) {
    return adjoint_of(driver.batch.states).progress[driver.lane];
  }

  ODEFUSE_DETAIL_INLINE static int source_of_time(auto& driver) {
    if (driver.finished()) return TimeSource::last_halt;
    if (driver.exactly_at(value_of(driver.info.t1))) return TimeSource::t1;
    if (driver.is_before_t0_actions()) return TimeSource::last_halt;
    int source = TimeSource::declared;
    if (driver.get(driver.lanes.phase) == Phase::interrupted) {
      driver.config.each_part([&]([[maybe_unused]] const auto& part) {
        if constexpr (requires { part.conditions; }) {
          if (!part.fired_by_jump(driver)) {
            source = lowest_bit(part.fired_bits(driver));
          } else if (part.last_start(driver) == driver.now()) {
            source = TimeSource::last_halt;
          }
        }
      });
    }
    return source;
  }
};

}  // namespace odefuse::detail
