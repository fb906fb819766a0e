// A billion Lorenz trajectories (or as many as the argument says), reduced in constant memory.
#include <chrono>
#include <cstdio>
#include <string>

#include "odefuse/odefuse.hpp"
#include "problems/heap_meter.hpp"
#include "problems/small.hpp"

namespace of = odefuse;

int main(int argc, char** argv) {
  const double count = argc > 1 ? std::stod(argv[1]) : 1e9;
  const auto sweep = of::generate(static_cast<std::uint64_t>(count), [=](std::uint64_t i) {
    return problems::Lorenz::ivp(static_cast<float>(static_cast<double>(i) / count));
  });
  const auto start = std::chrono::steady_clock::now();
  const std::size_t peak = problems::heap::peak_of([&] {
    const auto r = of::ensemble_reduce(problems::Lorenz{}, sweep, of::Vern7{}, of::Moments<3>{},
                                       of::Adaptive{.rtol = 1e-4, .atol = 1e-6});
    std::printf("%smean of z: %.6f\n", r.summary().c_str(), r.at(0).mean()[2]);
  });
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  std::printf("%.1f s, peak heap %.1f MB\n", time.count(), static_cast<double>(peak) / 1e6);
}
