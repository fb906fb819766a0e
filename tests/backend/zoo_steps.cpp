#include "tests/support/zoo_dispatch.hpp"

template <>
of::Result<double, 3> solve_zoo<ThisTag>(Method method, const ZooCall<>& call) {
  return with_method(
      method, [&](auto solver) { return solve_call(call, solver, call.steps, backend(call.threads)); });
}
