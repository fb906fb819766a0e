// Adaptive steps, by the PID controller of Soderlind 2003, ACM Trans. Math. Softw. 29, 1:
//   log h_next = log h - (gain_now e[n] + gain_last e[n-1] + gain_older e[n-2]) / Order,
// where e is the logarithm of the error norm over its target, and Order the power of h in that error.
#pragma once

#include <cstdint>

#include "odefuse/control/first_step.hpp"
#include "odefuse/control/norm.hpp"

namespace odefuse::detail {

/// The values are this project's. Factors on the step size are given as their log2.
struct PidTuning {
  static constexpr double log_safety =
      -0.3;  ///< the target is the error of a step 0.81 times the longest that passes
  static constexpr double log_most_growth = 3.4;
  static constexpr double log_least_after_accept = -2.4;
  static constexpr double log_least_after_reject = -3.4;
  static constexpr double least_remembered_error =
      -6;  ///< as log2, so that an estimate that is tiny by chance does not distort later steps
  static constexpr double factor_without_estimate = 0.3;
  static constexpr int rejections_before_retreat = 6;  ///< in a row; the scale is then taken to be far off
  static constexpr double retreat_factor = 0.02;
  static constexpr int most_rejections = 60;  ///< in a row
  static constexpr double least_step =
      0x1p-8;  ///< in resolutions of time; a jump in `float` can need so little
  static constexpr double most_stretch = 1.02;  ///< of a step, so that it lands on a tstop
};

template <class V>
struct PidHistory {
  V last_error;
  V older_error;
  V rejections_in_a_row;

  auto fields(auto visit) { return visit(last_error, older_error, rejections_in_a_row); }
};

/// `Atols` is a `Vec` or a pointer. Unless `OwnCount` is 0, each trajectory has its own tolerances for that
/// many states, which replace these.
template <class T, class Atols, int OwnCount = 0>
struct PidController {
  using Tuning = PidTuning;
  template <class V>
  using States = StateList<PidHistory<V>>;
  static constexpr bool adaptive = true;
  static constexpr Status failure = Status::step_too_small;

  T rtol;
  Atols atols;   ///< never quite zero
  T first_step;  ///< 0 for automatic
  T max_step;
  std::int64_t max_steps;
  T gain_now;
  T gain_last;
  T gain_older;

  ODEFUSE_DETAIL_INLINE T atol(int i) const { return atols[i]; }

  template <class Batch>
  ODEFUSE_DETAIL_INLINE decltype(auto) tolerances(Batch& batch) const {
    if constexpr (moves_entries<Number<typename Batch::State>>) {
      return with_time_rounding(tolerances_of_state(batch), batch.lanes.time.t, batch.lanes.h);
    } else {
      return tolerances_of_state(batch);
    }
  }

  template <class V>
  ODEFUSE_DETAIL_INLINE V step_on_restart(const V& h, bool new_leg) const {
    return select(h == 0, V(new_leg ? first_step : 0), min(h, max_step));
  }

  template <int Order, class System, class Batch, class Mask>
  ODEFUSE_DETAIL_INLINE void restart(const System& system, Batch& batch, const Mask& starting) const {
    auto& history = history_of(batch);
    auto& lanes = batch.lanes;
    assign_where(starting, history.last_error, 0);
    assign_where(starting, history.older_error, 0);
    assign_where(starting, history.rejections_in_a_row, 0);
    const Mask unsized = starting && lanes.h == 0;
    if (!any(unsized)) return;
    assign_where(unsized, lanes.h,
                 min(choose_first_step<Order>(system, tolerances(batch), lanes, unsized), max_step));
    count_where(unsized, lanes.work.rhs_calls);
  }

  template <class Batch, class V = typename Batch::V>
  ODEFUSE_DETAIL_INLINE V longest_step(Batch& batch) const {
    const V& h = batch.lanes.h;
    return select(history_of(batch).rejections_in_a_row > 0, h,
                  rough_min(T(Tuning::most_stretch) * h, max_step));
  }

  /// `h` is the magnitude of the attempt, and `square` its squared error norm.
  template <int Order, class Batch, class Mask, class V>
  ODEFUSE_DETAIL_INLINE void choose_next_step(Batch& batch, const Mask& accept, const Mask& reject,
                                              const V& h, const V& square) const {
    auto& history = history_of(batch);
    const V error = T(0.5) * rough_log2(square) - T(Tuning::log_safety * Order);
    if (maybe(accept)) {
      const V change =
          (gain_now * error + (gain_last * history.last_error + gain_older * history.older_error)) *
          (T(-1) / Order);
      const V most = select(history.rejections_in_a_row > 0, T(0), T(Tuning::log_most_growth));
      assign_where(
          accept, batch.lanes.h,
          rough_min(h * rough_exp2(rough_min(rough_max(change, T(Tuning::log_least_after_accept)), most)),
                    max_step));
      assign_where(accept, history.older_error, history.last_error);
      assign_where(accept, history.last_error, rough_max(error, T(Tuning::least_remembered_error)));
      assign_where(accept, history.rejections_in_a_row, 0);
      if (!any(reject)) return;
    }
    const V log_factor =
        clamp(error * (T(-1) / Order), T(Tuning::log_least_after_reject), T(Tuning::log_safety));
    const V factor = select(isfinite(square), rough_exp2(log_factor), T(Tuning::factor_without_estimate));
    const Mask retreat = history.rejections_in_a_row >= Tuning::rejections_before_retreat;
    assign_where(reject, batch.lanes.h, h * select(retreat, T(Tuning::retreat_factor), factor));
    count_where(reject, history.rejections_in_a_row);
  }

  template <class Batch>
  ODEFUSE_DETAIL_INLINE static auto rejections_in_a_row(Batch& batch) {
    return history_of(batch).rejections_in_a_row;
  }

  /// The lanes whose last step was cut by `retreat_factor`.
  template <class Batch>
  ODEFUSE_DETAIL_INLINE static auto retreats(Batch& batch) {
    return rejections_in_a_row(batch) > Tuning::rejections_before_retreat;
  }

  template <class Batch, class Mask>
  ODEFUSE_DETAIL_INLINE Mask gives_up(Batch& batch, const Mask& active, const Mask& /*hopeless*/) const {
    // At a tstop the resolution is the least normal number, and a subnormal product would be slow.
    return active && (T(1 / Tuning::least_step) * batch.lanes.h <= batch.lanes.time.resolution() ||
                      history_of(batch).rejections_in_a_row >= Tuning::most_rejections);
  }

  /// From an upper bound on the resolution of time, which is quicker to find.
  template <class Batch>
  ODEFUSE_DETAIL_INLINE static auto step_is_ample(const Batch& batch) {
    return batch.lanes.h > T(2 * epsilon<T> * Tuning::least_step) * abs(batch.lanes.time.t) + T(tiny<T>);
  }

 private:
  template <class Batch, class V = typename Batch::V>
  ODEFUSE_DETAIL_INLINE decltype(auto) tolerances_of_state([[maybe_unused]] Batch& batch) const {
    if constexpr (OwnCount == 0) {
      return (*this);
    } else {
      using Own = LaneTolerances<V, OwnCount, TeamOf<typename Batch::State>>;
      const Own& own = state_of<Own>(batch.states);
      return WeightedTolerances<V, Own>{{own.rtol, own}};
    }
  }

  template <class Batch>
  ODEFUSE_DETAIL_INLINE static auto& history_of(Batch& batch) {
    return state_of<PidHistory<typename Batch::V>>(batch.states);
  }
};

}  // namespace odefuse::detail
