// Finds the first event in a step. Actions are taken outside the loop, in attend.hpp.
#pragma once

#include "odefuse/integrate/problem.hpp"
#include "odefuse/steppers/step.hpp"

namespace odefuse::detail {

template <class Config, class V>
using ConditionValues = Vec<V, Config::Conditions::size>;

/// A comparison counts as 1 while false and -1 once true, and so does a condition that leg `Leg` does not
/// watch.
template <int Leg, class Config, class V, class S>
ODEFUSE_DETAIL_INLINE ConditionValues<Config, V> evaluate_conditions(const Config& config,
                                                                     const MaskOf<V>& active, const V& t,
                                                                     const Vec<S, Config::N>& y,
                                                                     const Vec<S, Config::P>& p) {
  ConditionValues<Config, V> values;
  each_item(config.conditions, [&](const auto& condition, auto e) {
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
template <class Batch, class V>
ODEFUSE_DETAIL_INLINE StepInterval<V> condition_interval(const Batch& lanes, StepInterval<V> interval) {
  interval.t_min = min(lanes.origin, lanes.stop);
  interval.t_max = max(lanes.origin, lanes.stop);
  return interval;
}

/// The state `y` after the time `span` along `slope`, with its derivatives as they were.
template <class State, class V>
ODEFUSE_DETAIL_INLINE State moved_along(State y, const State& slope, const V& span) {
  each<State::size()>([&](int i) { dual_part(y[i], 0) += span * value_of(slope[i]); });
  return y;
}

/// Whether a condition that fired by passing through zero, and now has the value `now`, is still at its root.
template <class V>
ODEFUSE_DETAIL_INLINE MaskOf<V> at_its_root(const RootState<V>& root, const V& now) {
  return root.on_root > 0 && abs(now) <= abs(root.value + root.offset);
}

/// The conditions now and a little ahead, which shows on which side one leaves its root: back, as at a
/// bounce, or onward. The glance grows while rounding hides that, or the same crossing would fire again.
template <int Leg, class Config, class Batch, class V = typename Batch::V>
ODEFUSE_DETAIL_INLINE Vec<ConditionValues<Config, V>, 2> sign_after_root(const Config& config,
                                                                         const Batch& lanes,
                                                                         MaskOf<V> looking) {
  using T = RealOf<V>;
  const V room = abs(lanes.stop - lanes.t);
  const V shortest = min(max(T(1e-4) * lanes.step, T(4 * epsilon<T>) * abs(lanes.t)), room);
  const V longest = min(T(0.1) * abs(lanes.t - lanes.origin), room);
  Vec<ConditionValues<Config, V>, 2> values{};
  V glance = 0;
  for (int round = 0; any(looking); ++round) {
    const V h = lanes.direction * glance;
    const auto y = moved_along(lanes.y, lanes.f, h);
    const auto seen = evaluate_conditions<Leg>(config, looking, V(lanes.t + h), y, lanes.p);
    auto hidden = no_lanes<V>();
    each<Config::Conditions::size>([&](int e) {
      if (round == 0) values[0][e] = values[1][e] = seen[e];
      assign_where(looking && values[1][e] == values[0][e], values[1][e], seen[e]);
      hidden = hidden || (values[1][e] == values[0][e] && at_its_root(lanes.root[e], values[0][e]));
    });
    glance = round == 0 ? shortest : 8 * glance;
    if (round > 0) looking = looking && hidden && glance > 0 && glance <= longest;
  }
  return values;
}

/// Takes stock of the conditions in lanes that start or restart, where an action may have moved them. A
/// comparison that has become true fires at once.
template <int Leg, class Config, class Batch, class V = typename Batch::V>
ODEFUSE_DETAIL_INLINE void arm_conditions(const Config& config, Batch& lanes, const MaskOf<V>& starting) {
  const auto values = sign_after_root<Leg>(config, lanes, starting);
  V fired = 0;
  each_item(config.conditions, [&](const auto& condition, auto e) {
    RootState<V>& root = lanes.root[e.value];
    const V now = values[0][e.value];
    const auto at_root = at_its_root(root, now);
    const auto moved = !at_root && now - root.offset != root.value;
    if constexpr (std::remove_cvref_t<decltype(condition)>::comparison) {
      count_where(now < 0 && root.value > 0, fired, 1 << e.value);
    }
    assign_where(starting && at_root, root.side, sign_or(V(values[1][e.value] - now), root.side));
    assign_where(starting && at_root, root.offset, now);
    assign_where(starting && moved, root.side, sign_or(now, sign_or(values[1][e.value], V(0))));
    assign_where(starting && moved, root.offset, 0);
    assign_where(starting, root.value, now - root.offset);
    assign_where(starting && !at_root, root.on_root, 0);
    assign_where(starting && !isfinite(now), lanes.phase, Phase::non_finite);
  });
  assign_where(starting, lanes.fired, fired);
  assign_where(starting && fired > 0, lanes.phase, Phase::event);
}

/// Samples the conditions along a step until one has crossed, and then closes in on the first crossing.
template <int Leg, class Config, class Batch>
class EventSearch {
  using V = typename Batch::V;
  using T = RealOf<V>;
  using Mask = MaskOf<V>;
  using Values = ConditionValues<Config, V>;

 public:
  Mask found;
  Mask non_finite;  ///< a condition was not finite
  V theta = 1;      ///< just past the first crossing, or the end of the step

  template <class Stepper>
  ODEFUSE_DETAIL_INLINE EventSearch(const Config& config, Batch& lanes, const Stepper& step,
                                    const StepInterval<V>& interval, const Mask& accepted)
      : found(no_lanes<V>()), non_finite(found) {
    const StepInterval<V> times = condition_interval(lanes, interval);
    const T samples = T(config.event_limits.samples);
    const V resolution = T(0.25) * abs((interval.t - lanes.origin) / interval.h) + T(epsilon<T>);
    V width = 2;
    Mask pending = accepted;
    for (int iteration = 1; any(pending); ++iteration) {
      V next = min(T(iteration) / samples, T(1));
      if (any(found))
        assign_where(found, next, propose(config, lanes, theta - low_ > T(0.5) * width, samples));
      assign_where(found, width, theta - low_);
      typename Batch::State y;
      interpolate(step, lanes.y, next, y);
      const Values values = evaluate_conditions<Leg>(config, pending, times.at(next), y, lanes.p);
      non_finite = non_finite || (pending && !(nan_unless_finite(values) == 0));
      const Mask exact = narrow_bracket(config, lanes, pending && !non_finite, next, values);
      const Mask closed = exact || theta - low_ <= T(2 * epsilon<T>) * max(theta, resolution);
      pending = pending && !non_finite && !(found && closed) && low_ < 1;
    }
    found = found && !non_finite;
    record_roots(config, lanes, accepted && !non_finite, interval);
  }

 private:
  /// Where a condition with the value `raw` has crossed in a direction that fires it. Reaching zero counts.
  template <class Condition>
  ODEFUSE_DETAIL_INLINE static Mask crossed(const Condition& condition, const RootState<V>& root,
                                            const V& raw) {
    const V value = raw - root.offset;
    const T ignored = condition.crossing == Crossing::any      ? 0
                      : condition.crossing == Crossing::rising ? 1
                                                               : -1;
    return root.side != ignored && (value * root.side < 0 || (value == 0 && root.value * root.side > 0));
  }

  /// Narrows the bracket with the values at `next`. Returns the lanes that have hit their root exactly.
  ODEFUSE_DETAIL_INLINE Mask narrow_bracket(const Config& config, Batch& lanes, const Mask& active,
                                            const V& next, const Values& values) {
    Mask hit = no_lanes<V>();
    Mask exact = active && found;  // A sample may be a zero that follows an earlier root.
    each_item(config.conditions, [&](const auto& condition, auto e) {
      const Mask crossing = active && crossed(condition, lanes.root[e.value], values[e.value]);
      hit = hit || crossing;
      exact = exact && (!crossing || values[e.value] == lanes.root[e.value].offset);
    });
    const Mask clear = active && !hit;
    each<Values::size()>([&](int e) {
      RootState<V>& root = lanes.root[e];
      assign_where(hit && !found, bracket_change_[e], abs(values[e] - root.value));
      assign_where(clear && values[e] * root.side > abs(root.offset), root.offset, 0);
      assign_where(clear, root.value, values[e] - root.offset);
      assign_where(clear && root.value != 0, root.on_root, 0);
      assign_where(clear, root.side, sign_or(root.value, root.side));
    });
    assign_where(hit, beyond_, values);
    assign_where(hit, theta, next);
    assign_where(clear, low_, next);
    found = found || hit;
    return hit && exact && next - low_ < T(root_epsilon<T>);
  }

  /// The earliest secant root, pushed toward the middle so that both ends of the bracket close in, as in
  /// Oliveira and Takahashi's ITP method. A bracket that did not halve is bisected.
  ODEFUSE_DETAIL_INLINE V propose(const Config& config, const Batch& lanes, const Mask& stalled,
                                  T samples) const {
    V fraction = 1;
    each_item(config.conditions, [&](const auto& condition, auto e) {
      const RootState<V>& root = lanes.root[e.value];
      const V secant = root.value / (root.value - (beyond_[e.value] - root.offset));
      assign_where(crossed(condition, root, beyond_[e.value]), fraction,
                   min(fraction, select(secant > 0, secant, T(0.5))));
    });
    const V width = theta - low_;
    const V push = T(0.02) * samples * width + T(epsilon<T>) * theta / width;
    const V pushed = fraction + clamp(T(0.5) - fraction, -push, push);
    return low_ + width * select(stalled, T(0.5), pushed);
  }

  ODEFUSE_DETAIL_INLINE void record_roots(const Config& config, Batch& lanes, const Mask& accepted,
                                          const StepInterval<V>& interval) {
    V fired = 0;
    each_item(config.conditions, [&](const auto& condition, auto e) {
      RootState<V>& root = lanes.root[e.value];
      const V value = beyond_[e.value] - root.offset;
      const Mask fires = found && crossed(condition, root, beyond_[e.value]);
      const Mask through_zero = fires && abs(value) <= T(1e-3) * bracket_change_[e.value];
      count_where(fires, fired, 1 << e.value);
      assign_where(through_zero, root.on_root, 1);
      assign_where(found && !through_zero, root.side, sign_or(value, root.side));
      assign_where(found, root.value, value);
      assign_where(accepted, root.since, root.since + theta * abs(interval.h));
    });
    assign_where(accepted, lanes.fired, fired);
  }

  V low_ = 0;
  Values beyond_{};          ///< the conditions at `theta`
  Values bracket_change_{};  ///< how far each moved between the two samples around the crossing
};

}  // namespace odefuse::detail
