// Turns the user's solver into the tree of legs that the loop runs. make_integrator.hpp describes `Setup`.
#pragma once

#include "odefuse/options/solvers.hpp"
#include "odefuse/solve/make_system.hpp"
#include "odefuse/switching/own_rule.hpp"

namespace odefuse::detail {

template <class I, class Test, class Action, class Setup>
ODEFUSE_HD auto make_condition(const Test& test, const Action& action, Crossing crossing, Setup& setup) {
  using S = ScalarOf<I>;
  static_assert(CallableWith<Test, I, S, S, S>,
                "odefuse: a condition must be callable as condition(t, y, p) const");
  using Made = Condition<I, Test, Action>;
  static_assert(
      Made::comparison || !std::is_integral_v<typename Made::Value>,
      "odefuse: a condition must return a floating-point number or a bool; join comparisons with && and ||");
  static_assert(
      !Made::comparison || derivatives_of<S> == 0,
      "odefuse: the time of a comparison has no derivative; with Dual, let the condition return a number");
  return Made{setup.hold(test), action, Made::comparison ? Crossing::falling : crossing};
}

/// A solver tree, with what sets the flags of its switches: the conditions of `switch_when`, and `OwnRule`s.
template <class Tree, class Triggers, class Rules>
struct MadeSolver {
  Tree tree;
  Triggers triggers;
  Rules rules;
};

/// Makes solvers for the trajectories `I`, with the solve's own equations and steps as defaults. With
/// `OwnTolerances` each trajectory has its own.
template <class I, class F, class Steps, class Signs, bool OwnTolerances, class Setup>
class SolverMaker {
  using S = ScalarOf<I>;
  using T = RealOf<S>;

 public:
  ODEFUSE_HD SolverMaker(const F& f, const Steps& steps, const Signs& signs, Setup& setup)
      : f_(f), steps_(steps), signs_(signs), setup_(setup) {}

  /// `First` is the number of the solver's first leg.
  template <int First, OneLeg Spec>
  ODEFUSE_HD auto make(const Spec& spec) {
    auto leg = make_leg<First, false>(spec, 0);
    return MadeSolver<decltype(leg), Tuple<>, Tuple<>>{leg, {}, {}};
  }

  template <int First, class Early, class Late>
  ODEFUSE_HD auto make(const SwitchSpec<Rule::by_stiffness, Early, Nothing, Late>& spec) {
    constexpr double limit = SchemeOf<Early>::Type::stability_limit;
    return make_switch<First>(make_leg<First, true>(spec.early, limit), ByFlag{},
                              make_leg<First + 1, true>(spec.late, limit), Tuple<>{}, Tuple<>{});
  }

  template <int First, Rule How, class Early, class Trigger, class Late>
    requires(How != Rule::by_stiffness)
  ODEFUSE_HD auto make(const SwitchSpec<How, Early, Trigger, Late>& spec) {
    const auto early = make<First>(spec.early);
    constexpr int next = First + decltype(early.tree)::legs;
    const auto late = make<next>(spec.late);
    const auto triggers = join(early.triggers, late.triggers);
    const auto rules = join(early.rules, late.rules);
    if constexpr (How == Rule::on_condition) {
      const auto own =
          make_condition<I>(spec.trigger, SwitchAction<First, next - 1>{}, Crossing::any, setup_);
      return make_switch<next - 1>(early.tree, ByFlag{}, late.tree, join(triggers, tuple_of(own)), rules);
    } else if constexpr (How == Rule::by_own_rule) {
      const OwnRule<I, First, next - 1, next + decltype(late.tree)::legs - 1, Trigger> own{
          {}, setup_.hold(spec.trigger)};
      return make_switch<next - 1>(early.tree, ByFlag{}, late.tree, triggers, join(rules, tuple_of(own)));
    } else if constexpr (Numeric<Trigger>) {
      if (isnan(spec.trigger)) setup_.refuse("the cutoff of switch_at is NaN; it must be a time");
      return make_switch<next - 1>(early.tree, AtTime<S>{static_cast<S>(spec.trigger)}, late.tree, triggers,
                                   rules);
    } else {
      static_assert(std::is_invocable_r_v<S, const Trigger&, const I&>,
                    "odefuse: a cutoff must be a number, or callable as cutoff(ivp) const and return one; "
                    "for a gradient, ivp must be const auto&");
      return make_switch<next - 1>(early.tree, AtTime<FunctorRef<Trigger>>{setup_.hold(spec.trigger)},
                                   late.tree, triggers, rules);
    }
  }

 private:
  template <int Index, class Early, class How, class Late, class Triggers, class Rules>
  ODEFUSE_HD static auto make_switch(const Early& early, const How& how, const Late& late,
                                     const Triggers& triggers, const Rules& rules) {
    return MadeSolver<Switch<Index, Early, How, Late>, Triggers, Rules>{{early, how, late}, triggers, rules};
  }

  template <int Index, bool Automatic, Method M>
  ODEFUSE_HD auto make_leg(const M& /*method*/, double limit) {
    return assemble<Index, M, Automatic>(f_, steps_, limit);
  }

  template <int Index, bool Automatic, class M, class OwnSteps, class OwnEquations>
  ODEFUSE_HD auto make_leg(const LegSpec<M, OwnSteps, OwnEquations>& spec, double limit) {
    const auto with_steps = [&](const auto& f) {
      if constexpr (std::is_same_v<OwnSteps, Setting<Kind::Steps, Nothing>>) {
        return assemble<Index, M, Automatic>(f, steps_, limit);
      } else {
        return assemble<Index, M, Automatic>(f, spec.steps, limit);
      }
    };
    if constexpr (std::is_same_v<OwnEquations, Nothing>) {
      return with_steps(f_);
    } else {
      return with_steps(spec.equations);
    }
  }

  template <int Index, class M, bool Automatic, class Equations, class Sizes>
  ODEFUSE_HD auto assemble(const Equations& f, const Sizes& steps, double limit) {
    using Scheme = MethodOf<M>;
    constexpr bool fixed = std::is_same_v<Sizes, Fixed>;
    static_assert(fixed || !Scheme::stochastic,
                  "odefuse: an sde is solved at fixed steps; add Fixed{.step = ...}");
    static_assert(fixed || Scheme::stochastic || Scheme::estimates_error,
                  "odefuse: a tableau without b_embedded is solved at fixed steps; add Fixed{.step = ...}");
    static_assert(!fixed || !Automatic, "odefuse: auto_switch needs Adaptive steps");
    const auto controller = make_controller<T, IvpShape<I>::states, OwnTolerances>(steps, setup_);
    const auto system = make_system<I, Scheme>(f, signs_, setup_);
    using Made = Leg<Index, M, Scheme, std::remove_const_t<decltype(system)>,
                     std::remove_const_t<decltype(controller)>, Automatic,
                     may_read_tables<I, typename Unwrapped<Equations>::Function, Setup::for_gpu>()>;
    return Made{system, controller, static_cast<T>(limit)};
  }

  const F& f_;
  const Steps& steps_;
  Signs signs_;
  Setup& setup_;
};

}  // namespace odefuse::detail
