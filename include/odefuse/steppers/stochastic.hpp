// The stepper of the methods for Ito equations, from Kloeden and Platen, Numerical Solution of Stochastic
// Differential Equations: Euler-Maruyama, and Platen's explicit scheme of weak order 2 (their section 15.1).
#pragma once

#include <numbers>

#include "odefuse/core/philox.hpp"
#include "odefuse/steppers/step.hpp"
#include "odefuse/system/system.hpp"

namespace odefuse::detail {

/// The counters of the random numbers, which so depend on nothing but the seed, the trajectory and the step.
///
/// A step that an event cuts short is completed with the same numbers. To draw new ones would drop the rest
/// of an increment that is known to point past the root, and so bias the distribution.
template <class V>
struct NoiseKey {
  PerLane<std::uint64_t, V> trajectory;
  PerLane<std::int64_t, V> step;
  V whole;  ///< the magnitude of a step that was cut
  V rest;   ///< how much of that is left, or 0

  auto fields(auto visit) { return visit(trajectory, step, whole, rest); }

  ODEFUSE_DETAIL_INLINE void reset(int lane, const auto& info) {
    trajectory[lane] = info.index;
    step[lane] = info.stats.accepted;
    set_lane(rest, lane, 0);
  }

  /// The size of the next step, where `size` would be that of a new one.
  ODEFUSE_DETAIL_INLINE V limit_size(const V& size) const {
    const V rounding = size * root_epsilon<RealOf<V>>;
    return select(rest > 0 && rest < size - rounding, rest, size);
  }

  /// The lanes `accepted` have gone the fraction `theta` of a step of the magnitude `size`.
  ODEFUSE_DETAIL_INLINE void note_cut(const MaskOf<V>& accepted, const V& size, const V& theta) {
    assign_where(accepted && rest == 0, whole, size);
    assign_where(accepted, rest, (1 - theta) * size);
    each_lane(accepted && rest > 0, [&](int lane) { --step[lane]; });
  }
};

template <int WeakOrder, class System, class V>
class StochasticStep : public Step<System, V> {
  using Base = Step<System, V>;
  using T = typename Base::T;
  using S = typename Base::S;
  using Mask = typename Base::Mask;
  static constexpr int N = System::N;
  static constexpr int general = decltype(System::noise)::count;
  using Team = typename System::Team;
  using Increments = typename System::template Vector<V>;
  template <class X>
  using Diffusion = typename decltype(System::noise)::template Entries<X, N>;

 public:
  using State = typename Base::State;
  static constexpr int dense_terms = 1;

  Like<State, V> noise;  ///< g dW

  ODEFUSE_DETAIL_INLINE static constexpr std::size_t arena_bytes(int /*sparse_entries*/) { return 0; }

  template <class Arena>
  ODEFUSE_DETAIL_INLINE StochasticStep(const System& system, Arena& /*arena*/) : Base(system) {}

  template <class Tolerances, class Lanes>
  ODEFUSE_DETAIL_INLINE void attempt(const System& system, const Tolerances& /*tolerances*/,
                                     const Lanes& lanes, const StepInterval<V>& interval,
                                     const Mask& active) {
    h_ = interval.h;
    const Mask completes = active && lanes.own.rest > 0;
    V root_h = sqrt(abs(interval.h));
    if (any(completes)) assign_where(completes, root_h, abs(interval.h) / sqrt(lanes.own.whole));
    each_own<State>([&](int i) { this->y_new[i] = lanes.y[i] + interval.h * lanes.f[i]; });
    if constexpr (general == 0) {
      const Increments dw = diagonal_increments(system, lanes, active, root_h);
      const State g = diagonal_diffusion(system, lanes, active, interval.at(0), lanes.y);
      each_own<State>([&](int i) {
        this->y_new[i] += g[i] * dw[i];
        noise[i] = value_of(g[i]) * dw[i];
      });
      if constexpr (WeakOrder == 2) {
        // Platen's terms need an increment whose variance is h, which the rest of one is not.
        correct(system, lanes, interval, active, g, dw);
        if (any(completes))
          each_own<State>([&](int i) {
            assign_where(completes, this->y_new[i], lanes.y[i] + interval.h * lanes.f[i] + g[i] * dw[i]);
          });
      }
    } else {
      const auto& g = diffusion(system, lanes, active, interval.at(0), lanes.y);
      noise = {};
      for (int j = 0; j < general; j += 2) {
        const Vec<V, 2> dw = increments(system, lanes, active, root_h, j / 2);
        each_own<State>([&](int i) {
          for (int k = 0; k < 2 && j + k < general; ++k) {
            this->y_new[i] += g[i][j + k] * dw[k];
            noise[i] += value_of(g[i][j + k]) * dw[k];
          }
        });
      }
    }
    // To reject a step for its noise would bias the distribution.
    system.signs.cut_off(this->y_new);
    system.evaluate(active, interval.at(1), this->y_new, lanes.p, this->f_new);
    count_where(active, lanes.work.rhs_calls, WeakOrder);
    each_lane(active, [&](int lane) { ++lanes.own.step[lane]; });
    this->solved = active;
    this->retry = no_lanes<V>();
  }

  /// The derivative of the noise by the size of the step.
  ODEFUSE_DETAIL_INLINE V noise_rate(int i) const { return noise[i] / (2 * h_); }

  /// Steps land on the save times, so only events and dense output see the straight line between steps.
  template <class... Unused>
  ODEFUSE_DETAIL_INLINE V prepare_dense(const Unused&... /*unused*/) const {
    return 0;
  }

  template <class Out>
  ODEFUSE_DETAIL_INLINE void dense(const Vec<V, dense_terms>& /*basis*/, Out out) const {
    each_own<State>([&](int i) { out(i, S(0)); });
  }

 private:
  template <class Lanes, class Body>
  ODEFUSE_DETAIL_INLINE static void each_draw(const System& system, const Lanes& lanes, const Mask& active,
                                              int block, Body body) {
    each_lane(active, [&](int lane) {
      body(lane, random_words(system.noise.seed, lanes.own.trajectory[lane], lanes.own.step[lane], block));
    });
  }

  /// Those of the noises 2 `pair` and 2 `pair` + 1, by the Box-Muller transform.
  template <class Lanes>
  ODEFUSE_DETAIL_INLINE static Vec<V, 2> increments(const System& system, const Lanes& lanes,
                                                    const Mask& active, const V& root_h, int pair) {
    V radial = T(0.5);
    V angular = 0;
    each_draw(system, lanes, active, pair, [&](int lane, const RandomWords& words) {
      set_lane(radial, lane, uniform<T>(words[0], words[1]));
      set_lane(angular, lane, uniform<T>(words[2], words[3]) * T(2 * std::numbers::pi));
    });
    const V radius = root_h * sqrt(-2 * log(radial));
    return {radius * cos(angular), radius * sin(angular)};
  }

  template <class Lanes>
  ODEFUSE_DETAIL_INLINE static Increments diagonal_increments(const System& system, const Lanes& lanes,
                                                              const Mask& active, const V& root_h) {
    Increments dw;
    Vec<V, 2> pair{};
    each_own<State, 1>([&](int i) {
      if (is_team<Team> || i % 2 == 0) pair = increments(system, lanes, active, root_h, i / 2);
      dw[i] = i % 2 == 0 ? pair[0] : pair[1];
    });
    return dw;
  }

  /// A team has it in an exchange area.
  template <class Lanes>
  ODEFUSE_DETAIL_INLINE static decltype(auto) diffusion(const System& system, const Lanes& lanes,
                                                        [[maybe_unused]] const Mask& active, const V& t,
                                                        State y) {
    system.signs.cut_off(y);
    using I = typename System::Ivp;
    using G = std::remove_cvref_t<decltype(*system.noise.diffusion)>;
    static_assert(CallableWith<G, I, ScalarOf<I>, ScalarOf<I>, ScalarOf<I>, Diffusion<ScalarOf<I>>&>,
                  "odefuse: the diffusion must be callable as g(t, y, p, auto& g) const");
    if constexpr (is_team<Team>) {
      return invoke_by_leader<Diffusion<S>>(*system.noise.diffusion, S(t), y, lanes.p);
    } else {
      Diffusion<S> g;
      call_lanes<CallableWith<G, I, TestScalar<I>, TestScalar<I>, TestScalar<I>, Diffusion<TestScalar<I>>&>>(
          active, S(t), y, lanes.p, g, [&](const auto& time, const auto& state, const auto& p, auto& out) {
            clear(out);
            (*system.noise.diffusion)(time, state, p, out);
          });
      return g;
    }
  }

  template <class Lanes>
  ODEFUSE_DETAIL_INLINE static State diagonal_diffusion(const System& system, const Lanes& lanes,
                                                        const Mask& active, const V& t, const State& y) {
    const auto& all = diffusion(system, lanes, active, t, y);
    State g;
    each_own<State>([&](int i) { g[i] = all[i]; });
    return g;
  }

  /// Adds Platen's terms to the Euler step in `this->y_new`. Each g[i] may depend on every state.
  template <class Lanes>
  ODEFUSE_DETAIL_INLINE void correct(const System& system, const Lanes& lanes,
                                     const StepInterval<V>& interval, const Mask& active, const State& g,
                                     const Increments& dw) {
    const V h = abs(interval.h);
    const V root_h = sqrt(h);
    system.evaluate(active, interval.at(1), this->y_new, lanes.p, this->f_new);
    State drifted;
    each_own<State>([&](int i) {
      drifted[i] = lanes.y[i] + interval.h * lanes.f[i];
      this->y_new[i] += T(0.5) * interval.h * (this->f_new[i] - lanes.f[i]);
    });
    for (int r = 0; r < N; ++r) {
      V driving = owns<Team>(r) ? dw[r] : V(0);
      team_sum<Team>(driving);
      const auto either_side = [&](const V& t, const State& centre) {
        Vec<State, 2> sides;
        State y = centre;
        for (int side = 0; side < 2; ++side) {
          if (owns<Team>(r)) y[r] = centre[r] + (1 - 2 * side) * root_h * g[r];
          sides[side] = diagonal_diffusion(system, lanes, active, t, y);
        }
        return sides;
      };
      const auto add = [&](int j, const Vec<State, 2>& sides, const V& area) {
        this->y_new[j] += T(0.25) * ((sides[0][j] + sides[1][j] - 2 * g[j]) * dw[j] +
                                     (sides[0][j] - sides[1][j]) * ((dw[j] * driving + area) / root_h));
      };
      const auto ahead = either_side(interval.at(1), drifted);
      if (owns<Team>(r)) add(r, ahead, -h);
      if constexpr (N > 1) {
        const auto sides = either_side(interval.at(0), lanes.y);
        each_own<State, 1>([&](int j) {
          if (j == r) return;
          // A coin for each pair of noises stands in for their Levy area.
          V coin = 0;
          each_draw(system, lanes, active, N + min(j, r) * N + max(j, r),
                    [&](int lane, const RandomWords& words) {
                      set_lane(coin, lane, T((words[0] % 2 == 0) == (j < r) ? 1 : -1));
                    });
          add(j, sides, coin * h);
        });
      }
    }
  }

  V h_;
};

template <int WeakOrder>
struct StochasticMethod {
  static constexpr bool stiff = false;
  static constexpr bool stochastic = true;
  static constexpr bool doubts_steps = false;
  static constexpr bool iterates = false;
  static constexpr int stage_times = 0;
  static constexpr bool estimates_error = false;
  static constexpr bool estimates_stiffness = false;
  static constexpr int weak_order = WeakOrder;
  static constexpr int error_order = WeakOrder + 1;
  template <class System, class V>
  using State = NoiseKey<V>;
  static constexpr int dense_terms = 1;
  template <class System, class V, int Stride>
  using Stepper = StochasticStep<WeakOrder, System, V>;
};

}  // namespace odefuse::detail
