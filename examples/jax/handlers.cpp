// The switched Boltzmann solve as two XLA handlers: one for values, and one for values with a tangent.
#include <odefuse/interop/xla.hpp>

#include "problems/cosmology.hpp"

namespace of = odefuse;
using namespace problems::boltzmann;

namespace {

struct Solve {
  auto operator()(const auto& modes, const auto&... options) const {
    static const Cosmology cosmology;
    const auto solver = of::switch_at(of::Kvaerno5{}, cosmology.cutoff(), of::Tsit5{});
    return of::ensemble_solve(cosmology.equations(), modes, solver, of::Adaptive{.rtol = 1e-8, .atol = 1e-11},
                              options...);
  }
};

using Plain = Mode<double>;
using WithTangent = Mode<of::Dual<double, 1>>;

}  // namespace

ODEFUSE_XLA_HANDLER(boltzmann_solve, Plain, Solve);
ODEFUSE_XLA_HANDLER(boltzmann_solve_jvp, WithTangent, Solve);
