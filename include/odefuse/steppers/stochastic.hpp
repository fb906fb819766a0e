// The stepper of the methods for Ito equations, from Kloeden and Platen, Numerical Solution of Stochastic
// Differential Equations: Euler-Maruyama, and Platen's explicit scheme of weak order 2 (their section 15.1).
#pragma once

#include <numbers>

#include "odefuse/core/philox.hpp"
#include "odefuse/steppers/step.hpp"
#include "odefuse/system/system.hpp"

namespace odefuse::detail {

/// The counters of the random numbers, which so depend on nothing but the seed, the trajectory and the step.
template <class V>
struct NoiseKey {
  PerLane<std::uint64_t, V> trajectory;
  PerLane<std::int64_t, V> step;

  auto fields(auto visit) { return visit(trajectory, step); }

  ODEFUSE_DETAIL_INLINE void reset(int lane, const auto& info) {
    trajectory[lane] = info.index;
    step[lane] = info.stats.accepted;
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
  static constexpr int noises = general > 0 ? general : N;
  template <class X>
  using Diffusion = std::conditional_t<general == 0, Vec<X, N>, Vec<Vec<X, noises>, N>>;

 public:
  using State = typename Base::State;
  static constexpr int dense_terms = 1;

  ODEFUSE_DETAIL_INLINE static constexpr std::size_t arena_bytes(int /*sparse_entries*/) { return 0; }

  template <class Arena>
  ODEFUSE_DETAIL_INLINE StochasticStep(const System& system, Arena& /*arena*/) : Base(system) {}

  template <class Controller, class Lanes>
  ODEFUSE_DETAIL_INLINE void attempt(const System& system, const Controller& /*controller*/,
                                     const Lanes& lanes, const StepInterval<V>& interval,
                                     const Mask& active) {
    const V root_h = sqrt(abs(interval.h));
    Vec<V, noises + 1> dw;
    for (int j = 0; j < noises; j += 2) {
      V radial = T(0.5);
      V angular = 0;
      each_draw(system, lanes, active, j / 2, [&](int lane, const RandomWords& words) {
        set_lane(radial, lane, uniform<T>(words[0], words[1]));
        set_lane(angular, lane, uniform<T>(words[2], words[3]) * T(2 * std::numbers::pi));
      });
      const V radius = root_h * sqrt(-2 * log(radial));
      dw[j] = radius * cos(angular);
      dw[j + 1] = radius * sin(angular);
    }
    const auto g = diffusion(system, lanes, active, interval.at(0), lanes.y);
    each<N>([&](int i) {
      this->y_new[i] = lanes.y[i] + interval.h * lanes.f[i];
      if constexpr (general == 0) {
        this->y_new[i] += g[i] * dw[i];
      } else {
        each<noises>([&](int j) { this->y_new[i] += g[i][j] * dw[j]; });
      }
    });
    if constexpr (WeakOrder == 2) correct(system, lanes, interval, active, g, dw);
    // To reject a step for its noise would bias the distribution.
    system.signs.clip(this->y_new);
    system.evaluate(active, interval.at(1), this->y_new, lanes.p, this->f_new);
    count_where(active, lanes.work.rhs_calls, WeakOrder);
    each_lane(active, [&](int lane) { ++lanes.own.step[lane]; });
    this->solved = active;
    this->retry = no_lanes<V>();
  }

  /// Steps land on the save times, so only events and dense output see the straight line between steps.
  template <class... Unused>
  ODEFUSE_DETAIL_INLINE V prepare_dense(const Unused&... /*unused*/) const {
    return 0;
  }

  template <class Out>
  ODEFUSE_DETAIL_INLINE void dense(const Vec<V, dense_terms>& /*basis*/, Out out) const {
    each<N>([&](int i) { out(i, S(0)); });
  }

 private:
  template <class Lanes, class Body>
  ODEFUSE_DETAIL_INLINE static void each_draw(const System& system, const Lanes& lanes, const Mask& active,
                                              int block, Body body) {
    each_lane(active, [&](int lane) {
      body(lane, random_words(system.noise.seed, lanes.own.trajectory[lane], lanes.own.step[lane], block));
    });
  }

  template <class Lanes>
  ODEFUSE_DETAIL_INLINE static Diffusion<S> diffusion(const System& system, const Lanes& lanes,
                                                      const Mask& active, const V& t, State y) {
    system.signs.clip(y);
    using I = typename System::Ivp;
    using G = std::remove_cvref_t<decltype(*system.noise.diffusion)>;
    static_assert(CallableWith<G, I, ScalarOf<I>, ScalarOf<I>, ScalarOf<I>, Diffusion<ScalarOf<I>>&>,
                  "odefuse: the diffusion must be callable as g(t, y, p, auto& g) const");
    Diffusion<S> g;
    call_lanes<CallableWith<G, I, TestScalar<I>, TestScalar<I>, TestScalar<I>, Diffusion<TestScalar<I>>&>>(
        active, S(t), y, lanes.p, g, [&](const auto& time, const auto& state, const auto& p, auto& out) {
          clear(out);
          (*system.noise.diffusion)(time, state, p, out);
        });
    return g;
  }

  /// Adds Platen's terms to the Euler step in `this->y_new`. Each g[i] may depend on every state.
  template <class Lanes>
  ODEFUSE_DETAIL_INLINE void correct(const System& system, const Lanes& lanes,
                                     const StepInterval<V>& interval, const Mask& active, const State& g,
                                     const Vec<V, noises + 1>& dw) {
    const V h = abs(interval.h);
    const V root_h = sqrt(h);
    system.evaluate(active, interval.at(1), this->y_new, lanes.p, this->f_new);
    State drifted;
    each<N>([&](int i) {
      drifted[i] = lanes.y[i] + interval.h * lanes.f[i];
      this->y_new[i] += T(0.5) * interval.h * (this->f_new[i] - lanes.f[i]);
    });
    for (int r = 0; r < N; ++r) {
      const auto either_side = [&](const V& t, State y) {
        const S centre = y[r];
        Vec<State, 2> sides;
        for (int side = 0; side < 2; ++side) {
          y[r] = centre + (1 - 2 * side) * root_h * g[r];
          sides[side] = diffusion(system, lanes, active, t, y);
        }
        return sides;
      };
      const auto add = [&](int j, const Vec<State, 2>& sides, const V& area) {
        this->y_new[j] += T(0.25) * ((sides[0][j] + sides[1][j] - 2 * g[j]) * dw[j] +
                                     (sides[0][j] - sides[1][j]) * ((dw[j] * dw[r] + area) / root_h));
      };
      add(r, either_side(interval.at(1), drifted), -h);
      if constexpr (N > 1) {
        const auto sides = either_side(interval.at(0), lanes.y);
        for (int j = 0; j < N; ++j) {
          if (j == r) continue;
          // A coin for each pair of noises stands in for their Levy area.
          V coin = 0;
          each_draw(system, lanes, active, N + min(j, r) * N + max(j, r),
                    [&](int lane, const RandomWords& words) {
                      set_lane(coin, lane, T((words[0] % 2 == 0) == (j < r) ? 1 : -1));
                    });
          add(j, sides, coin * h);
        }
      }
    }
  }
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
