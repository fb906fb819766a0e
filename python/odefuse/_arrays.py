"""JAX's primitives that move, reduce or contract, on NumPy arrays of scalar expressions."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import UnsupportedError
from ._graph import Graph, Node
from ._scalars import Complex, Scalar, convert, like, maximum, minimum, on_parts

Symbols = NDArray[Any]
Rule = Callable[..., Any]  # rule(graph, result_aval, params, *arrays) returns an array, or a list of them


def boxed(x: Any) -> Symbols:
    """NumPy hands back a bare element in place of an array of rank 0."""
    return np.asarray(x, dtype=object)


def each(function: Callable[..., Scalar], *arrays: Symbols) -> Symbols:
    with np.errstate(all="ignore"):
        return boxed(np.frompyfunc(function, len(arrays), 1)(*arrays))


def constants(graph: Graph, values: Any) -> Symbols:
    array = np.asarray(values)
    if not np.iscomplexobj(array):
        return each(graph.constant, array)
    return each(lambda z: Complex(graph.constant(z.real), graph.constant(z.imag)), array)


def along(function: Callable[[list[Scalar]], Scalar], x: Symbols, axes: Sequence[int]) -> Symbols:
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    moved = x.transpose([*kept, *axes])
    result = np.empty(moved.shape[: len(kept)], object)
    for index in np.ndindex(result.shape):
        result[index] = function(list(boxed(moved[index]).flat))
    return result


def _reduction(op: Callable[..., Scalar], unit: float) -> Rule:
    def rule(graph: Graph, aval: Any, params: Any, x: Symbols) -> Symbols:
        empty = convert(graph.constant(unit), aval.dtype)
        return along(lambda xs: functools.reduce(op, xs) if xs else empty, x, params["axes"])

    return rule


def _arg_extreme(better: Callable[[Node, Node], Node]) -> Rule:
    def first_best(xs: list[Node]) -> Node:
        best, *others = (convert(x, float) for x in xs)
        position: Node = like(best, 0)
        for n, x in enumerate(others, 1):
            wins = better(x, best) | (x.apply("isnan") & ~best.apply("isnan"))
            best, position = wins.where(x, best), wins.where(n, position)
        return position

    return lambda _graph, _aval, params, x: along(first_best, x, params["axes"])


def _cumulative(op: Callable[..., Scalar]) -> Rule:
    def rule(_graph: Graph, _aval: Any, params: Any, x: Symbols) -> Symbols:
        axes = (params["axis"],) if params["reverse"] else ()
        return boxed(np.flip(np.frompyfunc(op, 2, 1).accumulate(np.flip(x, axes), params["axis"]), axes))

    return rule


def _dot_general(graph: Graph, aval: Any, params: Any, a: Symbols, b: Symbols) -> Symbols:
    summed, shared = params["dimension_numbers"]

    def arranged(x: Symbols, side: int) -> Symbols:
        own = [axis for axis in range(x.ndim) if axis not in (*summed[side], *shared[side])]
        groups = [shared[side], own, summed[side]]
        numbers = each(lambda entry: convert(entry, np.promote_types(aval.dtype, float)), x)
        moved = numbers.transpose([axis for group in groups for axis in group])
        return moved.reshape([int(np.prod([x.shape[axis] for axis in group])) for group in groups])

    products = each(operator.mul, arranged(a, 0)[:, :, None], arranged(b, 1)[:, None])
    sums = _reduction(operator.add, 0)(graph, aval, {"axes": [3]}, products)
    return each(lambda entry: convert(entry, aval.dtype), sums).reshape(aval.shape)


def _convolution(graph: Graph, aval: Any, params: Any, x: Symbols, kernel: Symbols) -> Symbols:
    """The windows of the padded `x`, contracted with the kernel."""
    if params["feature_group_count"] != 1 or params["batch_group_count"] != 1:
        raise UnsupportedError("a convolution in groups")
    x_axes, kernel_axes, result_axes = params["dimension_numbers"]
    x, kernel = x.transpose(x_axes), kernel.transpose(kernel_axes)
    edges = [(*ends, gap - 1) for ends, gap in zip(params["padding"], params["lhs_dilation"], strict=True)]
    x = _padded(x, convert(graph.constant(0), aval.dtype), [(0, 0, 0), (0, 0, 0), *edges])
    result = np.empty(aval.shape, object)
    ordered = result.transpose(result_axes)
    for batch, feature, *place in np.ndindex(ordered.shape):
        steps = zip(place, params["window_strides"], params["rhs_dilation"], kernel.shape[2:], strict=True)
        window = x[batch][(slice(None), *(slice(i * stride, i * stride + gap * n, gap) for i, stride, gap, n in steps))]
        terms = each(lambda a, b: convert(a, aval.dtype) * convert(b, aval.dtype), window, kernel[feature])
        ordered[(batch, feature, *place)] = functools.reduce(operator.add, terms.flat)
    return result


def _broadcast_in_dim(_graph: Graph, aval: Any, params: Any, x: Symbols) -> Symbols:
    added = [axis for axis in range(aval.ndim) if axis not in params["broadcast_dimensions"]]
    return np.broadcast_to(np.expand_dims(x, added), aval.shape)


def _reshape(_graph: Graph, aval: Any, params: Any, x: Symbols) -> Symbols:
    order = params.get("dimensions")
    return (x if order is None else x.transpose(order)).reshape(aval.shape)


def _slice(_graph: Graph, _aval: Any, params: Any, x: Symbols) -> Any:
    return x[tuple(map(slice, params["start_indices"], params["limit_indices"], params["strides"] or [1] * x.ndim))]


def _padded(x: Symbols, fill: Scalar, edges: Sequence[Sequence[int]]) -> Symbols:
    """`edges` has the number of elements to add before, after and between those of each axis."""
    shape = [low + high + n + max(n - 1, 0) * gap for n, (low, high, gap) in zip(x.shape, edges, strict=True)]
    result = np.full(shape, fill, object)
    for index in np.ndindex(x.shape):
        place = [low + i * (gap + 1) for i, (low, _, gap) in zip(index, edges, strict=True)]
        if all(0 <= i < length for i, length in zip(place, shape, strict=True)):
            result[tuple(place)] = x[index]
    return result


def _iota(graph: Graph, aval: Any, params: Any) -> Symbols:
    return constants(graph, np.indices(aval.shape)[params["dimension"]].astype(aval.dtype))


def stopped(x: Symbols) -> Symbols:
    return each(lambda entry: on_parts(lambda part: part.apply("stop"), entry), x)


ARRAY_RULES: dict[str, Rule] = {
    "broadcast_in_dim": _broadcast_in_dim,
    "reshape": _reshape,
    "slice": _slice,
    "pad": lambda _graph, _aval, params, x, fill: _padded(x, fill.item(), params["padding_config"]),
    "iota": _iota,
    "dot_general": _dot_general,
    "conv_general_dilated": _convolution,
    "squeeze": lambda _graph, aval, _params, x: x.reshape(aval.shape),
    "transpose": lambda _graph, _aval, params, x: x.transpose(params["permutation"]),
    "rev": lambda _graph, _aval, params, x: np.flip(x, params["dimensions"]),
    "tile": lambda _graph, _aval, params, x: np.tile(x, params["reps"]),
    "concatenate": lambda _graph, _aval, params, *xs: np.concatenate(xs, params["dimension"]),
    "stack": lambda _graph, _aval, params, *xs: np.stack(xs, params["axis"]),
    "unstack": lambda _graph, _aval, params, x: list(np.moveaxis(x, params["axis"], 0)),
    "split": lambda _graph, _aval, params, x: np.split(x, np.cumsum(params["sizes"])[:-1], params["axis"]),
    "reduce_sum": _reduction(operator.add, 0),
    "reduce_prod": _reduction(operator.mul, 1),
    "reduce_min": _reduction(minimum, np.inf),
    "reduce_max": _reduction(maximum, -np.inf),
    "reduce_and": _reduction(operator.and_, 1),
    "reduce_or": _reduction(operator.or_, 0),
    "unvmap_any": lambda _graph, _aval, _params, x: functools.reduce(operator.or_, x.flat),
    "unvmap_all": lambda _graph, _aval, _params, x: functools.reduce(operator.and_, x.flat),
    "unvmap_max": lambda _graph, _aval, _params, x: functools.reduce(maximum, x.flat),
    "argmin": _arg_extreme(operator.lt),
    "argmax": _arg_extreme(operator.gt),
    "cumsum": _cumulative(operator.add),
    "cumprod": _cumulative(operator.mul),
    "cummin": _cumulative(minimum),
    "cummax": _cumulative(maximum),
}
