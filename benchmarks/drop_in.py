"""Times the Python package beside diffrax, and writes the figures in Google Benchmark's form.

python -m benchmarks.drop_in folder [job ...]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

import odefuse
from benchmarks.python_peers import Figure, boltzmann_race, gradient_figure, race, record, relative_error, timed
from problems import in_jax

KS, TIMES = np.geomspace(1e-4, 0.4, 300), np.linspace(-12, 0, 500)
LOGS = in_jax.BACKGROUND[:, 1:]
SPECIES, TABLES, ROWS = 12, 30, 500


def mode(k: Array, times: Any, rtol: Any, logs: Any) -> Array:
    """With the controller of `in_jax.boltzmann_leg`."""
    x0, y0 = in_jax.adiabatic_mode(k)
    solution = odefuse.diffeqsolve(
        diffrax.ODETerm(lambda x, y, args: in_jax.boltzmann(x, y, *args)),  # type: ignore[arg-type]
        odefuse.switch_at(diffrax.Kvaerno5(), in_jax.cutoff(k), diffrax.Tsit5()),
        x0,
        times[-1],
        0.01,
        y0,
        (k, logs),
        saveat=diffrax.SaveAt(ts=times),
        stepsize_controller=diffrax.PIDController(rtol=rtol, atol=rtol / 1000, pcoeff=0.4, icoeff=0.3),
        max_steps=200_000,
    )
    return jnp.asarray(solution.ys)


modes = jax.jit(jax.vmap(mode, (0, None, None, None)))


def boltzmann() -> Iterator[Figure]:
    yield from boltzmann_race("odefuse.from JAX", lambda *xs: modes(*xs, LOGS), KS, TIMES)
    analysis: Any = modes.lower(KS, TIMES, 1e-4, LOGS).compile().memory_analysis()
    yield {
        "name": "drop_in/temporaries over output",
        "ratio": analysis.temp_size_in_bytes / analysis.output_size_in_bytes,
    }


def first_call() -> float:
    start = time.perf_counter()
    modes(KS, TIMES, 1e-4, LOGS).block_until_ready()
    return time.perf_counter() - start


def first_calls() -> Iterator[Figure]:
    """Each in a new process: tracing, any build, XLA's compilation and the solve."""
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-c", "from benchmarks.drop_in import first_call; print(first_call())"]
        for name in ("first call", "cached call"):
            seconds = float(subprocess.check_output(command, env=os.environ | {"ODEFUSE_CACHE": cache}))
            yield {"name": f"drop_in/{name}", "seconds": seconds}


def network_field(t: Any, y: Array, args: Any) -> Array:
    """Reactions A + B -> C + D, whose rates are tabulated in a falling temperature, each on a grid of its own."""
    density, grids, rates = args
    temperature = 10 / jnp.sqrt(1 + 10 * t)
    dy = jnp.zeros(SPECIES)
    for n in range(TABLES):
        a, b, c, d = np.random.default_rng(n).permutation(SPECIES)[:4]
        flow = density * jnp.interp(temperature, grids[n], rates[n]) * y[a] * y[b]
        dy = dy.at[np.array([a, b, c, d])].add(flow * np.array([-1, -1, 1, 1]))
    return dy


def network_end(library: Any, rtol: Any, density: Array, grids: Any, rates: Any) -> Array:
    controller = diffrax.PIDController(rtol=rtol, atol=1e-4 * rtol, pcoeff=0.3, icoeff=0.4)
    term, y0 = diffrax.ODETerm(network_field), jnp.full(SPECIES, 1 / SPECIES)
    options = {"stepsize_controller": controller, "max_steps": 200_000}
    return jnp.asarray(
        library.diffeqsolve(term, diffrax.Kvaerno5(), 0, 10, None, y0, (density, grids, rates), **options).ys[0]
    )


def network(library: Any, batched: bool) -> Iterator[Figure]:
    """The reference is diffrax at rtol 1e-9."""
    grids = [jnp.geomspace(0.5, 11 + n, ROWS) for n in range(TABLES)]
    rates = [10 ** (n % 7) * jnp.exp(-(1 + n % 5) / grid) for n, grid in enumerate(grids)]
    few, sweep = jnp.linspace(0.5, 2, 4), jnp.linspace(0.5, 2, 256)

    @partial(jax.jit, static_argnums=(0, 1))
    def solve(by: Any, mapped: bool, rtol: float, densities: Array, *tables: Any) -> Array:
        def one(density: Array) -> Array:
            return network_end(by, rtol, density, *tables)

        return jnp.asarray(jax.vmap(one)(densities) if mapped else jax.lax.map(one, densities))

    expected = solve(diffrax, False, 1e-9, few, grids, rates)

    def run(densities: Array, rtol: float) -> Array:
        return jnp.asarray(solve(library, batched, rtol, densities, grids, rates))

    def ends_error(ends: Array) -> float:
        return relative_error(ends[:: len(sweep) - 1], expected[:: len(few) - 1])

    name = f"{library.__name__}, {'vmap' if batched else 'lax.map'}"
    yield from race(
        f"drop_in/30 tables/1e-4/{name}",
        lambda rtol: relative_error(run(few, rtol), expected),
        lambda rtol: len(sweep) / timed(partial(run, sweep, rtol), ends_error, 2e-4),
    )


def gradient() -> Iterator[Figure]:
    """As `gradients` of python_peers.py."""

    def loss(k: Array) -> Array:
        return jnp.sum(mode(k, TIMES, 1e-6, LOGS) ** 2) / 2

    yield gradient_figure("boltzmann/Kvaerno5+Tsit5", loss, jnp.geomspace(1e-4, 0.4, 30), True, "from JAX")


def neural_field(t: Any, y: Array, layers: Any) -> Array:
    for weights, biases in layers[:-1]:
        y = jnp.tanh(weights @ y + biases)
    return jnp.asarray(layers[-1][0] @ y + layers[-1][1])


def neural_loss(library: Any, starts: Array, rtol: Any, layers: Any) -> Array:
    def end(y0: Array) -> Any:
        term, controller = diffrax.ODETerm(neural_field), diffrax.PIDController(rtol=rtol, atol=rtol / 1000)
        return library.diffeqsolve(term, diffrax.Tsit5(), 0, 5, None, y0, layers, stepsize_controller=controller).ys

    return jnp.sum(jax.vmap(end)(starts) ** 2) / 2


def neural_network() -> Iterator[Figure]:
    """The loss and its gradient by the weights, as in gradients.cpp. The reference is diffrax at rtol 1e-11."""
    numbers = iter(0.3 * np.sin(1.0 + np.arange(1218) ** 2))
    units = [np.fromiter(numbers, float, (n + 1) * m).reshape(m, n + 1) for n, m in pairwise((2, 32, 32, 2))]
    layers = [(jnp.array(unit[:, 1:]), jnp.array(unit[:, 0])) for unit in units]
    starts = jnp.stack([jnp.sin(jnp.arange(256)), jnp.cos(3 * jnp.arange(256))], axis=1)

    def contest(job: str, transform: Any, library: Any) -> Iterator[Figure]:
        def run_with(by: Any) -> Any:
            return jax.jit(lambda rtol, weights: transform(partial(neural_loss, by, starts, rtol))(weights))

        exact, run = ravel_pytree(run_with(diffrax)(1e-11, layers))[0], run_with(library)

        def error(result: Any) -> float:
            return float(jnp.max(jnp.abs(ravel_pytree(result)[0] - exact)) / jnp.max(jnp.abs(exact)))

        yield from race(
            f"drop_in/neural network/1e-6/{job}, {library.__name__}",
            lambda rtol: error(run(rtol, layers)),
            lambda rtol: 256 / timed(partial(run, rtol, layers), error, 1e-6),
        )

    for library in (odefuse, diffrax):
        yield from contest("solve", lambda f: f, library)
        yield from contest("jax.grad", jax.grad, library)


def main() -> int:
    jobs = {
        "boltzmann": boltzmann(),
        "calls": first_calls(),
        "network": chain(network(odefuse, True), network(diffrax, False), network(diffrax, True)),
        "gradient": gradient(),
        "neural": neural_network(),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("jobs", nargs="*", choices=[[], *jobs], metavar="job", help=f"of {', '.join(jobs)}")
    arguments = parser.parse_args()
    return int(
        not all([record(arguments.folder / f"drop-in-{name}.json", jobs[name]) for name in arguments.jobs or jobs])
    )


if __name__ == "__main__":
    sys.exit(main())
