// The slope y' where a lane halts, which multiplies the derivative of that time.
#pragma once

#include "odefuse/integrate/integrator.hpp"
#include "odefuse/steppers/consistent_start.hpp"

namespace odefuse::detail {

/// Improves the values of the slope in the lanes that a step has brought to a halt.
///
/// A slope that was inferred from a very short step is mostly rounding. The right-hand side's own is better
/// in all but the stiff components, where it magnifies the error of the state. That of an algebraic state
/// follows from the derivative of its equation, which overwrites the step's factors.
template <class Leg, class Batch, class V>
ODEFUSE_DETAIL_INLINE void refine_slope_at_halt([[maybe_unused]] const Leg& leg, Batch& batch,
                                                [[maybe_unused]] const auto& step,
                                                [[maybe_unused]] const StepEnd<V>& end) {
  [[maybe_unused]] auto& lanes = batch.lanes;
  if constexpr (requires { Leg::Method::infers_slope; }) {
    if (const auto arrived = end.accepted && end.arrived && !end.shortened; any(arrived)) {
      decltype(lanes.f) defect;
      leg.system.evaluate_slope(arrived, lanes.time.rhs_time(), lanes.y, lanes.p, lanes.f, defect);
      count_where(arrived, lanes.work.rhs_calls);
      each_own<typename Batch::State>([&](int i) { defect[i] -= lanes.f[i]; });
      leg.system.mass.multiply(defect);
      step.matrix.filter(leg.system, defect);
      each_own<typename Batch::State>([&](int i) {
        assign_where(arrived && isfinite(value_of(defect[i])), dual_part(lanes.f[i], 0),
                     value_of(lanes.f[i]) + value_of(defect[i]));
      });
    }
  }
  if constexpr (Leg::has_mass) {
    const auto halted = end.accepted && (end.arrived || end.shortened);
    if (leg.system.mass.algebraic_count == 0 || !any(halted)) return;
    auto limit = step.matrix.storage();
    call_noinline([&] {
      const V t = lanes.time.rhs_time();
      const Point<typename Leg::System, V> at{leg.system, halted, t, lanes.y, lanes.p};
      decltype(lanes.f) f;
      decltype(lanes.f) slope = lanes.f;
      leg.system.evaluate(halted, t, lanes.y, lanes.p, f);
      count_where(halted, lanes.work.rhs_calls);
      limit.factor_limit(at, leg.controller.tolerances(batch), 0);
      complete_slope(limit, at, f, lanes.time.interval(-abs(end.interval.h), 0), slope);
      assign_where(halted && all_finite(slope), lanes.f, slope);
    });
  }
}

}  // namespace odefuse::detail
