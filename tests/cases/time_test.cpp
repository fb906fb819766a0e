// The ends, direction and resolution of time. Expected values are closed forms.
#include "tests/support/zoo.hpp"

BACKEND_SUITE(Time, AllBackends);

TYPED_TEST(Time, EmptySpanWritesInitialStateToEverySlotAtThatTime) {
  FOR_METHODS(m, all_methods) {
    for (const std::optional<double> first : {std::optional<double>{}, {0.1}}) {
      const auto r = solve_zoo<TypeParam>(
          m, {Equation::decay, {{1.5, 1.5, {3, 0, 0}, {2, 0}}}, {1, 1.5, 1.5}, {.first_step = first}});
      EXPECT_TRUE(r.ok());
      EXPECT_TRUE(std::isnan(r.y(0, 0)[0]));
      EXPECT_EQ(r.y(0, 1)[0], 3);
      EXPECT_EQ(r.y(0, 2)[0], 3);
      EXPECT_EQ(attempts(r.stats(0)) + r.stats(0).rhs_calls, 0);
    }
  }
}

TYPED_TEST(Time, BackwardAndForwardLanesFillTheSameSlots) {
  FOR_METHODS(m, all_methods) {
    const auto r =
        solve_zoo<TypeParam>(m, {Equation::gaussian, {{2, -1, {1, 0, 0}}, {-2, 1, {1, 0, 0}}}, {1, 0, -0.5}});
    for (int i = 0; i < 2; ++i) {
      for (int j = 0; j < 3; ++j) EXPECT_TRUE(near(r.y(i, j)[0], std::exp((4 - r.t(i, j) * r.t(i, j)) / 2)));
    }
  }
}

TYPED_TEST(Time, FixedStepsLandOnTheEnd) {
  struct Row {
    double t1, step;
    int steps;
  };
  FOR_METHODS(m, all_methods) {
    for (const Row row :
         {Row{0.7, 0.1, 7}, {0.07, 0.01, 7}, {1, 0.3, 4}, {-0.7, 0.1, 7}, {1000, 0.1, 10000}}) {
      const auto r = solve_zoo_fixed<TypeParam>(m, {Equation::clock, {{0, row.t1}}}, row.step);
      EXPECT_EQ(r.stats(0).t_end, row.t1);
      EXPECT_EQ(r.stats(0).accepted, row.steps);
      EXPECT_NEAR(r.y_end(0)[0] / std::pow(row.t1, 3), 1, 1e-13);
    }
  }
}

TYPED_TEST(Time, UnitDoesNotMatter) {
  FOR_METHODS(m, all_methods) {
    std::vector<ZooIvp<double>> ivps;
    for (const double tau : {1.0, 1e-18, 1e15, 1e-150}) ivps.push_back({0, 2 * tau, {1, 0, 0}, {1 / tau, 0}});
    const auto r =
        solve_zoo_events<TypeParam>(m, {Equation::decay, ivps}, {.acting = {ZooEvent::level, 0.5}});
    for (std::size_t i = 0; i < ivps.size(); ++i) {
      EXPECT_TRUE(near(r.y_end(i)[0], std::exp(-2.0)));
      EXPECT_LE(std::abs(r.stats(i).accepted - r.stats(0).accepted), 1);
      ASSERT_EQ(r.stats(i).events, 1);
      EXPECT_TRUE(near(r.event_log(i)[0].t * ivps[i].p[0], std::log(2.0)));
    }
  }
}

TYPED_TEST(Time, StepsMayBeFinerThanTheSpacingOfTime) {
  FOR_METHODS(m, all_methods) {
    const auto late = solve_zoo_float<TypeParam>(
        m, {Equation::decay, {{0x1p24F, 0x1p24F + 4, {1, 0, 0}, {1, 0}}}, {0x1p24 + 2}, {1e-5, 1e-7}});
    EXPECT_TRUE(late.ok());
    EXPECT_TRUE(near(late.y(0, 0)[0], std::exp(-2.0), 1e-5, 1e-7));
    EXPECT_TRUE(near(late.y_end(0)[0], std::exp(-4.0), 1e-5, 1e-7));
    const auto fast =
        solve_zoo<TypeParam>(m, {Equation::cubic_decay, {{1, 2, {1, 0, 0}, {1e20, 0}}}, {}, {1e-8, 1e-30}});
    EXPECT_TRUE(near(fast.y_end(0)[0], 1 / std::sqrt(1 + 2e20), 1e-8, 1e-30));
  }
}

TYPED_TEST(Time, FineStepsAreResolvedFarFromTheStart) {
  // The pulse is shorter than the spacing of an offset from t0.
  FOR_METHODS(m, all_methods) {
    ZooCall<> call{Equation::pulse, {{-1e6, 1e-12, {}, {0, 1}}}, {5e-13}, {1e-8, 1e-30}, {0}};
    EXPECT_TRUE(near(solve_zoo<TypeParam>(m, call).y(0, 0)[0], 5e-10, 1e-8, 0));
  }
}

TYPED_TEST(Time, NoStageLeavesTheSpan) {
  FOR_METHODS(m, all_methods) {
    for (const std::optional<double> first : {std::optional<double>{}, {5}}) {
      // In each pair, the right-hand side of the first is NaN outside the span.
      const auto r = solve_zoo<TypeParam>(m, {Equation::fenced,
                                              {{0, 1, {1, 0, 0}, {0, 1}},
                                               {0, 1, {1, 0, 0}, {-9, 9}},
                                               {0.3, 0.299, {1, 0, 0}, {0.299, 0.3}},
                                               {0.3, 0.299, {1, 0, 0}, {-9, 9}}},
                                              {0.2995, 0.99},
                                              {1e-8, 1e-10, first}});
      EXPECT_TRUE(near(r.y_end(0)[0], std::exp(-1.0)));
      EXPECT_TRUE(near(r.y_end(2)[0], std::exp(0.001)));
      for (const int i : {0, 2}) {
        EXPECT_EQ(r.stats(i).rejected, r.stats(i + 1).rejected);
        EXPECT_EQ(r.y_end(i), r.y_end(i + 1));
      }
    }
    const auto r =
        solve_zoo<TypeParam>(m, {Equation::decay, {{0, 0.05, {1, 0, 0}, {40, 0}}}, {}, {1e-8, 1e-10, 1.0}});
    EXPECT_TRUE(near(r.y_end(0)[0], std::exp(-2.0)));
  }
}

TYPED_TEST(Time, MaxStepIsKept) {
  const auto r = solve_zoo<TypeParam>(Method::tsit5, {Equation::clock, {{0, 1}}, {}, {.max_step = 0.01}});
  EXPECT_GE(r.stats(0).accepted, 100);
  EXPECT_LE(r.stats(0).accepted, 110);
}

TYPED_TEST(Time, DeclaredPulseIsSeenFromItsOwnSideOnly) {
  const double after_pulse = -1000 * std::expm1(-0.001);
  const double at_end = after_pulse * std::exp(-2.999);
  FOR_METHODS(m, all_methods) {
    ZooCall<> call{Equation::pulse, {{0, 8, {}, {5, 5.001}}}, {5, 5.001, 8}};
    call.jumps = {8, 0, 5, 5, 5.001};
    const auto r = solve_zoo<TypeParam>(m, call);
    EXPECT_EQ(r.y(0, 0)[0], 0);
    EXPECT_TRUE(near(r.y(0, 1)[0], after_pulse));
    EXPECT_TRUE(near(r.y(0, 2)[0], at_end));
    EXPECT_LE(r.stats(0).rejected, 3);

    ZooCall<> rounded = call;
    rounded.jumps = {5 - 2e-15, 5.001 + 2e-15};
    EXPECT_LE(solve_zoo<TypeParam>(m, rounded).stats(0).rejected, 3);

    call.ivps = {{5.001, 5, {after_pulse, 0, 0}, {5, 5.001}}, {8, 0, {at_end, 0, 0}, {5, 5.001}}};
    const auto back = solve_zoo<TypeParam>(m, call);
    EXPECT_NEAR(back.y(0, 0)[0], 0, 1e-6);
    EXPECT_NEAR(back.y(1, 0)[0], 0, 1e-6);
    EXPECT_LE(back.stats(0).rejected + back.stats(1).rejected, 6);
  }
}
