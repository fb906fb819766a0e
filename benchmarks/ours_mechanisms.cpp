// Mechanisms whose functors the compiler cannot analyse.
#include <large_problems.hpp>

#include "benchmarks/ours.hpp"

namespace {

using namespace contest;
using namespace problems;

struct PolluWithMember : Pollu {
  double brightness = 1;

  void operator()(auto t, const auto& y, const auto& p, auto& dy) const {
    Pollu::operator()(t, y, of::Vec{brightness * p[0]}, dy);
  }
};

const Registration registration([] {
  enter_ensemble<Network, of::Rodas5P>(1024);
  enter_ensemble<Network, of::Rodas3>(1024);
  enter_single<Network, of::Rodas5P>(16);
  enter_ensemble<PolluWithMember, of::Rodas5P>(1024, contest::one_core, "member");
});

}  // namespace
