// Compares reverse mode with dual numbers. A case is a functor `(solve, ivps, more options...)` that calls
// `solve(f, ivps, solver, options...)`.
#pragma once

#include <vector>

#include "odefuse/odefuse.hpp"
#include "tests/support/backends.hpp"

/// The cotangent of a loss with linear and quadratic terms, whose weights differ from slot to slot.
struct Loss {
  template <class T, int M>
  ODEFUSE_HD of::Vec<T, M> operator()(std::uint64_t /*index*/, std::size_t slot,
                                      const of::Vec<T, M>& y) const {
    of::Vec<T, M> cotangent;
    for (int m = 0; m < M; ++m) cotangent[m] = T(1 + (slot + 2 * m) % 3) / 4 + (m == 0 ? y[m] : 0);
    return cotangent;
  }
};

struct Reverse {
  auto operator()(const auto& f, const auto& ivps, const auto& solver, const auto&... options) const {
    return of::ensemble_gradient(f, ivps, solver, Loss{}, options...);
  }
};

/// Calls `body(input)` for t0, t1, y0 and p in turn.
void each_input(auto& ivp, auto body) {
  body(ivp.t0);
  body(ivp.t1);
  for (auto& x : ivp.y0) body(x);
  for (auto& x : ivp.p) body(x);
}

/// One trajectory for each input, on one lane of the CPU.
template <class T, int N, int P>
of::Ivp<T, N, P> by_duals(const auto& solve_case, const of::Ivp<T, N, P>& ivp) {
  using D = of::Dual<T, 1>;
  std::vector<T> inputs;
  each_input(ivp, [&](T x) { inputs.push_back(x); });
  std::vector<of::Ivp<D, N, P>> seeded(inputs.size());
  for (std::size_t k = 0; k < inputs.size(); ++k)
    each_input(seeded[k], [&, n = 0U](D& x) mutable { x = D(inputs[n], {n == k ? 1 : 0}), ++n; });
  const auto r = solve_case([](const auto&... arguments) { return of::ensemble_solve(arguments...); }, seeded,
                            of::one_lane);
  EXPECT_TRUE(r.ok()) << r.summary();
  of::Ivp<T, N, P> gradient{};
  each_input(gradient, [&, k = 0U](T& sum) mutable {
    for (std::size_t slot = r.first_saved(k); slot < r.first_saved(k) + r.saved(k); ++slot) {
      const auto& y = r.y(k, slot);
      const auto cotangent = Loss{}(0, slot, of::detail::values_of(y));
      for (int m = 0; m < y.size(); ++m) sum += cotangent[m] * y[m].grad[0];
    }
    ++k;
  });
  return gradient;
}

/// Within `tolerance` (1 + |expected|).
template <class Ivp>
testing::AssertionResult agree(const Ivp& actual, const Ivp& expected, double tolerance) {
  std::vector<double> wanted;
  each_input(expected, [&](double x) { wanted.push_back(x); });
  testing::Message wrong;
  each_input(actual, [&, n = 0U](double x) mutable {
    if (!(std::abs(x - wanted[n]) <= tolerance * (1 + std::abs(wanted[n]))))
      wrong << "input " << n << ": " << x << " for " << wanted[n] << "; ";
    ++n;
  });
  return wrong.GetString().empty() ? testing::AssertionSuccess() : testing::AssertionFailure() << wrong;
}
