#include "tests/support/zoo_dispatch.hpp"

template <>
of::Result<float, 3> solve_zoo_float<ThisTag>(Method method, const ZooCall<float>& call) {
  return with_method(
      method, [&](auto solver) { return solve_call(call, solver, call.steps, backend(call.threads)); });
}
