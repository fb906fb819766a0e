#include "tests/support/zoo_dispatch.hpp"

namespace {

struct Condition {
  ZooEvent event;

  template <class X>
  ODEFUSE_DETAIL_NOINLINE X operator()(const X& t, const of::Vec<X, 3>& y, const of::Vec<X, 2>& /*p*/) const {
    switch (event.kind) {
      case ZooEvent::level:
        return y[0] - event.at;
      case ZooEvent::moment:
        return t - event.at;
      case ZooEvent::two_roots:
        return (y[1] - 4) * (y[1] - 4.5);
      case ZooEvent::nan_after:
        return of::select(t < event.at, X(1), NAN);
      case ZooEvent::step_down:
        return of::select(of::sin(t) > event.at, X(-1), X(1));
      default:
        return 1;
    }
  }
};

struct Bounce {
  double restitution;
  ODEFUSE_HD void operator()(auto /*t*/, auto& y, const auto& /*p*/) const { y[1] *= -restitution; }
};

struct Kick {
  ODEFUSE_HD void operator()(auto /*t*/, auto& y, const auto& /*p*/) const { y[0] += 1; }
};

}  // namespace

template <>
of::Result<double, 3> solve_zoo_events<ThisTag>(Method method, const ZooCall<>& call,
                                                const ZooEvents& events) {
  return with_method(method, [&](auto solver) {
    return solve_call(
        call, solver, call.steps,
        of::event(Condition{events.acting}, Bounce{events.acting.restitution}, events.acting.crossing),
        of::event(Condition{events.stopping}, of::stop, events.stopping.crossing), events.limits,
        of::action_at(events.kicks, Kick{}), of::save_dense(events.path_capacity), backend(call.threads));
  });
}
