"""The reference problems in JAX, for diffrax. See README.md."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpy.typing import NDArray

jax.config.update("jax_enable_x64", True)

Field = Callable[..., Array]


def read(name: str) -> NDArray[np.float64]:
    return np.loadtxt(Path(__file__).parent / "data" / f"{name}.csv", delimiter=",", skiprows=1)


def lorenz(_t: Array, y: Array, p: Array) -> Array:
    return jnp.array([10 * (y[1] - y[0]), y[0] * (p - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]])


def robertson(_t: Array, y: Array, p: Array) -> Array:
    first, last = 1e4 * y[1] * y[2] - p * y[0], 3e7 * y[1] ** 2
    return jnp.array([first, -first - last, last])


def hires(_t: Array, y: Array, p: Array) -> Array:
    binding = p * y[5] * y[7]
    return jnp.array(
        [
            -1.71 * y[0] + 0.43 * y[1] + 8.32 * y[2] + 0.0007,
            1.71 * y[0] - 8.75 * y[1],
            -10.03 * y[2] + 0.43 * y[3] + 0.035 * y[4],
            8.32 * y[1] + 1.71 * y[2] - 1.12 * y[3],
            -1.745 * y[4] + 0.43 * y[5] + 0.43 * y[6],
            0.69 * y[3] + 1.71 * y[4] - 0.43 * y[5] + 0.69 * y[6] - binding,
            binding - 1.81 * y[6],
            1.81 * y[6] - binding,
        ]
    )


# The rate constant (the first is the parameter), the reactants and the products.
REACTIONS = [
    (1, [0], [1, 2]),
    (26.6, [1, 3], [0]),
    (12300, [4, 1], [0, 5]),
    (0.00086, [6], [4, 4, 7]),
    (0.00082, [6], [7]),
    (15000, [6, 5], [4, 7]),
    (0.00013, [8], [4, 7, 9]),
    (24000, [8, 5], [10]),
    (16500, [10, 1], [0, 9, 11]),
    (9000, [10, 0], [12]),
    (0.022, [12], [0, 10]),
    (12000, [9, 1], [0, 13]),
    (1.88, [13], [4, 6]),
    (16300, [0, 5], [14]),
    (4.8e06, [2], [3]),
    (0.00035, [3], [15]),
    (0.0175, [3], [2]),
    (1e08, [15], [5, 5]),
    (4.44e11, [15], [2]),
    (1240, [16, 5], [4, 17]),
    (2.1, [18], [1]),
    (5.78, [18], [0, 2]),
    (0.0474, [0, 3], [18]),
    (1780, [18, 0], [19]),
    (3.12, [19], [0, 18]),
]


def pollu(_t: Array, y: Array, p: Array) -> Array:
    dy = [jnp.zeros(())] * 20
    for index, (constant, reactants, products) in enumerate(REACTIONS):
        rate = p if index == 0 else jnp.asarray(constant)
        for species in reactants:
            rate = rate * y[species]
        for species in reactants:
            dy[species] = dy[species] - rate
        for species in products:
            dy[species] = dy[species] + rate
    return jnp.array(dy)


class Small(NamedTuple):
    field: Field
    t1: float
    y0: list[float]


SMALL = {
    "lorenz": Small(lorenz, 1, [1, 0, 0]),
    "robertson": Small(robertson, 1e5, [1, 0, 0]),
    "hires": Small(hires, 321.8122, [1, 0, 0, 0, 0, 0, 0, 0.0057]),
    "pollu": Small(pollu, 60, [0, 0.2, 0, 0.04, 0, 0, 0.1, 0.3, 0.01, 0, 0, 0, 0, 0, 0, 0, 0.007, 0, 0, 0]),
}

WB, WC, WG, WN, LENGTH = 0.02237, 0.12, 2.473e-5, 1.710e-5, 2997.92458
BACKGROUND = read("boltzmann_background")


def background(x: Array, logs: ArrayLike = BACKGROUND[:, 1:]) -> Array:
    """The Hubble rate, conformal time, opacity and squared sound speed."""
    s = jnp.clip(64 * (x + 20), 1, 1343)
    i = jnp.minimum(jnp.floor(s), 1342).astype(int)
    u = s - i
    v = 1 - u
    weights = jnp.array([v**3, 4 - 6 * u**2 + 3 * u**3, 4 - 6 * v**2 + 3 * v**3, u**3]) / 6
    return jnp.exp(weights @ jax.lax.dynamic_slice_in_dim(jnp.asarray(logs), i - 1, 4))


def boltzmann(x: Array, y: Array, k: Array, logs: ArrayLike = BACKGROUND[:, 1:]) -> Array:
    hubble, tau, kap, cs2 = background(x, logs)
    g = 1.5 / LENGTH**2 * jnp.exp(-x)
    gb, gc, gg, gn = g * WB, g * WC, g * WG * jnp.exp(-x), g * WN * jnp.exp(-x)
    eta, delta_c, delta_b, theta_b, delta_g, theta_g, delta_n, theta_n = *y[1:7], *y[29:31]
    f, pol, nu = y[5:18], y[18:29], y[29:]  # indexed by multipole

    def stream(z: Array, first: int) -> Array:
        ell = np.arange(first, len(z) - 1)
        inner = k * (ell * z[first - 1 : -2] - (ell + 1) * z[first + 1 :]) / (2 * ell + 1)
        return jnp.append(inner, k * z[-2] - len(z) * z[-1] / tau)

    p = 2 * (k**2 * eta + gc * delta_c + gb * delta_b + gg * delta_g + gn * delta_n) / hubble
    q = (gb * theta_b + 4 / 3 * (gg * theta_g + gn * theta_n)) / k**2
    shear, source, drag = 4 / 15 * p + 8 / 5 * q, kap * (f[2] + pol[0] + pol[2]), kap * (theta_g - theta_b)
    parts = [
        jnp.array(
            [p, q, -p / 2, -theta_b - p / 2, -hubble * theta_b + cs2 * k**2 * delta_b + 4 * gg / (3 * gb) * drag]
        ),
        jnp.array([-4 / 3 * theta_g - 2 / 3 * p, k**2 * (delta_g / 4 - f[2] / 2) - drag]),
        jnp.append(8 / 15 * theta_g - 0.6 * k * f[3] + shear + source / 10, stream(f, 3)) - kap * f[2:],
        jnp.append(source / 2 - k * pol[1], stream(pol, 1).at[1].add(source / 10)) - kap * pol,
        jnp.array([-4 / 3 * theta_n - 2 / 3 * p, k**2 * (delta_n / 4 - nu[2] / 2)]),
        jnp.append(8 / 15 * theta_n - 0.6 * k * nu[3] + shear, stream(nu, 3)),
    ]
    return jnp.divide(jnp.concatenate(parts), hubble)


def adiabatic_mode(k: Array) -> tuple[Array, Array]:
    """The start time and the state there."""
    x0 = jnp.minimum(-13.0, jnp.log(0.01 * np.sqrt(WG + WN) / (LENGTH * k)))
    tau = background(x0)[1]
    z, r = (k * tau) ** 2, WN / (WG + WN)
    d, theta = 15 + 4 * r, -(k**2) * z * tau / 36
    first = jnp.array([z / 2, 1 - (5 + 4 * r) * z / (12 * d), -z / 4, -z / 4, theta, -z / 3, theta])
    neutrinos = jnp.array([-z / 3, theta * (23 + 4 * r) / d, 4 * z / (3 * d)])
    return x0, jnp.zeros(45).at[:7].set(first).at[29:32].set(neutrinos)


def cutoff(k: Array) -> Array:
    x, hubble, opacity = BACKGROUND[:, 0], np.exp(BACKGROUND[:, 1]), np.exp(BACKGROUND[:, 3])
    weak = (1 + 4 * WG / (3 * WB) * np.exp(-x)) * opacity <= 50 * (k + 10 * hubble)
    return jnp.asarray(x)[jnp.argmax(weak)]


def boltzmann_leg(
    solver: diffrax.AbstractSolver[Any],
    span: tuple[ArrayLike, ArrayLike],
    y0: Array,
    k: Array,
    times: Array,
    rtol: ArrayLike,
    adjoint: diffrax.AbstractAdjoint | None = None,
) -> Array:
    """One diffrax solve, with the controller gains that suit this problem best."""
    controller = diffrax.PIDController(rtol=rtol, atol=rtol / 1000, pcoeff=0.4, icoeff=0.3)  # type: ignore[arg-type]
    saves = diffrax.SaveAt(ts=jnp.clip(times, *span), t1=True)
    term = diffrax.ODETerm(boltzmann)  # type: ignore[arg-type]
    solution = diffrax.diffeqsolve(
        term,
        solver,
        *span,
        0.01,
        y0,
        k,
        saveat=saves,
        stepsize_controller=controller,
        max_steps=200_000,
        throw=False,
        adjoint=adjoint or diffrax.ForwardMode(),
    )
    return jnp.asarray(solution.ys)


def boltzmann_switched(
    k: Array, times: Array, rtol: ArrayLike, adjoint: diffrax.AbstractAdjoint | None = None
) -> Array:
    """Kvaerno5 to the cutoff and Tsit5 from there to the last time, as two solves."""
    x0, y0 = adiabatic_mode(k)
    early = boltzmann_leg(diffrax.Kvaerno5(), (x0, cutoff(k)), y0, k, times, rtol, adjoint)
    late = boltzmann_leg(diffrax.Tsit5(), (cutoff(k), times[-1]), early[-1], k, times, rtol, adjoint)
    return jnp.where((times < cutoff(k))[:, None], early[:-1], late[:-1])
