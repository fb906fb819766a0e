// Undoes what happened between the steps of one trajectory, in scalar code that one thread runs. Conditions,
// actions and the functors of times are differentiated by dual numbers, one input at a time. Two calls can
// rule out many inputs at once: see `Seed`.
//
// A halt at the time tau adds y'(-) dtau to dy, its actions follow, and the start takes y'(+) dtau away.
#pragma once

#include "odefuse/adjoint/adjoint_state.hpp"
#include "odefuse/core/irregular.hpp"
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
  static constexpr int least_states_for_diagonal = 32;  ///< `undo_diagonal` takes 4 log2(N) + 1 calls

  /// A result is independent of some inputs if its derivative is 0 with both `irregular` and `nan` seeds on
  /// them. The first could cancel, and a functor might replace the second by 0.
  enum class Seed : std::uint8_t { zero, one, irregular, nan };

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

  /// Calls `take(n, derivative())` for each input n from `first` to before `end` whose derivative is not 0.
  /// Inputs are tested with NaN in runs, whose length doubles after one that is skipped, and otherwise
  /// halves. One call confirms all the runs before an input that is read. If it does not, the rest go singly.
  template <class Derivative, class Take>
  ODEFUSE_DETAIL_INLINE void each_input(int first, int end, Derivative derivative, Take take) const {
    int done = first;  // The inputs from here to before n are skipped, but not confirmed.
    int longest = end - first;
    ODEFUSE_DETAIL_ROLLED
    for (int n = first, run = 1; done < end;) {
      run = min(min(run, longest), end - n);
      const bool confirming = run == 0;
      const int from = confirming ? done : n;
      seed(from, n + run, confirming ? Seed::irregular : run == 1 ? Seed::one : Seed::nan);
      const T value = derivative();
      seed(from, n + run, Seed::zero);
      if (confirming) {
        if (value != 0) {
          n = done;
          longest = 1;
        }
        done = n;
        run = 1;
      } else if (value == 0) {
        if (run == 1 && done == n) ++done;
        n += run;
        run *= 2;
      } else if (run == 1 && done == n) {
        take(n, value);
        done = ++n;
      } else {
        run /= 2;
      }
    }
  }

  ODEFUSE_DETAIL_INLINE static T value_of_seed(Seed kind, int n) {
    if (kind == Seed::irregular) return 2 + irregular<T>(n);
    return kind == Seed::nan ? not_a_number<T> : kind == Seed::one ? 1 : 0;
  }

  ODEFUSE_DETAIL_INLINE void seed(int first, int end, Seed kind) const {
    ODEFUSE_DETAIL_ROLLED
    for (int n = first; n < end; ++n) Input::of(memory_.seeded, n).grad[0] = value_of_seed(kind, n);
  }

  template <class Action>
  ODEFUSE_DETAIL_INLINE void act(const Action& action) {
    for (int i = 0; i < N; ++i) memory_.acted[i] = at_.y0[i];
    action(at_.t0, memory_.acted, at_.p);
  }

  /// The share of state `i` after an action in the derivative of the loss along the seeds.
  ODEFUSE_DETAIL_INLINE T share_of(int i) const {
    return memory_.by_acted[i] == 0 ? 0 : memory_.by_acted[i] * memory_.acted[i].grad[0];
  }

  template <class Action>
  ODEFUSE_DETAIL_INLINE void undo_action(const Action& action, T t, const T* y) {
    set_arguments(t, y);
    for (int i = 0; i < N; ++i) {
      memory_.by_acted[i] = memory_.by_state[i];
      memory_.by_state[i] = 0;
    }
    const auto derivative = [&] {
      act(action);
      return interleaved_sum<T>(N, [&](int i) { return share_of(i); });
    };
    // The time, p, and last the states, as `undo_diagonal` changes `by_acted`. This is a loop so that the
    // action is inlined only once.
    ODEFUSE_DETAIL_ROLLED
    for (int part = 0; part < 3; ++part) {
      if constexpr (N >= least_states_for_diagonal) {
        if (part == 2) undo_diagonal(action);
      }
      const int first = part == 0 ? 0 : part == 1 ? +Input::first_parameter : +Input::first_state;
      each_input(first,
                 first + (part == 0   ? 1
                          : part == 1 ? +P
                                      : +N),
                 derivative, [&](int n, T value) { (n == 0 ? memory_.by_time : by_argument(n)) += value; });
    }
  }

  /// After most actions, most states depend only on their own old value. One call gives all those
  /// derivatives, and their entries of `by_acted` are then zeroed. To find them, the states whose index has a
  /// 0 in some bit are seeded, and then those with a 1. Any two indices differ in a bit.
  template <class Action>
  ODEFUSE_DETAIL_INLINE void undo_diagonal(const Action& action) {
    Vec<T, N>& from_others = memory_.by_state;  // which the caller has zeroed
    ODEFUSE_DETAIL_ROLLED
    for (int test = 0; (1 << (test / 4)) < N; ++test) {
      const auto seeded = [=](int i) { return ((i >> (test / 4)) & 1) == test % 2; };
      const Seed kind = test % 4 < 2 ? Seed::irregular : Seed::nan;
      for (int i = 0; i < N; ++i) memory_.seeded.y0[i].grad[0] = seeded(i) ? value_of_seed(kind, i) : 0;
      act(action);
      for (int i = 0; i < N; ++i) from_others[i] += seeded(i) ? 0 : abs(memory_.acted[i].grad[0]);
    }
    seed(Input::first_state, Input::first_parameter, Seed::one);
    act(action);
    seed(Input::first_state, Input::first_parameter, Seed::zero);
    for (int i = 0; i < N; ++i) {
      const bool alone = from_others[i] == 0;
      memory_.by_state[i] = alone ? share_of(i) : 0;
      if (alone) memory_.by_acted[i] = 0;
    }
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
    each_input(Input::first_state, Input::count, derivative,
               [&](int n, T value) { by_argument(n) -= by_time * value / rate; });
  }

  const Config& config_;
  HaltMemory<S, N, P>& memory_;
  const Ivp<S, N, P>& at_;  ///< as the user's functors see it
};

}  // namespace odefuse::detail
