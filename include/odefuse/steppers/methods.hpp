// The methods. Each is a tableau, whose header cites its source, over one of the steppers.
#pragma once

#include "odefuse/steppers/esdirk.hpp"
#include "odefuse/steppers/explicit.hpp"
#include "odefuse/steppers/rosenbrock.hpp"
#include "odefuse/steppers/stochastic.hpp"
#include "odefuse/steppers/tableaus/esdirk4.hpp"
#include "odefuse/steppers/tableaus/kvaerno3.hpp"
#include "odefuse/steppers/tableaus/kvaerno5.hpp"
#include "odefuse/steppers/tableaus/rodas3.hpp"
#include "odefuse/steppers/tableaus/rodas5p.hpp"
#include "odefuse/steppers/tableaus/tsit5.hpp"
#include "odefuse/steppers/tableaus/vern7.hpp"
#include "odefuse/steppers/tableaus/vern9.hpp"

namespace odefuse {

/// Tsitouras's explicit method of order 5. The first choice for a system that is not stiff.
struct Tsit5 {
  using Scheme = detail::ExplicitMethod<detail::tsit5_tableau>;
  static constexpr const char* name = "Tsit5";  ///< in messages
};

/// Verner's explicit method of order 7, for a smooth system that is not stiff.
struct Vern7 {
  using Scheme = detail::ExplicitMethod<detail::vern7_tableau>;
  static constexpr const char* name = "Vern7";  ///< in messages
};

/// Verner's explicit method of order 9, for the same below an rtol of about 1e-8.
struct Vern9 {
  using Scheme = detail::ExplicitMethod<detail::vern9_tableau>;
  static constexpr const char* name = "Vern9";  ///< in messages
};

/// Kvaerno's implicit (ESDIRK) method of order 3, for a stiff system at loose tolerances.
struct Kvaerno3 {
  using Scheme = detail::EsdirkMethod<detail::kvaerno3_tableau>;
  static constexpr const char* name = "Kvaerno3";  ///< in messages
};

/// Kvaerno's implicit (ESDIRK) method of order 5, for a stiff system. It needs no exact Jacobian.
struct Kvaerno5 {
  using Scheme = detail::EsdirkMethod<detail::kvaerno5_tableau, detail::esdirk4_tableau>;
  static constexpr const char* name = "Kvaerno5";  ///< in messages
};

/// Linearly implicit (Rosenbrock), of order 3. For errors near 1%.
struct Rodas3 {
  using Scheme = detail::RosenbrockMethod<detail::rodas3_tableau>;
  static constexpr const char* name = "Rodas3";  ///< in messages
};

/// Linearly implicit (Rosenbrock), of order 5. Usually the fastest on a stiff system.
struct Rodas5P {
  using Scheme = detail::RosenbrockMethod<detail::rodas5p_tableau>;
  static constexpr const char* name = "Rodas5P";  ///< in messages
};

/// For an `sde` with any noise: strong order 1/2 and weak order 1.
struct EulerMaruyama {
  using Scheme = detail::StochasticMethod<1>;
  static constexpr const char* name = "EulerMaruyama";  ///< in messages
};

/// For an `sde` with diagonal noise: weak order 2.
struct Platen2 {
  using Scheme = detail::StochasticMethod<2>;
  static constexpr const char* name = "Platen2";  ///< in messages
};

}  // namespace odefuse
