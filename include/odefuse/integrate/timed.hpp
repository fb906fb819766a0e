// The times of jumps and timed actions, whether shared or a trajectory's own.
#pragma once

#include "odefuse/integrate/problem.hpp"

namespace odefuse::detail {

/// Calls `body(time)` for the times at `t` and the nearest one on each side, and perhaps for others.
template <class T, class TrajectoryInfo, class Body>
ODEFUSE_DETAIL_INLINE void each_time_near(const TimeList<T>& list, const TrajectoryInfo& /*track*/, T t,
                                          Body body) {
  for (auto j = max(list.leading([&](T time) { return time < t; }) - 1, 0); j < list.count; ++j) {
    body(typename TrajectoryInfo::S(list.times[j]));
    if (list.times[j] > t) return;
  }
}

template <class Times, class TrajectoryInfo, class T, class Body>
ODEFUSE_DETAIL_INLINE void each_time_near(const FunctorRef<Times>& own, const TrajectoryInfo& info, T /*t*/,
                                          Body body) {
  using S = typename TrajectoryInfo::S;
  const auto times = (*own)(info.ivp);
  if constexpr (Numeric<std::remove_const_t<decltype(times)>>) {
    body(static_cast<S>(times));
  } else {
    for (const auto& time : times) body(static_cast<S>(time));
  }
}

/// Calls `body(stop, time)` for every kind of hard stop.
template <class Config, class Body>
ODEFUSE_DETAIL_INLINE void each_stop_near(const Config& config, const TrajectoryInfo<Config>& info,
                                          typename Config::T t, [[maybe_unused]] Body body) {
  each_item(config.timed, [&](const auto& stop, auto /*position*/) {
    each_time_near(stop.times, info, t, [&](const auto& time) { body(stop, time); });
  });
}

/// The nearest normal number beyond `t` in `direction`.
template <class T>
ODEFUSE_DETAIL_INLINE T just_beyond(T t, T direction) {
  if (t == 0) return direction * tiny<T>;
  const auto bits = reinterpret<BitsOf<T>>(t);
  return reinterpret<T>((t > 0) == (direction > 0) ? bits + 1 : bits - 1);
}

}  // namespace odefuse::detail
