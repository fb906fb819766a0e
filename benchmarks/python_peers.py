"""Times diffrax, and on a GPU torchdiffeq, and writes the figures in Google Benchmark's form.

python -m benchmarks.python_peers figures.json [--gpu]
"""

import importlib.util
import json
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from problems import in_jax

Figure = dict[str, Any]
ON_GPU = "--gpu" in sys.argv


def seconds(run: Callable[[], Any]) -> float:
    """The best of three. The first of them may compile."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        jax.block_until_ready(run())
        times.append(time.perf_counter() - start)
    return min(times)


def race(name: str, error: Callable[[float], float], rate: Callable[[float], float]) -> Iterator[Figure]:
    """By the rule of contest.hpp. `name` is race/problem/target/solver."""
    passed = 0
    for step in range(4, 53):
        passed = passed + 1 if error(10 ** (-step / 4)) <= float(name.split("/")[2]) else 0
        if passed == 3:
            rtol = 10 ** (-(step - 2) / 4)
            yield {"name": name, "items_per_second": rate(rtol), "rtol": rtol, "error": error(rtol)}
            return


def end_state(
    problem: in_jax.Small, solver: diffrax.AbstractSolver[Any], p: Array, rtol: Any, step: Any = None
) -> Array:
    gains = {"pcoeff": 0.3, "icoeff": 0.4} if isinstance(solver, diffrax.AbstractImplicitSolver) else {}
    adaptive = diffrax.PIDController(rtol=rtol, atol=1e-4 * rtol, **gains)  # type: ignore[arg-type]
    controller = adaptive if step is None else diffrax.ConstantStepSize()
    term, y0 = diffrax.ODETerm(problem.field), jnp.array(problem.y0, p.dtype)
    solution = diffrax.diffeqsolve(
        term, solver, 0, problem.t1, step, y0, p, stepsize_controller=controller, max_steps=20_000, throw=False
    )
    return jnp.asarray(solution.ys)[0]


def small(name: str, solver: diffrax.AbstractSolver[Any], count: int) -> Iterator[Figure]:
    reference = in_jax.read(name)
    solve = jax.jit(jax.vmap(partial(end_state, in_jax.SMALL[name], solver), (0, None)))
    sweep = jnp.linspace(reference[0, 1], reference[-1, 1], count)

    def error(rtol: float) -> float:
        return float(
            np.max(np.abs(solve(reference[:, 1], rtol) - reference[:, 2:]) / (np.abs(reference[:, 2:]) + 1e-4))
        )

    for target in ("1e-4", "1e-7"):
        label = f"race/{name}/{target}/diffrax.{type(solver).__name__}"
        yield from race(label, error, lambda rtol: count / seconds(lambda: solve(sweep, rtol)))


def boltzmann(ks: Array, times: Array) -> Iterator[Figure]:
    rows = in_jax.read("boltzmann_reference").reshape(8, 6, -1)
    expected = rows[:, :, 2:]

    @jax.jit
    def solve(wavenumbers: Array, saves: Array, rtol: float) -> Array:
        one = partial(in_jax.boltzmann_switched, times=saves, rtol=rtol)
        # On a CPU, one after the other is twice as fast as vmap.
        return jnp.asarray(jax.vmap(one)(wavenumbers) if ON_GPU else jax.lax.map(one, wavenumbers))

    def error(rtol: float) -> float:
        states = solve(rows[:, 0, 0], rows[0, :, 1], rtol)[:, :, [1, 2, 3, 4, 5, 6, 7, 18, 29]]
        return float(np.max(np.abs(states - expected).max(1) / (np.abs(expected).max(1) + 1e-3)))

    name = "race/boltzmann/2e-3/diffrax.Kvaerno5+Tsit5"
    yield from race(name, error, lambda rtol: len(ks) / seconds(lambda: solve(ks, times, rtol)))


def memory(ks: Array, times: Array) -> Iterator[Figure]:
    def alone(k: Array, shared_start: bool) -> Array:
        x0, y0 = in_jax.adiabatic_mode(k)
        return in_jax.boltzmann_leg(diffrax.Kvaerno5(), (-17.0 if shared_start else x0, 0.0), y0, k, times, 1e-4)

    jobs: dict[str, Callable[[Array], Array]] = {
        "a shared t0": partial(alone, shared_start=True),
        "a t0 for each": partial(alone, shared_start=False),
        "two solves": partial(in_jax.boltzmann_switched, times=times, rtol=1e-4),
    }
    for name, job in jobs.items():
        analysis: Any = jax.jit(jax.vmap(job)).lower(ks).compile().memory_analysis()
        yield {"name": f"memory/{name}/diffrax", "extra_bytes": analysis.temp_size_in_bytes}


def float_lorenz(count: int) -> Iterator[Figure]:
    """The fixed-step sweep of Utkarsh et al. torchdiffeq has no Tsit5 at fixed steps, so it takes RK4."""
    sweep = jnp.linspace(0, 21, count, dtype=jnp.float32)
    solve = jax.jit(jax.vmap(partial(end_state, in_jax.SMALL["lorenz"], diffrax.Tsit5(), rtol=1.0, step=0.001)))
    yield {"name": f"sweep/fixed/{count}/diffrax", "items_per_second": count / seconds(lambda: solve(sweep))}
    if importlib.util.find_spec("torchdiffeq") is None:
        return
    torch, torchdiffeq = importlib.import_module("torch"), importlib.import_module("torchdiffeq")
    p = torch.linspace(0, 21, count, device="cuda" if torch.cuda.is_available() else "cpu")

    def field(_t: Any, y: Any) -> Any:
        return torch.stack([10 * (y[1] - y[0]), y[0] * (p - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]])

    def run() -> float:
        y0 = torch.stack([torch.ones_like(p), 0 * p, 0 * p])
        return float(
            torchdiffeq.odeint(field, y0, p.new_tensor([0, 1]), method="rk4", options={"step_size": 0.001})[1, 0, 0]
        )

    yield {"name": f"sweep/fixed/{count}/torchdiffeq", "items_per_second": count / seconds(run)}


def figures() -> Iterator[Figure]:
    scale = 256 if ON_GPU else 1
    times = jnp.linspace(-12, 0, 500)
    yield from small("lorenz", diffrax.Tsit5(), 1024 * scale)
    yield from small("lorenz", diffrax.Dopri8(), 1024 * scale)
    for name in ["pollu"] if ON_GPU else ["robertson", "hires", "pollu"]:
        yield from small(name, diffrax.Kvaerno5(), 64 * scale)
    yield from boltzmann(jnp.geomspace(1e-4, 0.4, 300), times)
    yield from float_lorenz(2**20) if ON_GPU else memory(jnp.geomspace(1e-4, 0.4, 300), times)


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps({"benchmarks": list(figures())}))
