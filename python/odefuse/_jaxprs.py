"""What the translator asks of a jaxpr and its equations."""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Var, jaxpr_as_fun, jaxprs_in_params, subjaxprs

from ._errors import users_line


def body_of(eqn: JaxprEqn) -> ClosedJaxpr:
    body = next(eqn.params[key] for key in ("jaxpr", "call_jaxpr", "call") if key in eqn.params)
    return body if isinstance(body, ClosedJaxpr) else ClosedJaxpr(body, ())


def shape_of(var: Any) -> tuple[int, ...]:
    return tuple(var.aval.shape)


def unscanned(outer: Sequence[Any], inner: Sequence[Any]) -> int:
    """How many variables of a scan have the shape that its body sees. They come before those with rows."""
    return sum(shape_of(a) == shape_of(b) for a, b in zip(outer, inner, strict=True))


def line_of(eqn: JaxprEqn) -> str:
    stack: Any = eqn.source_info.traceback
    return users_line((frame.file_name, frame.line_num) for frame in stack.frames) if stack else ""


def is_jaxs_own_solve(eqn: JaxprEqn) -> bool:
    return "triangular_solve" in primitives_in(eqn.params["jaxprs"].solve.jaxpr)


def cholesky_is_lower(eqn: JaxprEqn) -> bool | None:
    """Which triangle of its matrix a linear solve reads, or None if it reads both."""
    inner = list(equations_in(eqn.params["jaxprs"].solve.jaxpr))
    if not any(x.primitive.name == "jit" and name_in_jax(x) == "_cho_solve" for x in inner):
        return None
    return next(bool(x.params["lower"]) for x in inner if x.primitive.name == "triangular_solve")


def name_in_jax(eqn: JaxprEqn) -> str:
    """That of the function which `eqn` calls, if it is JAX's own."""
    source = body_of(eqn).jaxpr.debug_info
    return source.func_name if f" at {Path(jax.__file__).parent / '_src'}" in source.func_src_info else ""


def equations_in(jaxpr: Jaxpr) -> Iterator[JaxprEqn]:
    yield from jaxpr.eqns
    for inner in subjaxprs(jaxpr):
        yield from equations_in(inner)


def primitives_in(jaxpr: Jaxpr) -> Iterator[str]:
    return (eqn.primitive.name for eqn in equations_in(jaxpr))


def work_of(eqn: JaxprEqn) -> float:
    """About how many scalar operations it unrolls to."""
    if bodies := list(jaxprs_in_params(eqn.params)):
        return float(eqn.params.get("length", 1) * sum(work_of(inner) for body in bodies for inner in body.eqns))
    sizes = [math.prod(shape_of(var)) for var in (*eqn.invars, *eqn.outvars)]
    if eqn.primitive.name == "dot_general":
        return math.sqrt(math.prod(sizes))
    return sizes[1] * sizes[2] if eqn.primitive.name == "conv_general_dilated" else max(sizes, default=0)


def as_function(eqn: JaxprEqn) -> Callable[..., list[Any]]:
    """An equation as a function of all its arguments."""
    inputs = [Var(var.aval) for var in eqn.invars]
    outputs = [Var(var.aval) for var in eqn.outvars]
    unnamed = jax.make_jaxpr(lambda: ())().jaxpr.debug_info.with_unknown_names()
    jaxpr = Jaxpr((), inputs, outputs, [eqn.replace(invars=[*inputs], outvars=outputs)], debug_info=unnamed)
    function: Callable[..., list[Any]] = jaxpr_as_fun(ClosedJaxpr(jaxpr, ()))
    return function
