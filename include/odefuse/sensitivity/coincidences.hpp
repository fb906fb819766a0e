// The part for derivatives where several things happen at one time t, and their times have different
// derivatives.
//
// Perturbing one seed by epsilon moves occurrence j to t + epsilon tau[j], which separates them. For each
// seed they are applied in that order, with the slope of the perturbed problem between each two, which gives
// the derivative from the right. If the state then differs from that of the options' order, the derivative
// from the left is tried, and then NaN. Algebraic equations always give NaN, as they would have to be solved
// between each two.
#pragma once

#include "odefuse/sensitivity/jumps.hpp"
#include "odefuse/switching/switch.hpp"

namespace odefuse::detail {

/// Calls `visit(time, occurrence, apply)` for all that happens where a lane has halted, or at its start.
ODEFUSE_DETAIL_INLINE void each_occurrence_at(auto& driver, bool at_start, const auto& visit) {
  const bool at_t1 = driver.exactly_at(value_of(driver.info.t1));
  if (at_start && at_t1) return;
  const bool at_tstop = at_start || driver.exactly_at(driver.get(driver.lanes.time.next_tstop));
  driver.config.each_part([&](const auto& part) { part.each_occurrence(driver, at_tstop && !at_t1, visit); });
  if (at_t1) visit(driver.info.t1, Occurrence::end, [](const auto&... /*nothing*/) {});
}

/// Whether the time of any of that has other derivatives than `time`.
template <class S>
ODEFUSE_DETAIL_INLINE bool times_differ(auto& driver, const S& time, bool at_start) {
  bool parted = false;
  each_occurrence_at(driver, at_start, [&](const S& other, Occurrence what, const auto& /*apply*/) {
    parted = parted || (what != Occurrence::earlier && !(other.grad == time.grad));
  });
  return parted;
}

template <class I, class Team>
struct Coincidences : Part {
  using S = ScalarOf<I>;
  using T = RealOf<S>;
  using Vector = VectorOf<S, IvpShape<I>::states, Team>;
  using Slope = Like<Vector, T>;

  /// The derivatives after the halt are those of y + slope dt/dp, for the time t from which the lane goes on.
  struct Outcome {
    bool examined;  ///< whether this halt has been; it may call `halt_at` several times
    bool pending;
    Vector y;
    Slope slope;
  };
  template <class V>
  struct State {
    PerLane<Outcome, V> outcome;
    auto fields(auto visit) { return visit(outcome); }
  };
  template <class V>
  using States = StateList<State<V>>;

  ODEFUSE_DETAIL_INLINE void initialise(auto& driver, const I& ivp, bool& valid) const {
    outcome_of(driver).examined = outcome_of(driver).pending = false;
    if (valid) resolve(driver, ivp.t0, true);
  }

  /// It comes before `TimeSensitivity`, and so sees derivatives at a fixed time.
  ODEFUSE_DETAIL_INLINE void halt_at(auto& driver, const S& time) const {
    if (!outcome_of(driver).examined) resolve(driver, time, false);
  }

  ODEFUSE_DETAIL_INLINE void start_from(auto& driver, const S& time) const { deliver(driver, time); }

  ODEFUSE_DETAIL_INLINE void leave_leg(auto& driver, const S& time) const {
    if (driver.finished()) deliver(driver, time);
  }

 private:
  ODEFUSE_DETAIL_INLINE static Outcome& outcome_of(auto& driver) {
    return driver.template state<State>().outcome[driver.lane];
  }

  ODEFUSE_DETAIL_INLINE static void deliver(auto& driver, const S& time) {
    Outcome& outcome = outcome_of(driver);
    outcome.examined = false;
    if (!outcome.pending) return;
    outcome.pending = false;
    each_own<Vector>([&](int i) {
      S y = outcome.y[i] + outcome.slope[i] * time;
      y.value = driver.get(value_of(driver.lanes.y[i]));
      set_lane(driver.lanes.y[i], driver.lane, y);
    });
  }

  template <class Driver>
  ODEFUSE_DETAIL_INLINE static void resolve(Driver& driver, const S& time, bool at_start) {
    const Halt<Driver> halt{driver, time, at_start};
    outcome_of(driver).examined = true;
    if (times_differ(driver, time, at_start)) call_noinline([&] { halt.find(outcome_of(driver)); });
  }

  template <class Driver>
  struct Halt {
    Driver& driver;
    S time;
    bool at_start;

    ODEFUSE_DETAIL_INLINE void each(const auto& visit) const { each_occurrence_at(driver, at_start, visit); }

    ODEFUSE_DETAIL_INLINE void find(Outcome& outcome) const {
      Vector expected = lane_of(driver.lanes.y, driver.lane);
      std::uint32_t sides = 0;
      each([&](const S& /*time*/, Occurrence /*what*/, const auto& apply) { apply(expected, sides); });
      outcome.pending = true;
      outcome.y = expected;
      const bool algebraic = detail::has_algebraic_states(driver.config.solver);
      for (int k = 0; k < derivatives_of<S>; ++k) {
        bool same = false;
        for (T side = 1; side >= -1 && !same && !algebraic; side -= 2) {
          const Vector y = apply_in_time_order(k, side, outcome.slope);
          same = true;
          each_own<Vector>([&](int i) {
            same = same && abs(y[i].value - expected[i].value) <= root_epsilon<T> * abs(expected[i].value);
            outcome.y[i].grad[k] = y[i].grad[k];
          });
          team_all<Team>(same);
        }
        if (!same) each_own<Vector>([&](int i) { outcome.y[i].grad[k] = not_a_number<T>; });
      }
    }

    /// For seed `k`, with an epsilon of the sign `side`. `slope` becomes the one after the halt, or 0 after
    /// an end.
    ODEFUSE_DETAIL_INLINE Vector apply_in_time_order(int k, T side, Slope& slope) const {
      const T onward = side * driver.get(driver.lanes.time.direction);
      Vector y = lane_of(driver.lanes.y, driver.lane);
      std::uint32_t sides = 0;
      T widest = at_start ? abs(time.grad[k]) : 0;
      T tau = at_start ? time.grad[k] : 0;
      // Before the start only the sides change.
      each([&](const S& when, Occurrence what, const auto& apply) {
        Vector scratch = y;
        if (what == Occurrence::earlier || (at_start && onward * when.grad[k] < onward * tau))
          apply(scratch, sides);
        if (what != Occurrence::earlier) widest = max(widest, abs(when.grad[k]));
      });
      widest = widest > 0 ? widest : 1;
      const T epsilon_k = side * parting(k, widest);
      each_own<Vector>([&](int i) { slope[i] = driver.get(value_of(driver.lanes.f[i])); });
      for (bool first = true;; first = false) {
        T next = infinity<T>;
        each([&](const S& when, Occurrence what, const auto& /*apply*/) {
          const T order = onward * when.grad[k];
          if (what != Occurrence::earlier &&
              (order > onward * tau || (first && (!at_start || order == onward * tau))))
            next = min(next, order);
        });
        const bool last = isinf(next);
        const T gap = last ? onward * widest : onward * next - tau;
        // The second pass starts from a slope on the right side of a root.
        for (int pass = 0; pass < 2 && (at_start || !first) && gap != 0; ++pass)
          take_slope(y, k, epsilon_k, tau, gap / 2, sides, slope);
        each_own<Vector>([&](int i) { y[i].grad[k] += slope[i] * (last ? -tau : gap); });
        if (last) return y;
        tau = onward * next;
        bool ended = false;
        each([&](const S& when, Occurrence what, const auto& apply) {
          if (what == Occurrence::earlier || when.grad[k] != tau) return;
          apply(y, sides);
          ended = ended || what == Occurrence::end;
        });
        if (!ended) continue;
        slope = Slope{};
        return y;
      }
    }

    /// The size of epsilon for seed `k`: just enough to show above the rounding of t, of the seeded
    /// parameters and of a root, so that the slopes hardly change by it.
    ODEFUSE_DETAIL_INLINE T parting(int k, T widest) const {
      constexpr int roundings = 256;
      T by_parameters = 0;
      for (const S& p : lane_of(driver.lanes.p, driver.lane))
        by_parameters = max(by_parameters, p.grad[k] == 0 ? 0 : abs(p.value / p.grad[k]));
      // Capped by the span, as a larger parameter cannot be one of these times.
      const T span = abs(value_of(driver.info.t1) - driver.info.t0);
      T time_scale = max(max(abs(driver.now()), abs(driver.info.t0)), min(by_parameters * widest, span));
      if constexpr (requires { state_of<RootOffset<typename Driver::V>>(driver.batch.states); })
        time_scale =
            max(time_scale, abs(driver.get(driver.template state<RootOffset>().span)) / (4 * epsilon<T>));
      return max(roundings * epsilon<T> * time_scale, tiny<T> / epsilon<T>) / widest;
    }

    /// The slope at t + epsilon (tau + further), where `y` has its derivative at tau.
    ODEFUSE_DETAIL_INLINE void take_slope(const Vector& y, int k, T epsilon_k, T tau, T further,
                                          std::uint32_t sides, Slope& slope) const {
      Vector moved;
      Vector f;
      auto p = lane_of(driver.lanes.p, driver.lane);
      each_own<Vector>(
          [&](int i) { moved[i] = y[i].value + epsilon_k * (y[i].grad[k] + further * slope[i]); });
      for (S& parameter : p) parameter = parameter.value + epsilon_k * parameter.grad[k];
      const T t1 = value_of(driver.info.t1);
      const T t =
          clamp(driver.now() + epsilon_k * (tau + further), min(driver.info.t0, t1), max(driver.info.t0, t1));
      const auto& solver = driver.config.solver;
      solver.visit(leg_on_sides<std::remove_cvref_t<decltype(solver)>>(sides), [&](const auto& leg) {
        leg.system.signs.clip(moved);
        leg.system.evaluate_slope(true, t, moved, p, Vector{}, f);
      });
      each_own<Vector>([&](int i) { slope[i] = f[i].value; });
    }
  };
};

}  // namespace odefuse::detail
