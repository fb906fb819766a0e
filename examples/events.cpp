// A ball that bounces until it is slow, and a drug that is given twice.
#include <odefuse/odefuse.hpp>

#include "expect.hpp"

namespace of = odefuse;

int main() {
  const auto fall = [](auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) { dy = {y[1], -10}; };
  const auto height = [](auto /*t*/, const auto& y, const auto& /*p*/) { return y[0]; };
  const auto bounce = [](auto /*t*/, auto& y, const auto& /*p*/) { y[1] *= -0.5; };
  const auto spent = [](auto /*t*/, const auto& y, const auto& /*p*/) {
    return 10 * y[0] + y[1] * y[1] / 2 < 1;
  };

  const of::Ivp<double, 2> ball{.t0 = 0, .t1 = INFINITY, .y0 = {5, 0}};
  const auto r = of::solve(fall, ball, of::Tsit5{}, of::event(height, bounce, of::Crossing::falling),
                           of::event(spent, of::stop), of::EventOptions{.log_capacity = 10});
  for (const auto& event : r.event_log()) std::printf("event %d at t = %g\n", event.event, event.t);
  expect("stopped at", r.stats().t_end, 2.5);

  const auto clearance = [](auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) { dy[0] = -y[0]; };
  const auto dose_times = [](const auto& ivp) { return of::Vec{0.0, ivp.p[0]}; };
  const auto doses = of::action_at(dose_times, [](auto /*t*/, auto& y, const auto& /*p*/) { y[0] += 100; });
  const of::Ivp<double, 1, 1> patient{.t0 = 0, .t1 = 3, .p = {2}};
  expect("drug", of::solve(clearance, patient, of::Tsit5{}, doses).y(0)[0],
         100 * (std::exp(-3.0) + std::exp(-1.0)));
}
