// Options follow the solver in any order. Each type names its kind, and a solve looks up each kind once.
#pragma once

#include <type_traits>

#include "odefuse/core/config.hpp"

namespace odefuse::detail {

struct Kind {
  struct Steps;
  struct StepLimits;
  struct Tolerances;
  struct OwnStep;
  struct Landing;
  struct Equations;
  struct Jumps;
  struct TimedAction;
  struct Event;
  struct EventLimits;
  struct Signs;
  struct SaveTimes;
  struct SaveProjection;
  struct Path;
  struct Destination;
  struct Backend;
  struct Lanes;
  struct Progress;
  struct Cotangent;
  struct Checkpoints;
  struct Entries;
};

/// For options that are aggregates or live in lower layers, this is specialised.
template <class Option>
struct KindOf {};

template <class Option>
  requires requires { typename Option::OptionKind; }
struct KindOf<Option> {
  using Type = typename Option::OptionKind;
};

template <class Option>
concept SolveOption = requires { typename KindOf<Option>::Type; };

template <class Option, class Wanted>
concept OfKind = std::is_same_v<typename KindOf<Option>::Type, Wanted>;

template <class Wanted, class... Options>
inline constexpr int count_of_kind = (0 + ... + (OfKind<Options, Wanted> ? 1 : 0));

template <class Option, class... Kinds>
concept OfAnyKind = (OfKind<Option, Kinds> || ...);

template <class... Options>
inline constexpr bool no_repeats = ((OfAnyKind<Options, Kind::Event, Kind::TimedAction> ||
                                     count_of_kind<typename KindOf<Options>::Type, Options...> == 1) &&
                                    ...);

/// The first of the options that is of the kind `Wanted`. Callers put the default last.
template <class Wanted, class First, class... Rest>
ODEFUSE_HD const auto& find_option(const First& first, [[maybe_unused]] const Rest&... rest) {
  if constexpr (OfKind<First, Wanted>) {
    return first;
  } else {
    return find_option<Wanted>(rest...);
  }
}

}  // namespace odefuse::detail
