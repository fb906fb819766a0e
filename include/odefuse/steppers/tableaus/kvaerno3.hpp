// Kvaerno 2004, BIT 44, 489; predictors as in OrdinaryDiffEq.jl.
// Written by tools/make_tableaus.py.
#pragma once

#include "odefuse/steppers/tableau.hpp"

namespace odefuse::detail {

inline constexpr EsdirkTableau<4, 2> kvaerno3_tableau{
    {/*error_order*/ 3,
     /*step_stages*/ 4,
     /*c*/ {0.0, 0.871733043, 1.0, 1.0},
     /*a*/
     {{0.0},
      {0.4358665215, 0.4358665215},
      {0.4905633884191082, 0.0735700900808919, 0.4358665215},
      {0.30880996997303606, 1.490563388254108, -1.2352398797271447, 0.4358665215}},
     /*error*/ {-0.18175341844607212, 1.416993298173216, -1.6711064012271446, 0.4358665215},
     /*dense*/
     {{0.4999999999999975, -0.1911900300269631},
      {1.5544889548770306e-14, 1.4905633882541012},
      {0.5226301276151524, -1.757870007400528},
      {-1.0226301276151655, 0.45849664917339}}},
    /*predictor*/ {{},
                   {1.0},
                   {-0.14714018016178376, 1.1471401801617838},
                   {0.4905633884191082, 0.0735700900808919, 0.4358665215}}};

static_assert(consistent(kvaerno3_tableau));

}  // namespace odefuse::detail
