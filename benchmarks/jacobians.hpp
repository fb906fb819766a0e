// Exact Jacobians for the peers, written out as their users would. `set(i, j, value)` takes a nonzero entry.
#pragma once

#include <cmath>
#include <stdexcept>
#include <string>

#include "odefuse/graph/kept_recording.hpp"
#include "odefuse/host/sparsity.hpp"
#include "problems/small.hpp"

namespace contest {

void jacobian(problems::Robertson /*problem*/, const auto& y, double p, auto set) {
  set(0, 0, -p), set(0, 1, 1e4 * y[2]), set(0, 2, 1e4 * y[1]);
  set(1, 0, p), set(1, 1, -1e4 * y[2] - 6e7 * y[1]), set(1, 2, -1e4 * y[1]);
  set(2, 1, 6e7 * y[1]);
}

void jacobian(problems::Hires /*problem*/, const auto& y, double p, auto set) {
  set(0, 0, -1.71), set(0, 1, 0.43), set(0, 2, 8.32);
  set(1, 0, 1.71), set(1, 1, -8.75);
  set(2, 2, -10.03), set(2, 3, 0.43), set(2, 4, 0.035);
  set(3, 1, 8.32), set(3, 2, 1.71), set(3, 3, -1.12);
  set(4, 4, -1.745), set(4, 5, 0.43), set(4, 6, 0.43);
  set(5, 3, 0.69), set(5, 4, 1.71), set(5, 5, -0.43 - p * y[7]), set(5, 6, 0.69), set(5, 7, -p * y[5]);
  set(6, 5, p * y[7]), set(6, 6, -1.81), set(6, 7, p * y[5]);
  set(7, 5, -p * y[7]), set(7, 6, 1.81), set(7, 7, -p * y[5]);
}

void jacobian(problems::Pollu /*problem*/, const auto& y, double p, auto set) {
  set(0, 0, -p - 9000 * y[10] - 16300 * y[5] - 0.0474 * y[3] - 1780 * y[18]),
      set(0, 1, 26.6 * y[3] + 12300 * y[4] + 16500 * y[10] + 12000 * y[9]),
      set(0, 3, 26.6 * y[1] - 0.0474 * y[0]), set(0, 4, 12300 * y[1]), set(0, 5, -16300 * y[0]),
      set(0, 9, 12000 * y[1]), set(0, 10, 16500 * y[1] - 9000 * y[0]), set(0, 12, 0.022),
      set(0, 18, 5.78 - 1780 * y[0]), set(0, 19, 3.12);
  set(1, 0, p), set(1, 1, -26.6 * y[3] - 12300 * y[4] - 16500 * y[10] - 12000 * y[9]),
      set(1, 3, -26.6 * y[1]), set(1, 4, -12300 * y[1]), set(1, 9, -12000 * y[1]), set(1, 10, -16500 * y[1]),
      set(1, 18, 2.1);
  set(2, 0, p), set(2, 2, -4.8e+06), set(2, 3, 0.0175), set(2, 15, 4.44e+11), set(2, 18, 5.78);
  set(3, 0, -0.0474 * y[3]), set(3, 1, -26.6 * y[3]), set(3, 2, 4.8e+06),
      set(3, 3, -26.6 * y[1] - 0.00035 - 0.0175 - 0.0474 * y[0]);
  set(4, 1, -12300 * y[4]), set(4, 4, -12300 * y[1]), set(4, 5, 15000 * y[6] + 1240 * y[16]),
      set(4, 6, 2 * 0.00086 + 15000 * y[5]), set(4, 8, 0.00013), set(4, 13, 1.88), set(4, 16, 1240 * y[5]);
  set(5, 0, -16300 * y[5]), set(5, 1, 12300 * y[4]), set(5, 4, 12300 * y[1]),
      set(5, 5, -15000 * y[6] - 24000 * y[8] - 16300 * y[0] - 1240 * y[16]), set(5, 6, -15000 * y[5]),
      set(5, 8, -24000 * y[5]), set(5, 15, 2 * 1e+08), set(5, 16, -1240 * y[5]);
  set(6, 5, -15000 * y[6]), set(6, 6, -0.00086 - 0.00082 - 15000 * y[5]), set(6, 13, 1.88);
  set(7, 5, 15000 * y[6]), set(7, 6, 0.00086 + 0.00082 + 15000 * y[5]), set(7, 8, 0.00013);
  set(8, 5, -24000 * y[8]), set(8, 8, -0.00013 - 24000 * y[5]);
  set(9, 1, 16500 * y[10] - 12000 * y[9]), set(9, 8, 0.00013), set(9, 9, -12000 * y[1]),
      set(9, 10, 16500 * y[1]);
  set(10, 0, -9000 * y[10]), set(10, 1, -16500 * y[10]), set(10, 5, 24000 * y[8]), set(10, 8, 24000 * y[5]),
      set(10, 10, -16500 * y[1] - 9000 * y[0]), set(10, 12, 0.022);
  set(11, 1, 16500 * y[10]), set(11, 10, 16500 * y[1]);
  set(12, 0, 9000 * y[10]), set(12, 10, 9000 * y[0]), set(12, 12, -0.022);
  set(13, 1, 12000 * y[9]), set(13, 9, 12000 * y[1]), set(13, 13, -1.88);
  set(14, 0, 16300 * y[5]), set(14, 5, 16300 * y[0]);
  set(15, 3, 0.00035), set(15, 15, -1e+08 - 4.44e+11);
  set(16, 5, -1240 * y[16]), set(16, 16, -1240 * y[5]);
  set(17, 5, 1240 * y[16]), set(17, 16, 1240 * y[5]);
  set(18, 0, 0.0474 * y[3] - 1780 * y[18]), set(18, 3, 0.0474 * y[0]), set(18, 18, -2.1 - 5.78 - 1780 * y[0]),
      set(18, 19, 3.12);
  set(19, 0, 1780 * y[18]), set(19, 18, 1780 * y[0]), set(19, 19, -3.12);
}

/// The Jacobian of any generic functor, by dual numbers.
template <int N>
void jacobian_by_duals(const auto& f, double t, const auto& y, double p, auto set) {
  using X = odefuse::Dual<double, N>;
  odefuse::Vec<X, N> seeded;
  odefuse::Vec<X, N> dy;
  for (int i = 0; i < N; ++i) seeded[i] = X::variable(y[i], i);
  f(t, seeded, odefuse::Vec<double, 1>{p}, dy);
  for (int i = 0; i < N; ++i) {
    for (int j = 0; j < N; ++j) set(i, j, dy[i].grad[j]);
  }
}

/// The nonzero entries of a generic functor's Jacobian, by dual numbers with a derivative for each colour.
template <int N, int Colours, class F>
class ColouredDuals {
 public:
  explicit ColouredDuals(const F& f) : f_(f) {
    lists_ = *odefuse::detail::KeptRecording<double, N>({}, 0).template update<1>(f).lu;
    if (lists_.ops.empty() || lists_.shape.colours > Colours) throw std::logic_error("too few colours");
  }

  void operator()(double t, const double* y, double p, auto set) const {
    using X = odefuse::Dual<double, Colours>;
    using Phase = odefuse::detail::LuPhase;
    odefuse::Vec<X, N> seeded;
    odefuse::Vec<X, N> dy;
    for (const auto& op : lists_.list(Phase::colours)) seeded[op.first] = X::variable(y[op.first], op.kind);
    f_(t, seeded, odefuse::Vec<double, 1>{p}, dy);
    for (const auto& op : lists_.list(Phase::entries)) set(op.first, op.second, dy[op.first].grad[op.kind]);
  }

 private:
  F f_;
  odefuse::detail::LuLists lists_;
};

/// A slip in a Jacobian would only slow a peer down, and so flatter us.
template <class Problem>
void verify_jacobian() {
  constexpr int n = Problem::states;
  odefuse::Vec<double, n> y;
  double written[n][n] = {};
  for (int i = 0; i < n; ++i) y[i] = 1.0 / (i + 2);
  jacobian(Problem{}, y, 0.7, [&](int i, int j, double value) { written[i][j] = value; });
  jacobian_by_duals<n>(Problem{}, 0, y, 0.7, [&](int i, int j, double value) {
    if (std::abs(written[i][j] - value) > 1e-12 * std::abs(value))
      throw std::logic_error(std::string("wrong Jacobian: ") + Problem::name);
  });
}

}  // namespace contest
