// Ordinary models on which a stiff method can go wrong without a large error estimate.
#include "tests/support/this_backend.hpp"

inline namespace THIS_NAMESPACE {
namespace stiff_trap_test {

using Ivp = of::Ivp<double, 4, 2>;

enum class Model : std::uint8_t {
  titration,
  binding,
  absent,
  fading,
  e5,
  friction,
  slipping,
  thermostat,
  slowing,
  ignition
};

struct Equations {
  Model model;

  template <class Time, class Y, class P, class Out>
  ODEFUSE_DETAIL_NOINLINE void operator()(const Time& t, const Y& y, const P& p, Out& dy) const {
    const auto k = p[0];
    switch (model) {
      case Model::titration:  // two of them, the second with the rate p1
        dy = {-k * y[0] * y[1], 1 - k * y[0] * y[1], -p[1] * y[2] * y[3], 1 - p[1] * y[2] * y[3]};
        break;
      case Model::binding: {
        const auto q = k * y[1] * y[2] - 0.1 * y[3];
        dy = {-y[0], y[0] - 0.1 * y[1] - q, 0.2 * (10 - y[2]) - q, q - 0.05 * y[3]};
        break;
      }
      case Model::absent:  // a logistic species, and an epidemic of two stages, which both drive y1
        dy = {y[0] * (1 - y[0]), k * (y[0] + y[2] + y[3] + of::cos(t) - y[1]), 9 * y[3] - y[2], y[2] - y[3]};
        break;
      case Model::fading:
        dy[0] = -5e5 * (1 - of::tanh((t - k) / p[1])) * (y[0] - of::sin(t)) + of::cos(t);
        break;
      case Model::e5:
        dy[0] = -7.89e-10 * y[0] - 1.1e7 * y[0] * y[2];
        dy[1] = 7.89e-10 * y[0] - 1.13e9 * y[1] * y[2];
        dy[3] = 1.1e7 * y[0] * y[2] - 1130 * y[3];
        dy[2] = dy[1] - dy[3];
        break;
      case Model::friction:
        dy = {y[1], -y[0] - k * of::copysign(1, y[1]), 0, 0};
        break;
      case Model::slipping:
        dy[0] = t - 0.01 * of::copysign(1, y[0]);
        break;
      case Model::thermostat: {  // It is switched off when t, or a clock that runs at the rate p1, reaches k.
        const auto on = of::max(of::select(p[1] > 0, y[1], t) - k, y[0] - 20) < 0;
        dy = {of::select(on, 1.0, -1.0), p[1], 0, 0};
        break;
      }
      case Model::ignition:
        dy[0] = k * y[0] * (1 - y[0]);
        break;
      case Model::slowing:
        dy = {0.2 * (y[1] - y[0]), 10 * y[0] - (60 - y[2] / 8) * y[1] + y[2] / 8, 1, 0};
        break;
    }
  }
};

using Solved = of::Result<double, 4>;
using Solve = Solved (*)(Model, const std::vector<Ivp>&, const of::Adaptive&);

template <auto Solver>
Solved solve(Model model, const std::vector<Ivp>& ivps, const of::Adaptive& steps) {
  return of::ensemble_solve(Equations{model}, ivps, Solver, steps, backend());
}

Solved solve_automatic(Model model, const std::vector<Ivp>& ivps, const of::Adaptive& steps) {
  return of::ensemble_solve(Equations{model}, ivps, of::auto_switch(of::Tsit5{}, of::Rodas5P{}), steps,
                            backend());
}

const std::pair<const char*, Solve> solvers[] = {{"Kvaerno3", solve<of::Kvaerno3{}>},
                                                 {"Kvaerno5", solve<of::Kvaerno5{}>},
                                                 {"Rodas3", solve<of::Rodas3{}>},
                                                 {"Rodas5P", solve<of::Rodas5P{}>},
                                                 {"auto_switch", solve_automatic}};

/// `make(s)` for evenly spaced s from 0 to 1.
std::vector<Ivp> sweep(auto make) {
  std::vector<Ivp> ivps(simulated() ? 8 : heavy(100, 20));
  for (std::size_t i = 0; i < ivps.size(); ++i)
    ivps[i] = make(static_cast<double>(i) / static_cast<double>(ivps.size() - 1));
  return ivps;
}

BACKEND_SUITE(StiffTrap, ThisBackend);

TYPED_TEST(StiffTrap, NoStepPassesThroughAChangeOfStability) {
  for (const auto& [name, run] : solvers) {
    for (const of::Adaptive& steps : {of::Adaptive{1e-3, 1e-6}, of::Adaptive{}}) {
      for (const double second : {0, 1}) {
        // B - A = t - 5, and neither can be negative.
        const Solved r =
            run(Model::titration, sweep([&](double s) {
                  return Ivp{0, 10, {5, 0, 5, 0}, {1e3 * std::pow(1e6, s), second * 1e3 * std::pow(1e6, s)}};
                }),
                steps);
        for (std::size_t i = 0; i < r.size(); ++i)
          EXPECT_TRUE(near(r.y(i, 0)[1], 5, steps.rtol / 100)) << name << " " << i;
      }
    }
    // By LSODA at 1e-12, with which Radau and BDF agree.
    const auto end = run(Model::binding, {{0, 24, {100, 0, 10, 0}, {1e6, 0}}}, {}).y(0, 0);
    EXPECT_TRUE(near(end[1], 2.95064e-7, 1e-6, 1e-9) && near(end[2], 6.97956304, 1e-6) &&
                near(end[3], 20.5941725, 1e-6))
        << name;
  }
}

/// The seed is far above atol. The first step is long if it is given, or if an inert y1 sets the scale of the
/// state.
TYPED_TEST(StiffTrap, ALongFirstStepDoesNotDampAModeThatGrows) {
  for (const auto& [name, run] : solvers) {
    for (const of::Adaptive& steps : {of::Adaptive{}, of::Adaptive{.first_step = 1}}) {
      const Solved r =
          run(Model::ignition, {{0, 1, {1e-6, 0, 0, 0}, {1e5, 0}}, {0, 1, {1e-7, 1, 0, 0}, {1e9, 0}}}, steps);
      for (int i = 0; i < 2; ++i) EXPECT_TRUE(near(r.y(i, 0)[0], 1, 1e-6)) << name << " " << i;
    }
  }
}

TYPED_TEST(StiffTrap, AbsentSpeciesStayAbsent) {
  for (const auto& [name, run] : solvers) {
    const Solved r = run(Model::absent, {{0, 30, {}, {1e3, 0}}, {0, 30, {}, {1e4, 0}}, {0, 30, {}, {1e9, 0}}},
                         {1e-4, 1e-7});
    for (int i = 0; i < 3; ++i) {
      EXPECT_EQ(r.y(i, 0), (of::Vec<double, 4>{0, r.y(i, 0)[1], 0, 0})) << name;
      EXPECT_NEAR(r.y(i, 0)[1], std::cos(30.0), 2e-3) << name;
    }
  }
}

TYPED_TEST(StiffTrap, StiffnessFadesUnderAMovingSolution) {
  for (const auto& [name, run] : solvers) {
    for (const double width : {0.001, 0.01, 0.1}) {
      const Solved r =
          run(Model::fading, sweep([&](double s) { return Ivp{0, 8, {}, {1 + 4.95 * s, width}}; }), {});
      for (std::size_t i = 0; i < r.size(); ++i)
        EXPECT_TRUE(near(r.y(i, 0)[0], std::sin(8.0), 1e-6)) << name << " " << i;
    }
  }
}

// E5 of the Test Set for IVP Solvers, with its published values.
TYPED_TEST(StiffTrap, InvariantOutlastsTheDecayOfItsStates) {
  for (const auto& [name, run] : solvers) {
    const auto end = run(Model::e5, {{0, 1e13, {1.76e-3, 0, 0, 0}}}, {.atol = 1.1e-24}).y(0, 0);
    EXPECT_TRUE(near(end[1], 8.868e-23, 0, 1.1e-24) && near(end[2], 8.855e-23, 0, 1.1e-24))
        << name << " " << end[1] << " " << end[2];
  }
}

TYPED_TEST(StiffTrap, ChatteringEndsPromptlyAndIsNamed) {
  for (const auto& [name, run] : solvers) {
    // The amplitude falls by 0.6 each half period, and the mass sticks at the second turn.
    const Solved r = run(Model::friction, {{0, 20, {1.25, 0, 0, 0}, {0.3, 0}}}, {});
    EXPECT_EQ(r.status(0), of::Status::chattering) << name;
    EXPECT_NEAR(r.stats(0).t_end, 2 * std::numbers::pi, 1e-2) << name;
    EXPECT_LT(attempts(r.stats(0)), of::Adaptive{}.max_steps / 20) << name;
    EXPECT_TRUE(mentions(r.summary(), "dry friction"));
  }
}

TYPED_TEST(StiffTrap, ChatteringThatWillSoonEndGoesOn) {
  // It sticks until t = 0.01.
  EXPECT_TRUE(near(solve_automatic(Model::slipping, {{0, 10}}, {}).y(0, 0)[0], 9.99 * 9.99 / 2, 1e-6));
}

TYPED_TEST(StiffTrap, ChatteringThatEndsAbruptlyGoesOnUntilTheStepsRunOut) {
  const std::vector<Ivp> ivps = {{0, 1e5, {19, 0, 0, 0}, {10, 0}}, {0, 1e5, {19, 0, 0, 0}, {10, 1}}};
  const Solved enough = solve_automatic(Model::thermostat, ivps, {});
  const Solved too_few = solve_automatic(Model::thermostat, ivps, {.rtol = 1e-8, .max_steps = 13000});
  for (int i = 0; i < 2; ++i) {
    EXPECT_TRUE(near(enough.y(i, 0)[0], 20 - (1e5 - 10), 1e-6)) << enough.summary();
    EXPECT_EQ(too_few.status(i), of::Status::chattering);
  }
}

// D1 of DETEST, with its published value.
TYPED_TEST(StiffTrap, AutoSwitchSeesStiffnessAtTightTolerances) {
  const std::vector<Ivp> ivps = {{0, 400}};
  const Solved r = solve_automatic(Model::slowing, ivps, {1e-9, 1e-12});
  EXPECT_TRUE(near(r.y(0, 0)[0], 22.24222010616901, 1e-9));
  EXPECT_LT(r.stats(0).accepted,
            2 * solve<of::Rodas5P{}>(Model::slowing, ivps, {1e-9, 1e-12}).stats(0).accepted);
}

}  // namespace stiff_trap_test
}  // namespace THIS_NAMESPACE
