// Writes minus the Jacobian, from the best source that gives finite numbers.
#pragma once

#include "odefuse/linalg/dense_lu.hpp"
#include "odefuse/system/derivatives.hpp"
#include "odefuse/system/pattern_check.hpp"

namespace odefuse::detail {

template <class System>
inline constexpr bool has_tiny_matrix = System::N <= max_tiny_matrix && !is_team<typename System::Team>;

/// The entries `a` of a matrix in the form `plan`. The members of a team meet before and after each function.
template <class System, class Form, class Entries>
struct AllEntries {
  using Team = typename System::Team;
  static constexpr int max_cleared_unrolled = 200;

  const Form& plan;
  Entries& a;

  ODEFUSE_DETAIL_INLINE void clear() const {
    Team::meet();
    if constexpr (is_unrolled<Form>) {
      // The compiler then drops the zeros that are overwritten.
      each<Form::stored_entries, max_cleared_unrolled>([&](int entry) { a[entry] = 0; });
    } else {
      each_entry([&](int entry) { a[entry] = 0; });
    }
    Team::meet();
  }

  template <class V>
  ODEFUSE_DETAIL_INLINE MaskOf<V> not_finite() const {
    V sum = 0;
    Team::meet();
    if constexpr (has_tiny_matrix<System> || compiling_for_gpu || is_team<Team>) {
      each_entry([&](int entry) { sum += a[entry]; });
    } else {
      sum = interleaved_sum<V>(plan.entry_count(), [&](int entry) { return a[entry]; });
    }
    MaskOf<V> found = !isfinite(sum);
    team_any<Team>(found);
    Team::meet();
    return found;
  }

 private:
  template <class Body>
  ODEFUSE_DETAIL_INLINE void each_entry(Body body) const {
    if constexpr (has_tiny_matrix<System>) {
      each<System::N * System::N, System::N * System::N>(body);
    } else {
      each_shared<Team>(0, plan.entry_count(), body);
    }
  }
};

/// Lanes in which one source is not finite go on to the next: the graph or the user's, dual numbers, and
/// differences. The entries are `Stride` apart. Returns the lanes in which the pattern turns out not to hold.
template <int Stride, class System, class V, class Form, class Entries, class Tolerances>
ODEFUSE_DETAIL_INLINE MaskOf<V> take_jacobian(const Point<System, V>& at, const Form& plan, Entries& a,
                                              const V& inv_gamma_h, const Tolerances& tolerances) {
  using Team = typename System::Team;
  const AllEntries<System, Form, Entries> all{plan, a};
  MaskOf<V> unknown = at.active;
  [[maybe_unused]] auto check = make_pattern_check<Form>(at.system, tolerances, inv_gamma_h);
  if constexpr (System::recorded) {
    if (const auto& recorded = at.system.plan;
        recorded.runs(recorded.jacobian) && is_dense_plan<Form> != recorded.sparse()) {
      if constexpr (is_team<Team>) {
        run_program(recorded.jacobian, at.t, at.y, at.p, &a[0], plan.entry_count());
      } else {
        run_program<decltype(System::plan)::stride>(recorded.jacobian, at.t, at.y, at.p, &a[0],
                                                    plan.entry_count(), Stride);
      }
      unknown = unknown && all.template not_finite<V>();
    } else {
      all.clear();
    }
  } else if constexpr (!is_dense_plan<Form> || !System::exact_jacobian) {
    all.clear();
  }
  if constexpr (System::has_jacobian) {
    jacobian_from_user(at, plan, a);
    unknown = unknown && all.template not_finite<V>();
  } else if constexpr (System::differentiable) {
    if (!System::recorded || any(unknown)) {
      if constexpr (System::recorded && compiling_for_gpu) {
        call_cold(at, unknown, a, [&plan, &check](const auto& point, Entries& entries) {
          jacobian_by_duals(point, plan, entries, check);
        });
      } else {
        jacobian_by_duals(Point<System, V>{at.system, unknown, at.t, at.y, at.p}, plan, a, check);
      }
      unknown = unknown && all.template not_finite<V>();
    }
  }
  if (any(unknown)) {
    call_cold(at, unknown, a, [&plan, &tolerances, inv_gamma_h](const auto& point, Entries& entries) {
      jacobian_by_differences(point, plan, entries, 1 / inv_gamma_h, tolerances);
    });
    Team::meet();
  }
  if constexpr (std::is_same_v<decltype(check), Nothing>) {
    return no_lanes<V>();
  } else {
    return check.failed;
  }
}

}  // namespace odefuse::detail
