// Checks the options that constrain states and steps, and makes their parts. make_integrator.hpp describes
// `Setup`.
#pragma once

#include "odefuse/constraints/non_negativity.hpp"
#include "odefuse/constraints/step_choice.hpp"
#include "odefuse/constraints/tolerance_choice.hpp"
#include "odefuse/options/options.hpp"

namespace odefuse::detail {

template <int N, class Checks, class... Options>
ODEFUSE_HD auto make_signs([[maybe_unused]] Checks& checks, [[maybe_unused]] const Options&... options) {
  if constexpr (count_of_kind<Kind::Signs, Options...> == 0) {
    return AnySigns{};
  } else {
    const SignsOption& option = find_option<Kind::Signs>(options...);
    if (option.lowest < 0 || option.highest >= N) {
      checks.refuse("non_negative names state ", option.lowest < 0 ? option.lowest : option.highest,
                    ", and the system has states 0 to ", N - 1);
    }
    NonNegative<N> signs{};
    for (int i = 0; i < N; ++i) {
      if (option.all || option.listed.has(i)) signs.add(i);
    }
    return signs;
  }
}

ODEFUSE_DETAIL_INLINE Tuple<> part_for(AnySigns /*signs*/) { return {}; }

template <int N>
ODEFUSE_DETAIL_INLINE Tuple<NonNegativity<N>> part_for(const NonNegative<N>& signs) {
  return tuple_of(NonNegativity<N>{{}, signs});
}

template <class Tree>
ODEFUSE_HD constexpr bool may_land_on_rows() {
  if constexpr (Tree::legs == 1) {
    return Tree::Controller::adaptive && Tree::may_read_tables;
  } else {
    return may_land_on_rows<decltype(Tree::early)>() || may_land_on_rows<decltype(Tree::late)>();
  }
}

template <class Tree, class... Options>
ODEFUSE_HD auto make_row_landing([[maybe_unused]] const Tree& tree,
                                 [[maybe_unused]] const Options&... options) {
  if constexpr (may_land_on_rows<Tree>()) {
    const bool holds_views = detail::any_leg(tree, [](const auto& leg) {
      bool found = false;
      detail::each_handle(*leg.system.f, [&](std::size_t /*offset*/, Residence /*word*/) { found = true; });
      return found;
    });
    return tuple_of(
        RowLanding{{}, find_option<Kind::Landing>(options..., land_on(TableRows::rough)).value, holds_views});
  } else {
    return Tuple<>{};
  }
}

template <class I, class Setup, class... Options>
ODEFUSE_HD auto make_step_limits([[maybe_unused]] Setup& setup, [[maybe_unused]] const Options&... options) {
  if constexpr (count_of_kind<Kind::StepLimits, Options...> == 0) {
    return Tuple<>{};
  } else if constexpr (const auto& given = find_option<Kind::StepLimits>(options...).value;
                       requires { detail::step_limits(given); }) {
    auto limits = detail::step_limits(given);
    for (const StepLimit& limit : limits) {
      if (is_valid<RealOf<ScalarOf<I>>>(limit)) continue;
      setup.refuse("limit_step has from = ", limit.from, ", to = ", limit.to,
                   " and max_step = ", limit.max_step,
                   "; the times must not be NaN, and the step must be positive");
    }
    return tuple_of(StepLimits<decltype(limits), decltype(limits)::size()>{{}, limits});
  } else {
    static_assert(
        requires(const I& ivp) { detail::step_limits(given(ivp)); },
        "odefuse: limit_step takes a StepLimit, a Vec of them, or a functor that is callable as "
        "limits(ivp) const and returns either");
    auto held = setup.hold(given);
    using Returned = decltype(detail::step_limits(given(std::declval<const I&>())));
    return tuple_of(StepLimits<decltype(held), Returned::size()>{{}, held});
  }
}

template <class I, class Steps, class Setup, class... Options>
ODEFUSE_HD auto make_tolerance_choice([[maybe_unused]] const Steps& steps, [[maybe_unused]] Setup& setup,
                                      [[maybe_unused]] const Options&... options) {
  if constexpr (count_of_kind<Kind::Tolerances, Options...> == 0) {
    return Tuple<>{};
  } else {
    constexpr int N = IvpShape<I>::states;
    const auto& choose = find_option<Kind::Tolerances>(options...).value;
    using Choose = std::remove_cvref_t<decltype(choose)>;
    static_assert(std::is_same_v<Steps, Adaptive>, "odefuse: own_tolerances needs Adaptive steps");
    static_assert(
        std::is_invocable_v<const Choose&, const I&, Tolerances<N>&> &&
            !std::is_invocable_v<const Choose&, const I&, Tolerances<N>&&>,
        "odefuse: own_tolerances takes a functor that is callable as choose(ivp, tolerances) const, with "
        "the Tolerances<N> taken by reference");
    auto shared = make_controller<RealOf<ScalarOf<I>>, N, false>(steps, setup);
    return tuple_of(
        ToleranceChoice<N, typename Setup::Team, Choose, decltype(shared)>{{}, setup.hold(choose), shared});
  }
}

template <class Steps, class Setup, class... Options>
ODEFUSE_HD auto make_step_choice([[maybe_unused]] Setup& setup, [[maybe_unused]] const Options&... options) {
  if constexpr (count_of_kind<Kind::OwnStep, Options...> == 0) {
    return Tuple<>{};
  } else {
    // `NonNegativity` lets a shortened fixed step grow back to the controller's size, not to this one.
    static_assert(count_of_kind<Kind::Signs, Options...> == 0);
    const auto& choose = find_option<Kind::OwnStep>(options...).value;
    return tuple_of(StepChoice<std::remove_cvref_t<decltype(choose)>, std::is_same_v<Steps, Fixed>>{
        {}, setup.hold(choose)});
  }
}

}  // namespace odefuse::detail
