// Checks the user's mass matrix, and makes what the steppers read. make_integrator.hpp describes `Setup`.
#pragma once

#include "odefuse/system/call.hpp"
#include "odefuse/system/mass_matrix.hpp"

namespace odefuse::detail {

inline constexpr int max_full_mass_states = 256;  ///< as the matrix is passed by value

template <class Matrix>
inline constexpr bool is_full_mass = false;
template <class X, int N>
inline constexpr bool is_full_mass<Vec<Vec<X, N>, N>> = true;

template <class T, class Setup>
ODEFUSE_HD void check_mass_entry(double given, int row, int column, Setup& setup) {
  const auto entry = static_cast<T>(given);
  if (given == 0 || (isfinite(entry) && abs(entry) >= tiny<T>)) return;
  setup.refuse("the mass matrix has ", given, " in row ", row, ", column ", column,
               "; an entry must be 0, or finite and within the range of the Ivp's number type");
}

template <class I, class Matrix, class Setup>
ODEFUSE_HD auto make_mass([[maybe_unused]] const Matrix& matrix, [[maybe_unused]] Setup& setup) {
  using T = RealOf<ScalarOf<I>>;
  constexpr int N = IvpShape<I>::states;
  if constexpr (std::is_same_v<Matrix, Nothing>) {
    return IdentityMass{};
  } else if constexpr (is_full_mass<Matrix>) {
    static_assert(N <= max_full_mass_states,
                  "odefuse: a full mass matrix has at most 256 states; a diagonal one may have more");
    for (int r = 0; r < N; ++r) {
      for (int c = 0; c < N; ++c) check_mass_entry<T>(static_cast<double>(matrix[r][c]), r, c, setup);
    }
    return setup.template full_mass<T>(matrix);
  } else {
    Vec<T, N> entries;
    Vec<T, N> inverses;
    int algebraic_count = 0;
    T sign = 1;
    for (int i = 0; i < N; ++i) {
      check_mass_entry<T>(static_cast<double>(matrix[i]), i, i, setup);
      entries[i] = static_cast<T>(matrix[i]);
      inverses[i] = entries[i] == 0 ? 0 : 1 / entries[i];
      algebraic_count += entries[i] == 0 ? 1 : 0;
      sign = entries[i] < 0 ? -sign : sign;
    }
    auto kept = setup.keep_numbers("the mass matrix", entries);
    return DiagonalMass<T, N, decltype(kept)>{kept, setup.keep_numbers("the mass matrix", inverses),
                                              algebraic_count, sign};
  }
}

}  // namespace odefuse::detail
