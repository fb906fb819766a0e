// What forward derivatives cost with the stiff methods, beside a plain solve at the same tolerances.
#include "benchmarks/ours.hpp"

namespace {

using namespace contest;
using namespace problems;

template <int K>
using Number = std::conditional_t<K == 0, double, of::Dual<double, std::max(K, 1)>>;

/// Makes derivative `k`, if there is one, that by the logarithm of `x`.
template <class T>
void seed([[maybe_unused]] T& x, [[maybe_unused]] int k) {
  if constexpr (!std::is_same_v<T, double>) {
    if (k < x.grad.size()) x.grad[k] = x.value;
  }
}

/// By the rate constant, and then by three initial concentrations.
template <int K>
auto pollu_ivps() {
  std::vector<of::Ivp<Number<K>, 20, 1>> ivps;
  for (const auto& plain : sweep<Pollu>(256)) {
    auto& ivp = ivps.emplace_back(of::Ivp<Number<K>, 20, 1>{.t1 = plain.t1, .p = {plain.p[0]}});
    std::copy(plain.y0.begin(), plain.y0.end(), ivp.y0.begin());
    seed(ivp.p[0], 0);
    for (int k = 1; k < 4; ++k) seed(ivp.y0[5 + k], k);
  }
  return ivps;
}

/// The stiff part of each mode. By the wavenumber, and then by three initial perturbations.
template <int K>
auto stiff_modes(const boltzmann::Cosmology& cosmology) {
  std::vector<Number<K>> wavenumbers;
  for (const double k : boltzmann::wavenumbers(32)) seed(wavenumbers.emplace_back(k), 0);
  auto modes = cosmology.modes(wavenumbers);
  for (auto& mode : modes) {
    mode.t1 = cosmology.cutoff()(mode);
    seed(mode.y0[boltzmann::eta], 1);
    seed(mode.y0[boltzmann::delta_c], 2);
    seed(mode.y0[boltzmann::delta_g], 3);
  }
  return modes;
}

template <class Method, int K, class F, class Ivps>
void measure(const std::string& problem, F f, Ivps ivps) {
  const std::string name = "derivatives/" + problem + "/" + Method::name + "/" + std::to_string(K);
  add_benchmark(name, [=](benchmark::State& state) {
    const auto solve = [&] {
      return of::ensemble_solve(f, ivps, Method{}, of::Adaptive{.rtol = 1e-6, .atol = 1e-10},
                                contest::one_core);
    };
    std::int64_t trajectories = 0;
    while (state.KeepRunning()) trajectories += static_cast<std::int64_t>(checked_size(solve()));
    state.SetItemsProcessed(trajectories);
    const auto r = solve();
    std::int64_t attempts = 0;
    for (std::size_t i = 0; i < r.size(); ++i) attempts += r.stats(i).accepted + r.stats(i).rejected;
    state.counters["attempts"] = static_cast<double>(attempts);
  });
}

template <int K>
void measure_all(const boltzmann::Cosmology& cosmology) {
  measure<of::Kvaerno5, K>("pollu", Pollu{}, pollu_ivps<K>());
  measure<of::Kvaerno5, K>("pollu_dense", of::with_dense_jacobian(Pollu{}), pollu_ivps<K>());
  measure<of::Rodas5P, K>("pollu", Pollu{}, pollu_ivps<K>());
  measure<of::Kvaerno5, K>("boltzmann", cosmology.equations(), stiff_modes<K>(cosmology));
  measure<of::Rodas5P, K>("boltzmann", cosmology.equations(), stiff_modes<K>(cosmology));
}

const Registration registration([] {
  static const boltzmann::Cosmology cosmology;
  measure_all<0>(cosmology);
  measure_all<1>(cosmology);
  measure_all<4>(cosmology);
});

}  // namespace
