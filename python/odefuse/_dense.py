"""Dense output: each step's interpolant, by its values at Chebyshev's points."""

from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from ._state import Layout


def _fractions(degree: int) -> NDArray[np.float64]:
    return np.asarray((1 - np.cos(np.linspace(0, np.pi, degree + 1))) / 2)


def node_times(ends: Array, degree: int) -> Array:
    """The first of the steps' `ends`, and then `degree` times for each step, of which the last is its end."""
    start, end = ends[:-1, None], ends[1:, None]
    inner = start + (end - start) * _fractions(degree)[1:-1].astype(ends.dtype)
    return jnp.concatenate([ends[:1], jnp.concatenate([inner, end], axis=1).ravel()])


class Interpolation(diffrax.AbstractPath[Any]):
    """NaN outside the part of the span that was solved."""

    ends: Array
    steps: Array
    values: Array  # at the `node_times`
    layout: Layout
    degree: int = eqx.field(static=True)

    @property
    def t0(self) -> Array:  # type: ignore[override]
        return self.ends[0]

    @property
    def t1(self) -> Array:  # type: ignore[override]
        return self.ends[-1]

    def _at(self, time: Any, left: bool) -> Array:
        t = jnp.asarray(time, self.ends.dtype)
        sign = jnp.where(self.t1 < self.t0, -1, 1).astype(t.dtype)
        after = jnp.searchsorted(sign * self.ends, sign * t, side="left" if left else "right")
        step = jnp.clip(after - 1, 0, jnp.maximum(self.steps - 1, 0))
        size = self.ends[step + 1] - self.ends[step]
        theta = (t - self.ends[step]) / jnp.where(size == 0, 1, size)
        nodes = _fractions(self.degree).tolist()
        weights = [jnp.prod(jnp.stack([(theta - b) / (a - b) for b in nodes if b != a])) for a in nodes]
        values = jax.lax.dynamic_slice_in_dim(self.values, step * self.degree, self.degree + 1)
        inside = (sign * t >= sign * self.t0) & (sign * t <= sign * self.t1)
        return (values[0] + jnp.sum(jnp.stack(weights)[:, None] * (values - values[0]), 0)) * jnp.where(
            inside, 1, jnp.nan
        )

    @eqx.filter_jit
    def evaluate(self, t0: Any, t1: Any = None, left: bool = True) -> Any:
        return self.layout.unflatten(self._at(t0, left) if t1 is None else self._at(t1, left) - self._at(t0, left))

    @eqx.filter_jit
    def derivative(self, t: Any, left: bool = True) -> Any:
        time = jnp.asarray(t, self.ends.dtype)
        return self.layout.unflatten(jax.jvp(lambda at: self._at(at, left), (time,), (jnp.ones_like(time),))[1])
