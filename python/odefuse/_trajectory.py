"""One trajectory as diffrax describes it, and the solves that it takes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from . import _primitives
from ._errors import UnsupportedError
from ._problem import Bound, Problem
from ._solvers import describe, vector_field
from ._state import MOST_STATES, Layout
from ._steps import steps_of
from ._system import Function, System

# In the order of the library's Status, as far as a solve from here can have them.
RESULT_OF_STATUS = (
    diffrax.RESULTS.successful,
    diffrax.RESULTS.event_occurred,
    diffrax.RESULTS.nonfinite_input,
    diffrax.RESULTS.nonfinite,
    diffrax.RESULTS.dt_min_reached,
    diffrax.RESULTS.max_steps_reached,
    diffrax.RESULTS.internal_error,
    diffrax.RESULTS.nonlinear_divergence,
    diffrax.RESULTS.internal_error,
    diffrax.RESULTS.dt_min_reached,
)
SUCCESS, STOPPED = 0, 1
CROSSINGS = {None: "any", True: "rising", False: "falling"}
UNLIMITED_STEPS = 2**31 - 1


class Outcome(NamedTuple):
    slots: Array
    written: Array  # the number of slots
    t_end: Array
    y_end: Array
    status: Array
    accepted: Array
    rejected: Array
    event: Array
    step_times: Array


def result_of(status: Array) -> Any:
    result: Any = diffrax.RESULTS.internal_error
    for number, meaning in enumerate(RESULT_OF_STATUS):
        result = diffrax.RESULTS.where(status == number, meaning, result)
    return result


class Trajectory:
    """`given` holds the keyword arguments of `diffeqsolve` that diffrax passes on to the condition of an event."""

    def __init__(
        self,
        y0: Any,
        args: Any,
        event: diffrax.Event | None,
        throw: bool,
        known: Mapping[int, NDArray[Any]],
        static_floats: bool,
        **given: Any,
    ) -> None:
        self.layout = layout = Layout(y0)
        if not 0 < sum(x.size * (1 + (x.dtype.kind == "c")) for x in layout.leaves) <= MOST_STATES - bool(event):
            raise UnsupportedError(f"a state that is empty or has more than {MOST_STATES - bool(event)} real numbers")
        self.y0 = layout.flatten(y0)
        self.time_dtype = given["t0"].dtype
        self.t0, self.t1 = (given[name].astype(layout.dtype) for name in ("t0", "t1"))
        self.direction = jnp.where(self.t1 < self.t0, -1, 1).astype(layout.dtype)
        self.solver = describe(given["solver"])
        self.steps = steps_of(given["stepsize_controller"], layout, given["t0"], given["t1"], given["dt0"])
        self.max_steps: int = UNLIMITED_STEPS if given["max_steps"] is None else given["max_steps"]
        self.throw = throw
        if given["dt0"] is not None:
            self.require(~((given["t1"] - given["t0"]) * given["dt0"] < 0), "Must have (t1 - t0) * dt0 >= 0")

        def field(t: Array, y: Array) -> Array:
            return layout.flatten(vector_field(given["terms"], t.astype(self.time_dtype), layout.unflatten(y), args))

        def flat(condition: Any) -> Function:
            def test(t: Array, y: Array) -> Array:
                value = jnp.asarray(condition(t.astype(self.time_dtype), layout.unflatten(y), args, **given))
                if value.shape != () or value.dtype.kind not in "bf":
                    raise ValueError(
                        f"Event functions must return a boolean or a float scalar, got {jax.typeof(value)}."
                    )
                return value

            return test

        self.conditions = [flat(x) for x in jax.tree.leaves(event.cond_fn, is_leaf=callable)] if event else []
        self.system = System(field, self.conditions, self.t0, self.y0, known, static_floats)
        ways = jax.tree.leaves(event.direction, is_leaf=lambda x: x is None) if event else []
        self.crossings = tuple(
            "falling" if comparison else CROSSINGS[way]
            for comparison, way in zip(self.system.comparisons, ways, strict=True)
        )
        if any(comparison and way is False for comparison, way in zip(self.system.comparisons, ways, strict=True)):
            raise UnsupportedError("direction=False for a boolean condition", "negate the condition")

    def require(self, condition: Array, message: str) -> None:
        """Fails at run time, before any solve, unless `condition` holds."""
        self.t0 += eqx.error_if(jnp.zeros((), self.t0.dtype), ~condition, message)

    def _problem(self, bound: Bound, crossings: tuple[str, ...], saves: bool, keeps_steps: bool) -> Problem:
        no_derivative = self.system.no_derivative
        if bound.stops_gradient and self.solver.has_rosenbrock:
            no_derivative = UnsupportedError(
                "a derivative of a Rosenbrock method through stop_gradient or custom_jvp of t or y", "use Kvaerno5"
            )
        return Problem(
            program=bound.program,
            dtype=self.y0.dtype.name,
            states=self.y0.size + bool(crossings),
            solver=self.solver.source,
            has_rosenbrock=self.solver.has_rosenbrock,
            crossings=crossings,
            adaptive=self.steps.gains.size > 0,
            limited=self.steps.max_step.size > 0,
            stops=self.steps.step_times.size + self.steps.jump_times.size > 0,
            saves=saves,
            keeps_steps=keeps_steps,
            max_steps=self.max_steps,
            throw=self.throw,
            no_derivative=no_derivative,
        )

    def _solve(self, problem: Problem, bound: Bound, t1: Array, times: Array) -> _primitives.Solved:
        steps = self.steps
        y0 = jnp.append(self.y0, self.t0) if problem.crossings else self.y0
        cutoffs = jnp.array(self.solver.cutoffs, problem.dtype).reshape(len(self.solver.cutoffs))
        largest = np.finfo(problem.dtype).max  # stands for an infinite time, which is never reached
        times = jnp.where(jnp.isinf(times), jnp.copysign(largest, times), times)
        control = [steps.step, steps.rtol, steps.atol, steps.max_step, steps.gains, cutoffs]
        operands = [self.t0, t1, y0, *control, steps.step_times, steps.jump_times, times, bound.constants]
        return _primitives.solve(problem, operands + bound.further)

    def solve(self, times: Array, keeps_steps: bool) -> Outcome:
        """The slots are differentiated at fixed `times`."""
        # A comparison that holds from the start has no root.
        at_once = jnp.array(-1, jnp.int32)
        for n in reversed(range(len(self.conditions))):
            if self.system.comparisons[n]:
                at_once = jnp.where(self.conditions[n](self.t0, self.y0), n, at_once)
        t1 = jnp.where(at_once >= 0, self.t0, self.t1) if any(self.system.comparisons) else self.t1
        problem = self._problem(self.system.bound, self.crossings, times.size > 0, keeps_steps)
        solved = self._solve(problem, self.system.bound, t1, times)
        if self.throw:
            # All that is returned depends on these, but for the slots, which a check would copy.
            zero = result_of(solved.counts[0]).error_if(jnp.zeros((), jnp.int32), solved.counts[0] > STOPPED)
            solved = solved._replace(counts=solved.counts + zero, y_end=solved.y_end + zero)
        status, accepted, rejected, written, event = solved.counts
        if self.crossings:
            clock = solved.y_end[-1]
            t_end = solved.t_end + jnp.where(status <= STOPPED, clock - jax.lax.stop_gradient(clock), 0)
        else:
            t_end = jnp.where(status == SUCCESS, t1, solved.t_end)
        return Outcome(
            solved.slots,
            written,
            t_end,
            solved.y_end[: self.y0.size],
            jnp.where((at_once >= 0) & (status == SUCCESS), STOPPED, status),
            accepted,
            rejected,
            jnp.where(at_once >= 0, at_once, event),
            solved.step_times,
        )

    def solve_again(self, times: Array, t_end: Array) -> Array:
        """The slots of the same steps, which end at the time that the first solve found."""
        bound = self.system.without_events()
        # Without events it is the same handler as before.
        problem = self._problem(bound, (), True, not self.crossings)
        return self._solve(problem, bound, jax.lax.stop_gradient(t_end), times).slots
