// From a method chosen at run time to its type.
#pragma once

#include "tests/support/this_backend.hpp"
#include "tests/support/zoo.hpp"

template <class Body>
auto with_method(Method method, Body body) {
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
    default:
      return body(of::Rodas5P{});
  }
}

template <class T, class Solver, class Steps, class... Options>
auto solve_call(const ZooCall<T>& call, const Solver& solver, const Steps& steps, const Options&... options) {
  return of::ensemble_solve(Zoo{call.equation}, call.ivps, solver, steps, of::save_at(call.times),
                            of::jumps_at(call.jumps), options...);
}
