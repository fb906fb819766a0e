"""The XLA handlers under jit, vmap and jacfwd, against diffrax."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from examples.jax import boltzmann
from problems.in_jax import boltzmann_switched

boltzmann.register(os.environ["ODEFUSE_JAX_LIBRARY"])
KS = jnp.array([0.002, 0.03])


@pytest.fixture(scope="module")
def in_diffrax():
    solve = jax.jit(lambda k: boltzmann_switched(k, jnp.asarray(boltzmann.TIMES), 1e-10))
    return lambda ks: np.stack([solve(k) for k in ks])


def test_values(in_diffrax):
    np.testing.assert_allclose(jax.jit(jax.vmap(boltzmann.evolve))(KS), in_diffrax(KS), rtol=1e-4, atol=1e-7)


def test_derivatives(in_diffrax):
    slopes = jax.jit(jax.vmap(jax.jacfwd(boltzmann.evolve)))(KS) * KS[:, None, None]
    differences = (in_diffrax(KS * 1.0005) - in_diffrax(KS * 0.9995)) / 0.001
    np.testing.assert_allclose(slopes, differences, rtol=1e-3, atol=1e-4)


def test_failed_trajectory_is_nan_and_alone():
    ivp = jnp.zeros(48).at[:2].set(jnp.array([-13, -6])).at[3].set(1).at[-1].set(0.002)
    states = jax.vmap(boltzmann.solve)(jnp.stack([ivp, ivp.at[-1].set(jnp.nan)]))
    assert np.isfinite(states[0]).all()
    np.testing.assert_array_equal(states[0], boltzmann.solve(ivp))
    assert np.isnan(states[1]).all()


def test_wrong_shape_is_an_error():
    with pytest.raises(Exception, match=r"shape \[47\]; it needs .* \[48\]"):
        boltzmann.solve(jnp.zeros(47)).block_until_ready()


def test_transposed_arrays_are_errors():
    def call(operand, result):
        shapes = jax.ShapeDtypeStruct(result, jnp.float64), jax.ShapeDtypeStruct((2,), jnp.int32)
        return jax.ffi.ffi_call("boltzmann_solve", shapes)(jnp.zeros(operand), times=np.zeros(3))[0].block_until_ready()

    assert call((2, 48), (2, 3, 45)).shape == (2, 3, 45)
    with pytest.raises(Exception, match=r"the operand has the shape \[48, 2\]"):
        call((48, 2), (2, 3, 45))
    with pytest.raises(Exception, match="the result has the shape"):
        call((2, 48), (3, 2, 45))
