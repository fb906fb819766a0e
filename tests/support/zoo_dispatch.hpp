// From a method chosen at run time to its type.
#pragma once

#include "tests/support/this_backend.hpp"
#include "tests/support/zoo.hpp"

/// Where the tests can only be skipped, two methods are enough to show that they compile.
template <class Body>
auto with_method(Method method, Body body) {
#if defined(ODEFUSE_TEST_UNRUN)
  return method == Method::tsit5 ? body(of::Tsit5{}) : body(of::Rodas3{});
#else
  switch (method) {
    case Method::tsit5:
      return body(of::Tsit5{});
    case Method::vern7:
      return body(of::Vern7{});
    case Method::vern9:
      return body(of::Vern9{});
    case Method::kvaerno3:
      return body(of::Kvaerno3{});
    case Method::kvaerno5:
      return body(of::Kvaerno5{});
    case Method::rodas3:
      return body(of::Rodas3{});
    default:
      return body(of::Rodas5P{});
  }
#endif
}

template <class T, class Solver, class Steps, class... Options>
auto solve_call(const ZooCall<T>& call, const Solver& solver, const Steps& steps, const Options&... options) {
  return of::ensemble_solve(Zoo{call.equation}, call.ivps, solver, steps, of::save_at(call.times),
                            of::jumps_at(call.jumps), options...);
}
