// One KERNEL for test_kernels.py, which reads what ptxas says of it.
#include "odefuse/odefuse.cuh"
#include "problems/boltzmann.hpp"
#include "problems/small.hpp"

namespace of = odefuse;
namespace b = problems::boltzmann;

bool solve() {
#if KERNEL == 0
  return of::solve(problems::Lorenz{}, of::Ivp<float, 3, 1>{}, of::Tsit5{}, of::Cuda{}).ok() &&
         of::solve(problems::Lorenz{}, of::Ivp<float, 3, 1>{}, of::Tsit5{}, of::Fixed{}, of::Cuda{}).ok();
#elif KERNEL == 1
  return of::solve(problems::Lorenz{}, of::Ivp<double, 3, 1>{}, of::Tsit5{}, of::Cuda{}).ok();
#elif KERNEL == 2
  return of::solve(problems::Pollu{}, of::Ivp<double, 20, 1>{}, of::Rodas5P{}, of::Cuda{}).ok();
#elif KERNEL == 3
  return of::solve(b::Equations{}, b::Mode<>{}, of::Kvaerno5{}, of::save_at({0}), of::Cuda{}).ok();
#else
  return of::solve(b::Equations{}, b::Mode<>{}, of::switch_at(of::Kvaerno5{}, b::Cutoff{}, of::Tsit5{}),
                   of::save_at({0}), of::Cuda{})
      .ok();
#endif
}
