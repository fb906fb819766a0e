// The race on the Boltzmann ensemble, on a GPU.
#include "benchmarks/ours.hpp"
#include "odefuse/odefuse.cuh"

namespace {

using namespace contest;

const Registration registration([] {
  enter(boltzmann_contender("Kvaerno5+Tsit5", 300, of::Cuda{}, kvaerno5_then_tsit5), {"2e-3"});
});

}  // namespace
