// Measurements of odefuse alone: the share of the core's peak rate, scaling, and what features cost.
#include "benchmarks/ours.hpp"
#include "problems/classic.hpp"

namespace {

using namespace contest;
using namespace problems;

template <class Solve>
void study(const std::string& name, Solve solve) {
  add_benchmark(name, [=](benchmark::State& state) {
    std::int64_t items = 0;
    while (state.KeepRunning()) items += static_cast<std::int64_t>(solve());
    state.SetItemsProcessed(items);
  });
}

/// Independent chains of multiply-adds, enough to fill the pipelines. Items are floating-point operations.
std::int64_t peak_flops() {
  using V = of::detail::Pack<float, 2>;
  constexpr int chains = 6;
  constexpr int rounds = 100000;
  float seed = 0.5F;
  benchmark::DoNotOptimize(seed);
  V x[chains];
  for (int c = 0; c < chains; ++c) {
    for (int lane = 0; lane < V::lanes; ++lane) x[c].set(lane, seed * static_cast<float>(c + lane));
  }
  for (int round = 0; round < rounds; ++round)
    of::detail::each<chains>([&](int c) { x[c] = x[c] * seed + seed; });
  V sum = 0;
  of::detail::each<chains>([&](int c) { sum += x[c]; });
  benchmark::DoNotOptimize(sum);
  return std::int64_t{2} * rounds * chains * V::lanes;
}

/// A Tsit5 step on Lorenz has 6 right-hand sides of 8 operations, and 21 weights of 2 for each of 3 states.
std::int64_t fixed_lorenz_flops() {
  static const auto ivps = sweep<Lorenz, float>(8192);
  const auto r = of::ensemble_solve(Lorenz{}, ivps, of::Tsit5{}, of::Fixed{.step = 0.001}, one_core);
  return static_cast<std::int64_t>(checked_size(r)) * r.stats(0).accepted * (6 * 8 + 21 * 2 * 3);
}

template <class Solver>
void study_van_der_pol(const std::string& name, Solver solver) {
  study("van_der_pol/" + name, [=] {
    const auto ivps =
        of::generate(256, [](std::uint64_t i) { return VanDerPol::ivp(1000 + static_cast<double>(i) / 4); });
    return checked_size(of::ensemble_solve(VanDerPol{}, ivps, solver, one_core));
  });
}

/// With and without an event that never fires.
template <class Problem, class Method>
void study_event() {
  const std::string name = std::string("event/") + Problem::name;
  const auto ivps = sweep<Problem>(1024);
  const auto never =
      of::event([](auto /*t*/, const auto& y, const auto& /*p*/) { return y[1] - 1e9; }, of::stop);
  study(name + "/none",
        [=] { return checked_size(of::ensemble_solve(Problem{}, ivps, Method{}, one_core)); });
  for (const int samples : {1, 32}) {
    study(name + "/" + std::to_string(samples) + " samples", [=] {
      return checked_size(of::ensemble_solve(Problem{}, ivps, Method{}, never,
                                             of::EventOptions{.samples = samples}, one_core));
    });
  }
}

const Registration registration([] {
  study("flops/peak", peak_flops);
  // How the machine's cores scale on arithmetic alone: virtual ones often share their units.
  for (int threads = 1; threads <= of::detail::usable_cores(); threads *= 2) {
    study("threads/arithmetic/" + std::to_string(threads), [threads] {
      std::atomic<bool> failed = false;
      of::detail::run_on_threads(threads, failed, [](int /*thread*/) {
        for (int n = 0; n < 200; ++n) peak_flops();
      });
      return threads;
    });
  }
  study("flops/lorenz_fixed_float", fixed_lorenz_flops);
  for (std::int64_t count = 100; count <= 1'000'000; count *= 10) {
    study("size/lorenz/" + std::to_string(count),
          [count, ivps = std::make_shared<std::vector<of::Ivp<double, 3, 1>>>()] {
            if (ivps->empty()) *ivps = sweep<Lorenz>(count);
            return checked_size(of::ensemble_solve(Lorenz{}, *ivps, of::Tsit5{}, one_core));
          });
  }
  for (const int saves : {500, 5000}) {
    study("saves/lorenz/" + std::to_string(saves), [ivps = sweep<Lorenz>(1000), saves] {
      std::vector<double> times(saves);
      for (int j = 0; j < saves; ++j) times[j] = static_cast<double>(j) / saves;
      return checked_size(of::ensemble_solve(Lorenz{}, ivps, of::Tsit5{}, of::save_at(times), one_core));
    });
  }
  study_event<Lorenz, of::Tsit5>();
  study_event<Pollu, of::Rodas5P>();
  study_van_der_pol("Rodas5P", of::Rodas5P{});
  study_van_der_pol("auto(Tsit5,Rodas5P)", of::auto_switch(of::Tsit5{}, of::Rodas5P{}));
});

}  // namespace
