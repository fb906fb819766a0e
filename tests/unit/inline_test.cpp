// One trajectory on plain numbers: `solve_inline`, a prepared analysis for it, and `one_lane`.
#include <memory>
#include <vector>

#include "odefuse/odefuse.hpp"
#include "problems/reference.hpp"
#include "problems/small.hpp"
#include "tests/support/backends.hpp"

namespace inline_test {

using Ivp = of::Ivp<double, 1, 1>;

struct Decay {
  void operator()(auto /*t*/, const auto& y, const auto& p, auto& dy) const { dy[0] = -p[0] * y[0]; }
};

const Ivp unit{0, 1, {1}, {1}};

TEST(Inline, EveryKindOfMethodWorksAndTsit5TakesTheStepsOfSolve) {
  const auto check = [](auto method) {
    const auto end = of::solve_inline(Decay{}, unit, method, tight);
    EXPECT_TRUE(end.ok());
    EXPECT_EQ(end.t, 1);
    EXPECT_TRUE(near(end.y[0], std::exp(-1.0))) << method.name;
    return end.stats.accepted;
  };
  EXPECT_EQ(check(of::Tsit5{}), of::solve(Decay{}, unit, of::Tsit5{}, tight, of::one_lane).stats().accepted);
  check(of::Vern7{});
  check(of::Kvaerno5{});
  check(of::Rodas5P{});
  const auto silent = of::sde(Decay{}, [](auto, const auto&, const auto&, auto&) {}, 1);
  EXPECT_TRUE(near(of::solve_inline(silent, unit, of::EulerMaruyama{}, of::Fixed{.step = 0.25}).y[0],
                   std::pow(0.75, 4)));
}

TEST(Inline, SwitchesEventsAndActionsWork) {
  const auto twice = [](auto /*t*/, auto& y, const auto& /*p*/) { y[0] *= 2; };
  const auto low =
      of::event([](auto /*t*/, const auto& y, const auto& /*p*/) { return y[0] - 0.1; }, of::stop);
  const auto end = of::solve_inline(
      Decay{}, Ivp{0, INFINITY, {1}, {1}}, of::switch_at(of::Kvaerno3{}, 0.5, of::Tsit5{}), tight, low,
      of::action_at({2.0, 0.25}, twice), of::action_at(of::Vec{1, 1}, twice), of::jumps_at(1.5));
  EXPECT_EQ(end.status, of::Status::stopped);
  EXPECT_TRUE(near(end.t, std::log(160.0)));
  EXPECT_EQ(end.stats.switches, 1);
  EXPECT_EQ(end.stats.events, 1);
}

TEST(Inline, NextStepResumesATrajectory) {
  Ivp ivp{0, 0, {1}, {1}};
  of::Adaptive steps = tight;
  std::int64_t in_all_calls = 0;
  for (int call = 1; call <= 100; ++call) {
    ivp.t1 = call / 100.0;
    const auto end = of::solve_inline(Decay{}, ivp, of::Tsit5{}, steps);
    in_all_calls += attempts(end.stats);
    steps.first_step = end.next_step;
    ivp = {end.t, end.t, end.y, ivp.p};
  }
  EXPECT_TRUE(near(ivp.y0[0], std::exp(-1.0)));
  EXPECT_LE(in_all_calls, 102);
  const auto empty = of::solve_inline(Decay{}, ivp, of::Tsit5{}, steps);
  EXPECT_TRUE(empty.ok());
  EXPECT_EQ(empty.y, ivp.y0);
  EXPECT_EQ(empty.stats.rhs_calls, 0);
  EXPECT_EQ(empty.next_step, *steps.first_step);
}

TEST(Inline, BadOptionIsAStatus) {
  const auto expect_refused = [](const auto& end) {
    EXPECT_EQ(end.status, of::Status::invalid_input);
    EXPECT_EQ(end.t, 0);
    EXPECT_EQ(end.y[0], 1);
    EXPECT_EQ(end.next_step, 0);
  };
  for (const of::Adaptive& bad : {of::Adaptive{.rtol = -1},
                                  {.rtol = NAN},
                                  {.atol = -1},
                                  {.atol = {1e-9, 1e-9}},
                                  {.first_step = 0},
                                  {.max_steps = 0},
                                  {.max_step = 0},
                                  {.pid = {.i = 0}}})
    expect_refused(of::solve_inline(Decay{}, unit, of::Tsit5{}, bad));
  expect_refused(of::solve_inline(Decay{}, unit, of::Tsit5{}, of::Fixed{}));
  expect_refused(of::solve_inline(Decay{}, unit, of::Tsit5{}, of::jumps_at(INFINITY)));
  expect_refused(of::solve_inline(Decay{}, unit, of::switch_at(of::Tsit5{}, NAN, of::Tsit5{})));
  expect_refused(of::solve_inline(Decay{}, Ivp{0, NAN, {1}, {1}}, of::Tsit5{}, tight));
}

TEST(Inline, DerivativesFollowTheParameterAndTheEndTime) {
  using D = of::Dual<double, 2>;
  const auto end = of::solve_inline(Decay{}, of::Ivp<D, 1, 1>{0, D::variable(2, 0), {1}, {D::variable(3, 1)}},
                                    of::Tsit5{}, tight);
  EXPECT_TRUE(near(end.y[0].grad[0], -3 * std::exp(-6.0)));
  EXPECT_TRUE(near(end.y[0].grad[1], -2 * std::exp(-6.0)));
}

TEST(Inline, PolluMatchesItsReferenceByEveryRoute) {
  using problems::Pollu;
  const problems::Rows reference = problems::read_rows("pollu");
  const auto error = [&](auto solve) {
    return problems::end_state_error(
        reference, [&](std::size_t row, int i) { return solve(Pollu::ivp(reference[row][0]))[i]; });
  };
  EXPECT_LT(error([](const auto& ivp) { return of::solve_inline(Pollu{}, ivp, of::Rodas5P{}).y; }), 1e-5);
  EXPECT_LT(
      error([](const auto& ivp) { return of::solve(Pollu{}, ivp, of::Rodas5P{}, of::one_lane).y_end(); }),
      1e-5);
}

/// y[i]' = rate (y[i - 1] - y[i]), whose solution from y[0] = 1 is Poisson's distribution. Its dense matrix
/// would not fit the stack, and it can be moved but not copied.
struct Chain {
  std::unique_ptr<double> rate;
  void operator()(auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) const {
    for (int i = 0; i < y.size(); ++i) dy[i] = *rate * (i == 0 ? -y[0] : y[i - 1] - y[i]);
  }
};

TEST(Inline, LargeSparseSystemUsesAPreparedAnalysisAndTheCallersWorkspace) {
  using Long = of::Ivp<double, 200>;
  auto first =
      of::prepare<Long>(Chain{std::make_unique<double>(3)}, of::Rodas5P{}, tight, of::Cpu{.threads = 1});
  const auto solver = first.inline_solver();
  const auto prepared = std::move(first);
  // NOLINTNEXTLINE(bugprone-use-after-move)
  EXPECT_TRUE(mentions(refusal([&] { return first.wait(); }), "moved from"));
  static_assert(std::is_trivially_copyable_v<decltype(solver)>);

  const std::size_t bytes = solver.workspace_bytes();
  std::vector<double> workspace(bytes / sizeof(double));
  Long ivp{0, 1};
  ivp.y0[0] = 1;
  const auto end = solver.solve(ivp, workspace.data(), bytes);
  for (int i = 0; i < 20; ++i)
    EXPECT_TRUE(near(end.y[i], std::pow(3, i) * std::exp(-3.0) / std::tgamma(i + 1)));
  EXPECT_EQ(solver.solve(ivp, workspace.data(), bytes, 1e-5).stats.rhs_calls % 8, 1)
      << "one call at the start and 8 in each attempt, so none to choose a first step";
  EXPECT_EQ(solver.solve(ivp, workspace.data(), bytes - 1).status, of::Status::invalid_input);
  EXPECT_EQ(solver.solve(ivp, nullptr, bytes).status, of::Status::invalid_input);
  EXPECT_EQ(solver.solve(ivp, workspace.data(), bytes, -1).status, of::Status::invalid_input);
}

/// The Brusselator's steady state is stable, although its Jacobian has a positive diagonal entry.
TEST(Inline, AStateAtRestKeepsItsLongFirstStep) {
  const auto f = [](auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) {
    dy = {1e6 * (1 + y[0] * y[0] * y[1] - 2.5 * y[0]), 1e6 * (1.5 * y[0] - y[0] * y[0] * y[1])};
  };
  const auto end =
      of::solve_inline(f, of::Ivp<double, 2>{0, 1, {1, 1.5}}, of::Rodas3{}, of::Adaptive{.first_step = 1});
  EXPECT_TRUE(end.ok());
  EXPECT_EQ(attempts(end.stats), 1);
}

/// A step with k h >> 1 ends below zero by a multiple of y0 / (k h), which a slightly shorter one deepens.
TEST(Inline, ALongFirstStepOverAFastDecayIsCutUntilItKeepsTheSign) {
  const auto decay = [](auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) { dy[0] = -1e4 * y[0]; };
  for (int n = 0; n < 120; ++n) {
    const auto end = of::solve_inline(
        decay, of::Ivp<double, 10>{0, 1, {std::pow(10, -0.1 * n), 0, 0, 0, 0, 0, 0, 0, 0, 0}}, of::Rodas3{},
        of::Adaptive{.first_step = 1}, of::non_negative());
    EXPECT_TRUE(end.ok() && near(end.y[0], 0, 0, 1e-9)) << n;
  }
}

}  // namespace inline_test
