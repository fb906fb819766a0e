// Solves that use the recorded graph: shared data, work that is done once, and identical bits.
#include <thread>

#include "odefuse/odefuse.hpp"
#include "tests/support/backends.hpp"

namespace recorded_test {

constexpr int states = 9;
using Ivp = of::Ivp<double, states, 1>;

/// Each state follows cos t at a rate that takes many operations on p alone, times a shared factor. The first
/// may also feed the last.
struct Relaxing {
  const double* factor;
  int* pack_calls = nullptr;
  bool threaded = false;
  int* recordings = nullptr;  ///< if given, the function has too many branches to be recorded

  template <class X>
  void operator()(const auto& t, const auto& y, const auto& p, of::Vec<X, states>& dy) const {
    static const X one = 1;
    if (pack_calls != nullptr && std::is_same_v<X, of::detail::Pack<double, 1>>) ++*pack_calls;
    if (recordings != nullptr) {
      *recordings += std::is_same_v<X, of::detail::Recorded<double>> ? 1 : 0;
      for (int n = 0; n < 11; ++n) {
        if (y[0] > 10 * (n + 1)) return;
      }
    }
    const auto fill = [&] {
      for (int i = 0; i < states; ++i) {
        const auto rate = of::exp(of::log(p[0] + i)) * of::pow(of::exp(p[0] / (i + 9)), 0.0) * one;
        dy[i] = *factor * rate * (of::cos(t) - y[i]) - of::sin(t);
      }
    };
    if (threaded) {
      std::thread(fill).join();
    } else {
      fill();
    }
    if (*factor > 1e4) dy[states - 1] += *factor * (y[0] - of::cos(t));
    if (*factor < 0 && t > 0.5) throw std::domain_error("too late");
  }
};

std::vector<Ivp> sweep(int count) {
  std::vector<Ivp> ivps(count);
  for (int n = 0; n < count; ++n) ivps[n] = {0, 1 + n % 5 / 4.0, {2, 2, 2, 2, 2, 2, 2, 2, 2}, {1.0 + n}};
  return ivps;
}

void expect_relaxed(const of::Vec<double, states>& y, const Ivp& ivp, double factor) {
  for (int i = 0; i < states; ++i)
    EXPECT_TRUE(near(y[i], std::cos(ivp.t1) + std::exp(-factor * (ivp.p[0] + i) * ivp.t1), 1e-7, 1e-7))
        << factor;
}

TEST(Recorded, WorkOnParametersIsDoneOnceAndBitsDoNotDependOnNeighbours) {
  const double factor = 0.5;
  int calls = 0;
  const auto ivps = sweep(37);
  const auto solve = [&](const std::vector<Ivp>& some, int threads) {
    return of::ensemble_solve(Relaxing{&factor, &calls}, some, of::Rodas5P{}, of::Cpu{threads});
  };
  const auto all = solve(ivps, 2);
  EXPECT_EQ(calls, 0) << "the list for f serves in place of the functor";
  for (std::size_t n = 0; n < ivps.size(); n += 4) {
    expect_relaxed(all.y_end(n), ivps[n], factor);
    EXPECT_EQ(solve({ivps[n]}, 1).y_end(0), all.y_end(n));
  }
}

TEST(Recorded, EveryCallTakesInWhatAPointerNowReads) {
  double factor = 1;
  const auto ivps = sweep(3);
  const auto prepared = of::prepare<Ivp>(Relaxing{&factor}, of::Rodas5P{}, of::Cpu{1});
  const auto early = prepared.inline_solver();
  std::vector<double> workspace(early.workspace_bytes() / sizeof(double));
  // The third changes the pattern too.
  for (const double value : {1.0, 300.0, 1e6, 0.25}) {
    factor = value;
    const auto r = prepared.solve(ivps);
    expect_relaxed(r.y_end(2), ivps[2], factor);
    EXPECT_LT(attempts(r.stats(2)), 300);
    EXPECT_EQ(of::ensemble_solve(Relaxing{&factor}, ivps, of::Rodas5P{}, of::Cpu{1}).y_end(2), r.y_end(2));

    factor = 2 * value;
    std::vector y = {ivps[0].y0};
    std::vector<double> step(1);
    std::vector<of::Status> status(1);
    const std::vector p = {ivps[0].p};
    EXPECT_TRUE(prepared.advance(0, 1, {.count = 1, .y = y, .p = p, .step = step, .status = status}).ok());
    expect_relaxed(y[0], ivps[0], factor);
  }
  factor = 3;
  expect_relaxed(early.solve(ivps[1], workspace.data(), early.workspace_bytes()).y, ivps[1], factor);
}

TEST(Recorded, AnInlineSolverNoticesThatItsPatternNoLongerHolds) {
  double factor = 1;
  const auto prepared = of::prepare<Ivp>(Relaxing{&factor}, of::Rodas5P{}, of::Cpu{1});
  const auto solver = prepared.inline_solver();
  std::vector<double> workspace(solver.workspace_bytes() / sizeof(double));
  const Ivp ivp = sweep(1)[0];
  const auto solve = [&] { return solver.solve(ivp, workspace.data(), solver.workspace_bytes()); };
  EXPECT_EQ(solve().stats.rejected, prepared.solve(std::vector{ivp}).stats(0).rejected) << "no false alarm";
  factor = 1e6;
  expect_relaxed(solve().y, ivp, factor);
  EXPECT_LT(attempts(solve().stats), attempts(prepared.solve(std::vector{ivp}).stats(0)) + 10);
}

TEST(Recorded, AdvanceDoesNotRepeatARecordingThatGaveUp) {
  const double factor = 1;
  int recordings = 0;
  const auto prepared =
      of::prepare<Ivp>(Relaxing{&factor, nullptr, false, &recordings}, of::Rodas5P{}, of::Cpu{1});
  ASSERT_GT(std::exchange(recordings, 0), 0);
  const Ivp ivp = sweep(1)[0];
  std::vector y = {ivp.y0};
  std::vector<double> step(1);
  std::vector<of::Status> status(1);
  const std::vector p = {ivp.p};
  EXPECT_TRUE(prepared.advance(0, 1, {.count = 1, .y = y, .p = p, .step = step, .status = status}).ok());
  expect_relaxed(y[0], ivp, factor);
  EXPECT_EQ(recordings, 0);
}

TEST(Recorded, ExceptionStillReachesTheCaller) {
  const double factor = -0.1;
  EXPECT_EQ(refusal<std::domain_error>(
                [&] { return of::ensemble_solve(Relaxing{&factor}, sweep(1), of::Rodas5P{}, of::Cpu{1}); }),
            "too late");
}

TEST(Recorded, FunctionThatStartsThreadsGetsDualNumbers) {
  const double factor = 1;
  const auto r = of::ensemble_solve(Relaxing{&factor, nullptr, true}, sweep(1), of::Rodas5P{}, of::Cpu{1});
  expect_relaxed(r.y_end(0), sweep(1)[0], factor);
  EXPECT_TRUE(
      mentions(r.summary(), "dense Jacobian from dual numbers, as the right-hand side starts threads"));
}

// The graph gives infinity times zero for the slope of a norm at zero, where dual numbers give zero.
TEST(Recorded, LanesWhoseJacobianIsNotFiniteFallBackAlone) {
  constexpr int size = 40;
  const auto drag = [](auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) {
    const auto speed = of::sqrt(y[0] * y[0] + y[1] * y[1]);
    for (int i = 0; i < size; ++i) dy[i] = i < 2 ? -speed * y[i] : 1e6 * (y[0] + 1 - y[i]);
  };
  std::vector<of::Ivp<double, size>> ivps(2, {0, 1});
  ivps[1].y0[0] = 1;
  const auto r = of::ensemble_solve(drag, ivps, of::Rodas3{});
  EXPECT_EQ(r.y_end(0)[0], 0);
  EXPECT_TRUE(near(r.y_end(0)[size - 1], 1, 1e-7) && near(r.y_end(1)[0], 0.5, 1e-7));
  ivps.erase(ivps.begin());
  EXPECT_EQ(of::ensemble_solve(drag, ivps, of::Rodas3{}).y_end(0), r.y_end(1));
}

}  // namespace recorded_test
