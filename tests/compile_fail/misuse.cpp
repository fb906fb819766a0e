// Each CASE is one mistake. test_compile.py compiles it, and expects one error with the words in its comment.
#include <vector>

#include "odefuse/odefuse.hpp"

namespace of = odefuse;

template <auto Tableau>
struct Own {
  static constexpr const char* name = "Own";
  static constexpr auto tableau = Tableau;
};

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
#elif CASE == 13  // each row of a must sum to its c
  constexpr of::ExplicitTableau<2> heun{2, 1, {0, 1}, {{}, {0.9}}, {0.5, 0.5}, {1}};
  const auto r = of::ensemble_solve(f, ivps, Own<heun>{});
#elif CASE == 14  // do not meet the order conditions
  constexpr of::ExplicitTableau<2> heun{3, 1, {0, 1}, {{}, {1}}, {0.5, 0.5}, {1}};
  const auto r = of::ensemble_solve(f, ivps, Own<heun>{});
#elif CASE == 15  // it holds weights, not the error's
  constexpr of::ExplicitTableau<2> heun{2, 1, {0, 1}, {{}, {1}}, {0.5, 0.5}, {-0.5, 0.5}};
  const auto r = of::ensemble_solve(f, ivps, Own<heun>{});
#elif CASE == 16  // zeros on and above the diagonal
  constexpr of::ExplicitTableau<2> trapezoid{2, 1, {0, 1}, {{}, {0.5, 0.5}}, {0.5, 0.5}, {1}};
  const auto r = of::ensemble_solve(f, ivps, Own<trapezoid>{});
#elif CASE == 17  // every c must be between 0 and 1
  constexpr of::ExplicitTableau<2> far{2, 1, {0, 2}, {{}, {2}}, {0.75, 0.25}, {1}};
  const auto r = of::ensemble_solve(f, ivps, Own<far>{});
#elif CASE == 18  // without b_embedded is solved at fixed steps
  const auto r = of::ensemble_solve(f, ivps, Own<of::ExplicitTableau<1>{.order = 1, .b = {1}}>{});
#elif CASE == 19  // one positive value on the diagonal
  constexpr of::EsdirkTableau<3> uneven{1, 1, {0, 0.5, 1}, {{}, {0, 0.5}, {0, 0, 1}}, {0, 0, 1}, {1}};
  const auto r = of::ensemble_solve(f, ivps, Own<uneven>{});
#elif CASE == 20  // must be stiffly accurate
  constexpr of::EsdirkTableau<2> midpoint{2, 1, {0, 0.5}, {{}, {0, 0.5}}, {0, 1}, {1}};
  const auto r = of::ensemble_solve(f, ivps, Own<midpoint>{});
#elif CASE == 21  // must be in the transformed form
  const auto r =
      of::ensemble_solve(f, ivps, Own<of::RosenbrockTableau<1>{.order = 1, .gamma = 1, .b = {1}}>{});
#elif CASE == 22  // must equal b at theta = 1
  constexpr of::ExplicitTableau<2, 2> heun{2, 1, {0, 1}, {{}, {1}}, {0.5, 0.5}, {1}, {{1, 0.5}, {0, 0.5}}};
  const auto r = of::ensemble_solve(f, ivps, Own<heun>{});
#elif CASE == 23  // callable as bool rule(step) const
  const auto r = of::ensemble_solve(f, ivps, of::switch_by(of::Tsit5{}, f, of::Tsit5{}));
#elif CASE == 24  // takes no option for saving
  const auto r = of::solve_inline(f, ivps[0], of::Tsit5{}, of::save_at({1}));
#elif CASE == 25  // use prepare(...).inline_solver()
  const auto r = of::solve_inline(f, of::Ivp<double, 200>{}, of::Rodas5P{});
#elif CASE == 26  // the same noise in every call
  const auto r =
      of::prepare<of::Ivp<double, 2>>(of::sde(f, f, 1), of::EulerMaruyama{}, of::Fixed{}).advance(0, 1, {});
#elif CASE == 27  // declare it as of::Number<decltype(dy)>
  const auto r = of::ensemble_solve(
      [](auto, const auto& y, const auto& p, auto& dy) {
        auto x = p[0];
        dy[0] = x *= y[0];
      },
      ivps, of::Rodas5P{});
#elif CASE == 28  // needs a stiff method: Rodas5P, Rodas3, Kvaerno5 or Kvaerno3
  const auto r = of::ensemble_solve(of::with_mass_matrix(f, of::Vec{1, 0}), ivps, of::Tsit5{});
#elif CASE == 29  // one row, or one diagonal entry, for each state
  const auto r = of::ensemble_solve(of::with_mass_matrix(f, of::Vec{1, 0, 0}), ivps, of::Rodas3{});
#elif CASE == 30  // a gradient needs a generic right-hand side
  const auto r = of::ensemble_gradient([](double, const State&, const of::Vec<double, 1>&, State&) {}, ivps,
                                       of::Tsit5{}, std::vector<State>(1));
#elif CASE == 31  // callable as cotangent(index, slot, y) const
  const auto r = of::ensemble_gradient(f, ivps, of::Tsit5{}, [](const State& y) { return y; });
#elif CASE == 32  // at integers the element would lose its derivatives
  const auto r =
      of::ensemble_solve(f, ivps, of::Tsit5{}, of::save_at({of::ArrayView<of::Dual<double, 1>>{}(0)}));
#else
  const auto r =
      of::ensemble_solve([](double, const State&, const of::Vec<double, 1>&, State&) {}, ivps, of::Tsit5{});
#endif
  return r.ok() ? 0 : 1;
}
