// The part for a `switch_by`: it asks the user's rule, after every accepted step, which side is to run.
#pragma once

#include "odefuse/switching/switch.hpp"

namespace odefuse::detail {

/// What a rule sees: plain numbers, without derivatives.
template <class T, int N, int P>
struct AcceptedStep {
  T t;  ///< at its end
  T h;  ///< its magnitude
  Vec<T, N> y;
  Vec<T, P> p;
  bool on_second;  ///< the side that took it
};

template <class Rule>
struct MemoryOf {
  using Type = Nothing;
};
template <class Rule>
  requires requires { typename Rule::Memory; }
struct MemoryOf<Rule> {
  using Type = typename Rule::Memory;
};

/// The first side is legs `First` to `Index`, and the second goes on to `Last`.
template <class I, int First, int Index, int Last, class Rule>
struct OwnRule : Part {
  using Seen = AcceptedStep<RealOf<ScalarOf<I>>, IvpShape<I>::states, IvpShape<I>::parameters>;
  using Memory = typename MemoryOf<Rule>::Type;
  static constexpr bool remembers = !std::is_same_v<Memory, Nothing>;
  static constexpr bool callable = std::is_trivially_copyable_v<Memory> &&
                                   (remembers ? std::is_invocable_r_v<bool, const Rule&, const Seen&, Memory&>
                                              : std::is_invocable_r_v<bool, const Rule&, const Seen&>);
  static_assert(callable,
                "odefuse: a switch rule must be callable as bool rule(step) const or, if it names a "
                "trivially copyable Memory, as rule(step, memory) const");

  template <class V>
  struct State {
    PerLane<Memory, V> memory;
    auto fields(auto visit) { return visit(memory); }
  };
  template <class V>
  using States = StateList<State<V>>;

  static constexpr bool sees_every_step = true;

  FunctorRef<Rule> rule;

  ODEFUSE_DETAIL_INLINE void initialise(auto& driver, const I& /*ivp*/, bool& /*valid*/) const {
    driver.template state<State>().memory[driver.lane] = Memory{};
  }

  template <class Leg, class V>
  ODEFUSE_DETAIL_INLINE void after_step(const Leg& /*leg*/, [[maybe_unused]] auto& batch,
                                        const auto& /*step*/, [[maybe_unused]] const StepEnd<V>& end) const {
    if constexpr (callable && Leg::index >= First && Leg::index <= Last) {
      auto& lanes = batch.lanes;
      each_lane(end.accepted, [&](int lane) {
        using Team = typename Leg::Team;
        auto&& seen = common_variable<Seen, Team>();
        each_own<decltype(lanes.y)>([&](int i) { seen.y[i] = lane_of(value_of(lanes.y[i]), lane); });
        if (leads<Team>()) {
          seen.t = lane_of(end.t, lane);
          seen.h = lane_of(end.theta, lane) * abs(lane_of(end.interval.h, lane));
          seen.p = values_of(lane_of(lanes.p, lane));
          seen.on_second = Leg::index > Index;
        }
        Team::meet();
        const bool second = ask(seen, state_of<State<V>>(batch.states).memory[lane]);
        if (second == seen.on_second) return;
        state_of<SwitchFlags<V>>(batch.states).set(lane, Index, second);
        // In any other phase the lane restarts in any case, or ends.
        const auto phase = lane_of(lanes.phase, lane);
        if (phase == Phase::running || phase == Phase::paused) set_lane(lanes.phase, lane, Phase::restarting);
      });
    }
  }

 private:
  ODEFUSE_DETAIL_INLINE bool ask(const Seen& seen, [[maybe_unused]] Memory& memory) const {
    if constexpr (remembers) {
      return (*rule)(seen, memory);
    } else {
      return (*rule)(seen);
    }
  }
};

}  // namespace odefuse::detail
