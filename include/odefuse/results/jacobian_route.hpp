// How a stiff leg gets its Jacobian, in words.
#pragma once

#include <string>

#include "odefuse/host/errors.hpp"
#include "odefuse/system/iteration_matrix.hpp"

namespace odefuse::detail {

struct JacobianRoute {
  const char* source = "";
  const char* why_dense = nullptr;  ///< null if it is sparse, or has to be dense
  int entries = 0;                  ///< in the sparse LU; 0 if it is dense
  int colours = 0;
};

inline const char* explain(WhyDense cause) {
  switch (cause) {
    case WhyDense::branches:
      return "the right-hand side has more than 10 branches on one path, or a loop that depends on its "
             "arguments; write of::select";
    case WhyDense::integer:
      return "the right-hand side casts one of its arguments to an integer, or counts up to one; make that a "
             "member, or use a Table";
    case WhyDense::index:
      return "a branch of the right-hand side indexes outside y, p or dy";
    case WhyDense::no_entries:
      return "the recording has no entries, as where the right-hand side throws";
    case WhyDense::threads:
      return "the right-hand side starts threads of its own";
    case WhyDense::size:
      return "the right-hand side and its derivatives take more than four million operations";
    case WhyDense::fill:
      break;
  }
  return "a sparse LU would fill in too much to be faster";
}

template <class System>
JacobianRoute jacobian_route([[maybe_unused]] const System& system) {
  constexpr bool own_pattern = requires { system.jacobian.count; };
  JacobianRoute route{own_pattern              ? "with_sparse_jacobian"
                      : System::has_jacobian   ? "with_jacobian"
                      : System::differentiable ? "dual numbers"
                                               : "differences"};
  if constexpr (!std::is_same_v<decltype(system.plan), NoSparsePlan>) {
    route.entries = system.plan.entry_count();
    route.colours = System::has_jacobian ? 0 : system.plan.colours();
    if constexpr (System::recorded) {
      if (system.plan.jacobian.slot_count > 0) route = {"the recorded graph", nullptr, route.entries};
    }
    if constexpr (!is_unrolled<decltype(system.plan)>)
      route.why_dense = route.entries > 0 ? nullptr : explain(system.plan.why_dense);
  } else if (!System::has_jacobian && System::N > max_tiny_matrix) {
    route.why_dense = System::generic
                          ? "with_dense_jacobian asked for that"
                          : "the right-hand side takes plain numbers only; write its arguments as auto";
  }
  return route;
}

ODEFUSE_DETAIL_COLD inline std::string describe(const char* method, const JacobianRoute& route) {
  if (route.entries > 0) {
    return concat(method, " used a sparse Jacobian from ", route.source,
                  route.colours > 0 ? concat(", in ", route.colours, " colours") : "", ", with ",
                  route.entries, " entries in its LU.\n");
  }
  return concat(method, " used a dense Jacobian from ", route.source, route.why_dense ? ", as " : "",
                route.why_dense ? route.why_dense : "", ".\n");
}

}  // namespace odefuse::detail
