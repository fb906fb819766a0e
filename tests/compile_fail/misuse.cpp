// Each CASE is one mistake. test_compile.py compiles it, and expects one error with the words in its comment.
#include <vector>

#include "odefuse/odefuse.hpp"

namespace of = odefuse;

int main() {
  using State = of::Vec<double, 2>;
  const std::vector<of::Ivp<double, 2, 1>> ivps(1);
  [[maybe_unused]] const auto f = [](auto /*t*/, const auto& y, const auto& /*p*/, auto& dy) {
    dy[0] = y[1];
  };
#if CASE == 1  // must be callable as f(auto t, const auto& y, const auto& p, auto& dy) const
  const auto r = of::ensemble_solve([](auto, const auto&, auto&) {}, ivps, of::Tsit5{});
#elif CASE == 2   // Vecs of the same sizes as the Ivp's
  const auto r = of::ensemble_solve([](double, const State&, const State&, State&) {}, ivps, of::Tsit5{});
#elif CASE == 3   // auto& dy
  const auto r =
      of::ensemble_solve([](auto, const auto& y, const auto&, auto dy) { dy[0] = y[0]; }, ivps, of::Tsit5{});
#elif CASE == 4   // auto& dy
  const auto r =
      of::ensemble_solve([](double, const State&, const of::Vec<double, 1>&, State) {}, ivps, of::Tsit5{});
#elif CASE == 5   // takes exactly N values, or none for zeros
  const auto r = of::solve(f, of::Ivp<double, 2>{.y0 = {1}}, of::Tsit5{});
#elif CASE == 6   // an option is given twice
  const auto r = of::ensemble_solve(f, ivps, of::Tsit5{}, of::Adaptive{}, of::Fixed{.step = 1});
#elif CASE == 7   // 1 to 1024 states
  const auto r = of::solve(f, of::Ivp<double, 1025>{}, of::Kvaerno5{});
#elif CASE == 8   // an sde needs EulerMaruyama or Platen2
  const auto r = of::ensemble_solve(of::sde(f, f, 1), ivps, of::Tsit5{});
#elif CASE == 9   // an sde is solved at fixed steps
  const auto r = of::ensemble_solve(of::sde(f, f, 1), ivps, of::EulerMaruyama{});
#elif CASE == 10  // must be float, double or a Dual
  const auto r = of::solve(f, of::Ivp<int, 2>{}, of::Tsit5{});
#elif CASE == 11  // with y taken by reference
  const auto r = of::ensemble_solve(f, ivps, of::Tsit5{},
                                    of::action_at({1}, [](auto, auto y, const auto&) { y[0] = 0; }));
#elif CASE == 12  // join comparisons with && and ||
  const auto r = of::ensemble_solve(
      f, ivps, of::Tsit5{},
      of::event([](auto t, const auto& y, const auto&) { return (t > 1) & (y[0] > 1); }, of::stop));
#else
  const auto r =
      of::ensemble_solve([](double, const State&, const of::Vec<double, 1>&, State&) {}, ivps, of::Tsit5{});
#endif
  return r.ok() ? 0 : 1;
}
