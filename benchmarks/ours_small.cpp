#include "benchmarks/ours.hpp"

namespace {

using namespace contest;
using namespace problems;

const Registration registration([] {
  enter_ensemble<Lorenz, of::Tsit5>(8192);
  enter_ensemble<Lorenz, of::Vern7>(8192);
  enter_ensemble<Lorenz, of::Vern9>(8192);
  enter_ensemble<Robertson, of::Rodas5P>(2048);
  enter_ensemble<Robertson, of::Kvaerno5>(2048);
  enter_ensemble<Hires, of::Rodas5P>(1024);
  enter_ensemble<Hires, of::Kvaerno5>(1024);
  enter_ensemble<Pollu, of::Rodas5P>(1024);
  enter_ensemble<Pollu, of::Rodas3>(1024);
  enter_ensemble<Pollu, of::Kvaerno5>(1024);
  enter_single<Lorenz, of::Vern9>(256);
  enter_single<Pollu, of::Rodas5P>(64);
});

}  // namespace
