// The part for times that depend on the parameters: the ends of the span, cutoffs and roots. Steps are taken
// in real time. A lane that halts at t gains y_p += f dt/dp, and one that starts from t, y_p -= f dt/dp.
//
// The noise g dW of a step grows as sqrt(h), so at the ends of the span g dW / (2 h) is added to f. The mean
// of the derivative then has the term of Ito's formula.
#pragma once

#include "odefuse/sensitivity/halt_slope.hpp"

namespace odefuse::detail {

template <class I>
struct TimeSensitivity : Part {
  using S = ScalarOf<I>;

  template <class V>
  struct State {
    Over<S, V> t_start_sensitivity;  ///< dt_start/dp, with the value 0
    V span_varies;                   ///< 1 if t1 - t0 has derivatives
    Over<S, V> t0_sensitivity;       ///< the same of t0, until the first step, if there is noise
    auto fields(auto visit) { return visit(t_start_sensitivity, span_varies, t0_sensitivity); }
  };
  template <class V>
  using States = StateList<State<V>>;

  ODEFUSE_DETAIL_INLINE void initialise(auto& driver, const I& ivp, bool& /*valid*/) const {
    bool varies = false;
    each<derivatives_of<S>>([&](int k) { varies = varies || ivp.t0.grad[k] != ivp.t1.grad[k]; });
    driver.set(driver.template state<State>().span_varies, varies ? 1 : 0);
    if constexpr (std::remove_cvref_t<decltype(driver.config.solver)>::stochastic)
      set_lane(driver.template state<State>().t0_sensitivity, driver.lane, ivp.t0 - ivp.t0.value);
    each_own<decltype(driver.lanes.y)>([&](int i) {
      set_lane(driver.lanes.f[i], driver.lane, S(0));
    });  // An empty span may never take its slope.
  }

  ODEFUSE_DETAIL_INLINE void start_from(auto& driver, const S& time) const {
    set_lane(driver.template state<State>().t_start_sensitivity, driver.lane, time - time.value);
  }

  ODEFUSE_DETAIL_INLINE void halt_at(auto& driver, const S& time) const {
    each_own<decltype(driver.lanes.y)>([&](int i) {
      auto& y = driver.lanes.y[i];
      set_lane(y, driver.lane,
               lane_of(y, driver.lane) + driver.get(value_of(driver.lanes.f[i])) * (time - time.value));
    });
  }

  /// Algebraic states follow the time even if the span stays empty.
  template <class Leg, class Batch, class Mask>
  ODEFUSE_DETAIL_INLINE void request_slope(const Leg& /*leg*/, Batch& batch, const Mask& starting,
                                           Mask& wanted) const {
    wanted = wanted || (starting && state_of<State<typename Batch::V>>(batch.states).span_varies > 0);
    if constexpr (Leg::has_mass) wanted = starting;
  }

  template <class Leg, class Batch>
  ODEFUSE_DETAIL_INLINE void inspect(const Leg& /*leg*/, [[maybe_unused]] Batch& batch,
                                     [[maybe_unused]] auto& step) const {
    if constexpr (Leg::Method::stochastic) {
      const auto& dt = state_of<State<typename Batch::V>>(batch.states).t0_sensitivity;
      each_own<typename Batch::State>([&](int i) { step.y_new[i] -= step.noise_rate(i) * dt; });
    }
  }

  template <class Leg, class Batch, class V>
  ODEFUSE_DETAIL_INLINE void after_step(const Leg& leg, Batch& batch, const auto& step,
                                        const StepEnd<V>& end) const {
    detail::refine_slope_at_halt(leg, batch, step, end);
    assign_where(end.accepted, state_of<State<V>>(batch.states).t0_sensitivity, 0);
    if constexpr (Leg::Method::stochastic) {
      if (!any(end.arrived)) return;
      const V t1 = from_lanes<V>([&](int lane) { return value_of(batch.info[lane].t1); });
      const MaskOf<V> last = end.accepted && end.arrived && !end.shortened && end.t == t1;
      auto& f = batch.lanes.f;
      each_own<typename Batch::State>([&](int i) { assign_where(last, f[i], f[i] + step.noise_rate(i)); });
    }
  }

  template <class Batch>
  ODEFUSE_DETAIL_INLINE void correct_start(const auto& leg, Batch& batch, const auto& starting,
                                           auto& f) const {
    auto& lanes = batch.lanes;
    auto& dt = state_of<State<typename Batch::V>>(batch.states).t_start_sensitivity;
    each_own<decltype(lanes.y)>(
        [&](int i) { assign_where(starting, lanes.y[i], lanes.y[i] - value_of(f[i]) * dt); });
    assign_where(starting, dt, 0);
    leg.system.evaluate_slope(starting, lanes.time.rhs_time(), lanes.y, lanes.p, f, f);
    count_where(starting, lanes.work.rhs_calls);
  }
};

}  // namespace odefuse::detail
