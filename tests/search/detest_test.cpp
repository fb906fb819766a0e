// The DETEST problems at three tolerances, against SciPy's end states and the published ones.
#include "problems/detest.hpp"
#include "odefuse/odefuse.hpp"
#include "problems/reference.hpp"
#include "tests/support/backends.hpp"

namespace {

/// The error is held to `gain(problem)` times rtol times the largest of the start and end states.
template <class Equations, int N>
void expect_solved(const char* file, std::size_t count, auto solver, auto gain) {
  const problems::Rows rows = problems::read_rows(file);
  ASSERT_EQ(rows.size(), count);
  for (const auto& row : rows) {
    const auto states = static_cast<int>(row.size() - 2) / 2;
    const auto problem = static_cast<int>(row[0]);
    of::Ivp<double, N> ivp{0, row[1]};
    std::copy_n(&row[2], states, ivp.y0.begin());
    double scale = 0;
    for (int i = 0; i < 2 * states; ++i) scale = std::max(scale, std::abs(row[2 + i]));
    for (const double rtol : {1e-4, 1e-6, 1e-8}) {
      const auto r =
          of::solve(Equations{problem}, ivp, solver, of::Adaptive{rtol, 1e-3 * rtol * scale}, of::one_lane);
      double error = 0;
      for (int i = 0; i < states; ++i)
        error = problems::worse(error, std::abs(r.y(0)[i] - row[2 + states + i]));
      EXPECT_LE(error, gain(problem) * rtol * scale)
          << "problem " << problem << " at rtol " << rtol << ": " << r.summary();
    }
  }
}

TEST(Detest, Nonstiff) {
  // In the orbits of class D and in Duffing's oscillator an error in the energy becomes one in phase, which
  // grows with every turn.
  const auto gain = [](int problem) { return problem / 10 == 4 || problem == 53 ? 3000 : 100; };
  const auto with = [&](auto method) {
    expect_solved<problems::detest::Nonstiff, 51>("detest_nonstiff", 25, method, gain);
  };
  with(of::Tsit5{});
  with(of::Vern7{});
  with(of::Vern9{});
}

TEST(Detest, Stiff) {
  const auto with = [](auto solver) {
    expect_solved<problems::detest::Stiff, 10>("detest_stiff", 30, solver,
                                               [](int /*problem*/) { return 100; });
  };
  with(of::Kvaerno3{});
  with(of::Kvaerno5{});
  with(of::Rodas3{});
  with(of::Rodas5P{});
  with(of::auto_switch(of::Tsit5{}, of::Rodas5P{}));
}

}  // namespace
