#include <large_problems.hpp>

#include "benchmarks/ours.hpp"

namespace {

const contest::Registration registration([] {
  contest::enter_ensemble<problems::Gri30, odefuse::Rodas5P>(64);
  contest::enter_single<problems::Gri30, odefuse::Rodas5P>(8);
});

}  // namespace
