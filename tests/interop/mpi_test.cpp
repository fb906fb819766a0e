// Run under mpirun with 1, 2 and 3 ranks.
#include "odefuse/interop/mpi.hpp"

#include "odefuse/odefuse.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/emulated_gpu.hpp"

namespace {

using Ivp = of::Ivp<double, 1, 1>;

int world(int (*query)(MPI_Comm, int*)) {
  int answer = 0;
  query(MPI_COMM_WORLD, &answer);
  return answer;
}

struct Decay {
  void operator()(auto /*t*/, const auto& y, const auto& p, auto& dy) const {
    if (p[0] < 0) throw std::domain_error("negative rate");
    dy[0] = -p[0] * y[0];
  }
};

struct Shaking {
  void operator()(auto /*t*/, const auto& /*y*/, const auto& /*p*/, auto& g) const { g[0] = 1; }
};

std::vector<Ivp> sweep(std::size_t count) {
  std::vector<Ivp> ivps(count);
  for (std::size_t i = 0; i < count; ++i)
    ivps[i] = {0, 1, {i == 41 ? NAN : 1}, {static_cast<double>(i) / 100}};
  return ivps;
}

template <class F, class... Rest>
void expect_as_alone(const F& f, const std::vector<Ivp>& ivps, const Rest&... rest) {
  const auto shared = of::mpi::ensemble_solve(MPI_COMM_WORLD, f, ivps, rest...);
  ASSERT_EQ(shared.size(), world(MPI_Comm_rank) == 0 ? ivps.size() : 0);
  if (shared.size() == 0) return;
  const auto alone = of::ensemble_solve(f, ivps, rest...);
  EXPECT_TRUE(same_bits(shared.values().data(), alone.values().data(), alone.values().size()));
  EXPECT_EQ(shared.summary(), alone.summary());
  for (std::size_t i = 0; i < ivps.size(); ++i) EXPECT_TRUE(same_bits(&shared.stats(i), &alone.stats(i)));
}

TEST(Mpi, GatheredResultHasTheBitsOfOneProcess) {
  const auto cpu = of::mpi::backend_for<of::Cpu>(MPI_COMM_WORLD);
  for (const std::size_t count : {0, 1, 2, 100, 101})
    expect_as_alone(Decay{}, sweep(count), of::Tsit5{}, of::save_at({0.5, 1.0}), cpu);
  const auto noisy = of::sde(Decay{}, Shaking{}, 3);
  expect_as_alone(noisy, sweep(101), of::EulerMaruyama{}, of::Fixed{.step = 0.1}, cpu);
  expect_as_alone(noisy, sweep(101), of::EulerMaruyama{}, of::Fixed{.step = 0.1},
                  EmulatedGpu{.memory_limit = 5000});
}

TEST(Mpi, RanksWithDifferentEnsemblesOfOneSizeAreRefused) {
  if (world(MPI_Comm_size) == 1) return;
  std::vector<Ivp> ivps = sweep(100);
  ivps[57].p[0] = world(MPI_Comm_rank);
  EXPECT_TRUE(mentions(refusal([&] {
                         return of::mpi::ensemble_solve(MPI_COMM_WORLD, Decay{}, ivps, of::Tsit5{},
                                                        of::save_at({0.5}), of::Cpu{});
                       }),
                       "the ranks differ in their trajectories"));
  EXPECT_TRUE(mentions(refusal([&] {
                         return of::mpi::ensemble_reduce(MPI_COMM_WORLD, Decay{}, ivps, of::Tsit5{},
                                                         of::Moments<1>{}, of::save_at({0.5}), of::Cpu{});
                       }),
                       "the ranks differ in their trajectories"));
}

TEST(Mpi, RanksThatShareCoresDivideThem) {
  cpu_set_t before;
  cpu_set_t all;
  ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
  std::memset(&all, 0xff, sizeof all);
  ASSERT_EQ(sched_setaffinity(0, sizeof all, &all), 0);
  EXPECT_EQ(of::mpi::backend_for<of::Cpu>(MPI_COMM_WORLD).threads,
            std::max(of::detail::usable_cores() / world(MPI_Comm_size), 1));
  sched_setaffinity(0, sizeof before, &before);
}

TEST(Mpi, EachRankMakesItsOwnGpuCurrent) {
  const auto gpu = of::mpi::backend_for<EmulatedGpu>(MPI_COMM_WORLD);
  EXPECT_EQ(gpu.device, world(MPI_Comm_rank) % 2);
  EXPECT_EQ(EmulatedGpu::ledger().current_device, gpu.device);
}

TEST(Mpi, ShareOfMoreThanTwoGigabytesArrivesWhole) {
  if (world(MPI_Comm_size) != 2) GTEST_SKIP() << "once is enough";
  constexpr std::size_t slots = 1'000'003;
  std::vector<Ivp> ivps(540);
  for (std::size_t i = 0; i < ivps.size(); ++i) ivps[i] = {0, 0, {i}};
  // Rank 0 holds the whole and its own half, and rank 1 the other half.
  int room = of::detail::available_memory() > 3 * ivps.size() * slots * sizeof(double) ? 1 : 0;
  MPI_Allreduce(MPI_IN_PLACE, &room, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  if (room == 0) GTEST_SKIP() << "needs 13 GB of memory";
  const auto r = of::mpi::ensemble_solve(MPI_COMM_WORLD, Decay{}, ivps, of::Tsit5{},
                                         of::save_at(std::vector(slots, 0.0)), of::Cpu{.threads = 1});
  for (std::size_t i = 0; i < r.size(); ++i) {
    ASSERT_EQ(std::count(&r.y(i, 0), &r.y(i, 0) + slots, ivps[i].y0), slots) << i;
  }
}

TEST(Mpi, CostThatRisesOrRepeatsAlongTheIndexIsSharedEvenly) {
  for (const std::uint64_t ranks : {2, 3, 16}) {
    std::vector<int> taken(9600);
    for (std::uint64_t rank = 0; rank < ranks; ++rank) {
      const of::detail::RankPartition share{rank, ranks};
      double cost = 0;
      for (std::uint64_t k = 0; k < share.size(taken.size()); ++k) {
        ++taken.at(share.index(k));
        cost += static_cast<double>(share.index(k) * (share.index(k) % 2));
      }
      EXPECT_NEAR(cost * static_cast<double>(ranks) / (4800.0 * 4800), 1, 0.15);
    }
    EXPECT_EQ(std::count(taken.begin(), taken.end(), 1), taken.size());
  }
}

TEST(Mpi, EveryRankGetsTheWholeReduction) {
  const auto r = of::mpi::ensemble_reduce(MPI_COMM_WORLD, Decay{}, sweep(100), of::Tsit5{}, of::Moments<1>{},
                                          of::save_at({1.0}));
  EXPECT_EQ(r.at(0).count(), 99);
  EXPECT_TRUE(near(r.at(0).mean()[0], (std::expm1(-1.0) / std::expm1(-0.01) - std::exp(-0.41)) / 99, 1e-6));
  EXPECT_TRUE(mentions(r.summary(), "#41: invalid_input"));
}

TEST(Mpi, ErrorOnOneRankIsThrownOnAll) {
  auto ivps = sweep(30);
  const auto solve = [&](double rtol) {
    return refusal<std::exception>([&] {
      return of::mpi::ensemble_solve(MPI_COMM_WORLD, Decay{}, ivps, of::Tsit5{}, of::save_at({1.0}),
                                     of::Adaptive{.rtol = rtol});
    });
  };
  EXPECT_TRUE(mentions(solve(world(MPI_Comm_rank) == world(MPI_Comm_size) - 1 ? -1 : 1e-6), "rtol = -1"));
  ivps[17].p[0] = -1;
  EXPECT_TRUE(mentions(solve(1e-6), "negative rate"));
  ivps.resize(5 + world(MPI_Comm_rank));
  EXPECT_EQ(solve(1e-6).find("the ranks differ") != std::string::npos, world(MPI_Comm_size) > 1);
}

}  // namespace

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  testing::InitGoogleTest(&argc, argv);
  const int failed = RUN_ALL_TESTS();
  MPI_Finalize();
  return failed;
}
