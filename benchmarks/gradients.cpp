// What a gradient in reverse costs, in time and memory, beside a plain solve and one with a dual number.
#include "benchmarks/ours.hpp"

namespace {

using namespace contest;
using namespace problems;

/// Of half the sum of the squares of all saved values.
struct Squares {
  template <int M>
  of::Vec<double, M> operator()(std::uint64_t /*index*/, std::size_t /*slot*/,
                                const of::Vec<double, M>& y) const {
    return y;
  }
};

/// With the derivative by the logarithm of p0.
template <int N>
auto with_one_dual(const std::vector<of::Ivp<double, N, 1>>& plain) {
  using D = of::Dual<double, 1>;
  std::vector<of::Ivp<D, N, 1>> ivps;
  for (const auto& ivp : plain) {
    ivps.push_back({ivp.t0, ivp.t1, {}, {D(ivp.p[0], {ivp.p[0]})}});
    std::ranges::copy(ivp.y0, ivps.back().y0.begin());
  }
  return ivps;
}

void measure(const std::string& name, auto solve, auto plan) {
  add_benchmark("gradient/" + name, [=](benchmark::State& state) {
    std::int64_t trajectories = 0;
    while (state.KeepRunning()) trajectories += static_cast<std::int64_t>(checked_size(solve()));
    state.SetItemsProcessed(trajectories);
    const auto r = solve();
    std::int64_t attempts = 0;
    for (std::size_t i = 0; i < r.size(); ++i) attempts += r.stats(i).accepted + r.stats(i).rejected;
    state.counters["attempts"] = static_cast<double>(attempts);
    const of::MemoryPlan memory = plan();
    state.counters["bytes"] = static_cast<double>(memory.output_bytes + memory.workspace_bytes);
  });
}

void measure_solve(const std::string& name, auto... arguments) {
  measure(
      name, [=] { return of::ensemble_solve(arguments..., one_core); },
      [=] { return of::memory_plan(arguments..., one_core); });
}

void measure_gradient(const std::string& name, auto f, auto ivps, auto solver, auto... options) {
  measure(
      name, [=] { return of::ensemble_gradient(f, ivps, solver, Squares{}, options..., one_core); },
      [=] { return of::memory_plan(f, ivps, solver, Squares{}, options..., one_core); });
}

void measure_modes(const std::string& name, auto f, auto ivps, auto solver, auto... options) {
  measure_solve(name + "/plain", f, ivps, solver, options...);
  measure_solve(name + "/one dual", f, with_one_dual(ivps), solver, options...);
  measure_gradient(name + "/reverse", f, ivps, solver, options..., of::by_entries());
}

const Registration registration([] {
  const of::Adaptive steps{.rtol = 1e-6, .atol = 1e-10};
  measure_modes("pollu/Rodas5P", Pollu{}, sweep<Pollu>(1024), of::Rodas5P{}, steps);
  measure_modes("pollu/Kvaerno5", Pollu{}, sweep<Pollu>(1024), of::Kvaerno5{}, steps);

  static const boltzmann::Cosmology cosmology;
  const auto modes = cosmology.modes(boltzmann::wavenumbers());
  const auto solver = kvaerno5_then_tsit5(cosmology.cutoff());
  const of::Adaptive usual{.rtol = 1e-6, .atol = 1e-9};
  const auto saves = of::save_at(boltzmann::save_times());
  const std::string name = "boltzmann/Kvaerno5+Tsit5";
  measure_modes(name, cosmology.equations(), modes, solver, usual, saves);
  measure_gradient(name + "/reverse, by entries too", cosmology.equations(), modes, solver, usual, saves,
                   of::by_entries(cosmology.smooth));
});

}  // namespace
