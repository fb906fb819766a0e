// Finds the first event in a step. Actions are taken outside the loop, in attend.hpp.
#pragma once

#include "odefuse/integrate/problem.hpp"
#include "odefuse/steppers/step.hpp"

namespace odefuse::detail {

template <class Problem, class V>
using ConditionValues = Vec<V, Problem::Conditions::size>;

/// A comparison counts as 1 while false and -1 once true, and so does a condition that leg `Leg` does not
/// watch.
template <int Leg, class Problem, class V, class S>
ODEFUSE_DETAIL_INLINE ConditionValues<Problem, V> evaluate_conditions(const Problem& problem,
                                                                      const MaskOf<V>& active, const V& t,
                                                                      const Vec<S, Problem::N>& y,
                                                                      const Vec<S, Problem::P>& p) {
  ConditionValues<Problem, V> values;
  each_item(problem.conditions, [&](const auto& condition, auto e) {
    using Watched = std::remove_cvref_t<decltype(condition)>;
    S value = 1;
    if constexpr (Watched::watched_in(Leg)) {
      call_lanes<Watched::generic>(
          active, S(t), y, p, value,
          [&](const auto& time, const auto& state, const auto& parameters, auto& out) {
            using Out = std::remove_cvref_t<decltype(out)>;
            if constexpr (Watched::comparison) {
              out = select((*condition.test)(time, state, parameters), Out(-1), Out(1));
            } else {
              out = static_cast<Out>((*condition.test)(time, state, parameters));
            }
          });
    }
    values[e.value] = value_of(value);
  });
  return values;
}

template <class V>
ODEFUSE_DETAIL_INLINE V sign_or(const V& x, const V& otherwise) {
  return select(x > 0, V(1), select(x < 0, V(-1), otherwise));
}

/// The time in a step as conditions see it: unlike the right-hand side, they reach the hard stops themselves.
template <class Crew, class V>
ODEFUSE_DETAIL_INLINE Clock<V> condition_clock(const Crew& lanes, Clock<V> clock) {
  clock.earliest = min(lanes.origin, lanes.stop);
  clock.latest = max(lanes.origin, lanes.stop);
  return clock;
}

/// The state `y` after the time `span` along `slope`, with its derivatives as they were.
template <class State, class V>
ODEFUSE_DETAIL_INLINE State moved_along(State y, const State& slope, const V& span) {
  each<State::size()>([&](int i) { part(y[i], 0) += span * value_of(slope[i]); });
  return y;
}

/// Whether a condition that fired by passing through zero, and now has the value `now`, is still at its root.
template <class V>
ODEFUSE_DETAIL_INLINE MaskOf<V> at_its_root(const Watch<V>& watch, const V& now) {
  return watch.on_root > 0 && abs(now) <= abs(watch.value + watch.offset);
}

/// The conditions now and a little ahead, which shows on which side one leaves its root: back, as at a
/// bounce, or onward. The glance grows while rounding hides that, or the same crossing would fire again.
template <int Leg, class Problem, class Crew, class V = typename Crew::V>
ODEFUSE_DETAIL_INLINE Vec<ConditionValues<Problem, V>, 2> glance_ahead(const Problem& problem,
                                                                       const Crew& lanes, MaskOf<V> looking) {
  using T = RealOf<V>;
  const V room = abs(lanes.stop - lanes.t);
  const V shortest = min(max(T(1e-4) * lanes.step, T(4 * epsilon<T>) * abs(lanes.t)), room);
  const V longest = min(T(0.1) * abs(lanes.t - lanes.origin), room);
  Vec<ConditionValues<Problem, V>, 2> values{};
  V glance = 0;
  for (int round = 0; any(looking); ++round) {
    const V h = lanes.direction * glance;
    const auto y = moved_along(lanes.y, lanes.f, h);
    const auto seen = evaluate_conditions<Leg>(problem, looking, V(lanes.t + h), y, lanes.p);
    auto hidden = no_lanes<V>();
    each<Problem::Conditions::size>([&](int e) {
      if (round == 0) values[0][e] = values[1][e] = seen[e];
      assign_where(looking && values[1][e] == values[0][e], values[1][e], seen[e]);
      hidden = hidden || (values[1][e] == values[0][e] && at_its_root(lanes.watch[e], values[0][e]));
    });
    glance = round == 0 ? shortest : 8 * glance;
    if (round > 0) looking = looking && hidden && glance > 0 && glance <= longest;
  }
  return values;
}

/// Takes stock of the conditions in lanes that start or restart, where an action may have moved them. A
/// comparison that has become true fires at once.
template <int Leg, class Problem, class Crew, class V = typename Crew::V>
ODEFUSE_DETAIL_INLINE void arm_conditions(const Problem& problem, Crew& lanes, const MaskOf<V>& starting) {
  const auto values = glance_ahead<Leg>(problem, lanes, starting);
  V fired = 0;
  each_item(problem.conditions, [&](const auto& condition, auto e) {
    Watch<V>& watch = lanes.watch[e.value];
    const V now = values[0][e.value];
    const auto at_root = at_its_root(watch, now);
    const auto moved = !at_root && now - watch.offset != watch.value;
    if constexpr (std::remove_cvref_t<decltype(condition)>::comparison) {
      count_where(now < 0 && watch.value > 0, fired, 1 << e.value);
    }
    assign_where(starting && at_root, watch.side, sign_or(V(values[1][e.value] - now), watch.side));
    assign_where(starting && at_root, watch.offset, now);
    assign_where(starting && moved, watch.side, sign_or(now, sign_or(values[1][e.value], V(0))));
    assign_where(starting && moved, watch.offset, 0);
    assign_where(starting, watch.value, now - watch.offset);
    assign_where(starting && !at_root, watch.on_root, 0);
    assign_where(starting && !isfinite(now), lanes.phase, Phase::non_finite);
  });
  assign_where(starting, lanes.fired, fired);
  assign_where(starting && fired > 0, lanes.phase, Phase::event);
}

/// Samples the conditions along a step until one has crossed, and then closes in on the first crossing.
template <int Leg, class Problem, class Crew>
class EventSearch {
  using V = typename Crew::V;
  using T = RealOf<V>;
  using Mask = MaskOf<V>;
  using Values = ConditionValues<Problem, V>;

 public:
  Mask found;
  Mask spoilt;  ///< a condition was not finite
  V theta = 1;  ///< just past the first crossing, or the end of the step

  template <class Engine>
  ODEFUSE_DETAIL_INLINE EventSearch(const Problem& problem, Crew& lanes, const Engine& step,
                                    const Clock<V>& clock, const Mask& accepted)
      : found(no_lanes<V>()), spoilt(found) {
    const Clock<V> times = condition_clock(lanes, clock);
    const T samples = T(problem.event_limits.samples);
    const V resolution = T(0.25) * abs((clock.t - lanes.origin) / clock.h) + T(epsilon<T>);
    V width = 2;
    Mask pending = accepted;
    for (int iteration = 1; any(pending); ++iteration) {
      V next = min(T(iteration) / samples, T(1));
      if (any(found))
        assign_where(found, next, propose(problem, lanes, theta - low_ > T(0.5) * width, samples));
      assign_where(found, width, theta - low_);
      typename Crew::State y;
      interpolate(step, lanes.y, next, y);
      const Values values = evaluate_conditions<Leg>(problem, pending, times.at(next), y, lanes.p);
      spoilt = spoilt || (pending && !(poison(values) == 0));
      const Mask exact = take(problem, lanes, pending && !spoilt, next, values);
      const Mask closed = exact || theta - low_ <= T(2 * epsilon<T>) * max(theta, resolution);
      pending = pending && !spoilt && !(found && closed) && low_ < 1;
    }
    found = found && !spoilt;
    conclude(problem, lanes, accepted && !spoilt, clock);
  }

 private:
  /// Where a condition with the value `raw` has crossed in a direction that fires it. Reaching zero counts.
  template <class Condition>
  ODEFUSE_DETAIL_INLINE static Mask crossed(const Condition& condition, const Watch<V>& watch, const V& raw) {
    const V value = raw - watch.offset;
    const T ignored = condition.crossing == Crossing::any      ? 0
                      : condition.crossing == Crossing::rising ? 1
                                                               : -1;
    return watch.side != ignored && (value * watch.side < 0 || (value == 0 && watch.value * watch.side > 0));
  }

  /// Narrows the bracket with the values at `next`. Returns the lanes that have hit their root exactly.
  ODEFUSE_DETAIL_INLINE Mask take(const Problem& problem, Crew& lanes, const Mask& active, const V& next,
                                  const Values& values) {
    Mask hit = no_lanes<V>();
    Mask exact = active && found;  // A sample may be a zero that follows an earlier root.
    each_item(problem.conditions, [&](const auto& condition, auto e) {
      const Mask crossing = active && crossed(condition, lanes.watch[e.value], values[e.value]);
      hit = hit || crossing;
      exact = exact && (!crossing || values[e.value] == lanes.watch[e.value].offset);
    });
    const Mask clear = active && !hit;
    each<Values::size()>([&](int e) {
      Watch<V>& watch = lanes.watch[e];
      assign_where(hit && !found, swing_[e], abs(values[e] - watch.value));
      assign_where(clear && values[e] * watch.side > abs(watch.offset), watch.offset, 0);
      assign_where(clear, watch.value, values[e] - watch.offset);
      assign_where(clear && watch.value != 0, watch.on_root, 0);
      assign_where(clear, watch.side, sign_or(watch.value, watch.side));
    });
    assign_where(hit, beyond_, values);
    assign_where(hit, theta, next);
    assign_where(clear, low_, next);
    found = found || hit;
    return hit && exact && next - low_ < T(root_epsilon<T>);
  }

  /// The earliest secant root, pushed toward the middle so that both ends of the bracket close in, as in
  /// Oliveira and Takahashi's ITP method. A bracket that did not halve is bisected.
  ODEFUSE_DETAIL_INLINE V propose(const Problem& problem, const Crew& lanes, const Mask& stalled,
                                  T samples) const {
    V fraction = 1;
    each_item(problem.conditions, [&](const auto& condition, auto e) {
      const Watch<V>& watch = lanes.watch[e.value];
      const V secant = watch.value / (watch.value - (beyond_[e.value] - watch.offset));
      assign_where(crossed(condition, watch, beyond_[e.value]), fraction,
                   min(fraction, select(secant > 0, secant, T(0.5))));
    });
    const V width = theta - low_;
    const V push = T(0.02) * samples * width + T(epsilon<T>) * theta / width;
    const V pushed = fraction + clamp(T(0.5) - fraction, -push, push);
    return low_ + width * select(stalled, T(0.5), pushed);
  }

  ODEFUSE_DETAIL_INLINE void conclude(const Problem& problem, Crew& lanes, const Mask& accepted,
                                      const Clock<V>& clock) {
    V fired = 0;
    each_item(problem.conditions, [&](const auto& condition, auto e) {
      Watch<V>& watch = lanes.watch[e.value];
      const V value = beyond_[e.value] - watch.offset;
      const Mask fires = found && crossed(condition, watch, beyond_[e.value]);
      const Mask through_zero = fires && abs(value) <= T(1e-3) * swing_[e.value];
      count_where(fires, fired, 1 << e.value);
      assign_where(through_zero, watch.on_root, 1);
      assign_where(found && !through_zero, watch.side, sign_or(value, watch.side));
      assign_where(found, watch.value, value);
      assign_where(accepted, watch.since, watch.since + theta * abs(clock.h));
    });
    assign_where(accepted, lanes.fired, fired);
  }

  V low_ = 0;
  Values beyond_{};  ///< the conditions at `theta`
  Values swing_{};   ///< how far each moved between the two samples around the crossing
};

}  // namespace odefuse::detail
