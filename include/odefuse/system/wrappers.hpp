// What a user can wrap around a right-hand side: its Jacobian, a mass matrix, or noise.
#pragma once

#include <concepts>
#include <cstdint>
#include <span>

#include "odefuse/core/meta.hpp"
#include "odefuse/core/move_into.hpp"
#include "odefuse/core/vec.hpp"

namespace odefuse {
namespace detail {

struct AlwaysDense {};

template <class F, class Jacobian>
struct WithJacobian {
  F f;
  Jacobian jacobian;
};

template <class Jacobian, int Count>
struct SparseJacobian {
  Jacobian values;
  Vec<std::int64_t, Count> rows;
  Vec<std::int64_t, Count> columns;
};

template <class Jacobian>
inline constexpr bool is_sparse_jacobian = false;
template <class Jacobian, int Count>
inline constexpr bool is_sparse_jacobian<SparseJacobian<Jacobian, Count>> = true;

template <class Array>
inline constexpr std::size_t extent_of = decltype(std::span(std::declval<const Array&>()))::extent;

/// A built-in array or a `std::array` of integers.
template <class Array>
concept IndexArray = requires(const Array& array) {
  requires std::integral<typename decltype(std::span(array))::value_type>;
  requires decltype(std::span(array))::extent != std::dynamic_extent;
};

inline constexpr std::size_t max_own_entries = 8192;  ///< as a step keeps them on the stack

template <class F, class Matrix>
struct WithMassMatrix {
  static constexpr bool copyable_on_gpu = CopyableOnGpu<F>;
  F f;
  Matrix mass;
};

template <class F>
inline constexpr bool has_mass_matrix = false;
template <class F, class Matrix>
inline constexpr bool has_mass_matrix<WithMassMatrix<F, Matrix>> = true;

/// A `Vec` of numbers, or a square `Vec` of those.
template <class Matrix, class Row = typename Matrix::value_type>
concept MassMatrix =
    is_vec<Matrix> && (std::is_arithmetic_v<Row> || (is_vec<Row> && Row::size() == Matrix::size() &&
                                                     std::is_arithmetic_v<typename Row::value_type>));

/// `Noises` is 0 for diagonal noise.
template <class F, class Diffusion, int Noises>
struct WithNoise {
  F f;
  Diffusion diffusion;
  std::uint64_t seed;
};

}  // namespace detail

/// Gives the stiff methods your own Jacobian: `jacobian(t, y, p, J)` sets `J[i][j]` to d dy[i] / d y[j]. It
/// is called with plain numbers, and `J` is a `Vec<Vec<T, N>, N>` of zeros.
template <class F, class Jacobian>
ODEFUSE_HD auto with_jacobian(F f, Jacobian jacobian) {
  return detail::move_into<detail::WithJacobian<F, Jacobian>>(f, jacobian);
}

/// Gives the stiff methods your own sparse Jacobian: `jacobian(t, y, p, J)` sets `J[k]` to d dy[rows[k]] / d
/// y[columns[k]]. `J` is a `Vec` of zeros, and entries with one position add up. A generic function is called
/// on SIMD lanes.
///
/// `rows` and `columns` are built-in arrays or `std::array`s of 1 to 8192 integers. The solve throws
/// `std::invalid_argument` for an index outside the system.
template <class F, class Jacobian, detail::IndexArray Rows, detail::IndexArray Columns>
auto with_sparse_jacobian(F f, Jacobian jacobian, const Rows& rows, const Columns& columns) {
  constexpr std::size_t count = detail::extent_of<Rows>;
  static_assert(count == detail::extent_of<Columns> && count >= 1 && count <= detail::max_own_entries,
                "odefuse: rows and columns must have one size, from 1 to 8192; for more entries, leave the "
                "Jacobian to the library");
  detail::SparseJacobian<Jacobian, static_cast<int>(count)> sparse{std::move(jacobian), {}, {}};
  for (std::size_t k = 0; k < count; ++k) {
    sparse.rows[k] = static_cast<std::int64_t>(rows[k]);
    sparse.columns[k] = static_cast<std::int64_t>(columns[k]);
  }
  return detail::move_into<detail::WithJacobian<F, decltype(sparse)>>(f, sparse);
}

/// Makes the Jacobian dense. That skips the search for a sparsity pattern, which runs every branch of `f`,
/// even those that no state can reach.
template <class F>
ODEFUSE_HD auto with_dense_jacobian(F f) {
  detail::AlwaysDense dense;
  return detail::move_into<detail::WithJacobian<F, detail::AlwaysDense>>(f, dense);
}

/// The equations M y' = f, for the stiff methods. `mass` is a `Vec` of the rows of M, or one of its diagonal.
/// It may be singular if the index is 1. `f` may have its own Jacobian.
///
/// The solve throws `std::invalid_argument` for an entry that is not finite. A trajectory may end as
/// `inconsistent` or `high_index`.
template <class F, detail::MassMatrix Matrix>
ODEFUSE_HD auto with_mass_matrix(F f, Matrix mass) {
  return detail::move_into<detail::WithMassMatrix<F, Matrix>>(f, mass);
}

/// The Ito equation dy = drift dt + g dW, where `diffusion(t, y, p, g)` sets `g`. By default the noise is
/// diagonal and `g[i]` multiplies dW[i]; in `sde<M>` there are `M` noises and `g[i][j]` multiplies dW[j].
///
/// It compiles only with `Fixed` steps of `EulerMaruyama` or `Platen2`.
template <int Noises = 0, class Drift, class Diffusion>
ODEFUSE_HD auto sde(Drift drift, Diffusion diffusion, std::uint64_t seed) {
  return detail::move_into<detail::WithNoise<Drift, Diffusion, Noises>>(drift, diffusion, seed);
}

}  // namespace odefuse
