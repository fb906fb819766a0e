#include "benchmarks/ours.hpp"

namespace {

using namespace contest;
using namespace problems;

const Registration registration([] {
  enter_small<Lorenz, of::Tsit5>(8192);
  enter_small<Lorenz, of::Vern7>(8192);
  enter_small<Lorenz, of::Vern9>(8192);
  enter_small<Robertson, of::Rodas5P>(2048);
  enter_small<Robertson, of::Kvaerno5>(2048);
  enter_small<Hires, of::Rodas5P>(1024);
  enter_small<Hires, of::Kvaerno5>(1024);
  enter_small<Pollu, of::Rodas5P>(1024);
  enter_small<Pollu, of::Kvaerno5>(1024);
});

}  // namespace
