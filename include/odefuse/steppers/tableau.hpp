// The coefficients of a method, as the steppers read them. derive_coefficients.hpp derives them from a
// published tableau.
#pragma once

#include "odefuse/core/math.hpp"

namespace odefuse::detail {

/// Stages past `step_stages` serve only the interpolant, which is, with x = 2 theta - 1,
///   y0 + theta (y1 - y0) + theta (1 - theta) sum_i k[i] sum_m dense[i][m] x^m.
template <int Stages, int DenseTerms>
struct Coefficients {
  static constexpr int stages = Stages;
  static constexpr int dense_terms = DenseTerms;

  int error_order;  ///< the power of h in the error estimate
  int step_stages;
  double c[Stages];
  double a[Stages][Stages];
  double error[Stages];
  double dense[Stages][DenseTerms];
};

/// The last step stage is taken at the step's result.
template <int Stages, int DenseTerms>
struct ExplicitCoefficients : Coefficients<Stages, DenseTerms> {
  double stability_limit;    ///< on the negative real axis
  bool check_dense = false;  ///< whether the interpolant is less accurate than the error estimate
};

/// Stiffly accurate: the last step stage is the result. A later row of `a` combines the stages into one that
/// is then filtered by (I - gamma h J)^-1.
template <int Stages, int DenseTerms>
struct EsdirkCoefficients : Coefficients<Stages, DenseTerms> {
  double predictor[Stages][Stages];  ///< guesses a stage's slope from the earlier ones
  double roughness[Stages] = {};     ///< a difference of the stages that sees a jump anywhere in the step
  bool filter_error = false;         ///< whether the error estimate grows without limit with the stiffness
};

/// In Hairer and Wanner's transformed form; see `RosenbrockTableau`.
template <int Stages, int DenseTerms>
struct RosenbrockCoefficients : Coefficients<Stages, DenseTerms> {
  double gamma;
  double b[Stages];
  double d[Stages];
  double coupling[Stages][Stages];
};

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
