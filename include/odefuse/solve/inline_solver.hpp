// A prepared analysis that solves in the caller's own thread and workspace.
#pragma once

#include <cstddef>
#include <cstdint>

#include "odefuse/solve/inline.hpp"

namespace odefuse {
namespace detail {

/// What `Prepared::inline_solver` returns; hold it in `auto`. It is trivially copyable, and points into the
/// prepared solver.
template <class Integrator>
class InlineSolver {
  using I = typename Integrator::Ivp;
  using T = typename Integrator::T;

 public:
  /// @private
  InlineSolver(const Integrator& integrator, bool for_gpu) : config_{integrator, {}}, for_gpu_(for_gpu) {}

  /// The scratch memory that each solve needs for itself while it runs. It is a multiple of 8.
  ODEFUSE_HD std::size_t workspace_bytes() const { return round_up(arena_bytes<T, 1>(config_.solver), 8); }

  /// Solves one trajectory in the calling thread, in the `bytes` at `workspace`, and returns its `EndState`.
  /// A `first_step` of 0 stands for that of the options.
  ///
  /// It throws nothing. The status is `invalid_input` if the workspace is too small or not aligned, or if the
  /// solver was prepared for the other backend.
  [[nodiscard]] ODEFUSE_HD EndStateOf<I> solve(const I& ivp, void* workspace, std::size_t bytes,
                                               T first_step = 0) const {
    const bool usable = bytes >= workspace_bytes() && (workspace != nullptr || workspace_bytes() == 0) &&
                        reinterpret_cast<std::uintptr_t>(workspace) % alignof(T) == 0;
    if (!usable || for_gpu_ != compiling_for_gpu) return refused(ivp);
    return detail::run_inline(config_, ivp, first_step, workspace);
  }

 private:
  SolveConfig<Integrator, ResumableObserver> config_;
  bool for_gpu_;
};

}  // namespace detail
}  // namespace odefuse
