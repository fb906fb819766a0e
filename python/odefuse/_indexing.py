"""JAX's primitives that take indices as values, which may depend on t and y."""

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from jax import lax

from ._arrays import Symbols, boxed, constants, each
from ._errors import UnsupportedError
from ._graph import Graph, Node
from ._scalars import Scalar, equal, like, maximum, minimum, select


class Source(Protocol):
    """An array that windows are cut from."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def window(self, starts: Sequence[Node], sizes: Sequence[int]) -> Symbols:
        """`starts` keep the window inside."""


class Selected:
    """An array of expressions, in which an index that is not constant selects between all that it may reach."""

    def __init__(self, symbols: Symbols) -> None:
        self.symbols, self.shape = symbols, symbols.shape

    def window(self, starts: Sequence[Node], sizes: Sequence[int]) -> Symbols:
        x = self.symbols
        for axis, (start, size) in sorted(
            enumerate(zip(starts, sizes, strict=True)), key=lambda e: not e[1][0].constant
        ):
            first, *others = _reach(start, x.shape[axis] - size)
            chosen = x.take(range(first, first + size), axis)
            for i in others:
                chosen = each(select, boxed(start >= i), x.take(range(i, i + size), axis), chosen)
            x = chosen
        return x


def _reach(start: Node, last: int) -> range:
    return range(int(max(0, start.low)), int(min(last, start.high)) + 1)


def _kept_inside(starts: Sequence[Node], sizes: Sequence[int], shape: Sequence[int]) -> tuple[list[Node], Node]:
    """The clamped starts, and whether those that were given were inside."""
    clamped, inside = [], starts[0].graph.constant(True)
    for start, size, length in zip(starts, sizes, shape, strict=True):
        last = length - size
        clamped.append(start.apply("max", 0).apply("min", last) if last > 0 else like(start, 0))
        inside = inside & (start >= 0) & (start <= last)
    return clamped, inside


def dynamic_slice(_graph: Graph, aval: Any, _params: Any, x: Source, *starts: Symbols) -> Symbols:
    return x.window(_kept_inside([start.item() for start in starts], aval.shape, x.shape)[0], aval.shape)


def _index_vectors(
    graph: Graph, indices: Symbols, rank: int, axes: Sequence[int], numbers: Any, batching: Sequence[int]
) -> Iterator[tuple[tuple[int, ...], list[Node]]]:
    """Each position in `indices`, and the start along every axis of the operand that it stands for."""
    for position in np.ndindex(indices.shape[:-1]):
        starts = [graph.constant(0)] * rank
        for axis, index in zip(axes, indices[position], strict=True):
            starts[axis] = index
        for axis, other in zip(numbers.operand_batching_dims, batching, strict=True):
            starts[axis] = graph.constant(position[other])
        yield position, starts


def gather(graph: Graph, aval: Any, params: Any, x: Source, indices: Symbols) -> Symbols:
    numbers, sizes = params["dimension_numbers"], params["slice_sizes"]
    result = np.empty(aval.shape, object)
    windows = np.moveaxis(result, numbers.offset_dims, range(-len(numbers.offset_dims), 0))
    for position, starts in _index_vectors(
        graph, indices, len(sizes), numbers.start_index_map, numbers, numbers.start_indices_batching_dims
    ):
        clamped, inside = _kept_inside(starts, sizes, x.shape)
        window = x.window(clamped, sizes)
        if params["mode"] == lax.GatherScatterMode.FILL_OR_DROP:
            window = each(select, boxed(inside), window, constants(graph, np.array(params["fill_value"], aval.dtype)))
        place: Any = (*position, ...)
        windows[place] = window.reshape(windows.shape[len(position) :])
    return result


def _update(x: Symbols, starts: Sequence[Node], inside: Node, new: Symbols, combine: Callable[..., Scalar]) -> None:
    reaches = [_reach(start, length - size) for start, length, size in zip(starts, x.shape, new.shape, strict=True)]
    for corner in itertools.product(*reaches):
        here = inside
        for start, i in zip(starts, corner, strict=True):
            here = here & equal(start, like(start, i))
        window = tuple(slice(i, i + size) for i, size in zip(corner, new.shape, strict=True))
        x[window] = each(select, boxed(here), each(combine, x[window], new), x[window])


def _replace(_old: Scalar, new: Scalar) -> Scalar:
    return new


def dynamic_update_slice(graph: Graph, _aval: Any, _params: Any, x: Symbols, new: Symbols, *starts: Symbols) -> Symbols:
    result = x.copy()
    clamped, _ = _kept_inside([start.item() for start in starts], new.shape, x.shape)
    _update(result, clamped, graph.constant(True), new, _replace)
    return result


def _scatter(combine: Callable[..., Scalar]) -> Callable[..., Symbols]:
    def rule(graph: Graph, _aval: Any, params: Any, x: Symbols, indices: Symbols, new: Symbols) -> Symbols:
        if combine is _replace and params["update_jaxpr"] is not None:
            raise UnsupportedError("x.at[i].apply(f)", "write x.at[i].set(f(x[i]))")
        numbers = params["dimension_numbers"]
        windows = np.moveaxis(new, numbers.update_window_dims, range(-len(numbers.update_window_dims), 0))
        inserted = sorted((*numbers.inserted_window_dims, *numbers.operand_batching_dims))
        result = x.copy()
        for position, starts in _index_vectors(
            graph, indices, x.ndim, numbers.scatter_dims_to_operand_dims, numbers, numbers.scatter_indices_batching_dims
        ):
            window = np.expand_dims(boxed(windows[position]), inserted)
            clamped, inside = _kept_inside(starts, window.shape, x.shape)
            clips = params["mode"] == lax.GatherScatterMode.CLIP
            _update(result, clamped, graph.constant(True) if clips else inside, window, combine)
        return result

    return rule


READS: dict[str, Callable[..., Symbols]] = {"gather": gather, "dynamic_slice": dynamic_slice}
# Each with those of its arguments that are indices.
WRITES: dict[str, tuple[Callable[..., Symbols], slice]] = {
    "dynamic_update_slice": (dynamic_update_slice, slice(2, None)),
    "scatter": (_scatter(_replace), slice(1, 2)),
    "scatter-add": (_scatter(operator.add), slice(1, 2)),
    "scatter-sub": (_scatter(operator.sub), slice(1, 2)),
    "scatter-mul": (_scatter(operator.mul), slice(1, 2)),
    "scatter-min": (_scatter(minimum), slice(1, 2)),
    "scatter-max": (_scatter(maximum), slice(1, 2)),
}
