// The entry points of reverse mode.
#pragma once

#include "odefuse/solve/gradient_plan.hpp"

namespace odefuse {

/// Differentiates by the entries of these tables, banks and arrays too.
template <detail::HasEntries... Owners>
detail::EntriesOption by_entries(const Owners&... owners) {
  return {{{detail::EntryAccess::block(owners), detail::EntryAccess::entry_bytes<Owners>}...}};
}

/// The derivatives of a loss L of the saved values, for every trajectory. `cotangent(index, slot, y)` returns
/// dL/dy for the slot that holds `y`. In its place there may be a buffer of those, laid out as `values()` is.
template <class F, Trajectories Range, Solver S, detail::NoOption Cotangent, detail::SolveOption... Options>
[[nodiscard]] auto ensemble_gradient(const F& f, const Range& trajectories, const S& solver,
                                     const Cotangent& cotangent, const Options&... options) {
  using I = detail::IvpOf<Range>;
  if constexpr (detail::check_gradient<I, F, Cotangent, Options...>()) {
    return detail::GradientPlan<I, F, S, Cotangent, Options...>(f, solver, cotangent, options...)
        .solve(trajectories, cotangent, options...);
  } else {
    return Gradients<double, detail::IvpShape<I>::states, detail::IvpShape<I>::parameters>{};
  }
}

/// The memory that `ensemble_gradient` would use with the same arguments, without solving.
template <class F, Trajectories Range, Solver S, detail::NoOption Cotangent, detail::SolveOption... Options>
[[nodiscard]] MemoryPlan memory_plan(const F& f, const Range& trajectories, const S& solver,
                                     const Cotangent& cotangent, const Options&... options) {
  using I = detail::IvpOf<Range>;
  if constexpr (detail::check_gradient<I, F, Cotangent, Options...>()) {
    return detail::GradientPlan<I, F, S, Cotangent, Options...>(f, solver, cotangent, options...)
        .memory(trajectories, cotangent, options...);
  } else {
    return {};
  }
}

}  // namespace odefuse
