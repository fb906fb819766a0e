"""A long vector field of few states, which is compiled once and not in every stage."""

import os
from pathlib import Path

import diffrax
import jax
import jax.numpy as jnp
import numpy as np

import odefuse

RANDOM = np.random.default_rng(0)
WEIGHTS = [jnp.array(RANDOM.normal(size=shape) / 3) for shape in [(12, 2), (12, 12), (2, 12)]]


def network(_t, y, weights):
    return weights[2] @ jnp.tanh(weights[1] @ jnp.tanh(weights[0] @ y))


def loss(weights, solve):
    steps = diffrax.PIDController(rtol=1e-9, atol=1e-11)
    solution = solve(
        diffrax.ODETerm(network), diffrax.Tsit5(), 0, 2, 0.1, jnp.ones(2), weights, stepsize_controller=steps
    )
    return jnp.sum(solution.ys**2)


def test_gradient_of_a_neural_network():
    ours, theirs = (jax.grad(loss)(WEIGHTS, module.diffeqsolve) for module in (odefuse, diffrax))
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-6)
    sources = [path.read_text() for path in Path(os.environ["ODEFUSE_CACHE"]).glob("*.cpp")]
    assert any("ODEFUSE_DETAIL_NOINLINE" in source and "of::tanh" in source for source in sources)
