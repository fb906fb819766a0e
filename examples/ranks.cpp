// An ensemble shared among MPI ranks.
#include <odefuse/interop/mpi.hpp>
#include <odefuse/odefuse.hpp>

#include "expect.hpp"

namespace of = odefuse;

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  const auto decay = [](auto /*t*/, const auto& y, const auto& p, auto& dy) { dy[0] = -p[0] * y[0]; };
  const auto sweep = of::generate(10'001, [](std::uint64_t i) {
    return of::Ivp<double, 1, 1>{0, 1, {1}, {1e-4 * static_cast<double>(i)}};
  });

  const auto backend = of::mpi::backend_for<of::Cpu>(MPI_COMM_WORLD);
  const auto gathered = of::mpi::ensemble_solve(MPI_COMM_WORLD, decay, sweep, of::Tsit5{}, backend);
  const auto reduced =
      of::mpi::ensemble_reduce(MPI_COMM_WORLD, decay, sweep, of::Tsit5{}, of::Moments<1>{}, backend);

  if (gathered.size() > 0) expect("last", gathered.y(10'000, 0)[0], std::exp(-1.0));
  expect("mean", reduced.at(0).mean()[0], 1 - std::exp(-1.0), 1e-4);
  MPI_Finalize();
}
