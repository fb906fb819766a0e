"""A solve, its tangents and its gradient as JAX primitives, with their rules for batching and derivatives.

An operand has the shape [batch..., size], where a batch axis has the length 1 if the trajectories share it. So
nested vmaps are one ensemble, and nothing that is shared is copied. A tangent has a last axis of directions.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from . import _build, _source
from ._errors import UnsupportedError
from ._problem import INDEX_PLACES, Problem, Role, Task
from ._sharding import varying_alike

MOST_DIRECTIONS = 8  # in one dual number; more are further trajectories

Shapes = list[jax.ShapeDtypeStruct]


class Solved(NamedTuple):
    slots: Array  # NaN where not reached
    y_end: Array
    t_end: Array
    counts: Array  # the library's Status, steps accepted and rejected, slots written, and the event or -1
    step_times: Array  # the end of each step, and then t_end


def _batch(arrays: Sequence[Any], core: int = 1) -> tuple[int, ...]:
    return tuple(np.broadcast_shapes(*(x.shape[: x.ndim - core] for x in arrays)))


def _call(
    source: str, platform: _build.Platform, problem: Problem, results: Shapes, operands: list[Array], derivative: bool
) -> list[Array]:
    call = jax.ffi.ffi_call(_build.target(_source.handler(source), platform), results)
    return list(call(*operands, max_steps=np.int64(problem.max_steps), must_succeed=derivative and problem.throw))


def _primitive(name: str, shapes: Callable[..., Shapes], lower: Callable[..., list[Array]]) -> Primitive:
    primitive = Primitive(f"odefuse_{name}")
    primitive.multiple_results = True

    def run(*operands: Array, **params: Any) -> Any:
        with jax.disable_jit(False):
            return jax.jit(functools.partial(primitive.bind, **params))(*operands)

    def abstract(*avals: Any, **params: Any) -> list[Any]:
        def results(first: Array) -> list[Array]:
            return [jnp.zeros_like(first, x.dtype, x.shape) for x in shapes(*avals, **params)]

        return [aval.strip_weak_type() for aval in jax.make_jaxpr(results)(avals[0]).out_avals]

    primitive.def_impl(run)
    primitive.def_abstract_eval(abstract)
    for platform in ("cpu", "cuda"):
        mlir.register_lowering(primitive, mlir.lower_fun(functools.partial(lower, platform)), platform=platform)
    return primitive


def _in_front(arrays: Sequence[Array], axes: Sequence[int | None]) -> list[Array]:
    return [x[None] if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in zip(arrays, axes, strict=True)]


def _summed_to(x: Array, shape: tuple[int, ...]) -> Array:
    return x.sum([axis for axis, length in enumerate(shape) if length == 1], keepdims=True)


# The solve.


def _solve_shapes(*operands: Any, problem: Problem) -> Shapes:
    batch = _batch(operands)
    steps = problem.max_steps if problem.keeps_steps else 0
    cores = [(operands[Role.SAVE_TIMES].shape[-1], problem.saved_states), (problem.states,), (), (5,), (steps,)]
    types = [problem.dtype] * 3 + ["int32", problem.dtype]
    return [jax.ShapeDtypeStruct(batch + core, dtype) for core, dtype in zip(cores, types, strict=True)]


def _lower_solve(platform: _build.Platform, *operands: Array, problem: Problem) -> list[Array]:
    results = _solve_shapes(*operands, problem=problem)
    return _call(_source.definitions(problem), platform, problem, results, [x[..., None] for x in operands], False)


def _batch_solve(operands: Sequence[Array], axes: Sequence[int | None], problem: Problem) -> Any:
    return solve_p.bind(*_in_front(operands, axes), problem=problem), [0] * len(Solved._fields)


def _perturbed(problem: Problem, tangents: Sequence[Any]) -> tuple[int, ...]:
    """The operands that have tangents, and that the solution depends on."""
    tables = {problem.first_table + n for functor in problem.program.functors for n in functor.moved_by}
    moving = {Role.T0, Role.T1, Role.Y0, Role.JUMP_TIMES, *range(len(Role), problem.first_table), *tables}
    return tuple(n for n, x in enumerate(tangents) if n in moving and not isinstance(x, ad.Zero) and x.shape[-1] > 0)


def _jvp_solve(operands: Sequence[Array], tangents: Sequence[Any], problem: Problem) -> Any:
    solved = solve_p.bind(*operands, problem=problem)
    changes: list[Any] = [ad.Zero(jax.typeof(x).to_tangent_aval()) for x in solved]
    if perturbed := _perturbed(problem, tangents):
        if problem.no_derivative:
            raise problem.no_derivative
        seeds = [tangents[n][..., None] for n in perturbed]
        changes[:2] = [x[..., 0] for x in tangent_p.bind(*operands, *seeds, problem=problem, perturbed=perturbed)]
    return solved, changes


# Its tangents: those of the slots and of the end state.


def _split(arguments: Sequence[Any], count: int) -> tuple[list[Any], list[Any]]:
    return list(arguments[:-count]), list(arguments[-count:])


def _tangent_shapes(*arguments: Any, problem: Problem, perturbed: tuple[int, ...]) -> Shapes:
    operands, seeds = _split(arguments, len(perturbed))
    batch = np.broadcast_shapes(_batch(operands), _batch(seeds, 2))
    return [
        jax.ShapeDtypeStruct((*batch, *x.shape[len(batch) :], seeds[0].shape[-1]), x.dtype)
        for x in _solve_shapes(*operands, problem=problem)[:2]
    ]


def _lower_tangent(
    platform: _build.Platform, *arguments: Array, problem: Problem, perturbed: tuple[int, ...]
) -> list[Array]:
    """The directions are shared evenly between groups, which are a last batch axis."""
    operands, seeds = _split(arguments, len(perturbed))
    wanted = _tangent_shapes(*arguments, problem=problem, perturbed=perturbed)
    directions, rank = seeds[0].shape[-1], seeds[0].ndim - 2
    if directions == 0:
        return [jnp.zeros_like(seeds[0], shape=x.shape) for x in wanted]
    groups = math.ceil(directions / MOST_DIRECTIONS)
    width = math.ceil(directions / groups)
    duals = [x[..., None, :, None] for x in operands]
    for n, seed in zip(perturbed, seeds, strict=True):
        padded = jnp.pad(seed, [(0, 0)] * (rank + 1) + [(0, groups * width - directions)])
        grouped = jnp.moveaxis(padded.reshape(*seed.shape[:-1], groups, width), -2, rank)
        shape = _batch([duals[n], grouped])
        duals[n] = jnp.concatenate([jnp.broadcast_to(x, (*shape, x.shape[-1])) for x in (duals[n], grouped)], axis=-1)
    source = _source.definitions(problem, "solve", perturbed, width, operands[Role.JUMP_TIMES].shape[-1])
    shapes = [jax.ShapeDtypeStruct((*x.shape[:rank], groups, *x.shape[rank:-1], 1 + width), x.dtype) for x in wanted]
    return [
        jnp.moveaxis(result[..., 1:], rank, -2).reshape(*x.shape[:-1], groups * width)[..., :directions]
        for result, x in zip(_call(source, platform, problem, shapes, duals, True), wanted, strict=True)
    ]


def _batch_tangent(arguments: Sequence[Array], axes: Sequence[int | None], **params: Any) -> Any:
    count = len(params["perturbed"])
    if any(axis is not None for axis in axes[:-count]):
        return tangent_p.bind(*_in_front(arguments, axes), **params), [0, 0]
    # Only the seeds are batched, as by jacfwd: they become more directions of the same trajectories.
    operands, seeds = _split(arguments, count)
    size = next(x.shape[axis] for x, axis in zip(arguments, axes, strict=True) if axis is not None)
    seeds = [
        jnp.repeat(x[..., None, :], size, -2) if axis is None else jnp.moveaxis(x, axis, -2)
        for x, axis in zip(seeds, axes[-count:], strict=True)
    ]
    each = seeds[0].shape[-1]
    results = tangent_p.bind(*operands, *(x.reshape(*x.shape[:-2], size * each) for x in seeds), **params)
    return [x.reshape(*x.shape[:-1], size, each) for x in results], [x.ndim - 1 for x in results]


def _transpose_tangent(cotangents: Sequence[Any], *arguments: Any, problem: Problem, perturbed: tuple[int, ...]) -> Any:
    operands, seeds = _split(arguments, len(perturbed))
    shapes = [(x.aval if ad.is_undefined_primal(x) else x).shape for x in seeds]
    if any(problem.first_table + n in perturbed for functor in problem.program.functors[1:] for n in functor.tables):
        raise UnsupportedError("reverse mode by an array that an event reads at a computed index", "use jacfwd")
    for n, shape in zip(perturbed, shapes, strict=True):
        operands[n] = jnp.broadcast_to(operands[n], np.broadcast_shapes(operands[n].shape, shape[:-1]))
    sums: list[Any] = [None] * len(seeds)
    for task, cotangent in zip(("gradient_of_slots", "gradient_of_end"), cotangents, strict=True):
        if isinstance(cotangent, ad.Zero) or cotangent.size == 0:
            continue
        by_direction = [
            gradient_p.bind(*operands, cotangent[..., k], problem=problem, perturbed=perturbed, task=task)
            for k in range(cotangent.shape[-1])
        ]
        for n, shape in enumerate(shapes):
            term = _summed_to(jnp.stack([gradients[n] for gradients in by_direction], -1), shape)
            sums[n] = term if sums[n] is None else sums[n] + term
    return [None] * len(operands) + [
        x if ad.is_undefined_primal(seed) else None for x, seed in zip(sums, seeds, strict=True)
    ]


# Its gradient: by each table as that is shaped, and by anything else for each trajectory.


def _gradient_shapes(*arguments: Any, problem: Problem, perturbed: tuple[int, ...], task: Task) -> Shapes:
    batch = arguments[-1].shape[: arguments[0].ndim - 1]
    return [
        jax.ShapeDtypeStruct(
            arguments[n].shape if n >= problem.first_table else (*batch, arguments[n].shape[-1]), problem.dtype
        )
        for n in perturbed
    ]


def _lower_gradient(
    platform: _build.Platform, *arguments: Array, problem: Problem, perturbed: tuple[int, ...], task: Task
) -> list[Array]:
    operands, (cotangent,) = _split(arguments, 1)
    batch = cotangent.shape[: operands[0].ndim - 1]
    cotangent = cotangent.reshape(*batch, math.prod(cotangent.shape[len(batch) :]))
    # A trajectory that the loss leaves out, as it may one that failed, gets an empty span and adds nothing.
    counts = jnp.any(cotangent != 0, axis=-1, keepdims=True)
    operands[Role.T1] = jnp.where(counts, operands[Role.T1], operands[Role.T0])
    jumps = operands[Role.JUMP_TIMES].shape[-1]
    sizes = {
        **{int(role): operands[role].shape[-1] for role in (Role.T0, Role.T1, Role.Y0)},
        -1: INDEX_PLACES,
        **dict(enumerate(problem.program.parameter_sizes, len(Role))),
        -2: problem.program.tables,
        int(Role.JUMP_TIMES): jumps if Role.JUMP_TIMES in perturbed else 0,
    }
    tables = [n for n in perturbed if n >= problem.first_table]
    shapes = [(*batch, sum(sizes.values())), *(operands[n].shape for n in tables)]
    by_ivp, *by_tables = _call(
        _source.definitions(problem, task, perturbed, 0, jumps),
        platform,
        problem,
        [jax.ShapeDtypeStruct(shape, problem.dtype) for shape in shapes],
        [x[..., None] for x in (*operands, cotangent)],
        True,
    )
    pieces = jnp.split(jnp.where(counts, by_ivp, 0), np.cumsum(list(sizes.values()))[:-1], axis=-1)
    gradients = dict(zip([*sizes, *tables], [*pieces, *by_tables], strict=True))
    return [gradients[n] for n in perturbed]


def _batch_gradient(arguments: Sequence[Array], axes: Sequence[int | None], **params: Any) -> Any:
    arrays = _in_front(arguments, axes)
    (size,) = np.broadcast_shapes(*(x.shape[:1] for x in arrays))
    # Each member of the batch has a gradient of its own by a table.
    for n in [-1, *(n for n in params["perturbed"] if n >= params["problem"].first_table)]:
        arrays[n] = jnp.broadcast_to(arrays[n], (size, *arrays[n].shape[1:]))
    return gradient_p.bind(*arrays, **params), [0] * len(params["perturbed"])


def _refuse_second_derivative(*_arguments: Any, **_params: Any) -> NoReturn:
    raise UnsupportedError("second derivatives of a solve")


solve_p = _primitive("solve", _solve_shapes, _lower_solve)
tangent_p = _primitive("tangent", _tangent_shapes, _lower_tangent)
gradient_p = _primitive("gradient", _gradient_shapes, _lower_gradient)
batching.primitive_batchers[solve_p] = _batch_solve
batching.primitive_batchers[tangent_p] = _batch_tangent
batching.primitive_batchers[gradient_p] = _batch_gradient
ad.primitive_jvps[solve_p] = _jvp_solve
ad.primitive_jvps[tangent_p] = ad.primitive_jvps[gradient_p] = _refuse_second_derivative
ad.primitive_transposes[tangent_p] = _transpose_tangent


def solve(problem: Problem, operands: Sequence[Array]) -> Solved:
    flat = [jnp.ravel(jnp.asarray(x, problem.dtype)) for x in operands]
    return Solved(*solve_p.bind(*varying_alike(flat), problem=problem))
