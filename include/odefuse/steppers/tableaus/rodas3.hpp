// Sandu et al. 1997, Atmos. Environ. 31, 3459. The interpolant is this project's, and keeps order 2 in the
// stiff limit. Written by tools/make_tableaus.py.
#pragma once

#include "odefuse/steppers/tableau.hpp"

namespace odefuse::detail {

inline constexpr RosenbrockCoefficients<4, 1> rodas3_tableau{
    {/*error_order*/ 3,
     /*step_stages*/ 4,
     /*c*/ {0.0, 0.0, 1.0, 1.0},
     /*a*/ {{}, {0.0}, {2.0, 0.0}, {2.0, 0.0, 1.0}},
     /*error*/ {0.0, 0.0, 0.0, 1.0},
     /*dense*/ {{3.0}, {-1.0}, {-1.0}, {0.0}}},
    /*gamma*/ 0.5,
    /*b*/ {2.0, 0.0, 1.0, 1.0},
    /*d*/ {0.5, 1.5, 0.0, 0.0},
    /*coupling*/ {{}, {4.0}, {1.0, -1.0}, {1.0, -1.0, -2.6666666666666665}}};

}  // namespace odefuse::detail
