"""Robertson's reactions for 1000 rate constants, and a gradient, through diffrax's own arguments."""

from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import odefuse

jax.config.update("jax_enable_x64", True)


def robertson(_t: Any, y: Array, rate: Array) -> Array:
    first, last = 1e4 * y[1] * y[2] - rate * y[0], 3e7 * y[1] ** 2
    return jnp.array([first, -first - last, last])


def remaining(rate: Array) -> Array:
    term, y0 = diffrax.ODETerm(robertson), jnp.array([1.0, 0, 0])
    steps = diffrax.PIDController(rtol=1e-8, atol=1e-12)
    solver = odefuse.switch_at(diffrax.Tsit5(), 1e-3, diffrax.Kvaerno5())
    solution = odefuse.diffeqsolve(term, solver, 0, 40, None, y0, rate, stepsize_controller=steps)  # was diffrax.
    return jnp.asarray(solution.ys)[0, 0]


if __name__ == "__main__":
    rates = jnp.linspace(0.04, 0.08, 1000)
    values = jax.vmap(remaining)(rates)
    slope = jax.grad(remaining)(rates[500])
    print("y1(40):", values[0], "\nits derivative by a rate constant:", slope)
    np.testing.assert_allclose(values[0], 0.7158270687, rtol=1e-6)  # the usual reference value
    np.testing.assert_allclose(slope, (values[510] - values[490]) / (rates[510] - rates[490]), rtol=1e-3)
