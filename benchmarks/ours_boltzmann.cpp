#include "benchmarks/ours.hpp"

namespace {

using namespace contest;

const Registration registration([] {
  enter(boltzmann_contender("Kvaerno5+Tsit5", one_core, kvaerno5_then_tsit5), {"2e-3"});
  enter(boltzmann_contender("Kvaerno5", one_core, [](auto /*cutoff*/) { return of::Kvaerno5{}; }), {"2e-3"});
  enter(boltzmann_contender("Rodas5P+Tsit5", one_core, rodas5p_then_tsit5), {"2e-3"});
  enter(boltzmann_contender("auto(Tsit5,Kvaerno5)", one_core,
                            [](auto /*cutoff*/) { return of::auto_switch(of::Tsit5{}, of::Kvaerno5{}); }),
        {"2e-3"});

  for (int threads = 1; threads <= of::detail::usable_cores(); threads *= 2) {
    const Contender contender = boltzmann_contender("", of::Cpu{.threads = threads}, kvaerno5_then_tsit5);
    add_benchmark("threads/boltzmann/" + std::to_string(threads), [=](benchmark::State& state) {
      time(state, contender, 1e-5);
    })->MinTime(1.5);  // several solves, as a single one is too noisy
  }
});

}  // namespace
