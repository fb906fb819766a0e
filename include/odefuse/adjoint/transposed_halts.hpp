// Undoes what happened between the steps of one trajectory, in scalar code. Conditions, actions and the
// functors of times are differentiated by dual numbers, one input at a time.
//
// A halt at the time tau adds y'(-) dtau to dy, its actions follow, and the start takes y'(+) dtau away.
#pragma once

#include "odefuse/adjoint/checkpoints.hpp"
#include "odefuse/integrate/integrator.hpp"

namespace odefuse::detail {

template <class Config, class Batch>
class HaltTransposer {
  using S = typename Config::Scalar;
  using T = typename Config::T;
  static constexpr int N = Config::N;
  static constexpr int P = Config::P;
  using Stack = CheckpointStack<T, N>;

 public:
  ODEFUSE_DETAIL_INLINE HaltTransposer(const Config& config, Batch& batch, int lane)
      : config_(config),
        adjoint_(adjoint_of(batch.states)),
        progress_(adjoint_.progress[lane]),
        lane_(lane) {}

  ODEFUSE_DETAIL_INLINE void undo(Checkpoint<T>* top) {
    const T* first = Stack::row(top, 0);
    if (top->what == CheckpointKind::save) {
      for (int i = 0; i < N; ++i) add(adjoint_.by_state[i], first[i]);
    } else if (top->what == CheckpointKind::start) {
      progress_.by_time -= product(first);
    } else if (top->what == CheckpointKind::action) {
      int count = 0;
      config_.each_part([&](const auto& part) {
        part.each_action([&](const auto& action) {
          if (count++ == top->which) undo_action(*action, top->t, first);
        });
      });
    } else {
      undo_halt(top);
    }
  }

 private:
  ODEFUSE_DETAIL_INLINE void add(typename Batch::V& sum, T term) const {
    set_lane(sum, lane_, lane_of(sum, lane_) + term);
  }

  ODEFUSE_DETAIL_INLINE T product(const T* row) const {
    T sum = 0;
    for (int i = 0; i < N; ++i) sum += lane_of(adjoint_.by_state[i], lane_) * row[i];
    return sum;
  }

  /// t0 stands for the time, and y0 for the state, of a functor of (t, y, p).
  ODEFUSE_DETAIL_INLINE Ivp<S, N, P> constants(T t, const T* y) const {
    Ivp<S, N, P> at{t, progress_.ivp.t1};
    for (int i = 0; i < N; ++i) at.y0[i] = y[i];
    for (int j = 0; j < P; ++j) at.p[j] = progress_.ivp.p[j];
    return at;
  }

  /// Calls `take(n, derivative())` with each input n of `at` seeded in turn: t0, t1, y0 and p.
  template <class Derivative, class Take>
  ODEFUSE_DETAIL_INLINE static void each_input(Ivp<S, N, P>& at, int count, Derivative derivative,
                                               Take take) {
    ODEFUSE_DETAIL_ROLLED
    for (int n = 0; n < count; ++n) {
      S& input = n == 0 ? at.t0 : n == 1 ? at.t1 : n < 2 + N ? at.y0[n - 2] : at.p[n - 2 - N];
      input.grad[0] = 1;
      take(n, derivative());
      input.grad[0] = 0;
    }
  }

  template <class Action>
  ODEFUSE_DETAIL_INLINE void undo_action(const Action& action, T t, const T* y) {
    Ivp<S, N, P> at = constants(t, y);
    const Vec<T, N> after = lane_of(adjoint_.by_state, lane_);
    const auto derivative = [&] {
      Vec<S, N> state = at.y0;
      action(static_cast<const S&>(at.t0), state, static_cast<const Vec<S, P>&>(at.p));
      T sum = 0;
      for (int i = 0; i < N; ++i) sum += after[i] * state[i].grad[0];
      return sum;
    };
    each_input(at, 2 + N + P, derivative, [&](int n, T value) {
      if (n == 0) progress_.by_time += value;
      if (n >= 2 && n < 2 + N) set_lane(adjoint_.by_state[n - 2], lane_, value);
      if (n >= 2 + N) add(adjoint_.by_parameters[n - 2 - N], value);
    });
  }

  ODEFUSE_DETAIL_INLINE void undo_halt(Checkpoint<T>* top) {
    if (top->which != TimeSource::t0) progress_.by_time += product(Stack::row(top, 0));
    if (top->which == TimeSource::last_halt) return;
    const T by_time = progress_.by_time;
    progress_.by_time = 0;
    if (top->which == TimeSource::t0) {
      progress_.by_t0 += by_time;
    } else if (top->which == TimeSource::t1) {
      progress_.by_t1 += by_time;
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
    Ivp<S, N, P> at = constants(progress_.ivp.t0, progress_.ivp.y0.data());
    const auto derivative = [&] {
      T found = 0;
      config_.each_part([&](const auto& part) {
        part.each_own_time(config_.solver, static_cast<const Ivp<S, N, P>&>(at), [&](const S& time) {
          if (time.value == top.t && found == 0) found = time.grad[0];
        });
      });
      return found;
    };
    each_input(at, (top.flags & Checkpoint<T>::varies) != 0 ? 2 + N + P : 2, derivative, [&](int n, T value) {
      if (n < 2) {
        (n == 0 ? progress_.by_t0 : progress_.by_t1) += by_time * value;
      } else {
        add(n < 2 + N ? adjoint_.by_initial[n - 2] : adjoint_.by_parameters[n - 2 - N], by_time * value);
      }
    });
  }

  /// The root of g moves by -(dg/dy dy + dg/dp dp) / (dg/dt + dg/dy y').
  template <class Test>
  ODEFUSE_DETAIL_INLINE void undo_root(const Test& test, Checkpoint<T>* top, T by_time) {
    Ivp<S, N, P> at = constants(top->t, Stack::row(top, 1));
    const auto derivative = [&] {
      const Ivp<S, N, P>& given = at;
      return S(test(given.t0, given.y0, given.p)).grad[0];
    };
    at.t0.grad[0] = 1;
    for (int i = 0; i < N; ++i) at.y0[i].grad[0] = Stack::row(top, 0)[i];
    const T rate = derivative();
    at = constants(top->t, Stack::row(top, 1));
    each_input(at, 2 + N + P, derivative, [&](int n, T value) {
      if (n >= 2 && value != 0)
        add(n < 2 + N ? adjoint_.by_state[n - 2] : adjoint_.by_parameters[n - 2 - N],
            -by_time * value / rate);
    });
  }

  const Config& config_;
  AdjointState<S, N, P, typename Batch::V>& adjoint_;
  GradientProgress<S, N, P>& progress_;
  int lane_;
};

}  // namespace odefuse::detail
