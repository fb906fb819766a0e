#include "tests/support/zoo_dispatch.hpp"

template <>
of::Result<double, 3> solve_zoo_fixed<ThisTag>(Method method, const ZooCall<>& call, double step) {
  return with_method(method, [&](auto solver) {
    return solve_call(call, solver, of::Fixed{.step = step}, backend(call.threads));
  });
}
