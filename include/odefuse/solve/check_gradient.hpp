// What the compiler checks of a gradient's arguments.
#pragma once

#include <cstddef>
#include <cstdint>

#include "odefuse/options/gradient_options.hpp"
#include "odefuse/solve/check_arguments.hpp"
#include "odefuse/solve/make_observer.hpp"

namespace odefuse::detail {

/// The `Ivp` of the forward pass.
template <class I, class... Options>
using Probed = Ivp<std::conditional_t<(std::is_same_v<Options, ProbedEntriesOption> || ...),
                                      ProbeByEntries<ScalarOf<I>>, Dual<ScalarOf<I>, 1>>,
                   IvpShape<I>::states, IvpShape<I>::parameters>;

/// 0 for `save_values`.
template <class I, class... Options>
constexpr int slot_width() {
  using What = decltype(find_option<Kind::SaveProjection>(std::declval<Options>()...,
                                                          Setting<Kind::SaveProjection, Nothing>{})
                            .value);
  if constexpr (saves_states<What>) return saved_width<I, What>();
  return 0;
}

template <class Cotangent, class T, int M>
concept CotangentFor = requires(const Cotangent& buffer) {
  requires std::is_same_v<typename decltype(locate(buffer))::Element, T> ||
               std::is_same_v<typename decltype(locate(buffer))::Element, Vec<T, M>>;
} || requires(const Cotangent& cotangent, const Vec<T, M>& y) {
  Vec<T, M>(cotangent(std::uint64_t{}, std::size_t{}, y));
};

/// False, after one short message, if the arguments cannot make a gradient.
template <class I, class F, class Cotangent, class... Options>
constexpr bool check_gradient() {
  using T = ScalarOf<I>;
  constexpr int M = slot_width<I, Options...>();
  if constexpr (!std::is_floating_point_v<T>) {
    static_assert(never<I>, "odefuse: ensemble_gradient takes an Ivp of float or double, and no Dual");
  } else if constexpr (Unwrapped<F>::noisy) {
    static_assert(never<I>, "odefuse: an sde has no reverse mode; use Dual");
  } else if constexpr (!Differentiable<typename Unwrapped<F>::Function, I>) {
    static_assert(
        never<I>,
        "odefuse: a gradient needs a generic right-hand side, f(auto t, const auto& y, const auto& p, "
        "auto& dy) const");
  } else if constexpr (M == 0) {
    static_assert(never<I>,
                  "odefuse: a gradient takes no save_values; let the cotangent apply the chain rule to y");
  } else if constexpr ((OfAnyKind<Options, Kind::Path, Kind::Destination> || ...)) {
    static_assert(never<I>, "odefuse: a gradient stores no saved values, so it takes no path and no into()");
  } else if constexpr (!CotangentFor<Cotangent, T, M>) {
    static_assert(
        never<I>,
        "odefuse: the cotangent must be callable as cotangent(index, slot, y) const and return a Vec "
        "like y, or be a buffer of those");
  } else {
    return check_arguments<Probed<I, Options...>, F, CotangentOption<Cotangent>, Options...>();
  }
  return false;
}

}  // namespace odefuse::detail
