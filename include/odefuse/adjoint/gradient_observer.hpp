// The observer of `ensemble_gradient`. It leaves a checkpoint for each step, and turns each save into a
// cotangent on the spot, so no saved value is stored.
#pragma once

#include "odefuse/adjoint/checkpoint_pool.hpp"
#include "odefuse/adjoint/gradient_driver.hpp"
#include "odefuse/adjoint/halt_recorder.hpp"
#include "odefuse/adjoint/sweep.hpp"
#include "odefuse/output/column_observer.hpp"

namespace odefuse::detail {

/// Takes the place of a slot. `Projection` is `Nothing` or `Components`, which has `M` of them.
template <class Projection, class Cotangent, int M>
struct CotangentSink {
  FunctorRef<Cotangent> cotangent;

  template <class Batch, class S, class State>
  ODEFUSE_DETAIL_INLINE void take_slot(Batch& batch, int lane, std::int32_t slot, const S& t,
                                       const State& y) const {
    using T = RealOf<S>;
    auto& progress = adjoint_of(batch.states).progress[lane];
    auto& stack = progress.stack;
    const bool in_step = progress.step_rows > 0;
    Checkpoint<T>* top = in_step ? stack.peek() : stack.push(CheckpointKind::save, 0, value_of(t), 0);
    if (top == nullptr) return;
    if ((top->flags & Checkpoint<T>::has_saves) == 0) stack.extend(in_step ? 2 + progress.dense_terms : 1);
    top->flags |= Checkpoint<T>::has_saves;
    call_noinline([&] {
      Vec<S, M> saved;
      detail::project(Projection{}, saved, t, y, batch.lanes.p, lane);
      const Vec<T, M> values = values_of(saved);
      const Vec<T, M> by_slot((*cotangent)(batch.info[lane].index, static_cast<std::size_t>(slot), values));
      if (progress.repeats == 0) {
        each<M>([&](int m) {
          progress.by_probe += by_slot[m] * saved[m].grad[0];
          progress.probe_scale += abs(by_slot[m]) * (abs(saved[m].grad[0]) + abs(values[m]));
        });
      }
      const auto add = [&](int row, T share) {
        T* sums = stack.row(top, row);
        each<M>([&](int m) { sums[state_in_slot(Projection{}, m)] += share * by_slot[m]; });
      };
      if (!in_step) return add(0, 1);
      const T theta = ((value_of(t) - top->t) - top->t_low) / top->h;
      add(progress.step_rows, 1 - theta);
      add(progress.step_rows + 1, theta);
      T basis = theta * (1 - theta);
      for (int m = 0; m < progress.dense_terms; ++m, basis *= 2 * theta - 1)
        add(progress.step_rows + 2 + m, basis);
    });
  }

 private:
  ODEFUSE_DETAIL_INLINE static int state_in_slot(Nothing /*what*/, int m) { return m; }
  template <int... Index>
  ODEFUSE_DETAIL_INLINE static int state_in_slot(Components<Index...> /*what*/, int m) {
    return Vec<int, M>{Index...}[m];
  }
};

/// The column of saved values holds the gradients. The slots of `Stride` threads are interleaved.
template <class Integrator, class SaveTimes, class Sink, int Width, int Stride>
struct GradientObserver : ColumnObserver<Integrator, SaveTimes, Sink, Width, PathKind::none> {
  using Base = ColumnObserver<Integrator, SaveTimes, Sink, Width, PathKind::none>;
  using S = typename Integrator::Scalar;
  using T = RealOf<S>;
  using Gradient = Ivp<T, Integrator::N, Integrator::P>;
  template <class V>
  using States =
      UnionOf<typename Base::template States<V>, StateList<AdjointState<S, Integrator::N, Integrator::P, V>>>;
  template <class Config, class Batch>
  using Driving = GradientDriver<Config, Batch>;
  static constexpr int passes = 2;
  static constexpr int stride = Stride;

  Vec<LegPullbacks<T>, Integrator::legs> pullbacks;
  CheckpointPool<T> pool;

  ODEFUSE_DETAIL_INLINE static std::size_t value_bytes() { return sizeof(Gradient); }
  ODEFUSE_DETAIL_INLINE Gradient& gradient(std::uint64_t row) const {
    return *this->out.template at<Gradient>(Column::values, row);
  }

  template <class V>
  std::size_t workspace_bytes(int trajectories) const {
    std::size_t bytes = CheckpointPool<T>{pool.capacity, pool.largest, trajectories}.bytes();
    each_pullback(*this, [&](const Pullback<T>& pullback) {
      bytes += pullback.template scratch_bytes<V>() + slot_bytes_of<V>(pullback);
    });
    return bytes;
  }

  template <class V>
  void give_workspace(char* memory, std::size_t threads, int trajectories) {
    each_pullback(*this, [&](Pullback<T>& pullback) {
      pullback.program.slots = memory;
      pullback.scratch = memory += threads * slot_bytes_of<V>(pullback);
      memory += threads * pullback.template scratch_bytes<V>();
    });
    pool.parts = trajectories;
    pool.memory = memory;
  }

  template <class V>
  ODEFUSE_DETAIL_INLINE void clear_workspace() const {
    each_pullback(*this, [](const Pullback<T>& pullback) { pullback.template clear<V, Stride>(); });
    pool.template clear<Stride>();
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
    each_lane(end.accepted, [&](int lane) { tops[lane] = open_step(batch, lane, step, end); });
    write_rows<V>(tops, 0, [&](int i) { return value_of(batch.lanes.y[i]); });
    if constexpr (Stepper::kept_stages > 0) {
      for (int j = 0; j < Stepper::kept_stages; ++j)
        write_rows<V>(tops, 1 + j, [&](int i) { return V(value_of(step.stage(j, i))); });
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

  template <class V>
  static std::size_t slot_bytes_of(const Pullback<T>& pullback) {
    return whole_lines(sizeof(V) * pullback.program.slot_count);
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
      rows[lane] =
          lanes > 1 && tops[lane] == nullptr ? unused.data() : CheckpointStack<T, N>::row(tops[lane], number);
    });
    each<N>([&](int i) {
      const V x = component(i);
      each<lanes, lanes>([&](int lane) { rows[lane][i] = lane_of(x, lane); });
    });
  }

  template <class Stepper, class V>
  ODEFUSE_DETAIL_INLINE static Checkpoint<T>* open_step(auto& batch, int lane,
                                                        [[maybe_unused]] const Stepper& step,
                                                        const StepEnd<V>& end) {
    using Top = Checkpoint<T>;
    auto& progress = adjoint_of(batch.states).progress[lane];
    const auto has = [&](const MaskOf<V>& mask) { return (lane_bits(mask) >> lane & 1U) != 0; };
    const StepInterval<V>& interval = end.interval;
    progress.step_rows = 1 + Stepper::kept_stages;
    progress.dense_terms = Stepper::dense_terms;
    Top* top = progress.stack.push(CheckpointKind::step, batch.info[lane].leg, lane_of(interval.t, lane),
                                   progress.step_rows);
    top->t_low = lane_of(interval.t_low, lane);
    top->h = lane_of(interval.h, lane);
    top->t_min = lane_of(interval.t_min, lane);
    top->t_max = lane_of(interval.t_max, lane);
    top->theta = lane_of(end.theta, lane);
    top->flags = (progress.new_slope ? Top::new_slope : 0) | (has(end.shortened) ? Top::shortened : 0);
    progress.new_slope = false;
    if constexpr (requires { step.closing(); }) top->flags |= has(step.closing()) ? Top::closing : 0;
    return top;
  }
};

}  // namespace odefuse::detail
