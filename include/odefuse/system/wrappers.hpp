// What a user can wrap around a right-hand side: its Jacobian, or noise.
#pragma once

#include <cstdint>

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

/// Skips the search for a sparsity pattern, which runs every branch of `f`, even those no state can reach.
template <class F>
ODEFUSE_HD auto with_dense_jacobian(F f) {
  detail::AlwaysDense dense;
  return detail::move_into<detail::WithJacobian<F, detail::AlwaysDense>>(f, dense);
}

/// The Ito equation dy = drift dt + g dW, where `diffusion(t, y, p, g)` sets `g`. By default the noise is
/// diagonal and `g[i]` multiplies dW[i]; in `sde<M>` there are `M` noises and `g[i][j]` multiplies dW[j].
template <int Noises = 0, class Drift, class Diffusion>
ODEFUSE_HD auto sde(Drift drift, Diffusion diffusion, std::uint64_t seed) {
  return detail::move_into<detail::WithNoise<Drift, Diffusion, Noises>>(drift, diffusion, seed);
}

}  // namespace odefuse
