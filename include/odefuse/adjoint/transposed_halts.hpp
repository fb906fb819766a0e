// Undoes what happened between the steps of one trajectory, in scalar code that one thread runs. Conditions,
// actions and the functors of times are differentiated by dual numbers, one input at a time.
//
// A halt at the time tau adds y'(-) dtau to dy, its actions follow, and the start takes y'(+) dtau away.
#pragma once

#include "odefuse/adjoint/adjoint_state.hpp"
#include "odefuse/integrate/integrator.hpp"

namespace odefuse::detail {

template <class Config>
class HaltTransposer {
  using S = typename Config::Scalar;
  using T = typename Config::T;
  static constexpr int N = Config::N;
  static constexpr int P = Config::P;
  using Stack = CheckpointStack<T, N, typename Config::Team>;
  using Input = Inputs<N, P>;

 public:
  ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN static void undo(const Config& config,
                                                                  HaltMemory<S, N, P>& memory,
                                                                  Checkpoint<T>* top) {
    HaltTransposer transposer(config, memory);
    const T* first = Stack::row(top, 0);
    if (top->what == CheckpointKind::save) {
      for (int i = 0; i < N; ++i) memory.by_state[i] += first[i];
    } else if (top->what == CheckpointKind::excitation) {
      memory.by_excitations += transposer.product(first);
    } else if (top->what == CheckpointKind::start) {
      memory.by_time -= transposer.product(first);
    } else if (top->what == CheckpointKind::action) {
      int count = 0;
      config.each_part([&](const auto& part) {
        part.each_action([&](const auto& action) {
          if (count++ == top->which) transposer.undo_action(*action, top->t, first);
        });
      });
    } else {
      transposer.undo_halt(top);
    }
  }

 private:
  ODEFUSE_DETAIL_INLINE HaltTransposer(const Config& config, HaltMemory<S, N, P>& memory)
      : config_(config), memory_(memory), at_(memory.seeded) {}

  ODEFUSE_DETAIL_INLINE T product(const T* row) const {
    T sum = 0;
    for (int i = 0; i < N; ++i) sum += memory_.by_state[i] * row[i];
    return sum;
  }

  /// t0 stands for the time, and y0 for the state, of a functor of (t, y, p).
  ODEFUSE_DETAIL_INLINE void set_arguments(T t, const T* y) const {
    memory_.seeded.t0 = t;
    memory_.seeded.t1 = memory_.given.t1;
    for (int i = 0; i < N; ++i) memory_.seeded.y0[i] = y[i];
    for (int j = 0; j < P; ++j) memory_.seeded.p[j] = memory_.given.p[j];
  }

  /// The derivative of the loss by such an argument, from `Input::first_state` on.
  ODEFUSE_DETAIL_INLINE T& by_argument(int n) const {
    return n < Input::first_parameter ? memory_.by_state[n - Input::first_state]
                                      : Input::of(memory_.by_inputs, n);
  }

  /// Calls `take(n, derivative())` with each input n from `first` to before `end` seeded in turn.
  template <class Derivative, class Take>
  ODEFUSE_DETAIL_INLINE void each_input(int first, int end, Derivative derivative, Take take) const {
    ODEFUSE_DETAIL_ROLLED
    for (int n = first; n < end; ++n) {
      S& input = Input::of(memory_.seeded, n);
      input.grad[0] = 1;
      take(n, derivative());
      input.grad[0] = 0;
    }
  }

  template <class Action>
  ODEFUSE_DETAIL_INLINE void undo_action(const Action& action, T t, const T* y) {
    set_arguments(t, y);
    for (int i = 0; i < N; ++i) {
      memory_.by_acted[i] = memory_.by_state[i];
      memory_.by_state[i] = 0;
    }
    const auto derivative = [&] {
      for (int i = 0; i < N; ++i) memory_.acted[i] = at_.y0[i];
      action(at_.t0, memory_.acted, at_.p);
      T sum = 0;
      for (int i = 0; i < N; ++i) sum += memory_.by_acted[i] * memory_.acted[i].grad[0];
      return sum;
    };
    each_input(0, Input::count, derivative, [&](int n, T value) {
      if (n == 0) memory_.by_time += value;
      if (n >= Input::first_state) by_argument(n) += value;
    });
  }

  ODEFUSE_DETAIL_INLINE void undo_halt(Checkpoint<T>* top) {
    if (top->which != TimeSource::t0) memory_.by_time += product(Stack::row(top, 0));
    if (top->which == TimeSource::last_halt) return;
    const T by_time = memory_.by_time;
    memory_.by_time = 0;
    if (top->which == TimeSource::t0) {
      memory_.by_inputs.t0 += by_time;
    } else if (top->which == TimeSource::t1) {
      memory_.by_inputs.t1 += by_time;
    } else if (top->which == TimeSource::declared) {
      undo_declared_time(*top, by_time);
    } else {
      config_.each_part([&]([[maybe_unused]] const auto& part) {
        if constexpr (requires { part.conditions; }) {
          each_item(part.conditions, [&](const auto& condition, auto e) {
            if (e.value == top->which) undo_root(*condition.test, top, by_time);
          });
        }
      });
    }
  }

  /// The probe has shown whether the time moves with y0 or p.
  ODEFUSE_DETAIL_INLINE void undo_declared_time(const Checkpoint<T>& top, T by_time) {
    set_arguments(memory_.given.t0, memory_.given.y0.data());
    const auto derivative = [&] {
      T found = 0;
      config_.each_part([&](const auto& part) {
        part.each_own_time(config_.solver, at_, [&](const S& time) {
          if (time.value == top.t && found == 0) found = time.grad[0];
        });
      });
      return found;
    };
    each_input(0, (top.flags & Checkpoint<T>::varies) != 0 ? +Input::count : +Input::first_state, derivative,
               [&](int n, T value) { Input::of(memory_.by_inputs, n) += by_time * value; });
  }

  /// The root of g moves by -(dg/dy dy + dg/dp dp) / (dg/dt + dg/dy y').
  template <class Test>
  ODEFUSE_DETAIL_INLINE void undo_root(const Test& test, Checkpoint<T>* top, T by_time) {
    const auto derivative = [&] { return S(test(at_.t0, at_.y0, at_.p)).grad[0]; };
    set_arguments(top->t, Stack::row(top, 1));
    memory_.seeded.t0.grad[0] = 1;
    for (int i = 0; i < N; ++i) memory_.seeded.y0[i].grad[0] = Stack::row(top, 0)[i];
    const T rate = derivative();
    set_arguments(top->t, Stack::row(top, 1));
    each_input(Input::first_state, Input::count, derivative, [&](int n, T value) {
      if (value != 0) by_argument(n) -= by_time * value / rate;
    });
  }

  const Config& config_;
  HaltMemory<S, N, P>& memory_;
  const Ivp<S, N, P>& at_;  ///< as the user's functors see it
};

}  // namespace odefuse::detail
