// A solver that is kept from call to call.
#pragma once

#include <memory>
#include <mutex>
#include <tuple>

#include "odefuse/options/cells.hpp"
#include "odefuse/solve/inline_solver.hpp"
#include "odefuse/solve/plan.hpp"

namespace odefuse {

/// How the calls of `advance` and `advance_async` since the last report have ended.
struct Advanced {
  std::uint64_t failed;  ///< the number of cells; one that failed in two calls counts twice

  /// Whether no cell failed.
  bool ok() const { return failed == 0; }
};

namespace detail {

/// What `prepare` returns; hold it in `auto`. It can be moved but not copied, and calls from several threads
/// take turns. After a move every call throws `std::invalid_argument`.
template <class I, class F, class Spec, class... Options>
class Prepared {
  using Planned = Plan<I, F, Spec, Options...>;
  using Core = typename Planned::Core;
  using S = ScalarOf<I>;

 public:
  /// @private
  Prepared(F f, Spec solver, Options... options)
      : kept_(std::make_unique<Kept>(std::move(f), std::move(solver), std::move(options)...)) {}

  /// What `ensemble_solve` would return. `into` and an option for progress may be given for this call alone.
  template <Trajectories Range, SolveOption... Given>
  [[nodiscard]] typename Planned::Solved solve(const Range& trajectories, const Given&... given) const {
    static_assert(std::is_same_v<IvpOf<Range>, I>,
                  "odefuse: the trajectories must be of the Ivp type given to prepare");
    static_assert(
        (OfAnyKind<Given, Kind::Destination, Kind::Progress> && ...) && no_repeats<Given...>,
        "odefuse: a prepared solve takes one into() and one option for progress; give the others to prepare");
    const std::unique_lock turn = take_turn();
    Planned& plan = kept_->plan;
    plan.renew();
    const auto task =
        std::apply([&](const auto&... options) { return plan.task(trajectories, given..., options...); },
                   kept_->options);
    return plan.wrap(plan.solve(task));
  }

  /// Takes every cell from `t0` to `t1`, in place. A cell that fails keeps its last good state and gets a
  /// status.
  /// @throws std::invalid_argument if a time is not finite, or a field of `cells` is missing, is too short or
  /// has strides that write two numbers to one place
  Advanced advance(const S& t0, const S& t1, const Cells<S>& cells) const {
    const std::unique_lock turn = take_turn();
    start(t0, t1, cells, false);
    return Advanced{kept_->plan.executor().wait()};
  }

  /// As `advance`, but on a GPU it returns once the work is queued on the backend's stream.
  /// @throws std::invalid_argument also if, for a GPU, an array is in ordinary host memory
  void advance_async(const S& t0, const S& t1, const Cells<S>& cells) const {
    const std::unique_lock turn = take_turn();
    start(t0, t1, cells, true);
  }

  /// Waits for the calls of `advance_async`, and counts their failures.
  Advanced wait() const {
    const std::unique_lock turn = take_turn();
    return Advanced{kept_->plan.executor().wait()};
  }

  /// A solver for your own loop or, with the `Cuda` backend, kernel. It is valid while this one lives.
  /// @return an unspecified::InlineSolver
  auto inline_solver() const {
    const std::unique_lock turn = take_turn();
    auto& plan = kept_->plan_for_one_thread();
    plan.record_again(Occasion::solve);
    return InlineSolver(plan.integrator(), !std::is_same_v<typename Planned::Backend, Cpu>);
  }

 private:
  /// On the heap, as the plan may point to the functors.
  struct Kept {
    F f;
    Spec solver;
    std::tuple<Options...> options;
    Planned plan;
    std::shared_ptr<void> second_plan;
    std::mutex mutex;

    Kept(F&& function, Spec&& spec, Options&&... given)
        : f(std::move(function)),
          solver(std::move(spec)),
          options(std::move(given)...),
          plan(std::apply([&](const auto&... kept) { return Planned(f, solver, kept...); }, options)) {
      plan.executor().keep();
    }

    /// A team's lists are of no use to one thread, so that then has a plan of its own.
    auto& plan_for_one_thread() {
      if constexpr (is_team<typename Core::Team>) {
        using Second =
            Plan<I, F, Spec, std::remove_const_t<decltype(one_lane)>, typename Planned::Backend, Options...>;
        if (!second_plan)
          second_plan = std::apply(
              [&](const auto&... kept) {
                return std::make_shared<Second>(f, solver, one_lane, plan.executor().backend(), kept...);
              },
              options);
        return *static_cast<Second*>(second_plan.get());
      } else {
        return plan;
      }
    }
  };

  std::unique_lock<std::mutex> take_turn() const {
    if (!kept_) throw_invalid_argument("this prepared solver has been moved from");
    return std::unique_lock(kept_->mutex);
  }

  void start(const S& t0, const S& t1, const Cells<S>& cells, bool asynchronous) const {
    static_assert(!Core::Solver::stochastic,
                  "odefuse: advance would give an sde the same noise in every call; use solve_inline with a "
                  "seed for each cell and call");
    if (!all_finite(t0) || !(all_finite(t1) || (Core::may_stop && isinf(t1))))
      throw_invalid_argument("advance was given t0 = ", value_of(t0), " and t1 = ", value_of(t1),
                             "; they must be finite");
    const CellSource<I> source{checked_arrays<I>(cells, has_flagged_switch<typename Core::Solver>),
                               cells.count, t0, t1};
    kept_->plan.record_again(asynchronous ? Occasion::advance_async : Occasion::advance);
    kept_->plan.executor().advance(kept_->plan.integrator(), source, asynchronous);
  }

  std::unique_ptr<Kept> kept_;
};

}  // namespace detail

/// Checks the options, analyses `f`, uploads and starts threads, once for any number of solves of the `Ivp`
/// type `I`. Arguments and errors are those of `ensemble_solve`.
/// @return an unspecified::Prepared, which owns copies of the functors but not what they point to
template <detail::IsIvp I, class F, Solver S, detail::SolveOption... Options>
[[nodiscard]] auto prepare(F f, S solver, Options... options) {
  if constexpr (detail::check_arguments<I, F, Options...>())
    return detail::Prepared<I, F, S, Options...>(std::move(f), std::move(solver), std::move(options)...);
}

}  // namespace odefuse
