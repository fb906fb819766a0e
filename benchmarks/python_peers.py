"""Times diffrax, and on a GPU torchdiffeq, and writes the figures in Google Benchmark's form.

python -m benchmarks.python_peers folder [--gpu] [problem ...]
"""

import argparse
import importlib.util
import json
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from problems import in_jax

Figure = dict[str, Any]
ON_GPU = jax.default_backend() != "cpu"
LONG_RUN_SECONDS = 5
SWEEP_ERROR = 1e-3  # the most that a float Lorenz sweep may be off


def timed(run: Callable[[], Any], error: Callable[[Any], float], allowed: float) -> float:
    """The best time of up to three runs, of which the first may compile. A wrong result raises."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < 3 and times[-1] < LONG_RUN_SECONDS):
        start = time.perf_counter()
        result = jax.block_until_ready(run())
        times.append(time.perf_counter() - start)
    if not error(result) <= allowed:
        raise ArithmeticError(f"wrong answer: the error is {error(result):.1e}")
    return min(times)


def sweep_error(name: str, ends: Any) -> float:
    """Of the first and last end states of a sweep, which the reference has. Infinite if any is not finite."""
    expected = in_jax.read(name)[[0, -1], 2:]
    return relative_error(np.asarray(ends)[[0, -1]], expected) if np.isfinite(ends).all() else np.inf


def relative_error(states: Any, expected: Any) -> float:
    return float(np.max(np.abs(states - expected) / (np.abs(expected) + 1e-4)))


def race(name: str, error: Callable[[float], float], rate: Callable[[float], float]) -> Iterator[Figure]:
    """By the rule of contest.hpp. `name` is race/problem/target/solver."""
    errors: list[float] = []
    for step in range(4, 53):
        with jax.default_device(jax.devices("cpu")[0]):  # A few trajectories would take a GPU far longer.
            errors.append(error(10 ** (-step / 4)))
        if len(errors) >= 3 and all(each <= float(name.split("/")[2]) for each in errors[-3:]):
            rtol = 10 ** (-(step - 2) / 4)
            yield {"name": name, "items_per_second": rate(rtol), "rtol": rtol, "error": errors[-3]}
            return
    yield {"name": name, "error_occurred": True, "error_message": "never meets the target"}


def end_state(
    problem: in_jax.Small, solver: diffrax.AbstractSolver[Any], p: Array, rtol: Any, step: float | None = None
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
        return relative_error(solve(reference[:, 1], rtol), reference[:, 2:])

    def rate(allowed: float, rtol: float) -> float:
        return count / timed(lambda: solve(sweep, rtol), partial(sweep_error, name), allowed)

    for target in ("1e-4", "1e-7"):
        label = f"race/{name}/{target}/diffrax.{type(solver).__name__}"
        # The tolerance was found on the CPU, and a GPU may round its way to other steps.
        yield from race(label, error, partial(rate, 2 * float(target)))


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

    def rate(rtol: float) -> float:
        """diffrax leaves infinity in the slots that a solve did not reach."""
        return len(ks) / timed(lambda: solve(ks, times, rtol), lambda ys: 0 if np.isfinite(ys).all() else np.inf, 0)

    yield from race("race/boltzmann/2e-3/diffrax.Kvaerno5+Tsit5", error, rate)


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


def sweep_figure(name: str, count: int, run: Callable[[], Any], to_numpy: Callable[[Any], Any]) -> Figure:
    errors: list[float] = []

    def error(ends: Any) -> float:
        errors.append(sweep_error("lorenz", to_numpy(ends)))
        return errors[-1]

    rate = count / timed(run, error, SWEEP_ERROR)
    return {"name": f"sweep/fixed/{count}/{name}", "items_per_second": rate, "error": errors[-1]}


def diffrax_sweep(count: int) -> Iterator[Figure]:
    """The fixed-step sweep of Utkarsh et al. With 64-bit types enabled, diffrax's times would promote the state."""
    with jax.enable_x64(False):
        sweep = jnp.linspace(0, 21, count)
        one = partial(end_state, in_jax.SMALL["lorenz"], diffrax.Tsit5(), rtol=1.0, step=0.001)
        lowered = jax.jit(jax.vmap(one)).lower(sweep)
        if "f64" in lowered.as_text():
            raise TypeError("the float sweep has float64 in it")
        figure = sweep_figure("diffrax", count, partial(lowered.compile(), sweep), np.asarray)
    yield figure


def torchdiffeq_sweep(count: int) -> Iterator[Figure]:
    """The same by RK4, as torchdiffeq has no Tsit5 at fixed steps."""
    if importlib.util.find_spec("torchdiffeq") is None:
        print("torchdiffeq is not installed, so it is left out")
        return
    torch, torchdiffeq = importlib.import_module("torch"), importlib.import_module("torchdiffeq")
    p = torch.linspace(0, 21, count, device="cuda" if ON_GPU else "cpu")

    def field(_t: Any, y: Any) -> Any:
        return torch.stack([10 * (y[1] - y[0]), y[0] * (p - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]])

    def run() -> Any:
        y0 = torch.stack([torch.ones_like(p), 0 * p, 0 * p])
        ends = torchdiffeq.odeint(field, y0, p.new_tensor([0, 1]), method="rk4", options={"step_size": 0.001})[1]
        ends[0, 0].item()  # which waits for the device
        return ends

    yield sweep_figure("torchdiffeq", count, run, lambda ends: ends.T.cpu().numpy())


def jobs() -> dict[str, Iterator[Figure]]:
    """By problem. None starts before it is iterated over."""
    scale = 256 if ON_GPU else 1
    sweep = 2**12 * scale
    workload = jnp.geomspace(1e-4, 0.4, 300), jnp.linspace(-12, 0, 500)
    return {
        "sweep": chain(diffrax_sweep(sweep), torchdiffeq_sweep(sweep)),
        "lorenz": chain(*(small("lorenz", solver, 1024 * scale) for solver in (diffrax.Tsit5(), diffrax.Dopri8()))),
        **{name: small(name, diffrax.Kvaerno5(), 64 * scale) for name in ("robertson", "hires", "pollu")},
        "boltzmann": boltzmann(*workload),
        "memory": memory(*workload),
    }


def record(path: Path, job: Iterator[Figure]) -> bool:
    """Writes each figure as it comes, so that a run that is stopped keeps them and shows as unfinished."""
    figures: list[Figure] = []

    def write(*fault: str) -> None:
        faults = [{"name": path.name, "error_occurred": True, "error_message": words} for words in fault]
        path.write_text(json.dumps({"benchmarks": figures + faults}))

    write("the run did not finish")
    try:
        for figure in job:
            print(figure, flush=True)
            figures.append(figure)
            write("the run did not finish")
    except Exception as error:
        traceback.print_exc()
        write(f"{type(error).__name__}: {error}")
        return False
    write()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--gpu", action="store_true", help="fail unless JAX has a GPU")
    parser.add_argument("problems", nargs="*", help=f"of {', '.join(known := jobs())}")
    arguments = parser.parse_intermixed_args()
    if arguments.gpu and not ON_GPU:
        parser.error("JAX has no GPU here")
    usual = ["sweep", "boltzmann", "pollu", "lorenz"] if ON_GPU else [name for name in known if name != "sweep"]
    if unknown := set(arguments.problems) - set(known):
        parser.error(f"there is no problem {', '.join(unknown)}; choose from {', '.join(known)}")
    done = [record(arguments.folder / f"peers-{name}.json", known[name]) for name in arguments.problems or usual]
    return int(not all(done))


if __name__ == "__main__":
    sys.exit(main())
