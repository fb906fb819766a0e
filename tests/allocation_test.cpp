// Memory is the output plus a small workspace, counted at operator new.
#include "odefuse/odefuse.hpp"
#include "problems/cosmology.hpp"
#include "problems/heap_meter.hpp"
#include "problems/small.hpp"
#include "tests/support/backends.hpp"

namespace {

using problems::heap::peak_of;

TEST(Allocation, SwitchWithUnevenAndEmptySpansStaysWithinTwoPercentOfTheOutput) {
  namespace b = problems::boltzmann;
  const b::Cosmology cosmology;
  auto modes = cosmology.modes(b::wavenumbers(300));
  for (std::size_t i = 0; i < modes.size(); i += 7) modes[i].t0 = modes[i].t1;
  const auto f = cosmology.equations();
  const auto solver = of::switch_at(of::Kvaerno5{}, cosmology.cutoff(), of::Tsit5{});
  const auto times = of::save_at(b::save_times(500));
  const of::Cpu cpu{.threads = 2};
  const auto peak = [&](std::int64_t budget) {
    return static_cast<double>(peak_of([&] {
      EXPECT_TRUE(
          of::ensemble_solve(f, modes, solver, of::Adaptive{1e-3, 1e-6, of::automatic, budget}, times, cpu)
              .ok());
    }));
  };
  const double output = 300.0 * 500 * 45 * sizeof(double);
  const double first = peak(100'000);  // A later solve finds its analysis already made.
  EXPECT_GE(first, output);
  EXPECT_LE(first, 1.02 * output);
  EXPECT_LE(peak(1'000'000'000'000), 1.02 * output);
  const of::MemoryPlan plan = of::memory_plan(f, modes, solver, times, cpu);
  // Apart from the output, so that the workspace is held to its own size.
  EXPECT_NEAR(first - static_cast<double>(plan.output_bytes), plan.workspace_bytes,
              0.05 * static_cast<double>(plan.workspace_bytes) + 20000);
}

const auto lorenz = [](std::uint64_t i) { return problems::Lorenz::ivp(static_cast<double>(i % 100) / 100); };

TEST(Allocation, ReductionNeedsNoMoreForTenTimesTheTrajectories) {
  const auto peak = [](std::uint64_t count) {
    return static_cast<double>(peak_of([&] {
      EXPECT_EQ(
          of::ensemble_reduce(problems::Lorenz{}, of::generate(count, lorenz), of::Tsit5{}, of::Moments<3>{})
              .size(),
          count);
    }));
  };
  EXPECT_NEAR(peak(4'000'000) / peak(400'000), 1, 0.01);
}

TEST(Allocation, PathsFollowTheStepsTakenAndNotTheBudget) {
  std::size_t points = 0;
  const std::size_t peak = peak_of([&] {
    const auto r = of::ensemble_solve(problems::Lorenz{}, of::generate(1000, lorenz), of::Tsit5{},
                                      of::Adaptive{.max_steps = 1'000'000'000}, of::save_dense());
    for (std::size_t i = 0; i < r.size(); ++i) points += r.path(i).size();
    EXPECT_NEAR(r.path(0)(0.3)[0], std::exp(-3.0), 1e-6);
  });
  EXPECT_LT(peak, 2 * points * (2 + 3 * 5) * sizeof(double));
}

TEST(Allocation, AdvanceAndInlineSolvesAllocateNothing) {
  using Ivp = of::Ivp<double, 3, 1>;
  constexpr std::size_t count = 5000;
  std::vector<of::Vec<double, 3>> y(count, {1, 0, 0});
  const std::vector<double> p(count, 0);
  std::vector<double> step(count);
  std::vector<of::Status> status(count);
  const auto prepared = of::prepare<Ivp>(problems::Lorenz{}, of::Tsit5{}, of::Cpu{.threads = 3});
  of::Cells<double> cells{.count = 1, .y = y, .p = p, .step = step, .status = status};
  prepared.advance(0, 0, cells);
  cells.count = count;
  EXPECT_EQ(peak_of([&] { prepared.advance(0, 0.3, cells); }), 0);
  EXPECT_NEAR(y.back()[0], std::exp(-3.0), 1e-6);

  const auto chain = [rates = &p](auto t, const auto& x, const auto& /*p*/, auto& dx) {
    for (int i = 0; i < 9; ++i) dx[i] = ((*rates)[i] - (t < 1 ? 1 : 2)) * x[i];
  };
  const auto recorded = of::prepare<of::Ivp<double, 9>>(chain, of::Rodas3{}, of::Cpu{.threads = 1});
  std::vector<double> x(9, 1);
  const of::Cells<double> one{.count = 1, .y = x, .step = step, .status = status};
  recorded.advance(0, 0, one);
  EXPECT_EQ(peak_of([&] { recorded.advance(0, 0.3, one); }), 0);
  EXPECT_NEAR(x[8], std::exp(-0.3), 1e-5);

  double end = 0;
  EXPECT_EQ(peak_of([&] {
              end = of::solve_inline(problems::Lorenz{}, Ivp{0, 0.3, {1, 0, 0}, {0}},
                                     of::leg(of::Rodas5P{}, of::Adaptive{.atol = 1e-8}), of::jumps_at(0.1))
                        .y[0];
            }),
            0);
  EXPECT_NEAR(end, std::exp(-3.0), 1e-6);
}

}  // namespace
