// The observer of `ensemble_solve`. It writes slots, paths, event logs and statistics straight to their place
// in the output columns.
#pragma once

#include "odefuse/integrate/part.hpp"
#include "odefuse/output/columns.hpp"
#include "odefuse/output/slots.hpp"
#include "odefuse/steppers/step.hpp"
#include "odefuse/system/iteration_matrix.hpp"

namespace odefuse::detail {

template <class V>
struct OutputCursor {
  static constexpr bool seldom_used = true;
  V next_save;  ///< moved inside the span; NaN, which is never due, if there is none
  PerLane<SlotCursor, V> slots;
  PerLane<std::int32_t, V> path_rows;
  PerLane<std::uint32_t, V> started_negative;  ///< bit i % 32 for state i
  PerLane<std::uint8_t, V> notes;

  auto fields(auto visit) { return visit(next_save, slots, path_rows, started_negative, notes); }
};

/// A slot has `Width` numbers. A `SaveProjection` with a `cotangent` takes the slots itself.
template <class Integrator, class SaveTimes, class SaveProjection, int Width, PathKind Path>
struct ColumnObserver : Observer {
  using S = typename Integrator::Scalar;
  using T = RealOf<S>;
  using Team = typename Integrator::Team;
  template <class V>
  using States = StateList<OutputCursor<V>>;
  static constexpr int N = Integrator::N;
  static constexpr int M = Width;
  using State = VectorOf<S, N, Team>;
  static constexpr int legs = Integrator::legs;
  static constexpr bool has_output_times = !std::is_same_v<SaveTimes, Nothing>;
  static constexpr bool own_grid = has_output_times && !std::is_same_v<SaveTimes, TimeList<T>>;
  static constexpr bool stores_slots = !requires { SaveProjection::cotangent; };
  static constexpr PathKind path = Path;
  static constexpr int path_terms = Path == PathKind::dense ? Integrator::Solver::dense_terms : 0;
  static constexpr int path_width = PathRow{N, path_terms}.width();
  static constexpr bool reads_every_step = Path == PathKind::dense;
  static constexpr bool sees_every_step = Path != PathKind::none || !stores_slots;

  SaveTimes when;
  SaveProjection what;
  std::int32_t log_capacity;
  std::int32_t path_capacity;  ///< rows; 0 where paths grow
  OutputColumns out;

  ODEFUSE_DETAIL_INLINE std::int32_t slots() const {
    if constexpr (has_output_times) {
      return when.count;
    } else {
      return 1;
    }
  }

  ODEFUSE_DETAIL_INLINE std::size_t value_bytes() const { return slots() * sizeof(Vec<S, M>); }

  ODEFUSE_DETAIL_INLINE void initialise(auto& driver, const auto& ivp, bool& valid) const {
    auto& cursor = driver.template state<OutputCursor>();
    const std::uint64_t row = driver.info.row;
    if constexpr (has_output_times) cursor.slots[driver.lane] = {};
    cursor.path_rows[driver.lane] = 0;
    cursor.notes[driver.lane] = 0;
    std::uint32_t negative = 0;
    each<N>([&](int i) { negative |= ivp.y0[i] < 0 ? 1U << (i % 32) : 0; });
    cursor.started_negative[driver.lane] = negative;
    if constexpr (legs > 1) {
      for (int leg = 0; leads<Team>() && leg < legs; ++leg)
        store(leg_stats(row, leg), {.t_end = missing<S>()});
    }
    if constexpr (own_grid) {
      if (leads<Team>()) valid = when.fill(ivp, out.template at<T>(Column::times, row, slots())) && valid;
      Team::meet();
      team_all<Team>(valid);
    }
    if (!valid) return;
    if constexpr (has_output_times) {
      cursor.slots[driver.lane] = find_slots(save_times(row), driver.info.t0, value_of(driver.info.t1));
      find_next_save(driver.batch, driver.lane);
    }
    on_action(driver);  // Every path has room for its first point.
  }

  /// Writes y0 to each slot whose time is t0. Its algebraic states are consistent by now.
  ODEFUSE_DETAIL_INLINE void on_start([[maybe_unused]] auto& batch,
                                      [[maybe_unused]] const auto& starting) const {
    if constexpr (Integrator::Solver::has_mass) renew_last_point(batch, starting);
    if constexpr (has_output_times) {
      for (;;) {
        const auto due = starting && cursor_of(batch).next_save == batch.lanes.time.last_tstop;
        if (!any(due)) return;
        each_lane(due, [&](int lane) { write_next_slot(batch, lane, batch.lanes.y); });
      }
    }
  }

  /// The next step starts from the last row of the path. By now its derivatives are those at a fixed time.
  ODEFUSE_DETAIL_INLINE void after_start(const auto& /*leg*/, [[maybe_unused]] auto& batch,
                                         [[maybe_unused]] const auto& starting, const auto& /*start*/) const {
    if constexpr (derivatives_of<S> > 0) renew_last_point(batch, starting && !batch.lanes.time.at_tstop());
  }

  ODEFUSE_DETAIL_INLINE void on_point([[maybe_unused]] auto& driver, [[maybe_unused]] T slack) const {
    if constexpr (has_output_times) {
      const auto& time = driver.lanes.time;
      const auto& next_save = cursor_of(driver.batch).next_save;
      while (driver.get(time.direction) * ((driver.get(next_save) - driver.now()) - driver.get(time.t_low)) <=
             slack)
        write_next_slot(driver.batch, driver.lane, driver.lanes.y);
    }
  }

  /// A stochastic step has no interpolant worth saving, so it ends on each save time.
  ODEFUSE_DETAIL_INLINE void consider_tstops(auto& driver, NextTstop<S>& next) const {
    driver.config.solver.visit(next.leg, [&]<class Leg>(const Leg& /*leg*/) {
      if constexpr (Leg::Method::stochastic && has_output_times) {
        on_point(driver, T(0));
        next.consider(driver.get(cursor_of(driver.batch).next_save));
      }
    });
  }

  /// The distance to the next save. One that is just past the tstop must not be rounded onto it.
  template <class Batch, class V = typename Batch::V>
  ODEFUSE_DETAIL_INLINE static V distance_to_output(Batch& batch) {
    const TimeState<V>& time = batch.lanes.time;
    const V& next_save = cursor_of(batch).next_save;
    return select(time.direction * (next_save - time.next_tstop) <= 0, time.distance_to(next_save),
                  infinity<T>);
  }

  template <class Vector, class V>
  ODEFUSE_DETAIL_INLINE void on_step([[maybe_unused]] auto& batch, [[maybe_unused]] const auto& step,
                                     [[maybe_unused]] StepEnd<V>& end,
                                     [[maybe_unused]] const Vector& y) const {
    if constexpr (Path != PathKind::none) record_step(batch, step, end, y);
    if constexpr (has_output_times) {
      for (;;) {
        const V distance = distance_to_output(batch);
        const auto due = end.accepted && distance <= end.theta * abs(end.interval.h);
        if (!any(due)) return;
        Vector saved;
        interpolate(step, batch.lanes.y, select(due, distance / abs(end.interval.h), end.theta), saved);
        each_lane(due, [&](int lane) { write_next_slot(batch, lane, saved); });
      }
    }
  }

  ODEFUSE_DETAIL_INLINE bool on_event(auto& driver, int event, const S& time) const {
    const std::int32_t position = driver.info.stats.events;
    if (position >= log_capacity) return log_capacity == 0;
    auto& entry =
        out.template at<LoggedEvent<S, N>>(Column::event_log, driver.info.row, log_capacity)[position];
    write_state(entry.y.data(), driver.lanes.y, driver.lane);
    if (!leads<Team>()) return true;
    entry.t = time;
    entry.event = event;
    return true;
  }

  ODEFUSE_DETAIL_INLINE bool on_action([[maybe_unused]] auto& driver) const {
    if constexpr (Path == PathKind::none) {
      return true;
    } else {
      return add_path_row(driver.batch, driver.lane, driver.now(), driver.lanes.y) != nullptr;
    }
  }

  // A leg's share of the work is the trajectory's total on leaving it, less that on entering.
  ODEFUSE_DETAIL_INLINE void enter_leg([[maybe_unused]] auto& driver, const auto& /*leg*/) const {
    if (legs > 1 && leads<Team>())
      add_counts(leg_stats(driver.info.row, driver.info.leg), driver.info.stats, -1);
  }

  ODEFUSE_DETAIL_INLINE void leave_leg(auto& driver, [[maybe_unused]] const S& time) const {
    driver.config.solver.visit(driver.info.leg, [&]<class Leg>([[maybe_unused]] const Leg& leg) {
      if constexpr (Leg::Method::stiff && N > max_tiny_matrix) {
        const auto& own =
            state_of<typename Leg::template StepperState<decltype(driver.lanes.h)>>(driver.batch.states);
        if (driver.get(own.pivots.failures) >= tolerated_pivot_failures)
          cursor_of(driver.batch).notes[driver.lane] |= Note::pivoted;
      }
    });
    if (legs > 1 && leads<Team>()) {
      Stats<S>& share = leg_stats(driver.info.row, driver.info.leg);
      add_counts(share, driver.info.stats, 1);
      share.t_end = share.rhs_calls == 0 && driver.info.t0 == driver.info.t1 ? missing<S>() : time;
    }
  }

  ODEFUSE_DETAIL_INLINE void on_finish(auto& driver) const {
    const TrajectoryInfo<S>& info = driver.info;
    auto& cursor = cursor_of(driver.batch);
    if constexpr (!has_output_times) {
      cursor.slots[driver.lane] = {};
      if (is_ok(info.status)) write_slot(driver.batch, driver.lane, info.stats.t_end, driver.lanes.y);
    }
    const std::int32_t first = cursor.slots[driver.lane].first_saved();
    const std::int32_t saved = cursor.slots[driver.lane].saved;
    if constexpr (stores_slots) {
      const auto blank = [values = slots_of(info.row)](std::int32_t from, std::int32_t to) {
        ODEFUSE_DETAIL_ROLLED
        for (auto j = from; j < to; ++j)
          each_own<VectorOf<S, M, Team>>([&](int i) { values[j][i] = missing<S>(); });
      };
      blank(0, first);
      blank(first + saved, slots());
    }
    write_state(out.template at<S>(Column::end_states, info.row, N), driver.lanes.y, driver.lane);
    // Found first, as a branch between the record's stores keeps a GPU from merging them.
    const std::uint8_t notes =
        cursor.notes[driver.lane] | (!is_ok(info.status) && reached_zero(driver) ? Note::reached_zero : 0);
    if (!leads<Team>()) return;
    auto& record = *out.template at<Record<S>>(Column::records, info.row);
    store(record.stats, info.stats);
    record.first_saved = first;
    record.saved = saved;
    record.path_rows = cursor.path_rows[driver.lane];
    record.status = info.status;
    record.leg = static_cast<std::uint8_t>(max(info.leg, 0));
    record.stability_limited_leg = static_cast<std::uint8_t>(info.stability_limited_leg);
    record.notes = notes;
  }

 private:
  template <class Batch>
  ODEFUSE_DETAIL_INLINE static auto& cursor_of(Batch& batch) {
    return state_of<OutputCursor<typename Batch::V>>(batch.states);
  }

  ODEFUSE_DETAIL_INLINE static void write_state(S* to, const auto& y, int lane) {
    each_own<State>([&](int i) { to[i] = lane_of(y[i], lane); });
  }

  ODEFUSE_DETAIL_INLINE Vec<S, M>* slots_of(std::uint64_t row) const {
    return out.template at<Vec<S, M>>(Column::values, row, slots());
  }

  ODEFUSE_DETAIL_INLINE Stats<S>& leg_stats(std::uint64_t row, int leg) const {
    return out.template at<Stats<S>>(Column::leg_stats, row, legs)[leg];
  }

  ODEFUSE_DETAIL_INLINE TimeList<T> save_times([[maybe_unused]] std::uint64_t row) const {
    if constexpr (own_grid) {
      return {out.template at<T>(Column::times, row, slots()), slots()};
    } else {
      return when;
    }
  }

  ODEFUSE_DETAIL_INLINE void find_next_save(auto& batch, int lane) const {
    auto& cursor = cursor_of(batch);
    const TrajectoryInfo<S>& info = batch.info[lane];
    const T t1 = value_of(info.t1);
    blend_lane(cursor.next_save, lane,
               cursor.slots[lane].left == 0 ? T(not_a_number<T>)
                                            : clamp(save_times(info.row).times[cursor.slots[lane].next],
                                                    min(info.t0, t1), max(info.t0, t1)));
  }

  /// Writes one lane of `y` to that trajectory's next slot. Every save goes through here.
  ODEFUSE_DETAIL_INLINE void write_slot(auto& batch, int lane, const S& t, const auto& y) const {
    SlotCursor& cursor = cursor_of(batch).slots[lane];
    if constexpr (stores_slots) {
      detail::project(what, slots_of(batch.info[lane].row)[cursor.next], t, y, batch.lanes.p, lane);
    } else {
      what.take_slot(batch, lane, cursor.next, t, y);
    }
    cursor.next += cursor.stride;
    --cursor.left;
    ++cursor.saved;
  }

  ODEFUSE_DETAIL_INLINE void write_next_slot(auto& batch, int lane, const auto& y) const {
    write_slot(batch, lane, lane_of(cursor_of(batch).next_save, lane), y);
    find_next_save(batch, lane);
  }

  ODEFUSE_DETAIL_INLINE S* path_row(std::uint64_t row, std::int32_t point) const {
    return out.template path_row<S>(row, point, path_capacity, path_width);
  }

  ODEFUSE_DETAIL_INLINE void renew_last_point([[maybe_unused]] auto& batch,
                                              [[maybe_unused]] const auto& lanes) const {
    if constexpr (Path != PathKind::none) {
      each_lane(lanes, [&](int lane) {
        S* row = path_row(batch.info[lane].row, cursor_of(batch).path_rows[lane] - 1);
        write_state(row + PathRow::state, batch.lanes.y, lane);
      });
    }
  }

  /// A state that is falling counts if it would reach zero within a small part of the time that has passed.
  ODEFUSE_DETAIL_INLINE static bool reached_zero(auto& driver) {
    constexpr double soon = 1e-4;
    if (driver.info.stats.accepted + driver.info.stats.rejected == 0) return false;
    const T ahead = T(soon) * (driver.now() - driver.info.t0);
    bool reached = false;
    each_own<State>([&](int i) {
      const T y = driver.get(value_of(driver.lanes.y[i]));
      const T slope = driver.get(value_of(driver.lanes.f[i]));
      const bool below =
          y < 0 || y + ahead * slope < 0 || (y == 0 && driver.get(driver.lanes.time.direction) * slope < 0);
      reached =
          reached || (below && (cursor_of(driver.batch).started_negative[driver.lane] >> (i % 32) & 1U) == 0);
    });
    team_any<Team>(reached);
    return reached;
  }

  /// Starts a row of a trajectory's path with `t` and one lane of `y`. Returns null if the path is full.
  ODEFUSE_DETAIL_INLINE S* add_path_row(auto& batch, int lane, T t, const auto& y) const {
    std::int32_t& rows = cursor_of(batch).path_rows[lane];
    S* row = path_row(batch.info[lane].row, rows);
    if (row == nullptr) return row;
    ++rows;
    each_shared<Team>(0, path_width, [&](int i) { row[i] = i == PathRow::time ? t : 0; });
    Team::meet();
    write_state(row + PathRow::state, y, lane);
    return row;
  }

  template <class Stepper, class V>
  ODEFUSE_DETAIL_INLINE void record_step(auto& batch, [[maybe_unused]] const Stepper& step, StepEnd<V>& end,
                                         const auto& y) const {
    Vec<S*, lanes_of<V>> rows{};
    V room = 0;
    each_lane(end.accepted, [&](int lane) {
      rows[lane] = add_path_row(batch, lane, lane_of(end.t, lane), y);
      set_lane(room, lane, T(rows[lane] != nullptr ? 1 : 0));
    });
    batch.lanes.set_phase(end.accepted && room == 0, Phase::ended_with(Status::log_full));
    end.accepted = room > 0;
    if constexpr (Path == PathKind::dense) {
      constexpr PathRow layout{N, path_terms};
      const auto put = [&](int position, const Over<S, V>& x) {
        each_lane(end.accepted, [&](int lane) { rows[lane][position] = lane_of(x, lane); });
      };
      if (leads<Team>()) put(layout.step(), end.interval.h);
      each_own<State, 0>([&](int i) { put(layout.full_state() + i, step.y_new[i]); });
      for (int term = 0; term < Stepper::dense_terms; ++term) {
        Vec<V, Stepper::dense_terms> basis{};
        basis[term] = 1;
        const int first = layout.dense(term);
        step.dense(basis, [&](int i, const auto& sum) { put(first + i, sum); });
      }
    }
  }
};

}  // namespace odefuse::detail
