// Lets an example double as a test.
#pragma once

#include <cmath>
#include <cstdio>
#include <cstdlib>

inline void expect(const char* what, double value, double exact, double tolerance = 1e-5) {
  std::printf("%s = %.8g (exactly %.8g)\n", what, value, exact);
  if (!(std::abs(value - exact) <= tolerance * std::abs(exact))) std::exit(1);
}
