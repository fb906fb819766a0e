#include "benchmarks/ours.hpp"

namespace {

using namespace contest;

const Registration registration([] {
  const of::Cpu one{.threads = 1};
  enter(boltzmann_contender("Kvaerno5+Tsit5", 300, one, kvaerno5_then_tsit5), {"2e-3"});
  enter(boltzmann_contender("Kvaerno5", 300, one, [](auto /*cutoff*/) { return of::Kvaerno5{}; }), {"2e-3"});
  enter(boltzmann_contender("Rodas5P+Vern7", 300, one,
                            [](auto cutoff) { return of::switch_at(of::Rodas5P{}, cutoff, of::Vern7{}); }),
        {"2e-3"});
  enter(boltzmann_contender("auto(Tsit5,Kvaerno5)", 300, one,
                            [](auto /*cutoff*/) { return of::auto_switch(of::Tsit5{}, of::Kvaerno5{}); }),
        {"2e-3"});

  for (int threads = 1; threads <= of::detail::usable_cores(); threads *= 2) {
    const Contender contender =
        boltzmann_contender("", 300, of::Cpu{.threads = threads}, kvaerno5_then_tsit5);
    add_benchmark("threads/boltzmann/" + std::to_string(threads), [=](benchmark::State& state) {
      time(state, contender, 1e-5);
    })->MinTime(1.5);  // several solves, as a single one is too noisy
  }
});

}  // namespace
