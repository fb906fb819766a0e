// More states and derivatives than packs hold.
#include "odefuse/odefuse.hpp"
#include "tests/support/backends.hpp"

namespace many_numbers_test {

TEST(ManyNumbers, FisherMatrixOf265StatesAndSevenParameters) {
  using D = of::Dual<double, 7>;
  constexpr int states = 265;
  const auto decay = [](auto /*t*/, const auto& y, const auto& p, auto& dy) {
    for (int i = 0; i < states; ++i) dy[i] = -p[i % 7] * y[i];
  };
  std::vector<of::Ivp<D, states, 7>> ivps(2, {0, 0.5});
  for (auto& ivp : ivps) {
    for (D& y : ivp.y0) y = 1;
    for (int k = 0; k < 7; ++k) ivp.p[k] = D::variable(1 + k / 4.0, k);
  }
  const auto r = of::ensemble_solve(decay, ivps, of::Kvaerno5{}, of::Cpu{2});
  for (int i = 0; i < states; ++i) {
    const double y = std::exp(-0.5 * (1 + i % 7 / 4.0));
    for (int k = 0; k < 7; ++k) EXPECT_TRUE(near(r.y_end(1)[i].grad[k], k == i % 7 ? -0.5 * y : 0, 1e-7));
  }
}

}  // namespace many_numbers_test
