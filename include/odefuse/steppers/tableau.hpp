// The coefficients of a method, as the steppers read them.
#pragma once

#include "odefuse/core/math.hpp"

namespace odefuse::detail {

/// Stages past `step_stages` serve only the interpolant, which is, with x = 2 theta - 1,
///   y0 + theta (y1 - y0) + theta (1 - theta) sum_i k[i] sum_m dense[i][m] x^m.
template <int Stages, int DenseTerms>
struct Tableau {
  static constexpr int stages = Stages;
  static constexpr int dense_terms = DenseTerms;

  int error_order;  ///< the power of h in the error estimate
  int step_stages;
  double c[Stages];
  double a[Stages][Stages];
  double error[Stages];
  double dense[Stages][DenseTerms];
};

/// The last step stage is taken at the step's result, and the one before it at the same time.
template <int Stages, int DenseTerms>
struct ExplicitTableau : Tableau<Stages, DenseTerms> {
  double stability_limit;  ///< on the negative real axis
};

/// Stiffly accurate: the last step stage is the result. A later row of `a` combines the stages into one that
/// is then filtered by (I - gamma h J)^-1.
template <int Stages, int DenseTerms>
struct EsdirkTableau : Tableau<Stages, DenseTerms> {
  double predictor[Stages][Stages];  ///< guesses a stage's slope from the earlier ones
};

/// In Hairer and Wanner's transformed form:
///   (I / (gamma h) - J) k[i] = f(t + c[i] h, y + sum a[i][j] k[j]) + h d[i] df/dt + sum coupling[i][j] k[j]
///   / h.
template <int Stages, int DenseTerms>
struct RosenbrockTableau : Tableau<Stages, DenseTerms> {
  double gamma;
  double b[Stages];
  double d[Stages];
  double coupling[Stages][Stages];
};

/// Each row of a Runge-Kutta tableau sums to its node, and the step ends at 1.
template <int Stages, int DenseTerms>
constexpr bool consistent(const Tableau<Stages, DenseTerms>& tableau) {
  for (int i = 0; i < Stages; ++i) {
    double excess = -tableau.c[i];
    for (const double entry : tableau.a[i]) excess += entry;
    if (excess > 1e-11 || excess < -1e-11) return false;
  }
  return tableau.c[tableau.step_stages - 1] == 1;
}

/// The transformed form hides the row sums; a stiffly accurate method shows in its weights.
template <int Stages, int DenseTerms>
constexpr bool consistent(const RosenbrockTableau<Stages, DenseTerms>& tableau) {
  for (int j = 0; j + 1 < Stages; ++j) {
    if (tableau.b[j] != tableau.a[Stages - 1][j]) return false;
  }
  return tableau.b[Stages - 1] == 1;
}

template <class Method, int Stage>
inline constexpr double node = Method::tableau.c[Stage];

/// Rows of a tableau, as types: device code cannot index a host array, and zeros drop out at compile time.
template <class Method, int Stage>
struct StageRow {
  static constexpr int count = Stage;
  template <int J>
  static constexpr double weight = Method::tableau.a[Stage][J];
};

template <class Method>
struct ErrorRow {
  static constexpr int count = Method::tableau.step_stages;
  template <int J>
  static constexpr double weight = Method::tableau.error[J];
};

/// The sum of the weights of `Row` times component `i` of the stages. The newest stage is added last, so that
/// the rest need not wait for it.
template <class Row, class Stages>
ODEFUSE_DETAIL_INLINE auto combine(const Stages& k, int i) {
  using S = std::remove_cvref_t<decltype(k(0, 0))>;
  S sum = RealOf<S>(0);
  bool started = false;
  static_for<Row::count>([&](auto j) {
    constexpr auto weight = static_cast<RealOf<S>>(Row::template weight<decltype(j)::value>);
    if constexpr (weight != 0) {
      const S term = k(j.value, i) * RealOf<S>(weight);
      sum = started ? sum + term : term;
      started = true;
    }
  });
  return sum;
}

}  // namespace odefuse::detail
