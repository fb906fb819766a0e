// Published methods, written as a user would write them.
#pragma once

#include <numbers>
#include <odefuse/odefuse.hpp>

#include "python/odefuse/bridge/dopri5.hpp"

namespace own {

struct DormandPrince {
  static constexpr const char* name = "DormandPrince";
  static constexpr auto tableau = odefuse::detail::bridge::Dopri5::tableau;
};

struct Euler {
  static constexpr const char* name = "Euler";
  static constexpr odefuse::ExplicitTableau<1> tableau{.order = 1, .b = {1}};
};

/// Bogacki and Shampine 1989, Appl. Math. Lett. 2, 321.
struct BogackiShampine {
  static constexpr const char* name = "BogackiShampine";
  static constexpr odefuse::ExplicitTableau<4> tableau{
      .order = 3,
      .embedded_order = 2,
      .c = {0, 1. / 2, 3. / 4, 1},
      .a = {{}, {1. / 2}, {0, 3. / 4}, {2. / 9, 1. / 3, 4. / 9}},
      .b = {2. / 9, 1. / 3, 4. / 9},
      .b_embedded = {7. / 24, 1. / 4, 1. / 3, 1. / 8}};
};

/// Cash and Karp 1990, ACM Trans. Math. Softw. 16, 201. Its last stage is not its result, and it has no
/// interpolant.
struct CashKarp {
  static constexpr const char* name = "CashKarp";
  static constexpr odefuse::ExplicitTableau<6> tableau{
      .order = 5,
      .embedded_order = 4,
      .c = {0, 1. / 5, 3. / 10, 3. / 5, 1, 7. / 8},
      .a = {{},
            {1. / 5},
            {3. / 40, 9. / 40},
            {3. / 10, -9. / 10, 6. / 5},
            {-11. / 54, 5. / 2, -70. / 27, 35. / 27},
            {1631. / 55296, 175. / 512, 575. / 13824, 44275. / 110592, 253. / 4096}},
      .b = {37. / 378, 0, 250. / 621, 125. / 594, 0, 512. / 1771},
      .b_embedded = {2825. / 27648, 0, 18575. / 48384, 13525. / 55296, 277. / 14336, 1. / 4}};
};

/// Hosea and Shampine 1996, Appl. Numer. Math. 20, 21. Its embedded method is of the higher order, and
/// unstable.
struct TrBdf2 {
  static constexpr const char* name = "TrBdf2";
  static constexpr double d = 1 - std::numbers::sqrt2 / 2;
  static constexpr double w = std::numbers::sqrt2 / 4;
  static constexpr odefuse::EsdirkTableau<3> tableau{.order = 2,
                                                     .embedded_order = 3,
                                                     .c = {0, 2 * d, 1},
                                                     .a = {{}, {d, d}, {w, w, d}},
                                                     .b = {w, w, d},
                                                     .b_embedded = {(1 - w) / 3, (3 * w + 1) / 3, d / 3}};
};

/// Sandu et al. 1997, Atmos. Environ. 31, 3459.
struct Rodas3 {
  static constexpr const char* name = "Rodas3";
  static constexpr odefuse::RosenbrockTableau<4> tableau{.order = 3,
                                                         .embedded_order = 2,
                                                         .gamma = 0.5,
                                                         .c = {0, 0, 1, 1},
                                                         .d = {0.5, 1.5},
                                                         .a = {{}, {0}, {2, 0}, {2, 0, 1}},
                                                         .coupling = {{}, {4}, {1, -1}, {1, -1, -8. / 3}},
                                                         .b = {2, 0, 1, 1},
                                                         .b_embedded = {2, 0, 1}};
};

/// Verwer et al. 1999, SIAM J. Sci. Comput. 20, 1456. It is not stiffly accurate.
struct Ros2 {
  static constexpr const char* name = "Ros2";
  static constexpr double g = 1 + 1 / std::numbers::sqrt2;
  static constexpr odefuse::RosenbrockTableau<2> tableau{.order = 2,
                                                         .embedded_order = 1,
                                                         .gamma = g,
                                                         .c = {0, 1},
                                                         .d = {g, -g},
                                                         .a = {{}, {1 / g}},
                                                         .coupling = {{}, {-2 / g}},
                                                         .b = {1.5 / g, 0.5 / g},
                                                         .b_embedded = {1 / g}};
};

}  // namespace own
