// Ranks that each take a GPU of their node. Run under mpirun.
#include <thrust/device_vector.h>

#include "odefuse/interop/mpi.hpp"
#include "tests/cuda/decay.cuh"

namespace {

TEST(MpiOnCuda, VectorsAndViewsLandOnTheRanksOwnGpu) {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const auto gpu = of::mpi::backend_for<of::Cuda>(MPI_COMM_WORLD);
  EXPECT_EQ(gpu.device, rank % of::Cuda::devices());
  EXPECT_EQ(current_device(), gpu.device);

  const auto ivps = sweep(101);
  const thrust::device_vector<Ivp> inputs(ivps);
  const auto rate = unit_rate();
  const Decay decay{rate.view(of::Cuda{})};
  for (const auto& r : {of::mpi::ensemble_solve(MPI_COMM_WORLD, decay, inputs, of::Tsit5{}, tight, gpu),
                        of::mpi::ensemble_solve(MPI_COMM_WORLD, decay, ivps, of::Tsit5{}, tight, gpu)}) {
    EXPECT_EQ(r.size(), rank == 0 ? ivps.size() : 0);
    for (std::size_t i = 0; i < r.size(); ++i) EXPECT_TRUE(near(r.y(i, 0)[0], std::exp(-ivps[i].p[0])));
  }
  const auto reduced =
      of::mpi::ensemble_reduce(MPI_COMM_WORLD, decay, inputs, of::Tsit5{}, of::Moments<1>{}, tight, gpu);
  EXPECT_TRUE(near(reduced.at(0).mean()[0], std::expm1(-0.101) / std::expm1(-0.001) / 101));
}

}  // namespace

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  testing::InitGoogleTest(&argc, argv);
  const int status = of::Cuda::devices() == 0 ? 77 : RUN_ALL_TESTS();  // 77 is a skip
  MPI_Finalize();
  return status;
}
