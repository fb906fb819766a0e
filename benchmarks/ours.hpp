// Enters odefuse in a contest, with default options but for the tolerances.
#pragma once

#include <odefuse/odefuse.hpp>

#include "benchmarks/contest.hpp"
#include "problems/cosmology.hpp"
#include "problems/small.hpp"

namespace contest {

namespace of = odefuse;

inline constexpr of::Cpu one_core{.threads = 1};

template <class Problem, class T = double>
auto sweep(std::int64_t count) {
  std::vector<decltype(Problem::ivp(T{}))> ivps;
  ivps.reserve(count);
  for (std::int64_t i = 0; i < count; ++i)
    ivps.push_back(Problem::ivp(static_cast<T>(i) / static_cast<T>(std::max<std::int64_t>(count - 1, 1))));
  return ivps;
}

template <class Solved>
std::size_t checked_size(const Solved& result) {
  if (!result.ok()) throw std::runtime_error(result.summary());
  return result.size();
}

template <class Problem>
auto equations_of() {
  if constexpr (requires { Problem::mass(); }) {
    return of::with_mass_matrix(Problem{}, Problem::mass());
  } else {
    return Problem{};
  }
}

/// Another `variant` is listed, but does not compete.
template <class Problem, class Method, class Backend = of::Cpu>
void enter_ensemble(int count, Backend backend = {.threads = 1}, const std::string& variant = "odefuse") {
  const auto solve = [=](const auto& ivps, double rtol) {
    const of::Adaptive steps{.rtol = rtol, .atol = absolute_per_relative<Problem> * rtol};
    return of::ensemble_solve(equations_of<Problem>(), ivps, Method{}, steps, backend);
  };
  const auto error = [=, reference = reference_of<Problem>()](double rtol) {
    const auto r = solve(sweep<Problem>(5), rtol);
    return problems::end_state_error(reference, [&](std::size_t row, int i) { return r.y(row, 0)[i]; });
  };
  enter({Problem::name, variant + "." + Method::name, error,
         [=, ivps = sweep<Problem>(count)](double rtol) {
           return static_cast<std::int64_t>(checked_size(solve(ivps, rtol)));
         }},
        targets_of(Problem::name));
}

/// One trajectory a call, as the serial peers solve them.
template <class Problem, class Method>
void enter_single(int count) {
  enter_serial<Problem>(std::string("single.") + Method::name, count, [](double s, double rtol) {
    return of::solve(Problem{}, Problem::ivp(s), Method{}, of::Adaptive{.rtol = rtol, .atol = 1e-4 * rtol},
                     of::one_lane)
        .y(0);
  });
}

inline constexpr int usual_modes = 300;
inline constexpr int usual_saves = 500;

/// `make(cutoff)` gives the solver.
template <class Backend, class Make, class... Options>
Contender boltzmann_contender(const std::string& name, int count, int saves, Backend backend, Make make,
                              Options... options) {
  namespace b = problems::boltzmann;
  const b::Cosmology cosmology;
  const auto solve = [=](const std::vector<b::Mode<>>& modes, const std::vector<double>& times, double rtol) {
    return of::ensemble_solve(cosmology.equations(backend), modes, make(cosmology.cutoff(backend)),
                              of::Adaptive{.rtol = rtol, .atol = rtol / 1000}, of::save_at(times), backend,
                              options...);
  };
  const auto error = [=, reference = b::Reference{}](double rtol) {
    const auto r = solve(cosmology.modes(reference.wavenumbers()), reference.times, rtol);
    return reference.error([&](std::size_t i, std::size_t j, int c) { return r.y(i, j)[c]; });
  };
  return {count == usual_modes ? "boltzmann" : "boltzmann" + std::to_string(count), name, error,
          [=, modes = cosmology.modes(b::wavenumbers(count))](double rtol) {
            return static_cast<std::int64_t>(checked_size(solve(modes, b::save_times(saves), rtol)));
          }};
}

/// The usual workload, on the CPU.
template <class Make>
Contender boltzmann_contender(const std::string& method, const of::Cpu& cpu, Make make) {
  return boltzmann_contender("odefuse." + method, usual_modes, usual_saves, cpu, make);
}

inline constexpr auto kvaerno5_then_tsit5 = [](auto cutoff) {
  return of::switch_at(of::Kvaerno5{}, cutoff, of::Tsit5{});
};

inline constexpr auto rodas5p_then_tsit5 = [](auto cutoff) {
  return of::switch_at(of::Rodas5P{}, cutoff, of::Tsit5{});
};

// The workloads of a GPU and its host.

inline constexpr int gri30_cells = 10'000;
inline constexpr int least_sweep = 1 << 11;
inline constexpr int longest_sweep = 1 << 23;
inline constexpr int sweep_growth = 8;
inline constexpr of::Fixed fixed_sweep{.step = 0.001};
inline const of::Adaptive adaptive_sweep{.rtol = 1e-6, .atol = 1e-10};

/// The larger ensemble saves less, or its time would be that of copying 5 GB.
template <class Backend, class... Options>
void enter_boltzmann_shapes(const std::string& variant, Backend backend, Options... options) {
  const auto shapes = [&](const std::string& name, auto make) {
    enter(boltzmann_contender(name, usual_modes, usual_saves, backend, make, options...), {"2e-3"});
    enter(boltzmann_contender(name, 30'000, 20, backend, make, options...), {"2e-3"});
  };
  shapes(variant + ".Kvaerno5+Tsit5", kvaerno5_then_tsit5);
  if constexpr (sizeof...(Options) == 0) shapes(variant + ".Rodas5P+Tsit5", rodas5p_then_tsit5);
}

}  // namespace contest
