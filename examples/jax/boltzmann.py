"""Calls the handlers of handlers.cpp from JAX: python -m examples.jax.boltzmann libjax_boltzmann.so"""

import ctypes
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from problems.in_jax import adiabatic_mode

TIMES = np.array([-10.0, -8.0, -7.0, -6.0])


def register(path: str) -> None:
    library = ctypes.CDLL(path)
    for name in ("boltzmann_solve", "boltzmann_solve_jvp"):
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(getattr(library, name)), platform="cpu")


def call(name: str, operand: Array, *parts: int) -> Array:
    """A trajectory that fails leaves NaN in the slots that it did not reach."""
    results = jax.ShapeDtypeStruct((len(TIMES), 45, *parts), jnp.float64), jax.ShapeDtypeStruct((), jnp.int32)
    # Under vmap the whole batch goes to one call, and so into SIMD lanes and threads.
    slots, _status = jax.ffi.ffi_call(name, results, vmap_method="broadcast_all")(operand, times=TIMES)
    return slots


@jax.custom_jvp
def solve(ivp: Array) -> Array:
    return call("boltzmann_solve", ivp)


@solve.defjvp
def solve_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    duals = call("boltzmann_solve_jvp", jnp.stack([primals[0], tangents[0]], axis=-1), 2)
    return solve(primals[0]), duals[..., 1]


def evolve(k: Array) -> Array:
    """The 45 states at each of TIMES, for one wavenumber."""
    x0, y0 = adiabatic_mode(k)
    return solve(jnp.concatenate([jnp.array([x0, TIMES[-1]]), y0, jnp.array([k])]))


if __name__ == "__main__":
    register(sys.argv[1])
    ks = jnp.array([0.005, 0.02, 0.1])
    states = jax.jit(jax.vmap(evolve))(ks)
    slopes = jax.jit(jax.vmap(jax.jacfwd(evolve)))(ks)
    print("photon density:", states[:, -1, 5], "\nits derivative in k:", slopes[:, -1, 5])
