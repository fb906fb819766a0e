"""Times diffrax, heyoka and on a GPU torchdiffeq, and writes the figures in Google Benchmark's form.

python -m benchmarks.python_peers folder [--gpu] [problem ...]
"""

import argparse
import importlib.util
import json
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from functools import cache, partial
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
USUAL_MODES = 300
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


def heyoka_lorenz(batch: int, count: int = 8192) -> Iterator[Figure]:
    """Taylor's method in batch mode. Each batch costs a few calls from Python, which a larger one shares out."""
    heyoka = importlib.import_module("heyoka")
    x, y, z = heyoka.make_vars("x", "y", "z")
    equations = [(x, 10 * (y - x)), (y, x * (heyoka.par[0] - z) - y), (z, x * y - 8 / 3 * z)]
    start = np.repeat([[1.0], [0.0], [0.0]], batch, axis=1)
    reference = in_jax.read("lorenz")

    @cache
    def integrator(tolerance: float) -> Any:
        return heyoka.taylor_adaptive_batch(equations, start, tol=tolerance)

    def solve(sweep: Any, tolerance: float) -> Any:
        taylor = integrator(tolerance)
        state, parameters = taylor.state, taylor.pars
        ends = np.empty((len(sweep) // batch, 3, batch))
        for n, p in enumerate(sweep.reshape(-1, batch)):
            state[:], parameters[0] = start, p
            taylor.set_time(0.0)
            taylor.propagate_until(1.0)
            ends[n] = state
        return ends.transpose(0, 2, 1).reshape(-1, 3)

    def error(tolerance: float) -> float:
        return relative_error(solve(np.resize(reference[:, 1], batch), tolerance)[:5], reference[:, 2:])

    def rate(allowed: float, tolerance: float) -> float:
        return count / timed(
            partial(solve, np.linspace(0, 21, count), tolerance), partial(sweep_error, "lorenz"), allowed
        )

    for target in ("1e-4", "1e-7"):
        yield from race(f"race/lorenz/{target}/heyoka.batch{batch}", error, partial(rate, float(target)))


def boltzmann_race(name: str, solve: Callable[..., Array], ks: Any, times: Any) -> Iterator[Figure]:
    """Of `solve(wavenumbers, times, rtol)`."""
    rows = in_jax.read("boltzmann_reference").reshape(8, 6, -1)
    expected = rows[:, :, 2:]

    def error(rtol: float) -> float:
        states = solve(rows[:, 0, 0], rows[0, :, 1], rtol)[:, :, [1, 2, 3, 4, 5, 6, 7, 18, 29]]
        return float(np.max(np.abs(states - expected).max(1) / (np.abs(expected).max(1) + 1e-3)))

    def rate(rtol: float) -> float:
        """diffrax leaves infinity in the slots that a solve did not reach."""
        return len(ks) / timed(lambda: solve(ks, times, rtol), lambda ys: 0 if np.isfinite(ys).all() else np.inf, 0)

    return race(f"race/boltzmann{'' if len(ks) == USUAL_MODES else len(ks)}/2e-3/{name}", error, rate)


def boltzmann(ks: Array, times: Array, batched: bool) -> Iterator[Figure]:
    """The time and the memory of one compiled program: a vmap, or one trajectory after the other."""

    @jax.jit
    def solve(wavenumbers: Array, saves: Array, rtol: float) -> Array:
        one = partial(in_jax.boltzmann_switched, times=saves, rtol=rtol)
        return jnp.asarray(jax.vmap(one)(wavenumbers) if batched else jax.lax.map(one, wavenumbers))

    form = "vmap" if batched else "lax.map"
    yield from boltzmann_race(f"diffrax.Kvaerno5+Tsit5,{form}", solve, ks, times)
    if len(ks) == USUAL_MODES:
        analysis: Any = solve.lower(ks, times, 1e-4).compile().memory_analysis()
        yield {"name": f"memory/two solves by {form}/diffrax", "extra_bytes": analysis.temp_size_in_bytes}


def memory(ks: Array, times: Array) -> Iterator[Figure]:
    def alone(k: Array, shared_start: bool) -> Array:
        x0, y0 = in_jax.adiabatic_mode(k)
        return in_jax.boltzmann_leg(diffrax.Kvaerno5(), (-17.0 if shared_start else x0, 0.0), y0, k, times, 1e-4)

    jobs: dict[str, Callable[[Array], Array]] = {
        "a shared t0": partial(alone, shared_start=True),
        "a t0 for each": partial(alone, shared_start=False),
    }
    for name, job in jobs.items():
        analysis: Any = jax.jit(jax.vmap(job)).lower(ks).compile().memory_analysis()
        yield {"name": f"memory/{name}/diffrax", "extra_bytes": analysis.temp_size_in_bytes}


def gradient_figure(
    name: str, loss: Callable[[Array], Array], inputs: Array, batched: bool, by: str = "diffrax"
) -> Figure:
    """The gradient of a loss for each input, as a vmap or one after the other."""
    one = jax.grad(loss)
    compiled = jax.jit(jax.vmap(one) if batched else partial(jax.lax.map, one)).lower(inputs).compile()
    seconds = timed(partial(compiled, inputs), lambda gradient: 0 if np.isfinite(gradient).all() else np.inf, 0)
    analysis: Any = compiled.memory_analysis()
    return {
        "name": f"gradient/{name}/{by}, {'vmap' if batched else 'lax.map'}",
        "items_per_second": len(inputs) / seconds,
        "bytes": analysis.temp_size_in_bytes,
    }


def gradients(times: Array) -> Iterator[Figure]:
    """By diffrax's default adjoint, with the losses and tolerances of gradients.cpp."""

    def pollu(p: Array) -> Array:
        return jnp.sum(end_state(in_jax.SMALL["pollu"], diffrax.Kvaerno5(), p, 1e-6) ** 2) / 2

    def mode(k: Array) -> Array:
        return jnp.sum(in_jax.boltzmann_switched(k, times, 1e-6, diffrax.RecursiveCheckpointAdjoint()) ** 2) / 2

    for batched in (False, True):
        yield gradient_figure("pollu/Kvaerno5", pollu, jnp.linspace(0.175, 0.525, 64), batched)
    yield gradient_figure("boltzmann/Kvaerno5+Tsit5", mode, jnp.geomspace(1e-4, 0.4, 30), False)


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
    workload = jnp.geomspace(1e-4, 0.4, USUAL_MODES), jnp.linspace(-12, 0, 500)
    return {
        "sweep": chain(diffrax_sweep(sweep), torchdiffeq_sweep(sweep)),
        "lorenz": chain(*(small("lorenz", solver, 1024 * scale) for solver in (diffrax.Tsit5(), diffrax.Dopri8()))),
        **{name: small(name, diffrax.Kvaerno5(), 64 * scale) for name in ("robertson", "hires", "pollu")},
        "heyoka": chain(*map(heyoka_lorenz, (16, 64, 128))),
        "boltzmann": chain(*(boltzmann(*workload, batched) for batched in ((True,) if ON_GPU else (False, True)))),
        "boltzmann30000": boltzmann(jnp.geomspace(1e-4, 0.4, 30_000), jnp.linspace(-12, 0, 20), batched=True),
        "memory": memory(*workload),
        "gradients": gradients(workload[1]),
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
    gpu_only = ["sweep", "boltzmann30000"]
    usual = [*gpu_only, "boltzmann", "pollu", "lorenz"] if ON_GPU else [name for name in known if name not in gpu_only]
    if unknown := set(arguments.problems) - set(known):
        parser.error(f"there is no problem {', '.join(unknown)}; choose from {', '.join(known)}")
    done = [record(arguments.folder / f"peers-{name}.json", known[name]) for name in arguments.problems or usual]
    return int(not all(done))


if __name__ == "__main__":
    sys.exit(main())
