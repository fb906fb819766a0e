// The observer of `ensemble_gradient`. It leaves a checkpoint for each step, and turns each save into a
// cotangent on the spot, so no saved value is stored.
#pragma once

#include "odefuse/adjoint/checkpoint_pool.hpp"
#include "odefuse/adjoint/cotangent_sink.hpp"
#include "odefuse/adjoint/gradient_driver.hpp"
#include "odefuse/adjoint/halt_recorder.hpp"
#include "odefuse/adjoint/sweep.hpp"
#include "odefuse/output/column_observer.hpp"

namespace odefuse::detail {

/// The column of saved values holds the gradients. The slots of `Stride` threads are interleaved.
template <class Integrator, class SaveTimes, class Sink, int Width, int Stride>
struct GradientObserver : ColumnObserver<Integrator, SaveTimes, Sink, Width, PathKind::none> {
  using Base = ColumnObserver<Integrator, SaveTimes, Sink, Width, PathKind::none>;
  using S = typename Integrator::Scalar;
  using T = RealOf<S>;
  using Team = typename Integrator::Team;
  using Gradient = Ivp<T, Integrator::N, Integrator::P>;
  template <class V>
  using States = UnionOf<typename Base::template States<V>,
                         StateList<AdjointState<S, Integrator::N, Integrator::P, V, Team>>>;
  template <class Config, class Batch>
  using Driving = GradientDriver<Config, Batch>;
  static constexpr int passes = 2;
  static constexpr std::size_t exchange_bytes = sizeof(typename Sink::template Slot<S>);

  Vec<LegPullbacks<T, Team>, Integrator::legs> pullbacks;
  CheckpointPool<T, HaltMemory<S, Integrator::N, Integrator::P>, Team, Stride> pool;
  const EntryTwin* twins = nullptr;

  ODEFUSE_DETAIL_INLINE static std::size_t value_bytes() { return sizeof(Gradient); }
  ODEFUSE_DETAIL_INLINE Gradient& gradient(std::uint64_t row) const {
    return *this->out.template at<Gradient>(Column::values, row);
  }

  template <class V>
  void place_workspace(int trajectories, const auto& take) {
    each_pullback(*this, [&](Pullback<T, Team>& pullback) {
      pullback.program.slots = take(whole_lines(sizeof(V) * pullback.program.slot_count), true);
      pullback.scratch = take(pullback.template scratch_bytes<V, Stride>(), true);
    });
    pool.parts = trajectories;
    pool.memory = take(pool.bytes(), false);
  }

  template <class V>
  ODEFUSE_DETAIL_INLINE void clear_workspace() const {
    each_pullback(*this, [](const Pullback<T, Team>& pullback) { pullback.template clear<V, Stride>(); });
    pool.clear();
    if constexpr (moves_entries<S>) EntryTwin::make_current(twins);
    Team::meet();
  }

  template <class V>
  ODEFUSE_DETAIL_INLINE void leave_workspace() const {
    each_pullback(*this, [](const Pullback<T, Team>& pullback) { pullback.template pass_on_own_sums<V>(); });
  }

  template <class Leg, class Batch, class KeepGoing>
  ODEFUSE_DETAIL_INLINE void go_back(const Leg& leg, Batch& batch, Arena<Stride> arena,
                                     KeepGoing keep_going) const {
    detail::sweep_back(leg, pullbacks[int{Leg::index}], batch, arena, keep_going);
  }

  ODEFUSE_DETAIL_INLINE void on_start(auto& batch, const auto& starting) const {
    if constexpr (Integrator::Solver::has_mass) record_projection(batch, starting);
    Base::on_start(batch, starting);
  }

  template <class Stepper, class Vector, class V>
  ODEFUSE_DETAIL_INLINE void on_step(auto& batch, const Stepper& step, StepEnd<V>& end,
                                     const Vector& y) const {
    auto& progress = adjoint_of(batch.states).progress;
    const MaskOf<V> done =
        end.accepted && from_lanes<V>([&](int lane) { return T(progress[lane].stack.at_limit()); }) > 0;
    batch.lanes.set_phase(done, Phase::ended_with(Status::success));
    end.accepted = end.accepted && !done;
    if (!any(end.accepted)) return;
    Vec<Checkpoint<T>*, lanes_of<V>> tops{};
    constexpr bool may_keep_slopes = decltype(pool)::on_cpu && requires { Stepper::inner_slopes; };
    int stages = Stepper::kept_stages;
    if constexpr (may_keep_slopes)
      stages = pullbacks[batch.info[lowest_bit(lane_bits(end.accepted))].leg].kept_stages;
    each_lane(end.accepted, [&](int lane) { tops[lane] = open_step(batch, lane, step, end, stages); });
    write_rows<V>(tops, 0, [&](int i) { return value_of(batch.lanes.y[i]); });
    if constexpr (Stepper::kept_stages > 0) {
      for (int j = 0; j < Stepper::kept_stages; ++j)
        write_rows<V>(tops, 1 + j, [&](int i) { return V(value_of(step.stage(j, i))); });
    } else if constexpr (may_keep_slopes) {
      if (stages > 0) {
        static_for<Stepper::inner_slopes>([&](auto j) {
          write_rows<V>(tops, 1 + j.value, [&](int i) { return V(value_of(step.slope(j.value, i))); });
        });
      }
    }
    Base::on_step(batch, step, end, y);
    each_lane(end.accepted, [&](int lane) { progress[lane].step_rows = 0; });
  }

 private:
  ODEFUSE_DETAIL_MAY_CALL_HOST template <class Self, class Body>
  ODEFUSE_DETAIL_INLINE static void each_pullback(Self& self, Body body) {
    for (auto& leg : self.pullbacks) {
      body(leg.whole);
      body(leg.other);
    }
  }

  /// Writes `component(i)` to one row of each checkpoint. A lane without one writes to a dummy buffer.
  template <class V, class Component>
  ODEFUSE_DETAIL_INLINE static void write_rows(const Vec<Checkpoint<T>*, lanes_of<V>>& tops, int number,
                                               Component component) {
    constexpr int N = Integrator::N;
    constexpr int lanes = lanes_of<V>;
    Vec<T, (lanes > 1 ? N : 0)> unused;
    Vec<T*, lanes> rows;
    each<lanes>([&](int lane) {
      rows[lane] = lanes > 1 && tops[lane] == nullptr ? unused.data()
                                                      : CheckpointStack<T, N, Team>::row(tops[lane], number);
    });
    each_own<typename Base::State>([&](int i) {
      const V x = component(i);
      each<lanes, lanes>([&](int lane) { rows[lane][i] = lane_of(x, lane); });
    });
  }

  template <class Stepper, class V>
  ODEFUSE_DETAIL_INLINE static Checkpoint<T>* open_step(auto& batch, int lane,
                                                        [[maybe_unused]] const Stepper& step,
                                                        const StepEnd<V>& end, int stages) {
    using Top = Checkpoint<T>;
    auto& progress = adjoint_of(batch.states).progress[lane];
    const auto has = [&](const MaskOf<V>& mask) { return (lane_bits(mask) >> lane & 1U) != 0; };
    const StepInterval<V>& interval = end.interval;
    progress.step_rows = 1 + stages;
    progress.dense_terms = Stepper::dense_terms;
    int flags = (progress.new_slope ? Top::new_slope : 0) | (has(end.shortened) ? Top::shortened : 0);
    progress.new_slope = false;
    if constexpr (requires { step.closing(); }) flags |= has(step.closing()) ? Top::closing : 0;
    return progress.stack.push({.what = CheckpointKind::step,
                                .flags = static_cast<std::uint8_t>(flags),
                                .which = static_cast<std::int16_t>(batch.info[lane].leg),
                                .t = lane_of(interval.t, lane),
                                .t_low = lane_of(interval.t_low, lane),
                                .h = lane_of(interval.h, lane),
                                .t_min = lane_of(interval.t_min, lane),
                                .t_max = lane_of(interval.t_max, lane),
                                .theta = lane_of(end.theta, lane)},
                               progress.step_rows);
  }
};

}  // namespace odefuse::detail
