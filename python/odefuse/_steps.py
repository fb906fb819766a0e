"""diffrax's step-size controllers, as operands."""

from typing import Any, NamedTuple

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ._errors import UnsupportedError
from ._state import Layout

FIXED_PID_OPTIONS = ("norm", "dtmin", "force_dtmin", "factormin", "factormax", "safety", "error_order")
# In units of rounding: a span that is this near a whole number of constant steps takes that number.
SPAN_ROUNDING = 4


class Steps(NamedTuple):
    """An operand that the controller does not have is empty."""

    step: Array
    rtol: Array
    atol: Array
    max_step: Array
    gains: Array
    step_times: Array
    jump_times: Array


def check_controller(controller: Any) -> None:
    if type(controller) is diffrax.ClipStepSizeController:
        for option in ("store_rejected_steps", "callback_on_reject"):
            if getattr(controller, option) is not None:
                raise UnsupportedError(f"the option {option}")
        check_controller(controller.controller)
    elif isinstance(controller, diffrax.PIDController) and type(controller) is diffrax.PIDController:
        usual = diffrax.PIDController(rtol=0, atol=0)
        for option in FIXED_PID_OPTIONS:
            given = getattr(controller, option)
            if isinstance(given, jax.core.Tracer) or given != getattr(usual, option):
                raise UnsupportedError(f"the option {option} of PIDController", "leave it at its default")
        if jnp.size(controller.rtol) != 1:
            raise UnsupportedError("an rtol for each state")
    elif type(controller) is not diffrax.ConstantStepSize:
        raise UnsupportedError(f"the step-size controller {type(controller).__name__}")


def steps_of(controller: Any, layout: Layout, t0: Array, t1: Array, dt0: Array | None) -> Steps:
    def numbers(*xs: Any) -> Array:
        given = [jnp.ravel(jnp.asarray(x, layout.dtype)) for x in xs if x is not None]
        return jnp.concatenate([jnp.zeros(0, layout.dtype), *given])

    step_times, jump_times = [], []
    while isinstance(controller, diffrax.ClipStepSizeController):
        step_times.append(controller.step_ts)
        jump_times.append(controller.jump_ts)
        controller = controller.controller
    stops = numbers(*step_times), numbers(*jump_times)
    if isinstance(controller, diffrax.ConstantStepSize):
        if dt0 is None:
            raise ValueError("Constant step size solvers cannot select step size automatically; please pass `dt0`.")
        span = jnp.abs(t1 - t0)
        count = jnp.ceil(span / jnp.abs(dt0) * (1 - SPAN_ROUNDING * np.finfo(span.dtype).eps))
        step = jnp.where(jnp.isfinite(span) & (span > 0), span / count, jnp.where(span == 0, 1, jnp.abs(dt0)))
        return Steps(numbers(step), numbers(), numbers(), numbers(), numbers(), *stops)
    atol = jnp.asarray(controller.atol)
    if atol.size > 1:
        each_leaf = [atol * (1 + 1j) if leaf.dtype.kind == "c" else atol for leaf in layout.leaves]
        atol = layout.flatten(layout.structure.unflatten(each_leaf))
    return Steps(
        numbers(0 if dt0 is None else jnp.abs(dt0)),
        numbers(controller.rtol),
        numbers(atol),
        numbers(controller.dtmax),
        numbers(controller.pcoeff, controller.icoeff, controller.dcoeff),
        *stops,
    )
