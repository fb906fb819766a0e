// What the steppers assume of a method's coefficients, whoever wrote them.
#pragma once

#include "odefuse/steppers/tableau.hpp"

namespace odefuse::detail {

/// `abs` is no constant expression.
constexpr double magnitude(double x) { return x < 0 ? -x : x; }

/// Coefficients are often published to ten digits. `scale` is the size of the terms that make up `a`.
constexpr bool agree(double a, double b, double scale = 1) {
  return magnitude(a - b) <= 2e-10 * max(scale, 1.0);
}

/// Whether the entries that lie `offset` or more to the right of the diagonal are zero.
template <int Stages>
constexpr bool zero_from_diagonal(const double (&matrix)[Stages][Stages], int offset) {
  for (int i = 0; i < Stages; ++i) {
    for (int j = i + offset; j < Stages; ++j) {
      if (matrix[i][j] != 0) return false;
    }
  }
  return true;
}

template <int Stages>
constexpr bool rows_sum_to(const double (&matrix)[Stages][Stages], const double (&sums)[Stages]) {
  for (int i = 0; i < Stages; ++i) {
    double sum = 0;
    double scale = 0;
    for (const double entry : matrix[i]) {
      sum += entry;
      scale += magnitude(entry);
    }
    if (!agree(sum, sums[i], scale)) return false;
  }
  return true;
}

template <int Stages>
constexpr double furthest_node(const double (&c)[Stages]) {
  double furthest = 0;
  for (const double node : c) furthest = node < 0 ? infinity<double> : max(furthest, node);
  return furthest;
}

template <int Stages>
constexpr bool constant_diagonal(const double (&a)[Stages][Stages], int stages) {
  for (int i = 1; i < stages; ++i) {
    if (a[i][i] != a[1][1] || !(a[i][i] > 0)) return false;
  }
  return true;
}

// Each of these returns false after the message for the first assumption that does not hold.

template <const auto& Given>
constexpr bool stages_stay_inside() {
  constexpr bool inside = agree(max(furthest_node(Given.c), 1.0), 1);
  static_assert(
      inside,
      "odefuse: every c must be between 0 and 1, as the right-hand side is never called outside the span");
  return inside;
}

template <const auto& Given>
constexpr bool nodes_are_row_sums() {
  constexpr bool summed = rows_sum_to(Given.a, Given.c);
  static_assert(summed, "odefuse: each row of a must sum to its c");
  return summed;
}

template <const auto& Given>
constexpr bool fits_explicit_stepper() {
  if constexpr (!zero_from_diagonal(Given.a, 0)) {
    static_assert(never<decltype(Given)>,
                  "odefuse: an explicit tableau has zeros on and above the diagonal of a");
    return false;
  } else if constexpr (nodes_are_row_sums<Given>()) {
    return stages_stay_inside<Given>();
  } else {
    return false;
  }
}

template <const auto& Given, int StepStages>
constexpr bool fits_esdirk_stepper() {
  if constexpr (!zero_from_diagonal(Given.a, 1) || Given.a[0][0] != 0) {
    static_assert(
        never<decltype(Given)>,
        "odefuse: an ESDIRK tableau has an explicit first stage, and zeros above the diagonal of a");
    return false;
  } else if constexpr (!constant_diagonal(Given.a, StepStages)) {
    static_assert(never<decltype(Given)>,
                  "odefuse: an ESDIRK tableau has one positive value on the diagonal of a, as one "
                  "factorisation serves all stages");
    return false;
  } else {
    return nodes_are_row_sums<Given>();
  }
}

template <const auto& Given>
constexpr bool fits_rosenbrock_stepper() {
  if constexpr (!zero_from_diagonal(Given.a, 0) || !zero_from_diagonal(Given.coupling, 0) ||
                !(Given.gamma > 0)) {
    static_assert(never<decltype(Given)>,
                  "odefuse: a Rosenbrock tableau has gamma > 0, and zeros on and above the diagonals of a "
                  "and coupling");
    return false;
  } else {
    return stages_stay_inside<Given>();
  }
}

}  // namespace odefuse::detail
