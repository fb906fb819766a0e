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

template <class Config, class T = typename Config::T>
ODEFUSE_DETAIL_INLINE TimeList<T> save_times(const Config& config,
                                             [[maybe_unused]] const TrajectoryInfo<Config>& info) {
  if constexpr (Config::own_grid) {
    return {config.out.template at<T>(Column::times, info.row, config.slots()), config.slots()};
  } else {
    return config.when;
  }
}

/// Fills in a trajectory's own grid, and says whether it is finite and monotonic.
template <class Config>
ODEFUSE_DETAIL_INLINE bool make_own_grid(const Config& config, const TrajectoryInfo<Config>& info,
                                         const typename Config::Ivp& ivp) {
  using T = typename Config::T;
  T* times = config.out.template at<T>(Column::times, info.row, config.slots());
  bool ascending = true;
  bool descending = true;
  for (int j = 0; j < config.slots(); ++j) {
    times[j] = static_cast<T>(value_of((*config.when.time)(ivp, j)));
    const T gap = j == 0 ? 0 : times[j] - times[j - 1];
    ascending = ascending && gap >= 0 && isfinite(times[j]);
    descending = descending && gap <= 0 && isfinite(times[j]);
  }
  return ascending || descending;
}

/// Finds the run of slots inside a trajectory's span, and the end of it that is reached first.
template <class Config>
ODEFUSE_DETAIL_INLINE void find_slots(const Config& config, TrajectoryInfo<Config>& info) {
  using T = typename Config::T;
  const auto list = save_times(config, info);
  if (list.count == 0) return;
  const T sign = list.times[0] <= list.times[list.count - 1] ? 1 : -1;
  const T low = min(sign * info.t0, sign * value_of(info.t1));
  const T high = max(sign * info.t0, sign * value_of(info.t1));
  const auto first = list.leading([&](T time) { return sign * time < low - rounding_at(low, high); });
  const auto end = list.leading([&](T time) { return sign * time <= high + rounding_at(high, low); });
  const bool with_the_list = sign * info.t0 == low;
  info.slots_left = end - first;
  info.next_slot = with_the_list ? first : end - 1;
  info.slot_stride = with_the_list ? 1 : -1;
}

/// The time of a trajectory's next save, moved inside its span; NaN, which is never due, if there is none.
template <class Config, class T = typename Config::T>
ODEFUSE_DETAIL_INLINE T next_save_time(const Config& config, const TrajectoryInfo<Config>& info) {
  if (info.slots_left == 0) return not_a_number<T>;
  const T t1 = value_of(info.t1);
  return clamp(save_times(config, info).times[info.next_slot], min(info.t0, t1), max(info.t0, t1));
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
ODEFUSE_DETAIL_INLINE void project(const FunctorRef<Function>& what, Slot& slot, const S& t, const State& y,
                                   const Parameters& p, int lane) {
  call_noinline([&] {
    const auto values = (*what)(t, lane_of(y, lane), lane_of(p, lane));
    if constexpr (Numeric<std::remove_const_t<decltype(values)>>) {
      slot[0] = static_cast<S>(values);
    } else {
      each<Slot::size()>([&](int i) { slot[i] = static_cast<S>(values[i]); });
    }
  });
}

template <class Config>
ODEFUSE_DETAIL_INLINE auto* slots_of(const Config& config, const TrajectoryInfo<Config>& info) {
  return config.out.template at<Vec<typename Config::Scalar, Config::M>>(Column::values, info.row,
                                                                         config.slots());
}

/// Writes one lane of `y` to that trajectory's next slot. Every save, the first too, goes through here.
template <class Config, class Batch>
ODEFUSE_DETAIL_INLINE void write_slot(const Config& config, Batch& batch, int lane,
                                      const typename Config::Scalar& t, const typename Batch::State& y) {
  auto& info = batch.infos[lane];
  project(config.what, slots_of(config, info)[info.next_slot], t, y, batch.p, lane);
  info.next_slot += info.slot_stride;
  --info.slots_left;
  ++info.saved;
  if constexpr (!Config::saves_final) set_lane(batch.next_save, lane, next_save_time(config, info));
}

/// How far ahead the next save is. One just past the hard stop must not be rounded onto it.
template <class Batch, class V>
ODEFUSE_DETAIL_INLINE V save_distance(const Batch& lanes, const StepInterval<V>& interval) {
  return select(lanes.direction * (lanes.next_save - lanes.stop) <= 0,
                lanes.direction * ((lanes.next_save - interval.t) - interval.t_low), infinity<RealOf<V>>);
}

/// Writes the saves in the first `reach` of an accepted step, before the lanes move on.
template <class Config, class Batch, class Stepper, class V>
ODEFUSE_DETAIL_INLINE void save_within_step(const Config& config, Batch& batch, const Stepper& step,
                                            const StepInterval<V>& interval, const MaskOf<V>& accepted,
                                            const V& reach) {
  for (;;) {
    const V distance = save_distance(batch, interval);
    const auto due = accepted && distance <= reach * abs(interval.h);
    if (!any(due)) return;
    typename Batch::State y;
    interpolate(step, batch.y, select(due, distance / abs(interval.h), reach), y);
    each_lane(due, [&](int lane) { write_slot(config, batch, lane, lane_of(batch.next_save, lane), y); });
  }
}

/// Starts a row of a trajectory's path with one lane of `t` and `y`. Returns null if the path is full.
template <class Config, class Batch, class Scalar = typename Config::Scalar>
ODEFUSE_DETAIL_INLINE Scalar* add_path_row(const Config& config, Batch& batch, int lane,
                                           const typename Batch::V& t, const typename Batch::State& y) {
  constexpr int width = PathRow{Config::N, Config::path_dense_terms}.width();
  auto& info = batch.infos[lane];
  Scalar* row = nullptr;
  if (info.path_rows < config.path_capacity) {
    const auto capacity = static_cast<std::size_t>(config.path_capacity);
    row = config.out.template at<Scalar>(Column::path, info.row * capacity + info.path_rows, width);
  } else if (config.path_capacity == 0) {
#if !defined(__CUDA_ARCH__)
    row = static_cast<Scalar*>(config.out.grow_path(config.out.paths, info.row, width * sizeof(Scalar)));
#endif
  }
  if (row == nullptr) return row;
  ++info.path_rows;
  for (int i = 0; i < width; ++i) row[i] = 0;
  row[PathRow::time] = lane_of(t, lane);
  each<Config::N>([&](int i) { row[PathRow::state + i] = lane_of(y[i], lane); });
  return row;
}

/// Records an accepted step that ends in `t` and `y`, and returns the lanes that had room for it.
template <class Config, class Batch, class Stepper, class V>
ODEFUSE_DETAIL_INLINE MaskOf<V> record_step(const Config& config, Batch& batch,
                                            [[maybe_unused]] const Stepper& step, const MaskOf<V>& accepted,
                                            [[maybe_unused]] const V& h, const V& t,
                                            const typename Batch::State& y) {
  Vec<typename Config::Scalar*, lanes_of<V>> rows{};
  V room = 0;
  each_lane(accepted, [&](int lane) {
    rows[lane] = add_path_row(config, batch, lane, t, y);
    set_lane(room, lane, RealOf<V>(rows[lane] != nullptr ? 1 : 0));
  });
  const auto recorded = room > 0;
  if constexpr (Config::path == PathKind::dense) {
    constexpr PathRow layout{Config::N, Config::path_dense_terms};
    const auto put = [&](int position, const typename Batch::S& x) {
      each_lane(recorded, [&](int lane) { rows[lane][position] = lane_of(x, lane); });
    };
    put(layout.step(), h);
    for (int i = 0; i < Config::N; ++i) put(layout.full_state() + i, step.y_new[i]);
    for (int term = 0; term < Stepper::dense_terms; ++term) {
      Vec<V, Stepper::dense_terms> basis{};
      basis[term] = 1;
      const int first = layout.dense(term);
      step.dense(basis, [&](int i, const auto& sum) { put(first + i, sum); });
    }
  }
  return recorded;
}

}  // namespace odefuse::detail
