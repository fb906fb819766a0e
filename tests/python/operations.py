"""JAX code over every supported primitive. Each takes two vectors of four numbers in (-1, 1), and the data."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import linalg, special

SPARSE = np.array([[1.0, 0, -2, 0], [0, 0, 0, 0], [0, 3, 0, 0.5]])
ORDER = np.array([2, 0, 0, 3])


@jax.custom_jvp
def skewed(x, scale):
    return jnp.sin(x) * scale


skewed.defjvp(lambda xs, dxs: (skewed(*xs), 3 * xs[0] * dxs[0] - dxs[1]))


@jax.custom_jvp
def spike(x):
    return (x > 0).astype(x.dtype)


spike.defjvp(lambda xs, dxs: (spike(*xs), dxs[0] / (1 + xs[0] ** 2)))


def solved_by_triangles(a, b, _data):
    """Only the last matrix is symmetric, so that JAX has the derivatives of what it computes."""
    matrix = a.reshape(2, 2) + 3 * jnp.eye(2)
    return jnp.concatenate(
        [
            linalg.solve_triangular(matrix, b[:2], trans="T"),
            linalg.cho_solve((np.array([[2.0, 9], [1, 3]]), True), b[2:]),
            lax.linalg.triangular_solve(matrix, b.reshape(2, 2), lower=True, unit_diagonal=True).ravel(),
            linalg.solve(lax.stop_gradient(matrix), b[:2], assume_a="pos"),
            linalg.solve(matrix @ matrix.T, b[2:], assume_a="pos", lower=True),
        ]
    )


def convolved(a, b, _data):
    image = jnp.outer(a, b).reshape(1, 2, 2, 4)
    dilated = lax.conv_general_dilated(image, image[..., :2], (1, 2), [(1, 0), (-1, 2)], (1, 2), (1, 2))
    return jnp.concatenate([jnp.convolve(a, np.array([1.0, -2, 0]), "same"), jnp.correlate(a, b[:2]), dilated.ravel()])


def index(x, count):
    """From a little below 0 to a little above `count`."""
    return jnp.floor((x * 0.7 + 0.5) * count).astype(int)


def clipped(x, indices):
    """With the default mode, JAX's own two derivatives differ out of bounds."""
    return jnp.asarray(x).at[indices].get(mode="clip")


def on_complex(a, b):
    z, w = lax.complex(a[0], b[0]), a[1] + 1j * (2 + b[1])
    first = jnp.exp(z) * jnp.conj(w) - jnp.sin(z) / w + jnp.cos(-z) ** 2 + jnp.log(w) + jnp.sqrt(w) + w**z
    first += (z * (a[2] > 0)) ** 2.0
    return jnp.array([first.real, first.imag, jnp.abs(w), z == w, z != w])


def scanned(a, b, data):
    def step(carry, row):
        return carry * row[0] + row[1] + data["scale"], carry * a[:2]

    last, rows = lax.scan(step, b[0], (a, data["vector"]), reverse=True)
    return jnp.append(rows, last + lax.fori_loop(0, 3, lambda i, x: x * a[i] + 1, b[1]))


def unary(*functions, shift=0.0):
    return lambda a, b, data: jnp.array([f(0.9 * a[n % 4] + shift) for n, f in enumerate(functions)])


OPERATIONS = {
    "arithmetic": lambda a, b, data: (a + b) * data["vector"] - -a / (2 + b) + b / data["scale"] + a / 3,
    "powers": lambda a, b, data: jnp.array(
        [a[0] ** 3, (2 + a[1]) ** -2, jnp.square(a[2]), (2 + a[3]) ** b[0], b[1] ** 2.0, (2 + b[2]) ** data["scale"]]
    ),
    "exponentials": unary(jnp.exp, jnp.exp2, jnp.expm1, jnp.log1p, jax.nn.sigmoid, lax.erf, lax.erfc, jax.nn.softplus),
    "roots": unary(jnp.log, jnp.log2, special.entr, jnp.sqrt, lax.rsqrt, jnp.cbrt, jnp.arccosh, shift=2.0),
    "circular": unary(jnp.sin, jnp.cos, jnp.tan, jnp.arcsin, jnp.arccos, jnp.arctan),
    "hyperbolic": unary(jnp.sinh, jnp.cosh, jnp.tanh, jnp.arcsinh, jnp.arctanh),
    "atan2": lambda a, b, data: jnp.arctan2(a[0], b[0]) + jnp.angle(a[1] + 1j * b[1], deg=True) / 180,
    "special": unary(jnp.sinc, special.ndtr, lambda x: special.logit(0.5 + x / 2)),
    "slopes": unary(jax.grad(jnp.arcsin), jax.grad(lax.erf), jax.grad(special.ndtr)),
    "polynomial": lambda a, b, data: jnp.polyval(a, b[:2]) + jnp.polyval(data["vector"], b[2]),
    "rounding": lambda a, b, data: (
        jnp.array([jnp.floor(3 * a[0]), jnp.ceil(3 * a[1]), jnp.round(jnp.floor(9 * a[2]) / 2), lax.round(3 * a[3])])
        * b
    ),
    "signs": lambda a, b, data: jnp.abs(a) * jnp.sign(b) + jax.nn.relu(a) + jnp.copysign(a[0], b[1]),
    "remainders": lambda a, b, data: jnp.array(
        [lax.rem(5 * a[0], 1.5 + b[0]), (5 * a[1]) % 0.7, index(a[2], 20) // 3, index(a[3], 20) % 3]
    ),
    "extremes": lambda a, b, data: jnp.minimum(a, b) + jnp.maximum(b, 0.1) + lax.clamp(-0.3, a, 0.2 + b**2),
    "comparisons": lambda a, b, data: jnp.array(
        [
            (a[0] < b[0]) & (a[1] <= b[1]),
            (a[2] > b[2]) | (a[3] >= data["scale"] - 1),
            (index(a[0], 3) == 1) ^ ~(index(b[0], 3) != 2),
            jnp.isfinite(jnp.where(a[1] > 0, jnp.inf, 1)) & data["flags"][0],
        ]
    ),
    "select_n": lambda a, b, data: lax.select_n(jnp.clip(index(a, 3), 0, 2), a, b, a * b),
    "cond": lambda a, b, data: (
        lax.cond(a[0] > 0, lambda x: x * b, jnp.cos, a) + lax.cond(data["flags"][1], jnp.sin, jnp.negative, b)
    ),
    "switch": lambda a, b, data: lax.switch(index(b[0], 3), [jnp.sin, jnp.cos, lambda x: x * data["scale"]], a[0]),
    "stop_gradient": lambda a, b, data: lax.stop_gradient(a) * b + jax.nn.softmax(a) * lax.stop_gradient(data["scale"]),
    "custom_jvp": lambda a, b, data: (skewed(a[0], data["scale"]) + spike(a[1])) * b[0],
    "reductions": lambda a, b, data: jnp.array(
        [a.sum(), b.prod(), a.min(), b.max(), (a > 0).any(), (b < 0.5).all(), a.argmax(), b.argmin()]
    ),
    "cumulative": lambda a, b, data: jnp.cumsum(a) + lax.cumprod(b, reverse=True) + lax.cummax(a) * lax.cummin(b),
    "dot": lambda a, b, data: jnp.append(
        SPARSE @ a, jnp.einsum("bi,bij->j", b.reshape(2, 2), data["cube"][:2, :2, :2])
    ),
    "solve": lambda a, b, data: jnp.linalg.solve(a.reshape(2, 2) + jnp.array([[0, 3], [3, 0]]), b[:2]),
    "triangles": solved_by_triangles,
    "convolution": convolved,
    "moves": lambda a, b, data: jnp.concatenate([a[::2], jnp.tile(b[1:3], 2), jnp.stack([a, b], 1).T[1, ::-1]]),
    "pad": lambda a, b, data: lax.pad(a, b[0], [(1, -1, 1)]) + jnp.arange(7) * jnp.split(b, [1])[0],
    "unstack": lambda a, b, data: jnp.unstack(jnp.outer(a, b).squeeze(), axis=1)[2] + jnp.roll(jnp.copy(a), 1),
    "fixed gather": lambda a, b, data: a[ORDER] * b[data["order"]],
    "fixed scatter": lambda a, b, data: (
        a.at[ORDER].add(b).at[1].set(b[0]).at[2:].multiply(2).at[0].min(b[1]).at[3].max(0)
    ),
    "gather": lambda a, b, data: jnp.append(clipped(a, index(b[:2], 4)), jnp.take(a, index(b[2], 4), fill_value=5)),
    "scatter": lambda a, b, data: a.at[index(b[:2], 4)].add(b[2:]).at[index(a[0], 4)].subtract(b[0], mode="clip"),
    "update": lambda a, b, data: lax.dynamic_update_slice(
        a, lax.dynamic_slice(b, [index(a[1], 4)], [2]), [index(a[0], 4)]
    ),
    "along": lambda a, b, data: jnp.take_along_axis(a.reshape(2, 2), (b[:2, None] > 0).astype(int), 1),
    "row": lambda a, b, data: clipped(data["line"], index(a[:2], 9)) * b[:2] + jnp.array([1.5, -2, 4])[index(a[2], 3)],
    "window": lambda a, b, data: lax.dynamic_slice(data["plane"], (index(a[0], 5), index(b[0], 6)), (2, 3)) * a[1],
    "rows": lambda a, b, data: a[:2] @ lax.dynamic_slice_in_dim(data["plane"], index(b[0], 5), 2),
    "cube": lambda a, b, data: data["cube"][index(a[0], 3), index(a[1], 4), index(a[2], 2)] * b[0],
    "interp": lambda a, b, data: (
        jnp.interp(a[:2], data["grid"], data["line"]) + jnp.interp(b[0], jnp.linspace(-1, 1, 4), a)
    ),
    "searchsorted": lambda a, b, data: jnp.array(
        [jnp.searchsorted(jnp.arange(9.0), jnp.floor(6 * a[0] + 4), side=side) for side in ("left", "right")]
        + [jnp.searchsorted(jnp.cumsum(b**2), a[1] + 1), jnp.searchsorted(data["grid"], a[2], method="compare_all")]
    ),
    "scan": scanned,
    "complex": lambda a, b, data: on_complex(a, b),
    "calls": lambda a, b, data: jax.checkpoint(jax.jit(lambda x: x * b))(a) + jax.grad(lambda x: jnp.sin(x @ b))(a),
}
