// The main function of the GPU benchmarks, and the races on lorenz and pollu.
#include <cstdio>

#include "benchmarks/ours.hpp"
#include "odefuse/odefuse.cuh"

int main(int argc, char** argv) {
  using namespace contest;
  try {
    std::printf("On GPU %d\n", of::detail::CudaRuntime::device_of({}));
  } catch (const std::runtime_error& error) {
    std::puts(error.what());
    return 77;
  }
  enter_ensemble<problems::Lorenz, of::Tsit5>(1 << 18, of::Cuda{});
  enter_ensemble<problems::Pollu, of::Rodas5P>(1 << 14, of::Cuda{});
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
  return any_failed ? 1 : 0;
}
