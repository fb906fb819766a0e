// Bad values, bad options, and what the summary says of them.
#include "tests/support/zoo.hpp"

namespace failure_test {

BACKEND_SUITE(Failure, AllBackends);

TYPED_TEST(Failure, BadInputEndsAtOnce) {
  FOR_METHODS(m, all_methods) {
    const auto r = solve_zoo<TypeParam>(m, {Equation::decay,
                                            {{0, 1, {NAN, 0, 0}, {1, 0}},
                                             {0, 1, {1, 0, INFINITY}, {1, 0}},
                                             {NAN, 1, {1, 0, 0}, {1, 0}},
                                             {0, NAN, {1, 0, 0}, {1, 0}},
                                             {0, INFINITY, {1, 0, 0}, {1, 0}},
                                             {0, 1, {1, 0, 0}, {NAN, 0}}},
                                            {0.5}});
    for (int i = 0; i < 6; ++i) {
      EXPECT_EQ(r.status(i), i < 5 ? of::Status::invalid_input : of::Status::non_finite) << i;
      EXPECT_EQ(attempts(r.stats(i)), 0);
      EXPECT_TRUE(std::isnan(r.y(i, 0)[1]));
    }
    EXPECT_EQ(r.stats(5).t_end, 0);
  }
}

TYPED_TEST(Failure, BadOptionsThrowAndNameTheValue) {
  const auto with = [](const of::Adaptive& steps) {
    return refusal([&] { return solve_zoo<TypeParam>(Method::tsit5, {Equation::decay, {}, {}, steps}); });
  };
  EXPECT_TRUE(mentions(with({.rtol = NAN}), "rtol = nan"));
  EXPECT_TRUE(mentions(with({.rtol = -1e-3}), "rtol = -0.001"));
  EXPECT_TRUE(mentions(with({.rtol = 1e-17}), "finer than double can resolve"));
  EXPECT_TRUE(mentions(with({.atol = NAN}), "atol = nan"));
  EXPECT_TRUE(mentions(with({.atol = {1, -1, 1}}), "atol = -1"));
  EXPECT_TRUE(mentions(with({.atol = {1e-9, 1e-9}}), "atol lists 2 values and the system has 3 states"));
  EXPECT_TRUE(mentions(with({.first_step = NAN}), "first_step = nan"));
  EXPECT_TRUE(mentions(with({.first_step = -1}), "magnitude"));
  EXPECT_TRUE(mentions(with({.max_steps = 0}), "max_steps = 0"));
  EXPECT_TRUE(mentions(with({.max_step = 0}), "max_step = 0"));
  EXPECT_TRUE(mentions(with({.pid = {.i = 0}}), "i > 0"));
  EXPECT_TRUE(
      mentions(refusal([] { return solve_zoo_fixed<TypeParam>(Method::tsit5, {Equation::decay, {}}, 0); }),
               "step = 0"));
  EXPECT_EQ(refusal([] {
              return solve_zoo_float<TypeParam>(
                  Method::kvaerno5, {Equation::prothero, {{0, 1, {1, 0, 0}, {1000, 0}}}, {}, {1e-10, 1e-10}});
            }),
            "odefuse: rtol = 1e-10 is finer than float can resolve; use rtol >= 2.4e-07, or double");
}

TYPED_TEST(Failure, FinestFloatToleranceCanBeMet) {
  FOR_METHODS(m, all_methods) {
    const auto r = solve_zoo_float<TypeParam>(
        m, {Equation::prothero, {{0, 1, {1, 0, 0}, {1000, 0}}}, {0.5}, {2.4e-7, 1e-10}});
    EXPECT_TRUE(r.ok()) << r.summary();
    EXPECT_TRUE(near(r.y(0, 0)[0], std::cos(0.5), 2.4e-7));
  }
}

TYPED_TEST(Failure, EmptyEnsembleIsOk) {
  const auto r = solve_zoo<TypeParam>(Method::kvaerno5, {Equation::decay, {}, {1}});
  EXPECT_EQ(r.size(), 0);
  EXPECT_TRUE(r.ok());
  EXPECT_THROW((void)r.y(0, 0), std::out_of_range);
}

TYPED_TEST(Failure, TrialStepOutsideTheDomainIsRejected) {
  FOR_METHODS(m, all_methods) {
    const auto r = solve_zoo<TypeParam>(m, {Equation::drain, {{0, 1.9, {1, 0, 0}}}, {}, {1e-8, 1e-10, 1.9}});
    EXPECT_TRUE(near(r.y_end(0)[0], 0.0025));
  }
}

TYPED_TEST(Failure, RightHandSideThatTurnsNanEndsThere) {
  FOR_METHODS(m, all_methods) {
    const auto r = solve_zoo<TypeParam>(
        m, {Equation::fenced,
            {{0, 1, {1, 0, 0}, {0, 0.5}}, {0, 1, {1, 0, 0}, {0, 0}}, {0, 1, {1, 0, 0}, {0, 9}}}});
    for (int i = 0; i < 2; ++i) {
      EXPECT_EQ(r.status(i), of::Status::non_finite);
      EXPECT_NEAR(r.stats(i).t_end, i == 0 ? 0.5 : 0, 1e-6);
      // Closing in on a wall in mid-span takes about two attempts for each bit of its position.
      EXPECT_LE(attempts(r.stats(i)), i == 0 ? 3 * 53 + attempts(r.stats(2)) : 100);
    }
    EXPECT_EQ(
        solve_zoo_fixed<TypeParam>(m, {Equation::fenced, {{0, 1, {1, 0, 0}, {0, 0.55}}}}, 0.1).status(0),
        of::Status::non_finite);
  }
}

// A GPU takes such steps in runs, and tests only the end of each.
TYPED_TEST(Failure, ManyFixedStepsEndBeforeTheFirstThatIsNotFinite) {
  constexpr double h = 1.0 / 1024;
  const auto r =
      solve_zoo_fixed<TypeParam>(Method::tsit5, {Equation::fenced, {{0, 1, {1, 0, 0}, {0, 150.5 * h}}}}, h);
  EXPECT_EQ(r.status(0), of::Status::non_finite);
  EXPECT_EQ(r.stats(0).accepted, 150);
  EXPECT_EQ(r.stats(0).t_end, 150 * h);
  EXPECT_NEAR(r.y_end(0)[0], std::exp(-150 * h), 1e-14);
}

TYPED_TEST(Failure, ZeroErrorAndZeroScale) {
  FOR_METHODS(m, all_methods) {
    const auto r = solve_zoo<TypeParam>(
        m, {Equation::scaleless, {{0, 30, {0, 0, 1}, {1, 0}}, {0, 30, {}, {0, 0}}}, {}, {1e-8, 0}});
    EXPECT_TRUE(r.ok());
    EXPECT_EQ(r.y_end(0)[0], 0);
    EXPECT_NEAR(r.y_end(0)[1], 30, 1e-9);
    EXPECT_NEAR(r.y_end(0)[2] / std::exp(-30.0), 1, 1e-5);
    EXPECT_NEAR(r.y_end(1)[1], 30, 1e-9);
    EXPECT_LT(attempts(r.stats(1)), 100);
  }
}

TYPED_TEST(Failure, EachComponentHasItsOwnAtol) {
  ZooCall<> call{Equation::scaleless, {{0, 30, {0, 0, 1}, {1, 0}}}, {}, {1e-8, {1.0, 1.0, 1e-30}}};
  const auto strict = solve_zoo<TypeParam>(Method::tsit5, call);
  call.steps.atol = {1e-30, 1e-30, 1e-3};
  EXPECT_NEAR(strict.y_end(0)[2] / std::exp(-30.0), 1, 1e-5);
  EXPECT_LT(5 * solve_zoo<TypeParam>(Method::tsit5, call).stats(0).accepted, strict.stats(0).accepted);
}

TYPED_TEST(Failure, BadLaneStaysAlone) {
  const auto lane = [](double a) { return ZooIvp<double>{0, 2, {1, 0, 0}, {a, 0}}; };
  FOR_METHODS(m, all_methods) {
    ZooCall<> call{Equation::blow_up, {lane(-1), lane(0.25), lane(1), lane(NAN), lane(0.4)}, {0.5, 2}};
    const auto r = solve_zoo<TypeParam>(m, call);
    const auto good =
        solve_zoo<TypeParam>(m, {Equation::blow_up, {lane(-1), lane(0.25), lane(0.4)}, {0.5, 2}});
    for (int g = 0; g < 3; ++g) {
      const int i = g == 2 ? 4 : g;
      EXPECT_TRUE(near(r.y(i, 1)[0], 1 / (1 - 2 * call.ivps[i].p[0])));
      EXPECT_TRUE(same_bits(&r.y(i, 0), &good.y(g, 0), 2));
    }
    EXPECT_TRUE(r.status(2) == of::Status::step_too_small || r.status(2) == of::Status::non_finite)
        << r.summary();
    EXPECT_NEAR(r.stats(2).t_end, 1, 1e-5);
    EXPECT_TRUE(near(r.y(2, 0)[0], 2));
    EXPECT_TRUE(std::isnan(r.y(2, 1)[0]));
    EXPECT_TRUE(
        mentions(r.summary(), "2 of 5 trajectories failed: 3 success, 1 non_finite, 1 step_too_small"));
    EXPECT_TRUE(mentions(
        r.summary(), std::string("#3: non_finite at t = 0 in ") + name_of(m) + "; look for a NaN parameter"));

    call.steps = {1e-8, 1e-10, 1e-6, 3};
    const auto brief = solve_zoo<TypeParam>(m, call);
    for (const int i : {0, 1, 2, 4}) {
      EXPECT_EQ(brief.status(i), of::Status::max_steps);
      EXPECT_EQ(attempts(brief.stats(i)), 3);
      EXPECT_TRUE(near(brief.y_end(i)[0], 1 / (1 - call.ivps[i].p[0] * brief.stats(i).t_end)));
    }
  }
}

TYPED_TEST(Failure, PoleIsNotSteppedOverAtLooseTolerances) {
  FOR_METHODS(m, all_methods) {
    for (const double rtol : {1e-2, 1e-3, 1e-4, 1e-6}) {
      EXPECT_FALSE(
          solve_zoo<TypeParam>(m, {Equation::blow_up, {{0, 2, {1, 0, 0}, {1, 0}}}, {}, {rtol, rtol}}).ok())
          << rtol;
    }
  }
}

TYPED_TEST(Failure, FixedImplicitStepWithoutASolutionSaysSo) {
  const auto r =
      solve_zoo_fixed<TypeParam>(Method::kvaerno5, {Equation::blow_up, {{0, 20, {1, 0, 0}, {1, 0}}}}, 5);
  EXPECT_EQ(r.status(0), of::Status::no_convergence);
  EXPECT_EQ(r.y_end(0)[0], 1);
}

TYPED_TEST(Failure, SummaryTellsOfAnExplicitLegHeldBackByStability) {
  FOR_METHODS(m, explicit_methods) {
    const auto stiff =
        solve_zoo<TypeParam>(m, {Equation::prothero, {{0, 1, {1, 0, 0}, {1e4, 0}}}, {}, {1e-4, 1e-6}});
    EXPECT_TRUE(mentions(stiff.summary(), std::string(name_of(m)) + " was held back by stability"));
    const auto smooth =
        solve_zoo<TypeParam>(m, {Equation::van_der_pol, {{0, 1000, {2, 0, 0}, {0.5, 0}}}, {}, {1e-4, 1e-6}});
    EXPECT_EQ(smooth.summary(), "All 1 trajectories are ok: 1 success.\n");
  }
  // The system is stiff throughout, and the switch comes at once.
  const auto early = solve_zoo_switched<TypeParam>(
      Method::kvaerno5, {Equation::prothero, {{1e4 - 1, 1e4 + 1, {}, {1e4, 0}}}, {}, {1e-4, 1e-6}});
  EXPECT_TRUE(mentions(early.summary(), "move the cutoff later"));
}

}  // namespace failure_test
