// The search for a sparsity pattern on code that it cannot follow, and what `summary()` says of the Jacobian.
#include <vector>

#include "odefuse/odefuse.hpp"
#include "tests/support/backends.hpp"

namespace trace_test {

using Ivp = of::Ivp<double, 6, 1>;

enum class Extra : std::uint8_t {
  none,
  loop,
  loop_over_member,
  remainder,
  shifted_index,
  outside,
  many_branches,
  piecewise
};

/// y' = -y, and one further term. It is noexcept, so no exception may leave it.
struct Equations {
  Extra extra;
  std::vector<double> rates = {0, 0, 0};

  void operator()(auto t, const auto& y, const auto& p, auto& dy) const noexcept {
    for (int i = 0; i < 6; ++i) dy[i] = -y[i];
    if (extra == Extra::loop) {
      for (int i = 0; i < p[0]; ++i) dy[i] += y[i + 1];
    } else if (extra == Extra::loop_over_member) {
      for (int i = 0; i < p[0]; ++i) dy[0] += rates.at(i) * y[1];
    } else if (extra == Extra::remainder) {
      dy[0] += y[4 % int(p[0])];
    } else if (extra == Extra::shifted_index) {
      dy[int(p[0]) - 1] += y[5];
    } else if (extra == Extra::outside && p[0] > 10) {
      dy[rates.size() * 1000] += 1;
    } else if (extra == Extra::many_branches) {
      for (int i = 0; i < 12; ++i) dy[0] += y[i / 2] < -2 * i ? 1 : 0;
    } else if (extra == Extra::piecewise) {
      dy[0] += t < -3 ? 1 : t < -2 ? 2 : t < -1 ? 3 : 0;
    }
  }
};

const Ivp ivp{0, 1, {1, 1, 1, 1, 1, 1}, {3}};

TEST(Trace, CodeThatItCannotFollowGetsADenseJacobianAndTheReason) {
  struct Case {
    Extra extra;
    int state;
    double times_decay;
    const char* words;
  };
  for (const Case& c : {Case{Extra::none, 0, 1, "sparse Jacobian from the recorded graph, with 6 entries"},
                        {Extra::piecewise, 0, 1, "sparse Jacobian"},
                        {Extra::loop, 0, 1 + 1 + 1. / 2 + 1. / 6, "counts up to one"},
                        {Extra::loop_over_member, 0, 1, "counts up to one"},
                        {Extra::remainder, 0, 2, "to an integer"},
                        {Extra::shifted_index, 2, 2, "to an integer"},
                        {Extra::outside, 0, 1, "indexes outside"},
                        {Extra::many_branches, 0, 1, "more than 10 branches"}}) {
    const auto r = of::solve(Equations{c.extra}, ivp, of::Rodas5P{});
    EXPECT_TRUE(near(r.y(0)[c.state], c.times_decay * std::exp(-1.0), 1e-6));
    EXPECT_TRUE(mentions(r.summary(), c.words));
  }
}

TEST(Trace, FunctionWithTooManyBranchesReturnsAndFreesWhatItHolds) {
  const auto shared = std::make_shared<int>();
  const auto f = [&](auto t, const auto& y, const auto& p, auto& dy) {
    const std::shared_ptr<int> held(shared, shared.get());
    Equations{Extra::many_branches}(t, y, p, dy);
  };
  EXPECT_TRUE(mentions(of::solve(f, ivp, of::Rodas5P{}, of::one_lane).summary(), "more than 10 branches"));
  EXPECT_EQ(shared.use_count(), 1);
}

TEST(Summary, NamesWhatElseMakesAJacobianDense) {
  using State = of::Vec<double, 6>;
  const auto plain = [](double /*t*/, const State& y, const of::Vec<double, 1>& /*p*/, State& dy) {
    dy[0] = -y[0];
  };
  EXPECT_TRUE(mentions(
      of::solve(plain, ivp, of::Kvaerno3{}, of::one_lane).summary(),
      "Kvaerno3 used a dense Jacobian from differences, as the right-hand side takes plain numbers"));
  EXPECT_TRUE(mentions(
      of::solve(of::with_dense_jacobian(Equations{Extra::none}), ivp, of::Kvaerno3{}, of::one_lane).summary(),
      "with_dense_jacobian asked"));
}

TEST(Summary, MovesTheCutoffTowardTheExplicitLeg) {
  const auto stiff = [](auto t, const auto& y, const auto& /*p*/, auto& dy) {
    dy[0] = -1e4 * (y[0] - of::cos(t));
  };
  const auto summary = [&](auto solver) {
    return of::solve(stiff, of::Ivp<double, 1>{0, 2, {1}}, solver, of::one_lane).summary();
  };
  EXPECT_TRUE(mentions(summary(of::switch_at(of::Tsit5{}, 1.0, of::Kvaerno3{})), "move the cutoff earlier"));
  EXPECT_TRUE(mentions(summary(of::switch_at(of::Kvaerno3{}, 1.0, of::Tsit5{})), "move the cutoff later"));
}

}  // namespace trace_test
