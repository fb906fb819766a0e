// Writes saves and path rows straight to their place in the output.
#pragma once

#include "odefuse/integrate/problem.hpp"
#include "odefuse/steppers/step.hpp"

namespace odefuse::detail {

/// How far from `time` another time may be and still count as the same. Zero borrows the `other` end's scale.
template <class T>
ODEFUSE_DETAIL_INLINE T rounding_at(T time, T other) {
  const T scale = abs(time != 0 ? time : other);
  return isfinite(scale) ? clamp(abs(time - other) / 1000, epsilon<T> * scale, 8 * epsilon<T> * scale) : 0;
}

template <class Problem, class T = typename Problem::T>
ODEFUSE_DETAIL_INLINE TimeList<T> save_times(const Problem& problem,
                                             [[maybe_unused]] const Track<Problem>& track) {
  if constexpr (Problem::own_grid) {
    return {problem.out.template at<T>(Column::times, track.row, problem.slots()), problem.slots()};
  } else {
    return problem.when;
  }
}

/// Fills in a trajectory's own grid, and says whether it is finite and monotonic.
template <class Problem>
ODEFUSE_DETAIL_INLINE bool make_own_grid(const Problem& problem, const Track<Problem>& track,
                                         const typename Problem::Ivp& ivp) {
  using T = typename Problem::T;
  T* times = problem.out.template at<T>(Column::times, track.row, problem.slots());
  bool ascending = true;
  bool descending = true;
  for (int j = 0; j < problem.slots(); ++j) {
    times[j] = static_cast<T>(value_of((*problem.when.time)(ivp, j)));
    const T gap = j == 0 ? 0 : times[j] - times[j - 1];
    ascending = ascending && gap >= 0 && isfinite(times[j]);
    descending = descending && gap <= 0 && isfinite(times[j]);
  }
  return ascending || descending;
}

/// Finds the run of slots inside a trajectory's span, and the end of it that is reached first.
template <class Problem>
ODEFUSE_DETAIL_INLINE void find_slots(const Problem& problem, Track<Problem>& track) {
  using T = typename Problem::T;
  const auto list = save_times(problem, track);
  if (list.count == 0) return;
  const T sign = list.times[0] <= list.times[list.count - 1] ? 1 : -1;
  const T low = min(sign * track.t0, sign * value_of(track.t1));
  const T high = max(sign * track.t0, sign * value_of(track.t1));
  const auto first = list.leading([&](T time) { return sign * time < low - rounding_at(low, high); });
  const auto end = list.leading([&](T time) { return sign * time <= high + rounding_at(high, low); });
  const bool with_the_list = sign * track.t0 == low;
  track.slots_left = end - first;
  track.next_slot = with_the_list ? first : end - 1;
  track.slot_stride = with_the_list ? 1 : -1;
}

/// The time of a trajectory's next save, moved inside its span; NaN, which is never due, if there is none.
template <class Problem, class T = typename Problem::T>
ODEFUSE_DETAIL_INLINE T next_save_time(const Problem& problem, const Track<Problem>& track) {
  if (track.slots_left == 0) return not_a_number<T>;
  const T t1 = value_of(track.t1);
  return clamp(save_times(problem, track).times[track.next_slot], min(track.t0, t1), max(track.t0, t1));
}

template <class Slot, class S, class State, class Parameters>
ODEFUSE_DETAIL_INLINE void project(Nothing /*what*/, Slot& slot, const S& /*t*/, const State& y,
                                   const Parameters& /*p*/, int lane) {
  each<State::size()>([&](int i) { slot[i] = lane_of(y[i], lane); });
}

template <int... Index, class Slot, class S, class State, class Parameters>
ODEFUSE_DETAIL_INLINE void project(Components<Index...> /*what*/, Slot& slot, const S& /*t*/, const State& y,
                                   const Parameters& /*p*/, int lane) {
  slot = {lane_of(y[Index], lane)...};
}

template <class Function, class Slot, class S, class State, class Parameters>
ODEFUSE_DETAIL_INLINE void project(const Held<Function>& what, Slot& slot, const S& t, const State& y,
                                   const Parameters& p, int lane) {
  outlined([&] {
    const auto values = (*what)(t, lane_of(y, lane), lane_of(p, lane));
    if constexpr (Numeric<std::remove_const_t<decltype(values)>>) {
      slot[0] = static_cast<S>(values);
    } else {
      each<Slot::size()>([&](int i) { slot[i] = static_cast<S>(values[i]); });
    }
  });
}

template <class Problem>
ODEFUSE_DETAIL_INLINE auto* slots_of(const Problem& problem, const Track<Problem>& track) {
  return problem.out.template at<Vec<typename Problem::Scalar, Problem::M>>(Column::values, track.row,
                                                                            problem.slots());
}

/// Writes one lane of `y` to that trajectory's next slot. Every save, the first too, goes through here.
template <class Problem, class Crew>
ODEFUSE_DETAIL_INLINE void write_slot(const Problem& problem, Crew& crew, int lane,
                                      const typename Problem::Scalar& t, const typename Crew::State& y) {
  auto& track = crew.tracks[lane];
  project(problem.what, slots_of(problem, track)[track.next_slot], t, y, crew.p, lane);
  track.next_slot += track.slot_stride;
  --track.slots_left;
  ++track.saved;
  if constexpr (!Problem::saves_final) set_lane(crew.next_save, lane, next_save_time(problem, track));
}

/// How far ahead the next save is. One just past the hard stop must not be rounded onto it.
template <class Crew, class V>
ODEFUSE_DETAIL_INLINE V save_distance(const Crew& lanes, const Clock<V>& clock) {
  return select(lanes.direction * (lanes.next_save - lanes.stop) <= 0,
                lanes.direction * ((lanes.next_save - clock.t) - clock.t_low), infinity<RealOf<V>>);
}

/// Writes the saves in the first `reach` of an accepted step, before the lanes move on.
template <class Problem, class Crew, class Engine, class V>
ODEFUSE_DETAIL_INLINE void save_within_step(const Problem& problem, Crew& crew, const Engine& step,
                                            const Clock<V>& clock, const MaskOf<V>& accepted,
                                            const V& reach) {
  for (;;) {
    const V distance = save_distance(crew, clock);
    const auto due = accepted && distance <= reach * abs(clock.h);
    if (!any(due)) return;
    typename Crew::State y;
    interpolate(step, crew.y, select(due, distance / abs(clock.h), reach), y);
    each_lane(due, [&](int lane) { write_slot(problem, crew, lane, lane_of(crew.next_save, lane), y); });
  }
}

/// Starts a row of a trajectory's path with one lane of `t` and `y`. Returns null if the path is full.
template <class Problem, class Crew, class Scalar = typename Problem::Scalar>
ODEFUSE_DETAIL_INLINE Scalar* add_path_row(const Problem& problem, Crew& crew, int lane,
                                           const typename Crew::V& t, const typename Crew::State& y) {
  constexpr int width = PathRow{Problem::N, Problem::path_terms}.width();
  auto& track = crew.tracks[lane];
  Scalar* row = nullptr;
  if (track.path_rows < problem.path_capacity) {
    const auto capacity = static_cast<std::size_t>(problem.path_capacity);
    row = problem.out.template at<Scalar>(Column::path, track.row * capacity + track.path_rows, width);
  } else if (problem.path_capacity == 0) {
#if !defined(__CUDA_ARCH__)
    row = static_cast<Scalar*>(problem.out.grow_path(problem.out.paths, track.row, width * sizeof(Scalar)));
#endif
  }
  if (row == nullptr) return row;
  ++track.path_rows;
  for (int i = 0; i < width; ++i) row[i] = 0;
  row[PathRow::time] = lane_of(t, lane);
  each<Problem::N>([&](int i) { row[PathRow::state + i] = lane_of(y[i], lane); });
  return row;
}

/// Records an accepted step that ends in `t` and `y`, and returns the lanes that had room for it.
template <class Problem, class Crew, class Engine, class V>
ODEFUSE_DETAIL_INLINE MaskOf<V> record_step(const Problem& problem, Crew& crew,
                                            [[maybe_unused]] const Engine& step, const MaskOf<V>& accepted,
                                            [[maybe_unused]] const V& h, const V& t,
                                            const typename Crew::State& y) {
  Vec<typename Problem::Scalar*, lanes_of<V>> rows{};
  V room = 0;
  each_lane(accepted, [&](int lane) {
    rows[lane] = add_path_row(problem, crew, lane, t, y);
    set_lane(room, lane, RealOf<V>(rows[lane] != nullptr ? 1 : 0));
  });
  const auto recorded = room > 0;
  if constexpr (Problem::path == PathKind::dense) {
    constexpr PathRow layout{Problem::N, Problem::path_terms};
    const auto put = [&](int position, const typename Crew::S& x) {
      each_lane(recorded, [&](int lane) { rows[lane][position] = lane_of(x, lane); });
    };
    put(layout.step(), h);
    for (int i = 0; i < Problem::N; ++i) put(layout.full_state() + i, step.y_new[i]);
    for (int term = 0; term < Engine::terms; ++term) {
      Vec<V, Engine::terms> basis{};
      basis[term] = 1;
      const int first = layout.bubble(term);
      step.bubble(basis, [&](int i, const auto& sum) { put(first + i, sum); });
    }
  }
  return recorded;
}

}  // namespace odefuse::detail
