// The rows of a Rosenbrock tableau, as types for `combine`.
#pragma once

#include "odefuse/steppers/tableau.hpp"

namespace odefuse::detail {

/// Whether a stage is taken at the start of the step, where f is known.
template <class Method, int Stage>
inline constexpr bool is_at_start = [] {
  for (int j = 0; j < Stage; ++j) {
    if (Method::tableau.a[Stage][j] != 0) return false;
  }
  return true;
}();

/// The number of stages that evaluate f, among the first `Count`.
template <class Method, int Count = Method::stages>
inline constexpr int evaluated_stages =
    evaluated_stages<Method, Count - 1> + (is_at_start<Method, Count - 1> ? 0 : 1);
template <class Method>
inline constexpr int evaluated_stages<Method, 0> = 0;

template <class Method, int Stage>
struct CouplingRow {
  static constexpr int count = Stage;
  static constexpr double node = Method::tableau.c[Stage];
  static constexpr double time_weight = Method::tableau.d[Stage];
  template <int J>
  static constexpr double weight = Method::tableau.coupling[Stage][J];
};

template <class Method, int Stage>
struct InputRow : StageRow<Method, Stage> {
  /// Whether the stage's input is that of the stage before it, plus that stage.
  static constexpr bool extends = [] {
    bool moved = false;
    for (int j = 0; j + 1 < Stage; ++j) {
      if (Method::tableau.a[Stage][j] != Method::tableau.a[Stage > 0 ? Stage - 1 : 0][j]) return false;
      moved = moved || Method::tableau.a[Stage][j] != 0;
    }
    return moved && Method::tableau.a[Stage][Stage > 0 ? Stage - 1 : 0] == 1;
  }();
};

template <class Method>
struct ResultRow {
  static constexpr int count = Method::stages;
  template <int J>
  static constexpr double weight = Method::tableau.b[J];
  /// Whether the result is the input of the last stage, plus that stage: the method is stiffly accurate.
  static constexpr bool extends = [] {
    for (int j = 0; j + 1 < count; ++j) {
      if (Method::tableau.b[j] != Method::tableau.a[count - 1][j]) return false;
    }
    return count > 1 && !is_at_start<Method, count - 1> && Method::tableau.b[count - 1] == 1;
  }();
};

}  // namespace odefuse::detail
