// The races on the Boltzmann ensembles, with either kernel of a GPU.
#include "benchmarks/ours.hpp"
#include "odefuse/odefuse.cuh"

namespace {

using namespace contest;

const Registration registration([] {
  enter_boltzmann_shapes("odefuse", of::Cuda{});
  enter_boltzmann_shapes("one_lane", of::Cuda{}, of::one_lane);
});

}  // namespace
