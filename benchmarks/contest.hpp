// Races solvers at equal error. Each contender runs at the loosest rtol, in steps of a quarter decade, from
// which on it meets the target error; its time there is one Google Benchmark, whose items are trajectories.
#pragma once

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "problems/reference.hpp"

namespace contest {

struct Contender {
  std::string problem;
  std::string solver;                         ///< the library, a dot, and the method
  std::function<double(double)> error;        ///< at this rtol
  std::function<std::int64_t(double)> solve;  ///< an ensemble at this rtol; returns its size
};

/// Quarter decade `step` is rtol = 10^(-step / 4).
inline double tolerance(int step) { return std::pow(10.0, -step / 4.0); }

/// The loosest rtol that meets `target`, or 0. The next two must meet it too: an error that passes through
/// zero by luck says nothing of the ensemble's other trajectories.
inline double loosest(const Contender& contender, double target) {
  int passed = 0;
  for (int step = 4; step <= 52; ++step) {
    passed = contender.error(tolerance(step)) <= target ? passed + 1 : 0;
    if (passed == 3) return tolerance(step - 2);
  }
  return 0;
}

/// Whether a benchmark has failed or given a wrong answer.
inline bool any_failed = false;

/// Registers a benchmark of wall time. An exception from `body` enters the results as its failure.
template <class Body>
benchmark::internal::Benchmark* add_benchmark(const std::string& name, Body body) {
  const auto guarded = [body](benchmark::State& state) mutable {
    try {
      body(state);
    } catch (const std::exception& error) {
      any_failed = true;
      state.SkipWithError(error.what());
    }
  };
  return benchmark::RegisterBenchmark(name.c_str(), guarded)->UseRealTime();
}

inline void time(benchmark::State& state, const Contender& contender, double rtol) {
  if (rtol == 0) throw std::runtime_error("never meets the target");
  std::int64_t trajectories = 0;
  while (state.KeepRunning()) trajectories += contender.solve(rtol);
  state.SetItemsProcessed(trajectories);
  state.counters["rtol"] = rtol;
  state.counters["error"] = contender.error(rtol);
}

/// Registers race/problem/target/solver for each target, and curve/problem/decade/solver for plots.
inline void enter(const Contender& contender, const std::vector<std::string>& targets) {
  for (const std::string& target : targets) {
    const std::string name = "race/" + contender.problem + "/" + target + "/" + contender.solver;
    add_benchmark(name, [=, rtol = -1.0](benchmark::State& state) mutable {
      if (rtol < 0) rtol = loosest(contender, std::stod(target));
      time(state, contender, rtol);
    });
  }
  for (int decade = 3; decade <= (contender.problem == "boltzmann" ? 7 : 9); ++decade) {
    const std::string name =
        "curve/" + contender.problem + "/" + std::to_string(decade) + "/" + contender.solver;
    add_benchmark(name, [=](benchmark::State& state) { time(state, contender, tolerance(4 * decade)); });
  }
}

template <class Problem>
problems::Rows reference_of() {
  if constexpr (requires { Problem::reference(); }) {
    return Problem::reference();
  } else if constexpr (requires { Problem::same_as; }) {
    return problems::read_rows(Problem::same_as);
  } else {
    return problems::read_rows(Problem::name);
  }
}

/// atol over rtol.
template <class Problem>
inline constexpr double absolute_per_relative = [] {
  if constexpr (requires { Problem::absolute_per_relative; }) return Problem::absolute_per_relative;
  return 1e-4;
}();

/// Mechanisms are often run at errors near 1%.
inline std::vector<std::string> targets_of(const std::string& problem) {
  if (problem == "pollu" || problem == "network") return {"1e-2", "1e-4", "1e-7"};
  return {"1e-4", "1e-7"};
}

/// Enters a solver of one trajectory at a time: `solve(s, rtol)` returns the end state, with NaN if it
/// failed.
template <class Problem, class Solve>
void enter_serial(const std::string& solver, int count, Solve solve) {
  const auto error = [=, reference = reference_of<Problem>()](double rtol) {
    std::vector<decltype(solve(0.0, rtol))> ends;
    for (const auto& row : reference) ends.push_back(solve(row[0], rtol));
    return problems::end_state_error(reference, [&](std::size_t row, int i) { return ends[row][i]; });
  };
  enter({Problem::name, solver, error,
         [=](double rtol) {
           for (int i = 0; i < count; ++i) benchmark::DoNotOptimize(solve(i / (count - 1.0), rtol));
           return count;
         }},
        targets_of(Problem::name));
}

/// Runs `body` before main, to register benchmarks.
struct Registration {
  explicit Registration(void (*body)()) { body(); }
};

}  // namespace contest
