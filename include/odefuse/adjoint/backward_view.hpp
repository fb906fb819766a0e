// The checkpoints on top of the stacks of a pack's lanes, and what undoing any of them needs.
#pragma once

#include "odefuse/adjoint/adjoint_state.hpp"
#include "odefuse/adjoint/pullback.hpp"
#include "odefuse/steppers/step.hpp"
#include "odefuse/system/iteration_matrix.hpp"

namespace odefuse::detail {

template <class Leg, class Batch, int Stride>
class BackwardView {
 public:
  using System = typename Leg::System;
  using Team = typename System::Team;
  using V = typename Batch::V;
  using T = RealOf<V>;
  using Mask = MaskOf<V>;
  static constexpr int N = System::N;
  static constexpr int P = System::P;
  static constexpr int stride = Stride;
  using State = VectorOf<V, N, Team>;
  using Stack = CheckpointStack<T, N, Team>;
  using Matrix = IterationMatrix<System, V, Stride>;
  /// Many parameters are read where they are at hand without their derivatives.
  using Parameters = std::conditional_t<(P > small_size), const Vec<V, P>&, Vec<V, P>>;

  const Leg& leg;
  const LegPullbacks<T, Team>& pullbacks;
  Batch& batch;
  AdjointState<typename System::Scalar, N, P, V, Team>& adjoint;
  Parameters p;
  StepInterval<V> interval{};
  V theta = 0;
  Mask active;

  /// `tops` are those of the lanes `wanted`.
  ODEFUSE_DETAIL_INLINE BackwardView(const Leg& own, const LegPullbacks<T, Team>& programs, Batch& all,
                                     const Vec<Checkpoint<T>*, lanes_of<V>>& tops, const Mask& wanted)
      : leg(own),
        pullbacks(programs),
        batch(all),
        adjoint(adjoint_of(all.states)),
        p(parameters_of(all, programs)),
        active(wanted) {
    // Other lanes repeat the work of one of these, which is harmless.
    const unsigned bits = lane_bits(wanted);
    each<lanes_of<V>>(
        [&](int lane) { tops_[lane] = tops[(bits >> lane & 1U) != 0 ? lane : lowest_bit(bits)]; });
    interval.t = from_lanes<V>([&](int lane) { return tops_[lane]->t; });
  }

  /// Reads what only a step has.
  ODEFUSE_DETAIL_INLINE void read_step() {
    interval.t_low = from_lanes<V>([&](int lane) { return tops_[lane]->t_low; });
    interval.h = from_lanes<V>([&](int lane) { return tops_[lane]->h; });
    interval.t_min = from_lanes<V>([&](int lane) { return tops_[lane]->t_min; });
    interval.t_max = from_lanes<V>([&](int lane) { return tops_[lane]->t_max; });
    theta = from_lanes<V>([&](int lane) { return tops_[lane]->theta; });
  }

  ODEFUSE_DETAIL_INLINE Mask flagged(int flag) const {
    return active && from_lanes<V>([&](int lane) { return T((tops_[lane]->flags & flag) != 0); }) > 0;
  }

  /// Row `number` of the checkpoints that have all of `flags`. The others give their first.
  ODEFUSE_DETAIL_INLINE void read_row(int number, State& x, int flags = 0) const {
    LaneAddresses<V> at;
    each<lanes_of<V>>([&](int lane) {
      const int own = (tops_[lane]->flags & flags) == flags ? number : 0;
      at[lane] = reinterpret_cast<const char*>(Stack::row(tops_[lane], own));
    });
    if constexpr (is_team<Team>) {
      set_lane(x, 0, reinterpret_cast<const T*>(at[0]));
    } else {
      gather_run<V, Stack::row_size / chunk_size<T>>(at, [&](int i, const V& value) {
        if (i < N) x[i] = value;
      });
    }
  }

  /// Splits the cotangents of a step's saves, and that of the state in which it ended, into those of y0, y1
  /// and the terms of its interpolant. Returns the lanes that have the last; if none does, they are not
  /// written.
  template <int Terms>
  ODEFUSE_DETAIL_INLINE Mask split_cotangents(int first_row, State& by_y0, State& by_y1,
                                              Vec<State, Terms>& by_terms) const {
    const Mask shortened = flagged(Checkpoint<T>::shortened);
    const Mask saves = flagged(Checkpoint<T>::has_saves);
    if (!any(shortened || saves)) {
      by_y0 = State{};
      by_y1 = adjoint.by_state;
      return shortened;
    }
    const Vec<V, Terms> basis = dense_basis<Terms>(theta);
    const auto take = [&](int row, const V& share, State& out) {
      read_row(first_row + row, out, Checkpoint<T>::has_saves);
      each_own<State>([&](int i) { out[i] = select(saves, out[i], T(0)) + share * adjoint.by_state[i]; });
    };
    take(0, select(shortened, 1 - theta, T(0)), by_y0);
    take(1, select(shortened, theta, T(1)), by_y1);
    each<Terms, (is_team<Team> ? Terms : 0)>(
        [&](int m) { take(2 + m, select(shortened, basis[m], T(0)), by_terms[m]); });
    return shortened || saves;
  }

  /// Runs a pullback at the time and on the `inputs`: y, and any cotangent. It adds the products by p
  /// and by tables, and returns that by y. An input is a `State`, or a function that writes a state to
  /// `slot(i)`, which spares a copy.
  template <class... Inputs>
  ODEFUSE_DETAIL_INLINE const V* pull(const Pullback<T, Team>& pullback, const Mask& wanted,
                                      const StageTime<V>& time, const Inputs&... inputs) const {
    const V* out = nullptr;
    call_noinline_alone<Team>([&] {
      prefetch_some();
      constexpr bool adds_itself = target_by_parameters<System> == Target::total;
      Totals<V> totals{nullptr, wanted};
      if constexpr (adds_itself) totals.first = adjoint.by_parameters.data();
      out = pullback.template run<Stride>(time, p, totals, [&](auto slots) {
        int next = 0;
        ((write_input(inputs, [slots, next](int i) -> V& { return slots[next + i]; }), next += N), ...);
      });
      if constexpr (System::Signs::constrained) {
        // As in `System::evaluate`. A program never overwrites its inputs.
        const auto own = [&](int n) { return out[min(Team::member() + n * Team::size, N + P - 1)]; };
        Mask undefined = wanted && !isfinite(interleaved_sum<V>((N + P + Team::size - 1) / Team::size, own));
        team_any<Team>(undefined);
        if (any(undefined)) {
          pullback.template run<Stride>(time, p, totals, [&](auto slots) {
            State clipped;
            each_own<State>([&](int i) { clipped[i] = slots[i]; });
            leg.system.signs.clip(clipped);
            each_own<State>([&](int i) { assign_where(undefined, slots[i], clipped[i]); });
          });
        }
      }
      if constexpr (!adds_itself) {
        each_own<VectorOf<V, P, Team>>([&](int j) {
          assign_where(wanted, adjoint.by_parameters[j], adjoint.by_parameters[j] + out[N + j]);
        });
      }
      if constexpr (adds_itself) pullback.template hold_products<Stride>(totals);
      if (!pullback.has_sites()) return;
      const V round = from_lanes<V>([&](int lane) { return T(adjoint.progress[lane].round); });
      pullback.template add_to_tables<V, Stride>(wanted && round == 0);
    });
    return out;
  }

  /// Gives the step's first slope, if that was a value of f, back to its state.
  ODEFUSE_DETAIL_INLINE void finish_step(const State& y0, State& by_y0, State& by_slope) {
    if (const Mask evaluated = flagged(Checkpoint<T>::new_slope); any(evaluated)) {
      State mu = by_slope;
      leg.system.mass.divide_transposed(mu);
      const V* by_y = pull(pullbacks.whole, evaluated, {interval.at(T(0))}, y0, mu);
      each_own<State>([&](int i) {
        assign_where(evaluated, by_y0[i], by_y0[i] + by_y[i]);
        assign_where(evaluated, by_slope[i], 0);
      });
    }
    assign_where(active, adjoint.by_state, by_y0);
    assign_where(active, adjoint.by_slope, by_slope);
  }

  /// Calls `body(point)`, whose state has the number type of the forward pass.
  template <class Body>
  ODEFUSE_DETAIL_INLINE void at_point(const V& t, const State& y, Body body) const {
    typename Batch::State state;
    each_own<State>([&](int i) { state[i] = y[i]; });
    body(Point<System, V>{leg.system, active, t, state, batch.lanes.p});
  }

  /// A step cannot be repeated here, so a lane with a bad fixed pivot gets the dense LU at once.
  ODEFUSE_DETAIL_INLINE void factor(Matrix& matrix, const V& t, const State& y, const V& inv_gamma_h) const {
    call_noinline_alone<Team>([&] {
      at_point(t, y, [&](const Point<System, V>& at) {
        PivotHistoryOf<System, V> history{};
        for (int attempt = 0; attempt < 2; ++attempt) {
          const Mask bad = matrix.factor(at, inv_gamma_h, leg.controller.tolerances(batch), history);
          if (!any(bad)) return;
          assign_where(bad, history.failures, tolerated_pivot_failures);
        }
      });
    });
  }

 private:
  /// Asks for the next checkpoints of a few more lanes. Requests for all at once would wait for each other.
  ODEFUSE_DETAIL_INLINE void prefetch_some() const {
    if constexpr (lanes_of<V> > 1) {
      constexpr int least_pulls = 4;  // in a step of most methods
      constexpr int bytes = Stack::size_with(1) * sizeof(T);
      for (const int end = min(prefetched_ + (lanes_of<V> + least_pulls - 1) / least_pulls, lanes_of<V>);
           prefetched_ < end; ++prefetched_) {
        const Checkpoint<T>* top = tops_[prefetched_];
        const char* next = reinterpret_cast<const char*>(top) - top->previous * sizeof(T);
        for (int at = 0; at < bytes; at += cache_line_bytes) __builtin_prefetch(next + at, 0, 2);
      }
    }
  }

  template <class Input, class Slot>
  ODEFUSE_DETAIL_INLINE static void write_input(const Input& input, Slot slot) {
    if constexpr (std::is_same_v<Input, State>) {
      each_own<State>([&](int i) { slot(i) = input[i]; });
    } else {
      input(slot);
    }
  }

  ODEFUSE_DETAIL_INLINE static Parameters parameters_of(
      [[maybe_unused]] Batch& all, [[maybe_unused]] const LegPullbacks<T, Team>& programs) {
    if constexpr (!std::is_reference_v<Parameters>) {
      return values_of(all.lanes.p);
    } else if constexpr (Arithmetic<V>) {
      return adjoint_of(all.states).progress[0].memory->given.p;
    } else {
      return reinterpret_cast<Parameters>(slots_of<V, 1>(programs.whole.program)[Program<T>::slot_of_p]);
    }
  }

  Vec<Checkpoint<T>*, lanes_of<V>> tops_;
  mutable int prefetched_ = 0;  ///< lanes
};

}  // namespace odefuse::detail
