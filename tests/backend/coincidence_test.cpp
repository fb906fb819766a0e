// Derivatives where things happen at one time, in dense paths, and at singular points. All against closed
// forms.
#include "tests/support/this_backend.hpp"

inline namespace THIS_NAMESPACE {
namespace coincidence_test {

using D = of::Dual<double, 3>;
using Ivp = of::Ivp<D, 4, 3>;

enum class Model : std::uint8_t {
  balls,
  doses,
  reset,
  infusion,
  three_infusions,
  pulse,
  event_on_stop,
  speeding,
  refill,
  drag,
  hill
};

struct Equations {
  Model model;

  template <class Time, class Y, class P, class Out>
  ODEFUSE_DETAIL_NOINLINE void operator()(const Time& t, const Y& y, const P& p, Out& dy) const {
    using X = of::Number<Out>;
    if (model == Model::balls) {
      dy = {y[1], -9.8, y[3], -9.8};
    } else if (model == Model::infusion) {
      dy = {-1.1 * y[0], 1.1 * y[0] - 0.05 * y[1] + of::select(t < p[1], X(20 / p[1]), X(0)), 0, 0};
    } else if (model == Model::three_infusions) {
      dy = {of::select(t < p[0], X(1), X(0)), of::select(t < p[1], X(2), X(0)),
            of::select(t < p[2], X(3), X(0)), 0};
    } else if (model == Model::pulse) {
      dy = {of::select(of::abs(t - p[0]) < p[1], X(1), X(0)), of::select(t - p[0] < p[1], X(1), X(0)), 0, 0};
    } else if (model == Model::speeding) {
      dy = {of::select(y[0] < 1, X(1), X(3)), 0, of::select(y[2] < 1, X(1), X(5)), 0};
    } else if (model == Model::drag) {
      dy = {-p[0] * of::hypot(y[0], y[1]) * y[0], -9.8 - p[0] * of::hypot(y[0], y[1]) * y[1], 0, 0};
    } else if (model == Model::hill) {
      dy = {1 - y[0], of::pow(y[0], p[0]) / (of::pow(0.5, p[0]) + of::pow(y[0], p[0])) - y[1], 0, 0};
    } else {
      dy = {-(model == Model::refill ? X(p[0]) : X(0.5)) * y[0], -0.2 * y[1], 0, 0};
    }
  }
};

/// The condition of an event on state `i`. `Kick` is its action.
struct Level {
  Model model;
  int i;

  ODEFUSE_HD auto operator()(auto t, const auto& y, const auto& p) const {
    using X = of::Number<decltype(y)>;
    return model == Model::balls                     ? X(y[i])
           : model == Model::speeding                ? X(y[i] - 1)
           : i == 0 && model == Model::refill        ? X(y[0] - 0.5)
           : i == 0 && model == Model::event_on_stop ? X(t - p[2])
                                                     : X(1);
  }
};

struct Kick {
  Model model;
  int i;

  ODEFUSE_HD void operator()(auto /*t*/, auto& y, const auto& /*p*/) const {
    if (model == Model::balls) y[i + 1] *= -0.8;
    if (model == Model::refill || model == Model::event_on_stop) y[0] += 1;
  }
};

/// The time of dose `i`, or 100 in a model that has none. `Dose` is its action.
struct DoseTime {
  Model model;
  int i;
  ODEFUSE_HD D operator()(const Ivp& ivp) const {
    const bool given = model == Model::doses || model == Model::reset ||
                       model == (i == 0 ? Model::infusion : Model::event_on_stop);
    return given ? ivp.p[i] : D(100);
  }
};

struct Dose {
  Model model;
  int i;
  ODEFUSE_HD void operator()(auto /*t*/, auto& y, const auto& /*p*/) const {
    if (model == Model::reset) {
      y[0] = i == 0 ? y[0] + 100 : 2 * y[0];
    } else {
      y[i] += model == Model::infusion ? 80 : 100;
    }
  }
};

struct Jumps {
  Model model;
  ODEFUSE_HD of::Vec<D, 3> operator()(const Ivp& ivp) const {
    if (model == Model::pulse) return {ivp.p[0] - ivp.p[1], ivp.p[0] + ivp.p[1], 100};
    return model == Model::three_infusions
               ? ivp.p
               : of::Vec<D, 3>{100, model == Model::infusion ? ivp.p[1] : D(100), 100};
  }
};

using Solved = of::Solution<D, 4>;

template <class Method>
Solved solve(Model m, const Ivp& ivp) {
  return of::solve(Equations{m}, ivp, Method{}, tight, of::event(Level{m, 0}, Kick{m, 0}),
                   of::event(Level{m, 2}, Kick{m, 2}), of::action_at(DoseTime{m, 0}, Dose{m, 0}),
                   of::action_at(DoseTime{m, 1}, Dose{m, 1}), of::jumps_at(Jumps{m}),
                   of::EventOptions{.samples = 4, .log_capacity = 9}, of::save_dense(20000), backend());
}

const std::pair<const char*, Solved (*)(Model, const Ivp&)> solvers[] = {
    {"Tsit5", solve<of::Tsit5>},       {"Vern7", solve<of::Vern7>},   {"Vern9", solve<of::Vern9>},
    {"Kvaerno3", solve<of::Kvaerno3>}, {"Rodas3", solve<of::Rodas3>}, {"Kvaerno5", solve<of::Kvaerno5>},
    {"Rodas5P", solve<of::Rodas5P>}};

Ivp seeded(double t1, double p0, double p1, double p2 = 0) {
  return {0, t1, {}, {D::variable(p0, 0), D::variable(p1, 1), D::variable(p2, 2)}};
}

testing::AssertionResult has_gradient(const D& x, of::Vec<double, 3> exact) {
  for (int k = 0; k < 3; ++k) {
    if (auto result = near(x.grad[k], exact[k], 1e-8, 1e-8); !result) return result << " in seed " << k;
  }
  return testing::AssertionSuccess();
}

BACKEND_SUITE(Coincidence, ThisBackend);

TYPED_TEST(Coincidence, OfTwoEvents) {
  for (const auto& [name, run] : solvers) {
    SCOPED_TRACE(name);
    const Solved balls = run(Model::balls, {0, 0.8, {D::variable(1, 0), 0, D::variable(1, 1), 0}});
    // A drop from h bounces at s = sqrt(h / 4.9), and is then at 7.84 s (t - s) - 4.9 (t - s)^2.
    EXPECT_TRUE(has_gradient(balls.y_end()[0], {0.5875758814, 0, 0}));
    EXPECT_TRUE(has_gradient(balls.y_end()[2], {0, 0.5875758814, 0}));
    EXPECT_TRUE(has_gradient(balls.event_log()[1].t, {0, 1 / std::sqrt(19.6), 0}));
    // The right-hand side jumps at each root.
    const Solved speeding = run(Model::speeding, {0, 2, {D::variable(0.25, 0), 0, D::variable(0.25, 1), 0}});
    EXPECT_TRUE(has_gradient(speeding.y_end()[0], {3, 0, 0}));
    EXPECT_TRUE(has_gradient(speeding.y_end()[2], {0, 5, 0}));
  }
}

TYPED_TEST(Coincidence, OfDosesJumpsAndTheStart) {
  for (const auto& [name, run] : solvers) {
    SCOPED_TRACE(name);
    for (const double gap : {0.0, 4.5e-16, 1e-13, 1e-10}) {
      const Solved doses = run(Model::doses, seeded(5, 2, 2 + gap));
      EXPECT_TRUE(has_gradient(doses.y_end()[0], {50 * std::exp(-1.5), 0, 0})) << gap;
      EXPECT_TRUE(has_gradient(doses.y_end()[1], {0, 20 * std::exp(-0.6), 0})) << gap;
    }
    EXPECT_TRUE(has_gradient(run(Model::doses, seeded(3, 0, 1)).y_end()[0], {50 * std::exp(-1.5), 0, 0}));
    // The length of the span must not matter, and a stiff method can take a long one.
    const bool stiff = name[0] == 'K' || name[0] == 'R';
    EXPECT_TRUE(has_gradient(run(Model::doses, seeded(stiff ? 1e12 : 3, 0, 0)).path()(3)[0],
                             {50 * std::exp(-1.5), 0, 0}));
    // With E(k, s) = exp(-k (6 - s)),
    // y1 = 88 (E(0.05, p0) - E(1.1, p0)) / 1.05 + 400 (E(0.05, p1) - E(0.05, 0)) / p1.
    EXPECT_TRUE(
        has_gradient(run(Model::infusion, seeded(6, 0.5, 0.5)).y_end()[1], {2.9655964762, 0.3766408598, 0}));
    for (const double end : {1, 0}) {
      const Solved three = run(Model::three_infusions, seeded(2, end, end, end));
      for (int i = 0; i < 3; ++i)
        EXPECT_TRUE(has_gradient(three.y_end()[i], {i == 0 ? 1 : 0, i == 1 ? 2 : 0, i == 2 ? 3 : 0})) << end;
    }
    const Solved on_stop = run(Model::event_on_stop, seeded(3, 0, 2, 2));
    EXPECT_TRUE(has_gradient(on_stop.y_end()[0], {0, 0, 0.5 * std::exp(-0.5)}));
    EXPECT_TRUE(has_gradient(on_stop.y_end()[1], {0, 20 * std::exp(-0.2), 0}));
    // To add and to double do not commute, so each derivative is from the side that keeps their order.
    EXPECT_TRUE(has_gradient(run(Model::reset, seeded(5, 2, 2)).y_end()[0], {100 * std::exp(-1.5), 0, 0}));
  }
}

/// The start of the pulse is a small difference of large numbers, or 0.
TYPED_TEST(Coincidence, OfAJumpAndATestOfTimeThatRoundsOtherwise) {
  for (const auto& [name, run] : solvers) {
    for (std::size_t n = 0; n < heavy(27, 3); ++n) {
      const std::size_t tenths = 4 + n / 3;
      const double width = 0.1 * static_cast<double>(tenths);
      const double start = of::Vec{0.1, 1e-3, 0.0}[static_cast<int>(n % 3)];
      Ivp ivp = seeded(3, start + width, width);
      ivp.t0 = start == 0 ? -1 : 0;
      const Solved r = run(Model::pulse, ivp);
      EXPECT_TRUE(has_gradient(r.y_end()[0], {0, 2, 0})) << name << " " << n;
      EXPECT_TRUE(has_gradient(r.y_end()[1], {1, 1, 0})) << name << " " << n;
    }
  }
}

TYPED_TEST(Coincidence, DensePathsHoldDerivativesAtAFixedTime) {
  for (const auto& [name, run] : solvers) {
    SCOPED_TRACE(name);
    const Solved r = run(Model::refill, {D::variable(0, 1), 1.5, {1, 0, 0, 0}, {D::variable(1, 0), 0, 0}});
    for (const double t : {1e-4, 0.01, 0.69, 0.6932, 0.7, 1.4}) {
      const double y = (t < std::log(2.0) ? 1 : 3) * std::exp(-t);
      EXPECT_TRUE(has_gradient(r.path()(t)[0], {-t * y, y, 0})) << t;
    }
    const double dosed = 100 * std::exp(-0.5e-4);
    EXPECT_TRUE(has_gradient(run(Model::doses, seeded(3, 1, 2)).path()(1.0001)[0], {dosed / 2, 0, 0}));
  }
}

TYPED_TEST(Coincidence, SingularPointsWhoseDerivativeExists) {
  for (const auto& [name, run] : solvers) {
    SCOPED_TRACE(name);
    // The speed is sqrt(9.8 / c) tanh(t sqrt(9.8 c)).
    const Solved drag = run(Model::drag, {0, 2, {D::variable(0, 1), 0, 0, 0}, {D::variable(0.1, 0), 0, 0}});
    const double z = 2 * std::sqrt(0.98);
    EXPECT_TRUE(has_gradient(drag.y_end()[0], {0, 1 / std::cosh(z), 0}));
    EXPECT_TRUE(has_gradient(drag.y_end()[1],
                             {5 * std::sqrt(98.0) * (std::tanh(z) - z / std::pow(std::cosh(z), 2)), 0, 0}));
    // By quadrature.
    const D hill = run(Model::hill, {0, 3, {}, {D::variable(0.5, 0), 0, 0}}).y_end()[1];
    EXPECT_TRUE(near(hill.value, 0.5325740134));
    EXPECT_TRUE(has_gradient(hill, {0.1141726324, 0, 0}));
  }
}

struct Rate {
  double rate;
  ODEFUSE_HD void operator()(auto /*t*/, const auto& /*y*/, const auto& /*p*/, auto& dy) const {
    dy[0] = rate;
  }
};

struct Cutoff {
  int i;
  ODEFUSE_HD D operator()(const Ivp& ivp) const { return ivp.p[i]; }
};

// y = c0 + 10 (max(c1, c0) - c0) + 100 (t1 - max(c1, c0)), from the right.
TYPED_TEST(Coincidence, OfCutoffs) {
  const auto at = [](double rate) { return of::leg(of::Tsit5{}, of::rhs(Rate{rate})); };
  const auto solver = of::switch_at(at(1), Cutoff{0}, of::switch_at(at(10), Cutoff{1}, at(100)));
  const auto r =
      of::ensemble_solve(Rate{0}, std::vector{seeded(2, 1, 1), seeded(2, 0, 1)}, solver, backend());
  EXPECT_TRUE(has_gradient(r.y_end(0)[0], {-99, -90, 0}));
  EXPECT_TRUE(has_gradient(r.y_end(1)[0], {-9, -90, 0}));
}

}  // namespace coincidence_test
}  // namespace THIS_NAMESPACE
