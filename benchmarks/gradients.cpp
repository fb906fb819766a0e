// What a gradient in reverse costs, in time and memory, beside a plain solve and one with a dual number.
#include <large_problems.hpp>
#include <numeric>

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

void measure_reverse(const std::string& name, auto f, auto ivps, auto solver, auto... options) {
  measure_solve(name + "/plain", f, ivps, solver, options...);
  measure_gradient(name + "/reverse", f, ivps, solver, options..., of::by_entries());
}

void measure_modes(const std::string& name, auto f, auto ivps, auto solver, auto... options) {
  measure_reverse(name, f, ivps, solver, options...);
  measure_solve(name + "/one dual", f, with_one_dual(ivps), solver, options...);
}

/// The generalised Lotka-Volterra equations y[i]' = y[i] (1 + sum of a[i][j] y[j]). The matrix is p or,
/// without parameters, an array that all trajectories share.
template <int Species>
struct FoodWeb {
  static constexpr int links = Species * Species;
  of::ArrayView<double, 2> shared = {};

  void operator()(auto /*t*/, const auto& y, const auto& p, auto& dy) const {
    using X = of::Number<decltype(dy)>;
    for (int i = 0; i < Species; ++i) {
      X growth = 1;
      for (int j = 0; j < Species; ++j) {
        if constexpr (std::remove_cvref_t<decltype(p)>::size() == 0) {
          growth += shared.template at<X>(i, j) * y[j];
        } else {
          growth += p[i * Species + j] * y[j];
        }
      }
      dy[i] = y[i] * growth;
    }
  }

  /// Entry `k` of a matrix with a stable equilibrium.
  static double link(int k, int web) {
    return k % (Species + 1) == 0 ? -1 : 0.6 * std::sin(1.0 * k * k + web) / std::sqrt(Species);
  }

  template <int P>
  static auto ivps() {
    std::vector<of::Ivp<double, Species, P>> all(64);
    for (int n = 0; n < std::ssize(all); ++n) {
      all[n].t1 = 20;
      for (int i = 0; i < Species; ++i) all[n].y0[i] = 0.6 + 0.5 * std::sin(i * i + n);
      for (int k = 0; k < P; ++k) all[n].p[k] = link(k, n);
    }
    return all;
  }
};

template <int Species>
void measure_own_webs(const std::string& variant, const auto&... options) {
  using Web = FoodWeb<Species>;
  measure_reverse("food web, " + std::to_string(Web::links) + " parameters" + variant + "/Tsit5", Web{},
                  Web::template ivps<Web::links>(), of::Tsit5{}, options...);
}

/// Halves every species at t = 1, 2, ..., 19.
auto harvests() {
  std::vector<double> times(19);
  std::iota(times.begin(), times.end(), 1);
  return of::action_at(times, [](auto /*t*/, auto& y, const auto& /*p*/) {
    for (auto& species : y) species *= 0.5;
  });
}

void measure_shared_web(const of::Adaptive& steps) {
  using Web = FoodWeb<100>;
  std::vector<double> links(Web::links);
  for (int k = 0; k < Web::links; ++k) links[k] = Web::link(k, 0);
  static const of::Array<double, 2> matrix(links, {100, 100});
  const Web f{matrix.view(of::Cpu{})};
  const std::string name = "food web, 10000 shared entries/Tsit5";
  measure_solve(name + "/plain", f, Web::ivps<0>(), of::Tsit5{}, steps);
  measure_gradient(name + "/reverse", f, Web::ivps<0>(), of::Tsit5{}, steps, of::by_entries(matrix));
}

/// A neural network with two hidden layers, whose weights and biases all trajectories share.
struct NeuralField {
  static constexpr int hidden = 32;
  static constexpr int count = (2 + 1) * hidden + (hidden + 1) * hidden + (hidden + 1) * 2;
  of::ArrayView<double> weights;

  void operator()(auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) const {
    using X = of::Number<decltype(dy)>;
    int next = 0;
    const auto layer = [&](const auto& in, auto& out, auto activate) {
      for (X& unit : out) {
        X sum = weights.at<X>(next++);
        for (const auto& x : in) sum += weights.at<X>(next++) * x;
        unit = activate(sum);
      }
    };
    const auto tanh = [](const X& sum) { return of::tanh(sum); };
    of::Vec<X, hidden> first;
    of::Vec<X, hidden> second;
    layer(y, first, tanh);
    layer(first, second, tanh);
    layer(second, dy, [](const X& sum) { return sum; });
  }
};

void measure_neural_field(const of::Adaptive& steps) {
  std::vector<double> all(NeuralField::count);
  for (int k = 0; k < NeuralField::count; ++k) all[k] = 0.3 * std::sin(1.0 + k * k);
  static const of::Array<double> weights(all);
  std::vector<of::Ivp<double, 2, 0>> ivps(256);
  for (int n = 0; n < std::ssize(ivps); ++n) ivps[n] = {0, 5, {std::sin(n), std::cos(3 * n)}};
  const NeuralField f{weights.view(of::Cpu{})};
  const std::string name = "neural network, 1218 shared weights/Tsit5";
  measure_solve(name + "/plain", f, ivps, of::Tsit5{}, steps);
  measure_gradient(name + "/reverse", f, ivps, of::Tsit5{}, steps, of::by_entries(weights));
}

const Registration registration([] {
  const of::Adaptive steps{.rtol = 1e-6, .atol = 1e-10};
  measure_modes("pollu/Rodas5P", Pollu{}, sweep<Pollu>(1024), of::Rodas5P{}, steps);
  measure_modes("pollu/Kvaerno5", Pollu{}, sweep<Pollu>(1024), of::Kvaerno5{}, steps);
  measure_reverse("network, 209 rate constants/Rodas5P", NetworkOfRates{}, sweep<NetworkOfRates>(128),
                  of::Rodas5P{}, steps);
  measure_reverse("gri30/Rodas5P", Gri30{}, sweep<Gri30>(32), of::Rodas5P{}, steps);

  const of::Adaptive usual{.rtol = 1e-6, .atol = 1e-9};
  measure_own_webs<3>("", usual);
  measure_own_webs<100>("", usual);
  measure_own_webs<100>(", 19 harvests", usual, harvests());
  measure_shared_web(usual);
  measure_neural_field(usual);

  static const boltzmann::Cosmology cosmology;
  const auto modes = cosmology.modes(boltzmann::wavenumbers());
  const auto solver = kvaerno5_then_tsit5(cosmology.cutoff());
  const auto saves = of::save_at(boltzmann::save_times());
  const std::string name = "boltzmann/Kvaerno5+Tsit5";
  measure_modes(name, cosmology.equations(), modes, solver, usual, saves);
  measure_gradient(name + "/reverse, by entries too", cosmology.equations(), modes, solver, usual, saves,
                   of::by_entries(cosmology.smooth));
});

}  // namespace
