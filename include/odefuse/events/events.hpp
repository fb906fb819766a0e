// The part for events: it ends a step at the first root of a condition, and takes the actions there.
#pragma once

#include "odefuse/events/action.hpp"
#include "odefuse/events/algebraic_jump.hpp"
#include "odefuse/events/root_finding.hpp"
#include "odefuse/switching/switch.hpp"

namespace odefuse::detail {

template <class I, class... Each>
struct Events : Part {
  using S = ScalarOf<I>;
  using T = RealOf<S>;
  using Conditions = Tuple<Each...>;
  static constexpr int count = sizeof...(Each);
  template <class V>
  using State = EventState<V, count>;
  template <class V>
  using Causes = RootCauses<S, V>;
  template <class V>
  using States =
      std::conditional_t<(derivatives_of<S> > 0), StateList<State<V>, Causes<V>>, StateList<State<V>>>;
  static constexpr bool reads_every_step = true;
  static constexpr bool shortens_steps = true;
  static constexpr bool may_stop = (Each::stops || ...);

  static constexpr double first_look_ahead = 1e-4;  ///< in steps
  static constexpr int look_ahead_growth = 8;
  static constexpr double longest_look_ahead = 0.1;  ///< of the time since the last tstop
  static constexpr int least_root_spacing = 16;      ///< in epsilons of that time; nearer roots are piling up
  static constexpr int steps_before_overflow = 16;   ///< an endless span fails this far short of infinity

  Conditions conditions;  ///< the user's events, then those of `switch_when`
  EventOptions limits;

  template <class Driver>
  ODEFUSE_DETAIL_INLINE void initialise(Driver& driver, const I& /*ivp*/, bool& /*valid*/) const {
    each<count>([&](int e) {
      auto& root = state_of<State<typename Driver::V>>(driver.batch.states).roots[e];
      driver.set(root.value, 1);
      driver.set(root.side, 1);
      driver.set(root.offset, 0);
      driver.set(root.on_root, 0);
      driver.set(root.since, infinity<T>);
      driver.set(root.noisy, 0);
    });
  }

  ODEFUSE_DETAIL_INLINE void start_from([[maybe_unused]] auto& driver, [[maybe_unused]] const S& time) const {
    if constexpr (derivatives_of<S> > 0) last_start(driver) = time;
  }

  /// Initialises each condition's sign after a start or an action. A comparison that has become true fires.
  template <class Leg, class Batch, class V = typename Batch::V>
  ODEFUSE_DETAIL_INLINE void after_start(const Leg& /*leg*/, Batch& batch, MaskOf<V> starting,
                                         const auto& start) const {
    // A lane with an empty span has started only to become consistent.
    if constexpr (Leg::has_mass) starting = starting && !batch.lanes.time.at_tstop();
    auto& own = state_of<State<V>>(batch.states);
    const auto values = sign_after_root<Leg>(own, batch.lanes, starting);
    const AlgebraicJump<Leg, Conditions, V> jump(conditions, batch, starting, start, values[0]);
    V fired = 0;
    each_item(conditions, [&](const auto& condition, auto e) {
      RootState<V>& root = own.roots[e.value];
      constexpr bool comparison = std::remove_cvref_t<decltype(condition)>::comparison;
      const V before = jump.before_slight_change(e.value);
      const V now = comparison ? before : values[0][e.value];
      const auto at_root = root.at_root(now) || root.at_root(before);
      const auto moved = !at_root && now - root.offset != root.value;
      if constexpr (comparison) count_where(now < 0 && root.value > 0, fired, 1 << e.value);
      assign_where(starting && at_root, root.side, sign_or(V(values[1][e.value] - now), root.side));
      // The drift does not tell which way noise will take a condition.
      if constexpr (Leg::Method::stochastic)
        assign_where(starting && at_root && root.noisy > 0, root.side, 0);
      assign_where(starting && at_root, root.offset, now);
      assign_where(starting && moved, root.side, sign_or(now, sign_or(values[1][e.value], V(0))));
      assign_where(starting && moved, root.offset, 0);
      assign_where(starting, root.value, now - root.offset);
      assign_where(starting && !at_root, root.on_root, 0);
      if constexpr (Leg::has_mass && !comparison)
        count_where(jump.fires(condition, e.value, starting && !at_root, root), fired, 1 << e.value);
      batch.lanes.set_phase(starting && !isfinite(now), Phase::ended_with(Status::non_finite));
    });
    assign_where(starting, own.fired, fired);
    if constexpr (derivatives_of<S> > 0)
      assign_where(starting, state_of<Causes<V>>(batch.states).jumped,
                   select(fired > 0 && jump.is_a_jump(batch.lanes.time), V(1), V(0)));
    batch.lanes.set_phase(starting && fired > 0, Phase::interrupted);
  }

  /// The slope is left alone, as a lane that meets a root restarts.
  template <class Leg, class Vector, class V>
  ODEFUSE_DETAIL_INLINE void shorten(const Leg& /*leg*/, auto& batch, const auto& step, StepEnd<V>& end,
                                     Vector& y, Vector& /*f*/) const {
    const RootSearch<Leg, Conditions, V> search(conditions, T(limits.samples),
                                                state_of<State<V>>(batch.states), batch.lanes, step,
                                                end.interval, end.accepted, y);
    batch.lanes.set_phase(search.non_finite, Phase::ended_with(Status::non_finite));
    end.accepted = end.accepted && !search.non_finite;
    end.shortened = search.found;
    end.theta = search.theta;
    if constexpr (Leg::Method::stochastic) {
      if (any(end.shortened)) find_noisy_roots<Leg>(batch, end, y, step.noise);
    } else if constexpr (derivatives_of<S> > 0) {
      for (auto& root : state_of<State<V>>(batch.states).roots) assign_where(end.shortened, root.noisy, 0);
    }
  }

  ODEFUSE_DETAIL_INLINE void after_step(const auto& /*leg*/, auto& batch, const auto& /*step*/,
                                        const auto& end) const {
    auto& lanes = batch.lanes;
    lanes.set_phase(end.accepted && end.shortened, Phase::interrupted);
    lanes.set_phase(end.accepted && !isfinite(abs(lanes.time.t) + steps_before_overflow * lanes.h),
                    Phase::ended_with(Status::non_finite));
  }

  /// Takes the actions of all conditions that fired together, in the order of the options.
  template <class Driver>
  ODEFUSE_DETAIL_INLINE void handle_interrupt(Driver& driver) const {
    auto& own = state_of<State<typename Driver::V>>(driver.batch.states);
    const bool arrived = driver.exactly_at(driver.get(driver.lanes.time.next_tstop));
    Vec<S, count> roots{};
    each_fired(driver,
               [&](const auto& condition, int e) { roots[e] = time_of_root(driver, *condition.test, e); });
    // The state moves from one root to the next, which differ in their derivatives alone.
    S time = driver.now();
    const auto move_to = [&](const S& next) {
      driver.halt_at(next - (time - driver.now()));
      time = next;
    };
    int stopper = -1;
    each_fired(driver, [&]<class Watched>(const Watched& condition, int e) {
      if (driver.finished()) return;
      move_to(roots[e]);
      if constexpr (Watched::switches) {
        driver.template state<SwitchFlags>().set(driver.lane, condition.action.last, true);
        driver.set(driver.lanes.h, 0);
      } else if (const Status status = count_event(driver, own.roots[e], e, time);
                 status != Status::success) {
        driver.finish(status, time);
      } else if constexpr (Watched::stops) {
        stopper = stopper < 0 ? e : stopper;
      } else {
        detail::take_action(driver, condition.action, time);
      }
    });
    if (driver.finished()) return;
    if (stopper >= 0) {
      each<count>([&](int e) {
        if (e == stopper) move_to(roots[e]);
      });
      driver.config.observer.on_point(driver, rounding_at(driver.now(), driver.info.t0));
      return driver.finish(Status::stopped, time);
    }
    if (!arrived) return driver.restart(time, false);
    move_to(S(driver.info.next_tstop));
    driver.reach_tstop(time);
  }

  ODEFUSE_DETAIL_INLINE void each_occurrence(auto& driver, bool /*at_tstop*/, const auto& visit) const {
    if (driver.get(driver.lanes.phase) != Phase::interrupted) return;
    each_fired(driver, [&]<class Watched>(const Watched& condition, int e) {
      const S root = time_of_root(driver, *condition.test, e);
      visit(root, Watched::stops ? Occurrence::end : Occurrence::change,
            [&]([[maybe_unused]] auto& y, [[maybe_unused]] std::uint32_t& sides) {
              if constexpr (Watched::switches) {
                sides |= 1U << condition.action.last;
              } else if constexpr (!Watched::stops) {
                const auto p = lane_of(driver.lanes.p, driver.lane);
                change_whole(y, [&](auto& all) { (*condition.action)(root, all, p); });
              }
            });
    });
  }

  ODEFUSE_DETAIL_INLINE void each_action(const auto& visit) const {
    each_item(conditions, [&]<class Watched>([[maybe_unused]] const Watched& condition, auto /*e*/) {
      if constexpr (!Watched::stops && !Watched::switches) visit(condition.action);
    });
  }

  template <class Driver>
  ODEFUSE_DETAIL_INLINE static unsigned fired_bits(Driver& driver) {
    return static_cast<unsigned>(driver.get(state_of<State<typename Driver::V>>(driver.batch.states).fired));
  }

  ODEFUSE_DETAIL_INLINE static bool fired_by_jump(auto& driver) {
    return driver.get(driver.template state<Causes>().jumped) > 0;
  }

  ODEFUSE_DETAIL_INLINE static S& last_start(auto& driver) {
    return driver.template state<Causes>().last_start[driver.lane];
  }

 private:
  template <class Driver>
  ODEFUSE_DETAIL_INLINE void each_fired(Driver& driver, const auto& body) const {
    const unsigned fired = fired_bits(driver);
    each_item(conditions, [&](const auto& condition, auto e) {
      if ((fired >> e.value & 1U) != 0) body(condition, int{e.value});
    });
  }

  template <class Leg, class V>
  ODEFUSE_DETAIL_INLINE void find_noisy_roots(auto& batch, const StepEnd<V>& end, const auto& y,
                                              const auto& noise) const {
    const auto at = [&](const auto& state) {
      return evaluate_conditions<Leg>(conditions, end.shortened, end.interval.at(end.theta), state,
                                      batch.lanes.p);
    };
    const auto with = at(y);
    const auto without = at(moved_along(y, noise, V(-1)));
    auto& roots = state_of<State<V>>(batch.states).roots;
    each<count>([&](int e) {
      assign_where(end.shortened, roots[e].noisy, select(with[e] != without[e], V(1), V(0)));
    });
  }

  /// The conditions at t, and after an Euler step, which shows on which side one leaves its root: back, as at
  /// a bounce, or onward. That step grows while rounding hides the side, or the same root would fire again.
  /// Only y goes on beyond the next tstop.
  template <class Leg, class V>
  ODEFUSE_DETAIL_INLINE Vec<Vec<V, count>, 2> sign_after_root(const State<V>& own, const auto& lanes,
                                                              MaskOf<V> looking) const {
    const TimeState<V>& time = lanes.time;
    const V room = abs(time.next_tstop - time.t);
    const V shortest = max(min(T(first_look_ahead) * lanes.h, room), T(4 * epsilon<T>) * abs(time.t));
    const V longest = T(longest_look_ahead) * abs(time.t - time.last_tstop);
    Vec<Vec<V, count>, 2> values{};
    V ahead = 0;
    for (int round = 0; any(looking); ++round) {
      const V h = time.direction * ahead;
      const auto seen =
          evaluate_conditions<Leg>(conditions, looking, select(ahead < room, time.t + h, time.next_tstop),
                                   moved_along(lanes.y, lanes.f, h), lanes.p);
      auto hidden = no_lanes<V>();
      each<count>([&](int e) {
        if (round == 0) values[0][e] = values[1][e] = seen[e];
        assign_where(looking && values[1][e] == values[0][e], values[1][e], seen[e]);
        hidden = hidden || (values[1][e] == values[0][e] && own.roots[e].at_root(values[0][e]));
      });
      ahead = round == 0 ? shortest : look_ahead_growth * ahead;
      if (round > 0) looking = looking && hidden && ahead > 0 && ahead <= longest;
    }
    return values;
  }

  /// The root t* of the condition g, with dt*/dp = -(dg/dp) / (dg/dt), both taken along the solution. It is
  /// NaN if noise moves g, as the first root then jumps with p, and its derivative along one path says
  /// nothing of the mean. A root at a jump of algebraic states moves with that jump.
  template <class Test>
  ODEFUSE_DETAIL_INLINE static S time_of_root(const auto& driver, [[maybe_unused]] const Test& test,
                                              [[maybe_unused]] int e) {
    S time = driver.now();
    if constexpr (derivatives_of<S> > 0) {
      if (fired_by_jump(driver)) return last_start(driver) == time ? last_start(driver) : time;
      auto y = lane_of(driver.lanes.y, driver.lane);
      auto p = lane_of(driver.lanes.p, driver.lane);
      const auto given = [&]() -> const decltype(I::y0)& { return whole(y); };
      const S value = test(time, given(), p);
      each_own<decltype(y)>([&](int i) { y[i].grad[0] = driver.get(value_of(driver.lanes.f[i])); });
      each<IvpShape<I>::parameters>([&](int i) { p[i].grad[0] = 0; });
      const S moving = test(S::variable(driver.now(), 0), given(), p);
      each_own<decltype(y)>([&](int i) { y[i].grad[0] = 0; });
      // The condition may read a table that has derivatives of its own.
      const S still = test(time, given(), p);
      const T rate = moving.grad[0] - still.grad[0];
      const bool noisy = driver.get(driver.template state<State>().roots[e].noisy) > 0;
      each<derivatives_of<S>>([&](int k) {
        time.grad[k] = value.grad[k] == 0 ? 0 : noisy ? not_a_number<T> : -value.grad[k] / rate;
      });
    }
    return time;
  }

  /// Counts and logs the user's event `e`, or says why the trajectory must end there.
  ODEFUSE_DETAIL_INLINE Status count_event(auto& driver, auto& root, int e, const S& time) const {
    const T elapsed = abs(driver.now() - driver.get(driver.lanes.time.last_tstop));
    const T resolution =
        least_root_spacing * epsilon<T> * max(elapsed, epsilon<T> * driver.get(driver.lanes.h));
    if (driver.info.stats.events >= limits.max_events || driver.get(root.since) <= resolution)
      return Status::too_many_events;
    if (!driver.config.observer.on_event(driver, e, time)) return Status::log_full;
    ++driver.info.stats.events;
    driver.set(root.since, 0);
    return Status::success;
  }
};

}  // namespace odefuse::detail
