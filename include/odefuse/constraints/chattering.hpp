// The part that ends a trajectory which chatters: its right-hand side jumps at a level of the state and
// pushes it back from both sides, as dry friction does. Every step then crosses the jump, and is as short as
// the tolerance.
#pragma once

#include <cstdint>

#include "odefuse/control/norm.hpp"
#include "odefuse/integrate/integrator.hpp"

namespace odefuse::detail {

template <class V>
struct ChatterWindow {
  static constexpr bool seldom_used = true;
  V start;                             ///< the time at which a run of attempts began
  PerLane<std::uint32_t, V> attempts;  ///< their count then, modulo 2^32
  V reach;                             ///< how far to look for a jump when the lane next starts, or 0
  V jumps;                             ///< how many looks in a row have found one
  auto fields(auto visit) { return visit(start, attempts, reach, jumps); }
};

/// Every few thousand attempts, finds the trajectories that barely move and are far from finishing within
/// `max_steps`. Those restart, and chatter if f jumps just ahead at two successive looks. The sliding may yet
/// end, so they fail at once only if there is no sign of that: the state is at rest, f is the same at later
/// times, and the solve has no events. The others fail when they have spent `max_steps`.
template <bool HasEvents>
struct ChatterTest : Part {
  static constexpr double hopeless_budgets = 10;
  static constexpr double most_motion = 1e4;  ///< tolerances a step
  static constexpr double steps_ahead = 32;
  static constexpr int attempts_between_looks = 4096;
  static constexpr int bisections = 14;
  static constexpr double most_drift = 10;  ///< of a state at rest, in tolerances over `max_steps`
  static constexpr int later_times = 8;     ///< at which f is compared with that of now, on each side

  template <class V>
  using States = StateList<ChatterWindow<V>>;
  static constexpr bool starts_alike = true;

  ODEFUSE_DETAIL_INLINE void initialise(auto& driver, const auto& /*ivp*/, bool& /*valid*/) const {
    open_window(driver);
    driver.set(driver.template state<ChatterWindow>().jumps, 0);
  }

  ODEFUSE_DETAIL_INLINE void review_finish(auto& driver) const {
    if (driver.info.status == Status::max_steps &&
        driver.get(driver.template state<ChatterWindow>().jumps) > 1)
      driver.info.status = Status::chattering;
  }

  template <class Driver>
  ODEFUSE_DETAIL_INLINE void review(Driver& driver) const {
    using T = typename Driver::T;
    const auto& lanes = driver.lanes;
    auto& window = driver.template state<ChatterWindow>();
    const std::uint32_t attempts = attempts_of(driver) - window.attempts[driver.lane];
    if (attempts < attempts_between_looks) return;
    const T mean_step = abs(driver.now() - driver.get(window.start)) / static_cast<T>(attempts);
    open_window(driver);
    driver.config.solver.visit(driver.info.leg, [&]<class Leg>([[maybe_unused]] const Leg& leg) {
      if constexpr (Leg::Controller::adaptive) {
        const auto& controller = leg.controller;
        bool stuck = abs(driver.get(lanes.time.next_tstop) - driver.now()) >
                     T(hopeless_budgets) * static_cast<T>(controller.max_steps) * mean_step;
        const auto& tolerances = controller.tolerances(driver.batch);
        each_own<decltype(lanes.y)>([&](int i) {
          const T tolerance = driver.get(tolerance_at(tolerances, i, abs(value_of(lanes.y[i]))));
          stuck = stuck && mean_step * abs(driver.get(value_of(lanes.f[i]))) < T(most_motion) * tolerance;
        });
        team_all<typename Leg::Team>(stuck);
        if (!stuck) return driver.set(window.jumps, 0);
        driver.set(window.reach, T(steps_ahead) * max(mean_step, driver.get(lanes.h)));
        if (driver.get(lanes.phase) == Phase::paused) driver.set(driver.lanes.phase, Phase::starting);
      }
    });
  }

  template <class Leg, class Batch, class V = typename Batch::V>
  ODEFUSE_DETAIL_INLINE void after_start([[maybe_unused]] const Leg& leg, [[maybe_unused]] Batch& batch,
                                         [[maybe_unused]] const MaskOf<V>& starting,
                                         const auto& /*start*/) const {
    if constexpr (Leg::Controller::adaptive) {
      auto& window = state_of<ChatterWindow<V>>(batch.states);
      V& reach = window.reach;
      const auto stuck = starting && reach > 0;
      if (!any(stuck)) return;
      call_noinline_if<!Leg::System::small>([&] {
        look_for_jump(leg, leg.controller.tolerances(batch), batch.lanes, stuck, reach, window.jumps);
      });
      assign_where(stuck, reach, 0);
    }
  }

 private:
  /// Bisects the line y + s f for the place at which f first differs by half of its whole change. If most of
  /// that change is there too, f jumps. The same loop then evaluates both sides at later times.
  template <class Leg, class V>
  ODEFUSE_DETAIL_INLINE static void look_for_jump(const Leg& leg, const auto& tolerances, auto& lanes,
                                                  const MaskOf<V>& stuck, const V& reach, V& jumps) {
    using T = RealOf<V>;
    constexpr int evaluations = 1 + bisections + (HasEvents ? 0 : 2 * later_times);
    const auto square = [&](auto slope) {
      return wrms_norm_squared(
          tolerances, lanes.y, lanes.y, [&](int i) { return reach * slope(i); }, DualParts<1>{0});
    };
    const T horizon = static_cast<T>(leg.controller.max_steps) / T(steps_ahead);  // in units of `reach`
    V low = 0;
    V high = lanes.time.direction * reach;
    V whole = 0;
    V below = 0;
    V above = 0;
    V drift = infinity<T>;
#if defined(__CUDA_ARCH__)
#pragma unroll 1
#endif
    for (int n = 0; n < evaluations; ++n) {
      const int later = max(n - bisections + 1, 0) / 2;
      const bool far_side = n % 2 == 0;
      const V s = n > 0 && later == 0 ? T(0.5) * (low + high) : far_side ? high : low;
      const V t = lanes.time.t + lanes.time.direction * reach * (horizon * T(later) / later_times);
      decltype(lanes.y) y;
      decltype(lanes.y) f;
      each_own<decltype(lanes.y)>([&](int i) { y[i] = lanes.y[i] + s * lanes.f[i]; });
      leg.system.evaluate_slope(stuck, clamp(t, lanes.time.t_min, lanes.time.t_max), y, lanes.p, lanes.f, f);
      const V change = sqrt(square([&](int i) { return f[i] - lanes.f[i]; }));
      if (later > 0) {
        assign_where(change != (far_side ? above : below), drift, infinity<T>);
        continue;
      }
      if (n == 0) whole = change;
      const auto passed = change > T(0.5) * whole;
      assign_where(passed, high, s);
      assign_where(passed, above, change);
      assign_where(!passed, low, s);
      assign_where(!passed, below, change);
      if constexpr (!HasEvents) {
        // Sliding has the slope f + w jump, where w = -(f . jump) / (jump . jump).
        const V w =
            T(0.5) + (square([&](int i) { return lanes.f[i]; }) - square([&](int i) { return f[i]; })) /
                         (2 * change * change);
        assign_where(passed, drift,
                     horizon * sqrt(square([&](int i) { return lanes.f[i] + w * (f[i] - lanes.f[i]); })));
      }
    }
    count_where(stuck, lanes.work.rhs_calls, evaluations);
    assign_where(stuck, jumps, select(whole > 1 && above - below > T(0.5) * whole, jumps + 1, T(0)));
    lanes.set_phase(stuck && jumps > 1 && drift < T(most_drift), Phase::ended_with(Status::chattering));
  }

  ODEFUSE_DETAIL_INLINE static std::uint32_t attempts_of(const auto& driver) {
    return static_cast<std::uint32_t>(driver.info.stats.accepted + driver.info.stats.rejected);
  }

  ODEFUSE_DETAIL_INLINE static void open_window(auto& driver) {
    auto& window = driver.template state<ChatterWindow>();
    driver.set(window.start, driver.now());
    driver.set(window.reach, 0);
    window.attempts[driver.lane] = attempts_of(driver);
  }
};

}  // namespace odefuse::detail
