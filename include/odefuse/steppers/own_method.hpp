// Checks a user's tableau, and puts it over the stepper of its kind.
#pragma once

#include <concepts>

#include "odefuse/steppers/derive_coefficients.hpp"
#include "odefuse/steppers/methods.hpp"

namespace odefuse::detail {

template <const auto& Given>
constexpr bool has_stated_orders() {
  constexpr auto form = classical_form(Given);
  constexpr OrderConditions conditions(form.alpha, form.gamma, max(Given.order, Given.embedded_order));
  constexpr bool embedded = Given.embedded_order > 0;
  constexpr bool same_weights = [] {
    for (std::size_t i = 0; i < std::extent_v<decltype(Given.b)>; ++i) {
      if (!agree(Given.b[i], Given.b_embedded[i])) return false;
    }
    return true;
  }();
  if constexpr (Given.order < 1 || !conditions.has_order(form.b, Given.order)) {
    static_assert(never<decltype(Given)>,
                  "odefuse: a and b do not meet the order conditions for the tableau's order; check each "
                  "coefficient to ten digits");
    return false;
  } else {
    constexpr bool estimates =
        !embedded || (conditions.has_order(form.b_embedded, Given.embedded_order) && !same_weights);
    static_assert(estimates,
                  "odefuse: b_embedded must differ from b, and meet the order conditions for embedded_order; "
                  "it holds weights, not the error's b - b_embedded");
    return estimates;
  }
}

template <const auto& Given, int Stages, int Degree>
constexpr bool usable(std::type_identity<ExplicitTableau<Stages, Degree>> /*kind*/) {
  if constexpr (!fits_explicit_stepper<Given>()) {  // NOLINT(bugprone-branch-clone)
    return false;
  } else if constexpr (has_stated_orders<Given>()) {
    constexpr bool interpolates = Degree == 0 || dense_order(Given) >= min(Given.order, 2);
    static_assert(interpolates,
                  "odefuse: the polynomials of dense must equal b at theta = 1, and be of order 2 at least");
    return interpolates;
  } else {
    return false;
  }
}

template <const auto& Given, int Stages>
constexpr bool usable(std::type_identity<EsdirkTableau<Stages>> /*kind*/) {
  if constexpr (!fits_esdirk_stepper<Given, Stages>()) {  // NOLINT(bugprone-branch-clone)
    return false;
  } else if constexpr (!last_stage_is_result(Given)) {
    static_assert(never<decltype(Given)>,
                  "odefuse: an ESDIRK tableau must be stiffly accurate: b is the last row of a");
    return false;
  } else if constexpr (stages_stay_inside<Given>()) {
    return has_stated_orders<Given>();
  } else {
    return false;
  }
}

template <const auto& Given, int Stages>
constexpr bool usable(std::type_identity<RosenbrockTableau<Stages>> /*kind*/) {
  if constexpr (!fits_rosenbrock_stepper<Given>()) {
    return false;
  } else if constexpr (!rows_sum_to(classical_form(Given).alpha, Given.c) ||
                       !rows_sum_to(classical_form(Given).gamma, Given.d)) {
    static_assert(never<decltype(Given)>,
                  "odefuse: c and d must be the row sums of a Gamma and of Gamma, the inverse of I / gamma - "
                  "coupling; the tableau must be in the transformed form");
    return false;
  } else {
    return has_stated_orders<Given>();
  }
}

template <class M>
concept OwnMethod = requires {
  { M::name } -> std::convertible_to<const char*>;
  M::tableau.b_embedded;
};

template <OwnMethod M>
struct OwnCoefficients {
  static constexpr auto value = derive_coefficients<last_stage_is_result(M::tableau)>(M::tableau);
};

/// A tableau that is not usable has had its message. A method of its kind stands in, so that none follows.
template <OwnMethod M>
auto* find_own_method() {
  using Tableau = std::remove_const_t<decltype(M::tableau)>;
  if constexpr (!usable<M::tableau>(std::type_identity<Tableau>{})) {
    return static_cast<std::conditional_t<HasDense<Tableau>, Tsit5::Scheme, Kvaerno3::Scheme>*>(nullptr);
  } else if constexpr (HasCoupling<Tableau>) {
    return static_cast<RosenbrockMethod<OwnCoefficients<M>::value>*>(nullptr);
  } else if constexpr (HasDense<Tableau>) {
    return static_cast<ExplicitMethod<OwnCoefficients<M>::value>*>(nullptr);
  } else {
    return static_cast<EsdirkMethod<OwnCoefficients<M>::value>*>(nullptr);
  }
}

template <class M>
struct FindMethod {
  using Type = typename M::Scheme;
};
template <OwnMethod M>
struct FindMethod<M> {
  using Type = std::remove_pointer_t<decltype(find_own_method<M>())>;
};

/// The coefficients and the stepper behind a method's name.
template <class M>
using MethodOf = typename FindMethod<M>::Type;

}  // namespace odefuse::detail
