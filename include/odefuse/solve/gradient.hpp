// The entry points of reverse mode.
#pragma once

#include "odefuse/solve/gradient_plan.hpp"

namespace odefuse {

/// An option of `ensemble_gradient`: differentiate by the entries of these tables, banks and arrays too.
/// The steps are then chosen for those derivatives too, unless `land_on` asks for less than every row.
///
/// The solve throws `std::invalid_argument` if one is named twice, is not read by the right-hand side, or has
/// another number type than the `Ivp`. A bank of paths throws here.
template <detail::HasEntries... Owners>
auto by_entries(const Owners&... owners) {
  if constexpr (sizeof...(Owners) == 0) {
    return detail::EntriesOption{};
  } else {
    return detail::ProbedEntriesOption{detail::EntriesOption::of(owners...),
                                       {std::bind_front(&detail::EntryAccess::twin<Owners>, owners)...}};
  }
}

/// The derivatives of a loss L of the saved values by all inputs of every trajectory, in reverse mode.
///
/// `cotangent(index, slot, y)` returns dL/dy, as a `Vec`, for the slot that holds `y`. In its place there may
/// be a buffer of those, laid out as `Result::values` is. The other arguments are those of `ensemble_solve`,
/// with the further options `by_entries` and `Checkpoints`. An `sde`, a right-hand side on plain numbers,
/// `save_values`, `save_steps`, `save_dense` and `into` do not compile.
/// @return `Gradients<T, N, P>`
/// @throws std::invalid_argument as `ensemble_solve` does, if the buffer has the wrong size, or if `f` cannot
/// be recorded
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
