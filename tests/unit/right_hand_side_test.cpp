// The forms that a right-hand side may take on the CPU.
#include <functional>
#include <memory>
#include <numbers>

#include "odefuse/odefuse.hpp"
#include "problems/cosmology.hpp"
#include "problems/small.hpp"
#include "tests/support/backends.hpp"

namespace right_hand_side_test {

using State = of::Vec<double, 3>;
using Parameters = of::Vec<double, 1>;
using Plain = std::function<void(double, const State&, const Parameters&, State&)>;
using Ivp = of::Ivp<double, 3, 1>;

const of::Adaptive tighter{.rtol = 1e-9, .atol = 1e-13};

void robertson(double t, const State& y, const Parameters& p, State& dy) {
  problems::Robertson{}(t, y, p, dy);
}

template <class F, class Method, class... Options>
double robertson_error(const F& f, Method method, const Options&... options) {
  const auto reference = problems::read_rows("robertson");
  const auto ivps =
      of::generate(5, [&](std::uint64_t i) { return problems::Robertson::ivp(reference[i][0]); });
  const auto r = of::ensemble_solve(f, ivps, method, tighter, options...);
  EXPECT_LT(r.stats(0).accepted, 2000);
  return problems::end_state_error(reference, [&](std::size_t row, int i) { return r.y(row, 0)[i]; });
}

TEST(RightHandSide, PlainFunctionGetsAJacobianByDifferences) {
  EXPECT_LT(robertson_error(robertson, of::Kvaerno5{}), 1e-7);
  EXPECT_LT(robertson_error(robertson, of::Rodas5P{}), 1e-7);
}

TEST(RightHandSide, DifferencesKeepToEachComponentsOwnScale) {
  // y1' = -p y1^3, beside a constant y0 that has nothing to do with it.
  const Plain f = [](double /*t*/, const State& y, const Parameters& p, State& dy) {
    dy[1] = -p[0] * std::pow(y[1], 3);
  };
  const auto check = [&](auto method) {
    for (const Ivp& ivp : {Ivp{0, 10, {2e33, 1, 0}, {1}}, Ivp{0, 1, {0, 2, 0}, {1e20}}}) {
      const auto r = of::solve(f, ivp, method, of::Adaptive{1e-8, 1e-30, 0.1, 5000});
      EXPECT_TRUE(near(r.y(0)[1], 1 / std::sqrt(std::pow(ivp.y0[1], -2) + 2 * ivp.p[0] * ivp.t1), 1e-8, 0))
          << method.name;
    }
  };
  check(of::Kvaerno5{});
  check(of::Rodas5P{});
}

TEST(RightHandSide, WrongJacobianIsNoSuccess) {
  const Plain f = [](double /*t*/, const State& y, const Parameters& /*p*/, State& dy) { dy[0] = -y[0]; };
  const auto wrong = [](double /*t*/, const State& /*y*/, const Parameters& /*p*/, of::Vec<State, 3>& j) {
    j[0][0] = -1e12;
  };
  const auto check = [&](auto method) {
    const auto end = of::solve_inline(of::with_jacobian(f, wrong), Ivp{0, 2, {1, 0, 0}}, method,
                                      of::Adaptive{.max_steps = 2000});
    EXPECT_TRUE(!end.ok() || near(end.y[0], std::exp(-2.0), 1e-5)) << method.name << " " << end.y[0];
  };
  check(of::Kvaerno3{});
  check(of::Kvaerno5{});
  check(of::Rodas5P{});
}

TEST(RightHandSide, UsersOwnJacobianIsUsed) {
  int calls = 0;
  const auto jacobian = [&calls](double /*t*/, const State& y, const Parameters& p, of::Vec<State, 3>& j) {
    ++calls;
    j[0] = {-p[0], 1e4 * y[2], 1e4 * y[1]};
    j[2][1] = 6e7 * y[1];
    for (int c = 0; c < 3; ++c) j[1][c] = -j[0][c] - j[2][c];
  };
  EXPECT_LT(robertson_error(of::with_jacobian(problems::Robertson{}, jacobian), of::Rodas5P{},
                            of::Cpu{.threads = 1}),
            1e-7);
  EXPECT_GT(calls, 100);
}

TEST(RightHandSide, IsCalledInsideTheSpanAndOnItsOwnSideOfEachCutoff) {
  std::vector<double> seen[3];
  const auto spy = [&](int leg) {
    return of::rhs(Plain([&times = seen[leg]](double t, const State& y, const Parameters& /*p*/, State& dy) {
      times.push_back(t);
      dy[0] = -100 * (y[0] - std::cos(t)) - std::sin(t);
    }));
  };
  const auto solver =
      of::switch_at(of::switch_at(of::leg(of::Kvaerno5{}, spy(0)), 0.3, of::leg(of::Rodas5P{}, spy(1))), 0.7,
                    of::leg(of::Vern7{}, spy(2)));
  const auto r = of::solve(robertson, Ivp{0.1, 1.1, {std::cos(0.1), 0, 0}}, solver, tighter,
                           of::save_at({0.2, 0.5, 0.9}));
  for (int j = 0; j < 3; ++j) EXPECT_TRUE(near(r.y(j)[0], std::cos(r.t(j)), 1e-9));
  const double edges[] = {0.1, 0.3, 0.7, 1.1};
  for (int leg = 0; leg < 3; ++leg) {
    const auto [first, last] = std::minmax_element(seen[leg].begin(), seen[leg].end());
    EXPECT_EQ(*first, leg == 0 ? 0.1 : edges[leg] * (1 + 4 * std::numeric_limits<double>::epsilon()));
    EXPECT_LE(*last, leg == 2 ? 1.1 : std::nextafter(edges[leg + 1], 0));
  }
  EXPECT_EQ(r.stats(2).rhs_calls, seen[2].size());
}

TEST(RightHandSide, MayOwnDataIndexItAndUseStandardAlgorithms) {
  const auto f = [rates = std::make_unique<std::vector<double>>(std::vector{1.0, 2.0, 3.0})](
                     auto t, const auto& y, const auto& p, auto& dy) {
    using std::exp;
    const bool early = t < 5;
    dy[0] = -(*rates)[static_cast<int>(p[0])] * y[0];
    dy[1] = early ? exp(-t) : t;
    const auto& [first, second, third] = y;
    dy[2] = std::max(first, second * 0 + third * 0 + 2);
    if (p[0] > 0 && rates->at(static_cast<int>(p[0]) - 1) < p[0] - 9)
      dy[2] = 0;  // throws unless && short-circuits
  };
  const auto r =
      of::ensemble_solve(f, of::generate(21, [](std::uint64_t i) { return Ivp{0, 1, {1, 0, 0}, {i % 3}}; }),
                         of::Tsit5{}, tighter);
  for (int i = 0; i < 21; ++i) {
    EXPECT_TRUE(near(r.y(i, 0)[0], std::exp(-1.0 - i % 3), 1e-9));
    EXPECT_TRUE(near(r.y(i, 0)[1], 1 - std::exp(-1.0), 1e-9));
    EXPECT_TRUE(near(r.y(i, 0)[2], 2, 1e-9));
  }
}

TEST(RightHandSide, BoltzmannMatchesTheCheckValuesOfItsReferenceSolution) {
  namespace b = problems::boltzmann;
  const b::Cosmology cosmology;
  of::Vec<double, 45> y;
  of::Vec<double, 45> dy;
  for (int j = 0; j < 45; ++j) y[j] = 1.0 / (j + 1);
  cosmology.equations()(-7.3, y, Parameters{0.1}, dy);
  double sum = 0;
  for (int j = 0; j < 45; ++j) sum += (j + 1) * dy[j];
  EXPECT_NEAR(sum, -7.775676094818e+03, 1e-7);
  const auto modes = cosmology.modes(std::vector{0.02, 0.4});
  EXPECT_NEAR(modes[0].t0, -13.739771088390, 1e-11);
  EXPECT_NEAR(modes[1].y0[b::theta_n], -1.645227086037e-08, 1e-19);
  EXPECT_EQ(cosmology.cutoff()(modes[0]), -7.453125);
  EXPECT_EQ(cosmology.cutoff()(modes[1]), -8.0625);
}

template <int N, class Wrap>
void check_diffusion(Wrap wrap) {
  const auto f = [](auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) {
    for (int i = 0; i < N; ++i) dy[i] = 1e4 * (y[(i + 1) % N] - 2 * y[i] + y[(i + N - 1) % N]);
  };
  const double s = 2 * std::numbers::pi / N;
  of::Ivp<double, N> ivp{.t0 = 0, .t1 = 0.1};
  for (int i = 0; i < N; ++i) ivp.y0[i] = std::cos(i * s);
  const auto r = of::ensemble_solve(wrap(f), std::vector(17, ivp), of::Kvaerno5{}, of::Cpu{.threads = 2});
  EXPECT_TRUE(near(r.y(16, 0)[0], std::exp(-2e3 * (1 - std::cos(s))), 1e-6));
}

TEST(RightHandSide, LargeStiffSystemsFitAThreadsStack) {
  if (ODEFUSE_TEST_SANITIZED) GTEST_SKIP() << "sanitizers change the size of stack frames";
  check_diffusion<256>([](auto f) { return of::with_dense_jacobian(f); });
  check_diffusion<1024>([](auto f) { return f; });
}

}  // namespace right_hand_side_test
