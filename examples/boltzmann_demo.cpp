// The linear Einstein-Boltzmann equations for 300 wavenumbers, with 500 saves each: first with a stiff method
// throughout, and then with a switch to an explicit one. The equations are in problems/boltzmann.hpp.
// Compiled by nvcc, it uses the GPU if there is one. Usage: boltzmann_demo [results.npy | --check]
#include <sys/resource.h>

#include <chrono>
#include <cstdio>
#include <odefuse/odefuse.hpp>
#include <string_view>
#if defined(__CUDACC__)
#include <odefuse/odefuse.cuh>
#endif

#include "problems/boltzmann.hpp"
#include "problems/reference.hpp"

namespace of = odefuse;
using namespace problems::boltzmann;

namespace {

double peak_megabytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) * 1024 / 1e6;
}

/// With `check_only`, it solves a few wavenumbers of the reference with the switch, and nothing else.
template <class Backend>
bool demo(const Backend& backend, const char* where, bool check_only, const char* npy_path) {
  const std::string file = problems::data_file("boltzmann_background");
  const auto background = of::read_table<double, 4>(file, of::Interpolation::bspline);
  const auto rows = of::read_table<double, 4>(file, of::Interpolation::linear);
  const Equations equations{background.view(backend)};
  const of::Adaptive steps{.rtol = 1e-6, .atol = 1e-9};

  const auto modes = [&](const std::vector<double>& ks) {
    std::vector<Mode<>> ivps;
    ivps.reserve(ks.size());
    for (const double k : ks) ivps.push_back(adiabatic_mode(background.view(of::Cpu{}), k));
    return ivps;
  };
  const auto switched = of::switch_at(of::Kvaerno5{}, Cutoff{rows.view(backend)}, of::Tsit5{});

  constexpr double allowed_error = 1e-3;
  Reference reference;
  const auto error_of = [&](const auto& solver) {
    const auto check = of::ensemble_solve(equations, modes(reference.wavenumbers()), solver, steps,
                                          of::save_at(reference.times), backend);
    return reference.error([&](std::size_t i, std::size_t j, int state) { return check.y(i, j)[state]; });
  };
  if (check_only) {
    reference.rows.resize(4 * reference.times.size());
    const double error = error_of(switched);
    std::printf("4 wavenumbers, 45 states, %s: error against the reference %.1e\n", where, error);
    return error < allowed_error;
  }

  std::printf("300 wavenumbers, 45 states, 500 saves, %s\n", where);
  const auto ivps = modes(wavenumbers(300));
  const auto saves = of::save_at(save_times(500));
  const auto run = [&](const char* name, const auto& solver) {
    const double error = error_of(solver);
    const auto start = std::chrono::steady_clock::now();
    const auto result =
        of::ensemble_solve(equations, ivps, solver, steps, saves, backend, of::progress_bar());
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;

    std::printf("%-21s %6.3f s   error against the reference %.1e\n", name, time.count(), error);
    if (!result.ok()) std::fputs(result.summary().c_str(), stderr);
    if (npy_path != nullptr) of::write_npy(npy_path, result, ivps);
    return result.ok() && error < allowed_error;
  };

  const double idle = peak_megabytes();
  const bool alone_ok = run("Kvaerno5", of::Kvaerno5{});
  const bool switched_ok = run("Kvaerno5, then Tsit5", switched);

  const of::MemoryPlan plan = of::memory_plan(equations, ivps, switched, steps, saves, backend);
  std::printf("Output %.1f MB, workspace %.1f MB. The solves raised the process's peak memory by %.1f MB.\n",
              static_cast<double>(plan.output_bytes) / 1e6, static_cast<double>(plan.workspace_bytes) / 1e6,
              peak_megabytes() - idle);
  return alone_ok && switched_ok;
}

}  // namespace

int main(int argc, char** argv) {
  const char* argument = argc > 1 ? argv[1] : nullptr;
  const bool check_only = argument != nullptr && std::string_view(argument) == "--check";
#if defined(__CUDACC__)
  if (of::Cuda::devices() == 0) {
    std::puts("There is no usable GPU, so the demo runs on the CPU.");
  } else {
    try {
      return demo(of::Cuda{}, "on the GPU", check_only, argument) ? 0 : 1;
    } catch (const std::runtime_error& error) {
      std::puts(error.what());
      return 1;
    }
  }
#endif
  return demo(of::Cpu{}, "on all cores", check_only, argument) ? 0 : 1;
}
