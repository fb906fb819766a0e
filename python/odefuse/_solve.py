"""`diffeqsolve`: its checks, what of its arguments is traced, and its `Solution`."""

import contextlib
import operator
from dataclasses import dataclass, field
from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from ._errors import UnsupportedError
from ._saving import is_sub, save
from ._solvers import AnySolver
from ._steps import check_controller
from ._trajectory import Trajectory, result_of

ADJOINTS = (diffrax.RecursiveCheckpointAdjoint, diffrax.ForwardMode, diffrax.DirectAdjoint, diffrax.BacksolveAdjoint)
AT_END = diffrax.SaveAt(t1=True)
CONSTANT_STEPS = diffrax.ConstantStepSize()


@dataclass(frozen=True)
class _Integers:
    """A concrete array of them may be the indices of a mechanism, so the trace depends on its values."""

    place: int
    content: tuple[str, tuple[int, ...], bytes]
    value: NDArray[Any] = field(compare=False)


def _concrete_integers(tree: Any) -> tuple[_Integers, ...]:
    return tuple(
        _Integers(place, (x.dtype.name, x.shape, np.asarray(x).tobytes()), np.array(x))
        for place, x in enumerate(jax.tree.leaves(tree))
        if eqx.is_array(x)
        and not isinstance(x, jax.core.Tracer)
        and x.ndim > 0
        and jnp.issubdtype(x.dtype, jnp.integer)
    )


class _NeedsStaticFloatsError(Exception):
    """diffrax lets Python code branch on a float in `args`, or hash it."""


def _is_python_float(x: Any) -> bool:
    return isinstance(x, (float, complex)) and not eqx.is_array(x)


def _traced(tree: Any) -> Any:
    """Makes arrays of Python's floats, which Equinox would hold static."""
    return jax.tree.map(lambda x: jnp.asarray(x) if _is_python_float(x) else x, tree)


def _check_terms(terms: Any) -> None:
    if isinstance(terms, diffrax.MultiTerm):
        for term in terms.terms:
            _check_terms(term)
    elif not isinstance(terms, diffrax.ODETerm):
        raise UnsupportedError(f"terms of the type {type(terms).__name__}", "it solves an ODETerm")
    else:
        added = type(terms).__mro__[: type(terms).__mro__.index(diffrax.ODETerm)]
        if any(name in vars(kind) for kind in added for name in ("contr", "prod", "vf_prod")):
            raise UnsupportedError("an ODETerm with a contr, prod or vf_prod of its own", "put that into its vf")


def _check_saving(saveat: diffrax.SaveAt, max_steps: int | None) -> None:
    for option in ("solver_state", "controller_state", "made_jump"):
        if getattr(saveat, option):
            raise UnsupportedError(f"the option {option} of SaveAt")
    if max_steps is None and (saveat.dense or any(sub.steps for sub in jax.tree.leaves(saveat.subs, is_leaf=is_sub))):
        raise ValueError("`max_steps=None` is incompatible with saving at `steps=n` and with `dense=True`")
    if max_steps is not None and operator.index(max_steps) < 1:
        raise ValueError(f"max_steps = {max_steps} must be at least 1")


def _trace(
    model: tuple[Any, Any, Any], integers: tuple[_Integers, ...], y0: Any, throw: bool, **given: Any
) -> diffrax.Solution:
    terms, args, event = model
    leaves = jax.tree.leaves(model)
    known = {id(leaves[x.place]): x.value for x in integers}
    subs = jax.tree.leaves(given["saveat"].subs, is_leaf=is_sub)
    times = [x for x in (given["t0"], given["t1"], given["dt0"], *(sub.ts for sub in subs)) if x is not None]
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        time_dtype = jnp.result_type(*times, float)
        if time_dtype.kind == "c":
            raise ValueError("Cannot use complex dtype for `t0`, `t1`, `dt0`, or `SaveAt(ts=...)`.")
        given |= {name: jnp.asarray(given[name], time_dtype) for name in ("t0", "t1", "dt0") if given[name] is not None}
        y0 = jax.tree.map(lambda y: jnp.asarray(y, jnp.result_type(y, time_dtype)), y0)
        if time_dtype.itemsize < 4:
            raise UnsupportedError(f"times of the type {time_dtype}")
        path = Trajectory(y0, args, event, throw, known, any(map(_is_python_float, leaves)), terms=terms, **given)
        outcome, ts, ys, interpolation = save(given["saveat"], path, args)
    accepted, rejected = outcome.accepted.astype(int), outcome.rejected.astype(int)
    mask = None
    if event is not None:
        conditions, structure = jax.tree.flatten(event.cond_fn, is_leaf=callable)
        mask = jax.tree.unflatten(structure, [outcome.event == n for n in range(len(conditions))])
    return diffrax.Solution(
        t0=given["t0"],
        t1=given["t1"],
        ts=ts,
        ys=ys,
        interpolation=interpolation,  # type: ignore[arg-type]
        stats={
            "num_steps": accepted + rejected,
            "num_accepted_steps": accepted,
            "num_rejected_steps": rejected,
            "max_steps": given["max_steps"],
        },
        result=result_of(outcome.status),
        solver_state=None,
        controller_state=None,
        made_jump=None,
        event_mask=mask,
    )


_solve = eqx.filter_jit(_trace)


@eqx.filter_jit
def _solve_with_traced_floats(model: tuple[Any, Any, Any], **given: Any) -> diffrax.Solution:
    try:
        return _trace(model, **given)
    except Exception as error:
        raise _NeedsStaticFloatsError from error


def diffeqsolve(
    terms: diffrax.AbstractTerm[Any, Any],
    solver: AnySolver,
    t0: Any,
    t1: Any,
    dt0: Any,
    y0: Any,
    args: Any = None,
    *,
    saveat: diffrax.SaveAt = AT_END,
    stepsize_controller: diffrax.AbstractStepSizeController[Any, Any] = CONSTANT_STEPS,
    adjoint: diffrax.AbstractAdjoint | None = None,
    event: diffrax.Event | None = None,
    max_steps: int | None = 4096,
    throw: bool = True,
    progress_meter: diffrax.AbstractProgressMeter[Any] | None = None,
    **others: Any,
) -> diffrax.Solution:
    """`diffrax.diffeqsolve` by the fused solver. A `vmap` of it is one ensemble, and both modes of differentiation
    work whatever the `adjoint`. Raises `UnsupportedError` for an option or an operation that odefuse lacks."""
    for option, value in others.items():
        if option not in ("solver_state", "controller_state", "made_jump", "discrete_terminating_event"):
            raise TypeError(f"diffeqsolve() got an unexpected keyword argument {option!r}")
        if value is not None:
            raise UnsupportedError(f"the option {option}")
    if progress_meter is not None and not isinstance(progress_meter, diffrax.NoProgressMeter):
        raise UnsupportedError("the option progress_meter")
    if adjoint is not None and not isinstance(adjoint, ADJOINTS):
        raise UnsupportedError(f"the adjoint {type(adjoint).__name__}")
    _check_terms(terms)
    check_controller(stepsize_controller)
    _check_saving(saveat, max_steps)
    model = terms, args, event
    given = _traced({"t0": t0, "t1": t1, "dt0": dt0, "y0": y0, "stepsize_controller": stepsize_controller})
    given |= {
        "integers": _concrete_integers(model),
        "solver": solver,
        "saveat": saveat,
        "max_steps": max_steps,
        "throw": throw,
    }
    # Python combines its floats in double precision, and as float32 tracers SI constants would underflow.
    if jnp.result_type(float) == jnp.float64 and any(map(_is_python_float, jax.tree.leaves(model))):
        with contextlib.suppress(_NeedsStaticFloatsError):
            return _solve_with_traced_floats(_traced(model), **given)
    return _solve(model, **given)
