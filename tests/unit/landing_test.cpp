// Steps land on rows however a function on the CPU reaches its table. Expected values are closed forms.
#include "odefuse/odefuse.hpp"
#include "tests/support/backends.hpp"

namespace landing_on_cpu_test {

using of::Interpolation;
using State = of::Vec<double, 1>;

of::TableView<double, 1, of::Log::x> spike;
of::Table2dView<double, 1> plane;

void plain(double t, const State& /*y*/, const State& p, State& dy) {
  dy[0] = p[0] == 0 ? spike.slope(t)[0] + spike(t)[0] : p[0] == 1 ? plane(t, 0.5)[0] : plane(700, t)[0];
}

TEST(LandingOnCpu, PlainFunctionWithGlobalViews) {
  const of::Table<double, 1, of::Log::x> table({1, 600, 601, 602, 1000}, {0, 0, 1, 0, 0},
                                               Interpolation::linear);
  const of::Table2d<double, 1> grid(
      {0, 699, 700, 701, 1000}, {0, 1, 399, 400, 401},
      {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 4, 0, 0, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}, Interpolation::linear);
  spike = table.view(of::Cpu{});
  plane = grid.view(of::Cpu{});
  const double area = 1 / std::log(602.0 / 601) - 1 / std::log(601.0 / 600);
  const std::vector<of::Ivp<double, 1, 1>> ivps = {
      {1, 1000, {0}, {0}}, {1, 1000, {0}, {1}}, {1000, 1, {0}, {2}}};
  const auto r = of::ensemble_solve(plain, ivps, of::Tsit5{});
  const double exact[] = {area, 2, -3};
  for (int i = 0; i < 3; ++i) {
    EXPECT_TRUE(near(r.y_end(i)[0], exact[i], 1e-7)) << i;
    EXPECT_TRUE(near(of::solve_inline(plain, ivps[i], of::Tsit5{}).y[0], exact[i], 1e-7)) << i;
  }
}

TEST(LandingOnCpu, DerivativeByOneEntryOfAFlatTableInFloat) {
  using D = of::Dual<float, 1>;
  std::vector<D> x(100);
  std::vector<D> entries(100, 1);
  for (int i = 0; i < 100; ++i) x[i] = 0.1 * i;
  entries[71].grad[0] = 1;
  const of::Table<D, 1> table(x, entries, Interpolation::linear);
  const auto view = table.view(of::Cpu{});
  const auto f = [&](auto t, const auto& /*y*/, const auto& /*p*/, auto& dy) { dy[0] = view(t)[0]; };
  const auto end = of::solve_inline(f, of::Ivp<D, 1>{0, 9}, of::Tsit5{}, of::Adaptive{.rtol = 1e-4});
  EXPECT_NEAR(end.y[0].grad[0], 0.1, 1e-5);
}

/// The long step from before the ramp would damp the seed.
TEST(LandingOnCpu, ARateThatIsSwitchedOnLetsASeedGrow) {
  const of::Table<double, 1> rate({0, 1, 1 + 1e-9, 2}, {0, 0, 1e6, 1e6}, Interpolation::linear);
  const auto f = [view = rate.view(of::Cpu{})](auto t, const auto& y, const auto& /*p*/, auto& dy) {
    dy[0] = view(t)[0] * y[0] * (1 - y[0]);
  };
  EXPECT_TRUE(near(of::solve_inline(f, of::Ivp<double, 1>{0, 2, {1e-6}}, of::Rodas5P{}).y[0], 1, 1e-6));
}

TEST(LandingOnCpu, PathKeepsTheJumpOfAnAction) {
  const auto grow = [](auto /*t*/, const auto& /*y*/, const auto& /*p*/, auto& dy) { dy[0] = 1; };
  const auto drop = [](auto /*t*/, auto& y, const auto& /*p*/) { y[0] = 0; };
  const of::TableBank saw(of::solve(grow, of::Ivp<double, 1>{0, 3}, of::Tsit5{},
                                    of::action_at({1.0, 2.5}, drop), of::save_dense(), of::one_lane));
  const auto f = [view = saw.view(of::Cpu{})](auto t, const auto& /*y*/, const auto& /*p*/, auto& dy) {
    dy[0] = view(0, t)[0];
  };
  const auto solve = [&](double max_step) {
    return of::solve_inline(f, of::Ivp<double, 1>{3, 0}, of::Rodas5P{}, of::limit_step({1.2, 2, max_step}),
                            of::own_tolerances([](const auto& /*ivp*/, auto& own) { own.rtol = 1e-8; }));
  };
  const auto end = solve(0.1);
  EXPECT_NEAR(end.y[0], -1.75, 1e-12);
  EXPECT_EQ(end.stats.rejected, 0);
  EXPECT_GE(end.stats.accepted, 11);
  EXPECT_EQ(solve(0).status, of::Status::invalid_input);
}

TEST(LandingOnCpu, StatesThatAreLeftOutDoNotDiluteTheNorm) {
  const auto decay = [](auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) { dy[0] = -y[0]; };
  const auto first_only = [](const auto& /*ivp*/, auto& tolerances) { tolerances.weight = {1, 0, 0, 0}; };
  const auto alone = of::solve_inline(decay, of::Ivp<double, 1>{0, 9, {1}}, of::Tsit5{});
  const auto among = of::solve_inline(decay, of::Ivp<double, 4>{0, 9, {1, 0, 0, 0}}, of::Tsit5{},
                                      of::Adaptive{.first_step = 0.1}, of::own_tolerances(first_only));
  EXPECT_NEAR(among.next_step / alone.next_step, 1, 0.05);
  EXPECT_NEAR(among.stats.accepted, alone.stats.accepted, 1);
}

}  // namespace landing_on_cpu_test
