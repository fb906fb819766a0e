// Systems that a GPU gives a team of threads. On a real or simulated one, the largest have several warps.
#include <array>
#include <vector>

#include "tests/support/this_backend.hpp"

#if defined(__CUDACC__) || defined(ODEFUSE_TEST_EMULATED)

inline namespace THIS_NAMESPACE {
namespace team_test {

BACKEND_SUITE(Teams, ThisBackend);

/// Neither is a multiple of the size of a team.
constexpr int few = std::is_same_v<ThisTag, OnCuda> ? 37 : 9;
constexpr int many = std::is_same_v<ThisTag, OnCuda> ? 131 : 21;

const of::Adaptive steps{.rtol = 1e-6, .atol = 1e-9};

testing::AssertionResult close(double actual, double exact) { return near(actual, exact, 1e-6, 1e-9); }

/// Diffusion along a rod with cold ends, at the rate p exp(-t).
template <int N>
struct Rod {
  using Ivp = of::Ivp<double, N, 1>;

  ODEFUSE_HD void operator()(auto t, const auto& y, const auto& p, auto& dy) const {
    const auto rate = p[0] * of::exp(-t);
    for (int i = 0; i < N; ++i) {
      dy[i] = -2 * rate * y[i];
      if (i > 0) dy[i] += rate * y[i - 1];
      if (i + 1 < N) dy[i] += rate * y[i + 1];
    }
  }

  /// The solution that starts as the sum of the first and the third sine.
  static double exact(double p, double t, int i) {
    double sum = 0;
    for (const int mode : std::array{1, 3}) {
      const double angle = mode * std::numbers::pi / (N + 1);
      sum += std::sin(angle * (i + 1)) * std::exp(4 * std::pow(std::sin(angle / 2), 2) * p * std::expm1(-t));
    }
    return sum;
  }

  static Ivp ivp(double p) {
    Ivp made{0, 3, {}, {p}};
    for (int i = 0; i < N; ++i) made.y0[i] = exact(p, 0, i);
    return made;
  }
};

struct AfterTwo {
  ODEFUSE_HD auto operator()(auto t, const auto& /*y*/, const auto& /*p*/) const { return t - 2; }
};

/// The rod is symmetric, so this triples every state.
struct AddMirrorTwice {
  ODEFUSE_HD void operator()(auto /*t*/, auto& y, const auto& /*p*/) const {
    for (int i = 0; 2 * i < y.size(); ++i) y[i] = y[y.size() - 1 - i] = y[i] + 2 * y[y.size() - 1 - i];
  }
};

TYPED_TEST(Teams, SwitchSaveAndActWithBitsThatIgnoreTheEnsemble) {
  using F = Rod<few>;
  const auto solve = [](const std::vector<F::Ivp>& ivps) {
    return of::ensemble_solve(F{}, ivps, of::switch_at(of::Kvaerno5{}, 1.0, of::Tsit5{}), steps,
                              of::save_at({0.0, 0.5, 1.5, 3.0}), of::event(AfterTwo{}, AddMirrorTwice{}),
                              of::EventOptions{.samples = 2, .log_capacity = 1}, of::one_warp, backend());
  };
  std::vector ivps{F::ivp(10), F::ivp(1), F::ivp(3)};
  ivps[1].p[0] = NAN;
  const auto r = solve(ivps);
  EXPECT_EQ(r.status(1), of::Status::non_finite);
  EXPECT_TRUE(mentions(r.summary(), "sparse Jacobian from the recorded graph"));
  for (const std::size_t n : std::array{0, 2}) {
    ASSERT_EQ(r.status(n), of::Status::success);
    EXPECT_EQ(r.stats(n, 0).t_end, 1);
    for (int i = 0; i < few; ++i) {
      for (std::size_t j = 0; j < r.slots(); ++j)
        EXPECT_TRUE(close(r.y(n, j)[i], (j == 3 ? 3 : 1) * F::exact(ivps[n].p[0], r.t(n, j), i)));
      EXPECT_TRUE(close(r.event_log(n)[0].y[i], F::exact(ivps[n].p[0], 2, i)));
    }
  }
  EXPECT_TRUE(same_bits(solve({ivps[2]}).values().data(), &r.y(2, 0), r.slots()));
}

/// Each state relaxes to the mean at the rate p, which makes the Jacobian dense.
struct Mixing {
  ODEFUSE_HD void operator()(auto /*t*/, const auto& y, const auto& p, auto& dy) const {
    of::Number<decltype(dy)> sum = 0;
    for (const auto& x : y) sum += x;
    for (int i = 0; i < y.size(); ++i) dy[i] = p[0] * (sum / y.size() - y[i]);
  }
};

TYPED_TEST(Teams, DerivativesWithADenseJacobian) {
  using D = of::Dual<double, 1>;
  of::Ivp<D, many, 1> ivp{0, 0.5, {}, {D::variable(2, 0)}};
  for (int i = 0; i < many; ++i) ivp.y0[i] = i;
  const auto r = of::solve(Mixing{}, ivp, of::Rodas5P{}, steps, of::one_warp, backend());
  ASSERT_TRUE(r.ok());
  for (int i = 0; i < many; ++i) {
    const double left = (i - (many - 1) / 2.0) * std::exp(-1);
    EXPECT_TRUE(close(r.y(0)[i].value, (many - 1) / 2.0 + left));
    EXPECT_TRUE(close(r.y(0)[i].grad[0], -0.5 * left));
  }
}

/// It cannot be recorded, so one member calls it, and its Jacobian is by differences.
struct PlainRod {
  ODEFUSE_HD void operator()(double t, const of::Vec<double, many>& y, const of::Vec<double, 1>& p,
                             of::Vec<double, many>& dy) const {
    Rod<many>{}(t, y, p, dy);
  }
};

struct Ends {
  ODEFUSE_HD auto operator()(auto /*t*/, const auto& y, const auto& /*p*/) const {
    return y[0] + y[many - 1];
  }
};

struct Tighten {
  ODEFUSE_HD void operator()(const auto& /*ivp*/, of::Tolerances<many>& tolerances) const {
    tolerances.rtol = 1e-6;
    for (double& atol : tolerances.atol) atol = 1e-9;
  }
};

TYPED_TEST(Teams, PlainFunctorWithItsOwnTolerancesAndSavedValues) {
  const auto r = of::solve(PlainRod{}, Rod<many>::ivp(2), of::Kvaerno5{},
                           of::Adaptive{.rtol = 0.1, .atol = 0.1}, of::own_tolerances(Tighten{}),
                           of::non_negative({0, many - 1}), of::save_values(Ends{}), of::one_warp, backend());
  EXPECT_TRUE(close(r.y(0)[0], 2 * Rod<many>::exact(2, 3, 0)));
}

/// Only the last state has a slope that is NaN, and only around the time of one of Vern7's dense stages.
struct Gap {
  ODEFUSE_HD void operator()(auto t, const auto& /*y*/, const auto& /*p*/, auto& dy) const {
    dy[few - 1] = of::sqrt(of::abs(t - 0.25) - 0.01);
  }
};

TYPED_TEST(Teams, AllMembersSeeThatOneComponentOfAnInterpolantIsNotFinite) {
  const auto r = of::solve(Gap{}, of::Ivp<double, few>{0, 1}, of::Vern7{}, of::Fixed{.step = 1},
                           of::save_at({0.5}), of::one_warp, backend());
  EXPECT_EQ(r.status(), of::Status::non_finite);
}

TYPED_TEST(Teams, AdvanceCellsInPlace) {
  using F = Rod<many>;
  std::vector y{F::ivp(1).y0, F::ivp(2).y0};
  const std::vector<double> p{1, 2};
  std::vector<double> step(2);
  std::vector<of::Status> status(2);
  const auto prepared = of::prepare<F::Ivp>(F{}, of::Tsit5{}, steps, of::one_warp, backend());
  for (const double t : std::array{0, 1})
    EXPECT_TRUE(
        prepared.advance(t, t + 1, {.count = 2, .y = y, .p = p, .step = step, .status = status}).ok());
  for (int i = 0; i < many; ++i) EXPECT_TRUE(close(y[1][i], F::exact(2, 2, i)));
  // Its inline solver has one thread, which keeps its stages in the workspace.
  EXPECT_GE(prepared.inline_solver().workspace_bytes(), 6 * sizeof y[0]);
}

}  // namespace team_test
}  // namespace THIS_NAMESPACE

#endif
