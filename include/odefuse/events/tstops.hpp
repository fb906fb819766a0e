// The part for one option that declares tstops: the jumps of a right-hand side, or the times of an action.
#pragma once

#include "odefuse/events/action.hpp"

namespace odefuse::detail {

/// The caller's own list, in any order.
struct UnsortedTimes {
  const double* times;
  std::size_t count;

  ODEFUSE_DETAIL_INLINE const double* begin() const { return times; }
  ODEFUSE_DETAIL_INLINE const double* end() const { return times + count; }
};

/// A team keeps only the address, as its trajectory stays where it is.
template <class I, class V, class Team>
struct KeptIvp {
  PerLane<std::conditional_t<is_team<Team>, const I*, I>, V> ivp;
  auto fields(auto visit) { return visit(ivp); }
};

/// `Times` is an ascending `TimeList`, any other range of numbers, or a `FunctorRef` of the `Ivp`. `Action`
/// is a `FunctorRef`, or `Nothing` for a jump.
template <class I, class Team, class Times, class Action>
struct Tstops : Part {
  using S = ScalarOf<I>;
  using T = RealOf<S>;
  static constexpr bool own_times = requires(Times times) { *times; };

  template <class V>
  using States = std::conditional_t<own_times, StateList<KeptIvp<I, V, Team>>, StateList<>>;

  Times times;
  Action action;

  template <class Driver>
  ODEFUSE_DETAIL_INLINE void initialise(Driver& driver, [[maybe_unused]] const I& ivp, bool& valid) const {
    if constexpr (own_times && is_team<Team>) {
      kept_ivp(driver) = &ivp;
    } else if constexpr (own_times) {
      kept_ivp(driver) = ivp;
    }
    if (valid) each_time_near(driver, driver.now(), [&](const S& time) { valid = valid && !isnan(time); });
  }

  ODEFUSE_DETAIL_INLINE void request_consistent_y0([[maybe_unused]] auto& driver,
                                                   [[maybe_unused]] bool& wanted) const {
    if constexpr (!std::is_same_v<Action, Nothing>) {
      if (driver.now() == driver.info.t1 || !detail::has_algebraic_states(driver.config.solver)) return;
      each_time_near(driver, driver.now(), [&](const S& due) { wanted = wanted || due == driver.now(); });
    }
  }

  ODEFUSE_DETAIL_INLINE void leave_tstop([[maybe_unused]] auto& driver,
                                         [[maybe_unused]] const S& time) const {
    if constexpr (!std::is_same_v<Action, Nothing>) {
      each_time_near(driver, driver.now(), [&](const S& due) {
        if (driver.finished() || due != time || time == driver.info.t1) return;
        driver.config.observer.on_point(driver,
                                        T(0));  // A save at this time holds the state before the action.
        detail::take_action(driver, action, time);
      });
    }
  }

  ODEFUSE_DETAIL_INLINE void consider_tstops(auto& driver, NextTstop<S>& next) const {
    each_time_near(driver, next.t, [&](const S& due) { next.consider(due); });
  }

  ODEFUSE_DETAIL_INLINE void each_occurrence(auto& driver, bool at_tstop, const auto& visit) const {
    if (!at_tstop) return;
    each_time_near(driver, driver.now(), [&](const S& due) {
      if (due != driver.now()) return;
      visit(due, Occurrence::change, [&]([[maybe_unused]] auto& y, std::uint32_t& /*sides*/) {
        if constexpr (!std::is_same_v<Action, Nothing>) {
          const auto p = lane_of(driver.lanes.p, driver.lane);
          change_whole(y, [&](auto& all) { (*action)(due, all, p); });
        }
      });
    });
  }

  ODEFUSE_DETAIL_INLINE void each_action([[maybe_unused]] const auto& visit) const {
    if constexpr (!std::is_same_v<Action, Nothing>) visit(action);
  }

  ODEFUSE_DETAIL_INLINE void each_own_time(const auto& /*solver*/, [[maybe_unused]] const I& ivp,
                                           [[maybe_unused]] const auto& visit) const {
    if constexpr (own_times) each_of((*times)(ivp), visit);
  }

 private:
  template <class Driver>
  ODEFUSE_DETAIL_INLINE static auto& kept_ivp(Driver& driver) {
    return state_of<KeptIvp<I, typename Driver::V, Team>>(driver.batch.states).ivp[driver.lane];
  }

  /// Calls `body(time)` for the times at `t` and the nearest one on each side, and perhaps for others.
  ODEFUSE_DETAIL_INLINE void each_time_near([[maybe_unused]] auto& driver, [[maybe_unused]] T t,
                                            auto body) const {
    if constexpr (std::is_same_v<Times, TimeList<T>>) {
      for (auto j = max(times.below(t) - 1, 0); j < times.count; ++j) {
        body(S(times.times[j]));
        if (times.times[j] > t) return;
      }
    } else if constexpr (own_times && is_team<Team>) {
      each_of((*times)(*kept_ivp(driver)), body);
    } else if constexpr (own_times) {
      each_of((*times)(static_cast<const I&>(kept_ivp(driver))), body);
    } else {
      each_of(times, body);
    }
  }

  template <class Numbers>
  ODEFUSE_DETAIL_INLINE static void each_of(const Numbers& numbers, auto body) {
    if constexpr (Numeric<Numbers>) {
      body(static_cast<S>(numbers));
    } else {
      for (const auto& time : numbers) body(static_cast<S>(time));
    }
  }
};

}  // namespace odefuse::detail
