// The forms in which a user gives a method of their own: a type with a `name` and a `static constexpr
// tableau`. Entries that are left out are zero.
#pragma once

namespace odefuse {

/// k[i] = f(t + c[i] h, y + h sum a[i][j] k[j]), y1 = y + h sum b[i] k[i].
template <int Stages, int Degree = 0>
  requires(Stages >= 1 && Degree >= 0)
struct ExplicitTableau {
  int order = 0;
  int embedded_order = 0;  ///< 0 for a method that has no `b_embedded`, and takes `Fixed` steps only
  double c[Stages] = {};
  double a[Stages][Stages] = {};
  double b[Stages] = {};
  double b_embedded[Stages] = {};
  /// If `Degree` is not 0: y(theta) = y + h sum k[i] sum dense[i][m] theta^(m + 1).
  double dense[Stages][Degree > 0 ? Degree : 1] = {};
};

/// The same, with `a` running through its diagonal. The last row of `a` is `b`.
template <int Stages>
  requires(Stages >= 2)
struct EsdirkTableau {
  int order = 0;
  int embedded_order = 0;
  double c[Stages] = {};
  double a[Stages][Stages] = {};
  double b[Stages] = {};
  double b_embedded[Stages] = {};
};

/// In the transformed form of Hairer and Wanner (Solving ODEs II, IV.7), with y1 = y + sum b[i] k[i] and
///   (I / (gamma h) - J) k[i] = f(t + c[i] h, y + sum a[i][j] k[j]) + h d[i] df/dt + sum coupling[i][j] k[j]
///   / h.
template <int Stages>
  requires(Stages >= 1)
struct RosenbrockTableau {
  int order = 0;
  int embedded_order = 0;
  double gamma = 0;
  double c[Stages] = {};
  double d[Stages] = {};
  double a[Stages][Stages] = {};
  double coupling[Stages][Stages] = {};
  double b[Stages] = {};
  double b_embedded[Stages] = {};
};

}  // namespace odefuse
