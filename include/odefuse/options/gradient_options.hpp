// The options of reverse mode.
#pragma once

#include <cstddef>

#include "odefuse/options/option_kinds.hpp"

namespace odefuse {

/// An option of `ensemble_gradient`: the room for the checkpoints of each trajectory that is being solved.
/// One that outgrows it repeats its forward pass.
struct Checkpoints {
  using OptionKind = detail::Kind::Checkpoints;

  std::size_t bytes = 0;  ///< 0 for the default, which holds at least 4000 explicit steps
};

namespace detail {

/// The library's own option, which makes a `Plan` one for gradients.
template <class Cotangent>
struct CotangentOption {
  using OptionKind = Kind::Cotangent;
  const Cotangent& cotangent;
};

struct ProbedEntriesOption;

template <class X>
concept NoOption = !SolveOption<X>;

}  // namespace detail
}  // namespace odefuse
