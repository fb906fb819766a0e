// The race on 10,000 reactors of GRI-Mech 3.0, on a GPU.
#include <large_problems.hpp>

#include "benchmarks/ours.hpp"
#include "odefuse/odefuse.cuh"

namespace {

const contest::Registration registration([] {
  contest::enter_ensemble<problems::Gri30, odefuse::Rodas5P>(contest::gri30_cells, odefuse::Cuda{});
});

}  // namespace
