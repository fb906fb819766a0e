// The solver inside a simulation: a span cut into many calls of `advance`, and one trajectory at a time.
#include "benchmarks/ours.hpp"

namespace {

using namespace contest;
using namespace problems;

/// Items are cells, and `attempts` their mean number of steps over the whole span.
template <class Problem, class Method>
void study_advance(int calls) {
  const std::string name =
      std::string("advance/") + Problem::name + "/" + Method::name + "/" + std::to_string(calls);
  add_benchmark(name, [=](benchmark::State& state) {
    constexpr int count = 1024;
    const auto ivps = sweep<Problem>(count);
    using Ivp = typename decltype(ivps)::value_type;
    const auto prepared = of::prepare<Ivp>(Problem{}, Method{}, one_core);
    std::vector<decltype(Ivp::y0)> y(count);
    std::vector<double> p(count);
    std::vector<double> step(count);
    std::vector<of::Status> status(count);
    std::vector<of::Stats<double>> stats(count);
    of::Cells<double> cells{.count = count, .y = y, .p = p, .step = step, .status = status, .stats = stats};
    const auto run = [&](auto after_call) {
      for (int i = 0; i < count; ++i)
        std::tie(y[i], p[i], step[i]) = std::tuple(ivps[i].y0, ivps[i].p[0], 0.0);
      for (int call = 0; call < calls; ++call) {
        if (!prepared.advance(ivps[0].t1 * call / calls, ivps[0].t1 * (call + 1) / calls, cells).ok())
          throw std::runtime_error("a cell failed");
        after_call();
      }
    };
    std::int64_t attempts = 0;
    run([&] {
      for (const auto& cell : stats) attempts += cell.accepted + cell.rejected;
    });
    state.counters["attempts"] = static_cast<double>(attempts) / count;
    cells.stats = {};
    while (state.KeepRunning()) run([] {});
    state.SetItemsProcessed(state.iterations() * count);
  });
}

template <class Problem, class Method>
void study_single() {
  const auto add = [](const std::string& route, auto solve) {
    add_benchmark(std::string("single/") + Problem::name + "/" + route, [=](benchmark::State& state) {
      auto ivp = Problem::ivp(0.5);
      while (state.KeepRunning()) {
        benchmark::DoNotOptimize(ivp);
        if (!solve(ivp).ok()) throw std::runtime_error("the solve failed");
      }
      state.SetItemsProcessed(state.iterations());
    });
  };
  add("solve", [](const auto& ivp) { return of::solve(Problem{}, ivp, Method{}); });
  add("one_lane", [](const auto& ivp) { return of::solve(Problem{}, ivp, Method{}, of::one_lane); });
  add("solve_inline", [](const auto& ivp) { return of::solve_inline(Problem{}, ivp, Method{}); });
}

const Registration registration([] {
  for (const int calls : {1, 100}) {
    study_advance<Pollu, of::Rodas5P>(calls);
    study_advance<Hires, of::Rodas5P>(calls);
    study_advance<Robertson, of::Rodas5P>(calls);
    study_advance<Lorenz, of::Tsit5>(calls);
  }
  study_single<Pollu, of::Rodas5P>();
  study_single<Lorenz, of::Tsit5>();
  for (const int threads : {1, 2}) {
    add_benchmark("threads/64_lorenz/" + std::to_string(threads), [threads, ivps = sweep<Lorenz>(64)](
                                                                      benchmark::State& state) {
      while (state.KeepRunning())
        checked_size(of::ensemble_solve(Lorenz{}, ivps, of::Tsit5{}, of::Cpu{.threads = threads}));
      state.SetItemsProcessed(state.iterations() * 64);
    });
  }
});

}  // namespace
