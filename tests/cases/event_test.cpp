// Events and timed actions. Expected values are closed forms.
#include <numbers>

#include "tests/support/zoo.hpp"

BACKEND_SUITE(Events, AllBackends);

TYPED_TEST(Events, TwoCrossingsInOneStepAreBothFound) {
  const ZooCall<> call{Equation::scaleless, {{0, 10}}, {4, 4.25}, {1e-8, 1e-10, 10.0}};
  FOR_METHODS(m, all_methods) {
    const auto both = solve_zoo_events<TypeParam>(m, call, {.acting = {ZooEvent::two_roots}});
    ASSERT_EQ(both.stats(0).events, 2);
    EXPECT_NEAR(both.event_log(0)[0].t, 4, 1e-12);
    EXPECT_NEAR(both.event_log(0)[1].y[1], 4.5, 1e-12);

    const auto stopped = solve_zoo_events<TypeParam>(m, call, {.stopping = {ZooEvent::two_roots}});
    EXPECT_EQ(stopped.status(0), of::Status::stopped);
    EXPECT_TRUE(stopped.ok());
    EXPECT_NEAR(stopped.stats(0).t_end, 4, 1e-12);
    EXPECT_EQ(stopped.event_log(0)[0].event, 1);
    EXPECT_TRUE(std::isnan(stopped.y(0, 1)[1]));

    const auto rising =
        solve_zoo_events<TypeParam>(m, call, {.stopping = {ZooEvent::two_roots, 0, of::Crossing::rising}});
    EXPECT_NEAR(rising.stats(0).t_end, 4.5, 1e-12);
  }
}

TYPED_TEST(Events, MoreSamplesFindCloserCrossings) {
  const ZooCall<> call{Equation::scaleless, {{0, 100}}, {}, {1e-8, 1e-10, 100.0}};
  const auto events = [&](int samples) {
    return solve_zoo_events<TypeParam>(Method::tsit5, call,
                                       {.acting = {ZooEvent::two_roots}, .limits = {.samples = samples}})
        .stats(0)
        .events;
  };
  EXPECT_EQ(events(32), 0);
  EXPECT_EQ(events(256), 2);
}

TYPED_TEST(Events, CrossingWithinARoundingOfTheEndFiresOnceAtMost) {
  ZooCall<> call{Equation::speeding, {}};
  for (int n = 1; n <= 100; ++n) {
    double t1 = 0.01 * n;
    for (int roundings = 0; roundings < 4; ++roundings, t1 = std::nextafter(t1, 2.0))
      call.ivps.push_back({0, t1, {1 - 0.03 * n, 0, 0}, {-10, 0}});
  }
  for (const Method m : {Method::tsit5, Method::vern7}) {
    const auto r = solve_zoo_events<TypeParam>(m, call, {.acting = {ZooEvent::level, 1}});
    ASSERT_TRUE(r.ok()) << r.summary();
    for (std::size_t i = 0; i < r.size(); ++i) EXPECT_LE(r.stats(i).events, 1);
  }
}

TYPED_TEST(Events, CrossingFiresOnceThoughTheStepsThereHardlyMoveTheState) {
  ZooCall<> call{Equation::speeding, {}, {}, {1e-14, 1e-14}};
  for (int n = 0; n < 20; ++n) call.ivps.push_back({0, 3, {1e5 - 1 - n / 21.0, 0, 0}, {1e5, 0}});
  FOR_METHODS(m, all_methods) {
    const auto r = solve_zoo_events<TypeParam>(m, call, {.acting = {ZooEvent::level, 1e5}});
    for (std::size_t i = 0; i < r.size(); ++i) EXPECT_EQ(r.stats(i).events, 1) << i;
  }
}

TYPED_TEST(Events, BouncesFireOnceEach) {
  FOR_METHODS(m, all_methods) {
    for (const of::Crossing crossing : {of::Crossing::falling, of::Crossing::any}) {
      for (const double floor : {0.0, 1.0}) {
        const auto r = solve_zoo_events<TypeParam>(m, {Equation::ball, {{0, 2.9, {5 + floor, 0, 0}}}, {1.5}},
                                                   {.acting = {ZooEvent::level, floor, crossing, 0.5}});
        ASSERT_EQ(r.stats(0).events, 5);
        for (int e = 0; e < 5; ++e) EXPECT_TRUE(near(r.event_log(0)[e].t, 3 - 2 * std::pow(0.5, e)));
        EXPECT_TRUE(near(r.y(0, 0)[0], 1.25 + floor));
        EXPECT_TRUE(near(r.path(0)(2.25)[0], 0.3125 + floor));
        EXPECT_TRUE(near(r.y_end(0)[0], 0.0046875 + floor));
        EXPECT_TRUE(near(r.y_end(0)[1], 0.0625));
      }
    }
  }
}

TYPED_TEST(Events, BouncesThatPileUpNeverPassTheFloor) {
  FOR_METHODS(m, all_methods) {
    for (const double floor : {0.0, 1.0}) {
      for (const double restitution : {0.5, 0.0}) {
        const auto r = solve_zoo_events<TypeParam>(
            m, {Equation::ball, {{0, 4, {5 + floor, 0, 0}}}},
            {.acting = {ZooEvent::level, floor, of::Crossing::falling, restitution},
             .limits = {.max_events = 100}});
        EXPECT_EQ(r.status(0), of::Status::too_many_events) << floor << " " << restitution;
        EXPECT_NEAR(r.stats(0).t_end, 1 + 4 * restitution, floor == 0 ? 1e-6 : 1e-4);
        EXPECT_GE(r.y_end(0)[0], floor - 1e-8);
      }
    }
  }
}

TYPED_TEST(Events, RootAtTheStartDoesNotFire) {
  FOR_METHODS(m, all_methods) {
    const auto r = solve_zoo_events<TypeParam>(
        m, {Equation::ball, {{0, 3, {0, 10, 0}}, {0, -3, {0, -10, 0}}}}, {.stopping = {ZooEvent::level, 0}});
    EXPECT_TRUE(near(r.stats(0).t_end, 2));
    EXPECT_TRUE(near(r.stats(1).t_end, -2));
  }
}

TYPED_TEST(Events, ReturnToTheStartingRootIsFoundHoweverSoon) {
  const auto r = solve_zoo_events<TypeParam>(Method::tsit5,
                                             {Equation::ball, {{0, 9, {0, 0.01, 0}}}, {}, {1e-8, 1e-10, 1.0}},
                                             {.stopping = {ZooEvent::level, 0}});
  EXPECT_TRUE(near(r.stats(0).t_end, 0.002));
}

TYPED_TEST(Events, RootOnAHardStopOrTheEndFiresOnce) {
  FOR_METHODS(m, all_methods) {
    ZooCall<> call{Equation::cosine, {{0, 1}, {0, 0.5}, {1, 0}}, {0.5}};
    call.jumps = {0.5};
    const auto r = solve_zoo_events<TypeParam>(m, call, {.acting = {ZooEvent::moment, 0.5}});
    for (int i = 0; i < 3; ++i) {
      EXPECT_EQ(r.status(i), of::Status::success);
      EXPECT_EQ(r.stats(i).events, 1);
      EXPECT_EQ(r.saved(i), 1);
    }
  }
}

TYPED_TEST(Events, ConditionThatJumpsFiresAtEachJump) {
  FOR_METHODS(m, all_methods) {
    const auto r =
        solve_zoo_events<TypeParam>(m, {Equation::cosine, {{0, 7}}}, {.acting = {ZooEvent::step_down, 0.5}});
    ASSERT_EQ(r.stats(0).events, 3);
    EXPECT_NEAR(r.event_log(0)[1].t, 5 * std::numbers::pi / 6, 1e-12);
  }
}

TYPED_TEST(Events, NanConditionIsAFailureAndNoEvent) {
  FOR_METHODS(m, all_methods) {
    const auto r = solve_zoo_events<TypeParam>(m, {Equation::decay, {{0, 1, {1, 0, 0}, {1, 0}}}},
                                               {.stopping = {ZooEvent::nan_after, 0.5}});
    EXPECT_EQ(r.status(0), of::Status::non_finite);
    EXPECT_EQ(r.stats(0).events, 0);
    EXPECT_LE(r.stats(0).t_end, 0.5);
  }
}

TYPED_TEST(Events, EndlessSpanEndsAtItsEvent) {
  FOR_METHODS(m, all_methods) {
    const auto r = solve_zoo_events<TypeParam>(
        m, {Equation::decay, {{0, INFINITY, {1, 0, 0}, {1e-9, 0}}, {0, INFINITY, {1, 0, 0}, {0, 0}}}},
        {.stopping = {ZooEvent::level, 0.5}});
    EXPECT_EQ(r.status(0), of::Status::stopped);
    EXPECT_TRUE(near(r.stats(0).t_end, 1e9 * std::log(2.0)));
    EXPECT_EQ(r.status(1), of::Status::non_finite);
  }
}

TYPED_TEST(Events, FullLogAndEventCapEachHaveAStatus) {
  const auto with = [](of::EventOptions limits) {
    return solve_zoo_events<TypeParam>(Method::tsit5, {Equation::cosine, {{0, 20}}},
                                       {.acting = {ZooEvent::level, 0.5}, .limits = limits});
  };
  const auto full = with({.log_capacity = 3});
  EXPECT_EQ(full.status(0), of::Status::log_full);
  EXPECT_EQ(full.event_log(0).size(), 3);
  EXPECT_EQ(with({.max_events = 6}).status(0), of::Status::too_many_events);
  EXPECT_EQ(with({.max_events = 7}).status(0), of::Status::success);
}

TYPED_TEST(Events, TimedActionsFireFromTheStartUpToTheEnd) {
  FOR_METHODS(m, all_methods) {
    const auto r = solve_zoo_events<TypeParam>(m, {Equation::decay, {{0, 2, {}, {1, 0}}}, {0, 1, 2}},
                                               {.kicks = {2, 1, 0, 1, 5}});
    EXPECT_EQ(r.y(0, 0)[0], 0);
    EXPECT_TRUE(near(r.y(0, 1)[0], std::exp(-1.0)));
    EXPECT_TRUE(near(r.y_end(0)[0], std::exp(-2.0) + 2 * std::exp(-1.0)));
  }
}
