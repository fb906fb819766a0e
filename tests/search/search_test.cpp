// A seeded search over manufactured solutions. ODEFUSE_SEARCH_DRAWS makes it longer.
#include <cstdlib>

#include "tests/search/manufactured.hpp"
#include "tests/support/backends.hpp"

namespace {

using namespace manufactured;

const int draws =
    std::getenv("ODEFUSE_SEARCH_DRAWS") != nullptr ? std::atoi(std::getenv("ODEFUSE_SEARCH_DRAWS")) : 300;

template <class T>
double tolerances(T value, double exact, const of::Adaptive& steps, double scale) {
  return std::abs(static_cast<double>(value) - exact) / (steps.rtol * scale);
}

/// 99% of the trajectories of each kind must be within 100 tolerances, and all within 1000.
template <class S, int N, class F = Equations>
void search(auto solver, const of::Adaptive& steps, double decades, const auto&... options) {
  for (int kind = 0; kind < 5; ++kind) {
    const auto make = [&](std::uint64_t i) {
      return draw<S, N>(static_cast<Kind>(kind), 5 * i + kind, decades);
    };
    const auto r = of::ensemble_solve(F{}, of::generate(draws, make), solver, steps, options...);
    ASSERT_TRUE(r.ok()) << kind_names[kind] << ": " << r.summary();
    int over = 0;
    for (int i = 0; i < draws; ++i) {
      const auto expected = exact(make(i), r.stats(i).t_end);
      double worst = 0;
      for (int c = 0; c < N; ++c) {
        const double size = of::detail::value_of(expected[c]);
        of::detail::each_dual_part<S>([&](int k) {
          worst = std::max(worst, tolerances(of::detail::dual_part(r.y_end(i)[c], k),
                                             of::detail::dual_part(expected[c], k), steps, size));
        });
      }
      EXPECT_LT(worst, 1000) << kind_names[kind] << " " << i;
      over += worst > 100 ? 1 : 0;
    }
    EXPECT_LE(over, draws / 100) << kind_names[kind];
  }
}

TEST(Search, Kvaerno3) { search<double, 4>(of::Kvaerno3{}, {}, 8); }
TEST(Search, Kvaerno5) { search<double, 4>(of::Kvaerno5{}, {}, 8); }
TEST(Search, Rodas3) { search<double, 4>(of::Rodas3{}, {}, 8); }
TEST(Search, Rodas5P) { search<double, 4>(of::Rodas5P{}, {}, 8); }
TEST(Search, AutoSwitch) { search<double, 4>(of::auto_switch(of::Tsit5{}, of::Rodas5P{}), {}, 8); }
TEST(Search, SparseLu) { search<double, 12>(of::Rodas5P{}, {}, 8); }
TEST(Search, KeptJacobian) {
  search<double, 16, decltype(of::with_dense_jacobian(Equations{}))>(of::Kvaerno3{}, {}, 9);
}
TEST(Search, Float) { search<float, 4>(of::Rodas5P{}, {.rtol = 1e-4, .atol = 1e-7}, 4); }
TEST(Search, Derivatives) { search<of::Dual<double, 1>, 4>(of::Rodas5P{}, {}, 6); }

TEST(Search, Events) {
  const auto late = [](auto /*t*/, const auto& y, const auto& /*p*/) { return y[3] - 7.5; };
  search<double, 4>(of::Kvaerno5{}, {}, 8, of::event(late, of::stop), of::EventOptions{.samples = 2});
}

}  // namespace
