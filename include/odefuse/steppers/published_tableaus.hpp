// The forms in which a user gives a method of their own.
#pragma once

namespace odefuse {

/// The coefficients of an explicit Runge-Kutta method of your own: k[i] = f(t + c[i] h, y + h sum a[i][j]
/// k[j]) and y1 = y + h sum b[i] k[i].
///
/// A method is a type with a `static constexpr` `name` and `tableau`. Entries that are left out are zero. A
/// tableau that fails its order conditions, or has a `c` outside [0, 1], does not compile.
template <int Stages, int Degree = 0>
  requires(Stages >= 1 && Degree >= 0)
struct ExplicitTableau {
  int order = 0;                   ///< of the result
  int embedded_order = 0;          ///< of `b_embedded`; 0 if there is none, for `Fixed` steps only
  double c[Stages] = {};           ///< the times of the stages, in steps
  double a[Stages][Stages] = {};   ///< the weights of stages in each stage
  double b[Stages] = {};           ///< the weights of the result
  double b_embedded[Stages] = {};  ///< those of the result that the error estimate compares it with
  /// The interpolant, if `Degree` is not 0: y(theta) = y + h sum k[i] sum dense[i][m] theta^(m + 1).
  double dense[Stages][Degree > 0 ? Degree : 1] = {};
};

/// The same as `ExplicitTableau` for an ESDIRK method. `a` has one positive value on its diagonal from the
/// second stage on, and its last row is `b`.
template <int Stages>
  requires(Stages >= 2)
struct EsdirkTableau {
  int order = 0;                   ///< of the result
  int embedded_order = 0;          ///< of `b_embedded`; 0 if there is none, for `Fixed` steps only
  double c[Stages] = {};           ///< the times of the stages, in steps
  double a[Stages][Stages] = {};   ///< the weights of stages in each stage
  double b[Stages] = {};           ///< the weights of the result
  double b_embedded[Stages] = {};  ///< those of the result that the error estimate compares it with
};

/// The same as `ExplicitTableau` for a Rosenbrock method, in the transformed form of Hairer and Wanner
/// (Solving ODEs II, IV.7): y1 = y + sum b[i] k[i], where
///
/// (I / (gamma h) - J) k[i] = f(t + c[i] h, y + sum a[i][j] k[j]) + h d[i] df/dt + sum coupling[i][j] k[j]/h.
template <int Stages>
  requires(Stages >= 1)
struct RosenbrockTableau {
  int order = 0;                         ///< of the result
  int embedded_order = 0;                ///< of `b_embedded`; 0 if there is none, for `Fixed` steps only
  double gamma = 0;                      ///< positive
  double c[Stages] = {};                 ///< the times of the stages, in steps
  double d[Stages] = {};                 ///< the weights of df/dt
  double a[Stages][Stages] = {};         ///< the weights of stages in each stage
  double coupling[Stages][Stages] = {};  ///< strictly lower, as `a` is
  double b[Stages] = {};                 ///< the weights of the result
  double b_embedded[Stages] = {};        ///< those of the result that the error estimate compares it with
};

}  // namespace odefuse
