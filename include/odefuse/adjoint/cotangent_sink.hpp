// Turns a save of a gradient's forward pass into a cotangent, and adds that to the checkpoint on top.
#pragma once

#include <new>

#include "odefuse/adjoint/adjoint_state.hpp"
#include "odefuse/output/slots.hpp"

namespace odefuse::detail {

/// Takes the place of a slot. `Projection` is `Nothing` or `Components`, which has `M` of them.
template <class Projection, class Cotangent, int M>
struct CotangentSink {
  template <class S>
  struct Slot {
    Vec<S, M> saved;
    Vec<RealOf<S>, M> values;
    Vec<RealOf<S>, M> by_values;
  };

  FunctorRef<Cotangent> cotangent;

  template <class Batch, class S, class State>
  ODEFUSE_DETAIL_INLINE void take_slot(Batch& batch, int lane, std::int32_t number, const S& t,
                                       const State& y) const {
    using T = RealOf<S>;
    using Team = TeamOf<State>;
    auto& progress = adjoint_of(batch.states).progress[lane];
    auto& stack = progress.stack;
    const bool in_step = progress.step_rows > 0;
    Checkpoint<T>* top = in_step ? stack.peek() : stack.push(CheckpointKind::save, 0, value_of(t), 0);
    if (top == nullptr) return;
    stack.make_room_for_saves(*top, in_step ? 2 + progress.dense_terms : 1);
    call_noinline_alone<Team>([&] {
      auto&& slot = common_variable<Slot<S>, Team>(1);
      detail::project(Projection{}, slot.saved, t, y, batch.lanes.p, lane);
      Team::meet();
      each_saved<State>([&](int m, int /*state*/) { slot.values[m] = slot.saved[m].value; });
      change_as_leader<Team>([&] {
        call_noinline_if<is_team<Team>>([this, &slot, number, index = batch.info[lane].index] {
          new (&slot.by_values) Vec<T, M>((*cotangent)(index, static_cast<std::size_t>(number),
                                                       static_cast<const Vec<T, M>&>(slot.values)));
        });
      });
      if (progress.repeats == 0) {
        each_saved<State>([&](int m, int /*state*/) {
          progress.by_probe += slot.by_values[m] * slot.saved[m].grad[0];
          progress.probe_scale += abs(slot.by_values[m]) * (abs(slot.saved[m].grad[0]) + abs(slot.values[m]));
          progress.cotangent_scale += abs(slot.by_values[m]);
        });
      }
      const auto add = [&](int row, T share) {
        T* sums = stack.row(top, row);
        each_saved<State>([&](int m, int state) { sums[state] += share * slot.by_values[m]; });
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
  /// Calls `body(place in the slot, state)` for the running thread's components.
  template <class State, class Body>
  ODEFUSE_DETAIL_INLINE static void each_saved(Body body) {
    if constexpr (std::is_same_v<Projection, Nothing>) {
      each_own<State>([&](int i) { body(i, i); });
    } else {
      each<M>([&](int m) {
        if (const int state = state_in_slot(Projection{}, m); owns<TeamOf<State>>(state)) body(m, state);
      });
    }
  }

  template <int... Index>
  ODEFUSE_DETAIL_INLINE static int state_in_slot(Components<Index...> /*what*/, int m) {
    return Vec<int, M>{Index...}[m];
  }
};

}  // namespace odefuse::detail
