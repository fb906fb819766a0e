"""Values that depend on neither t nor y. JAX computes them, once for a solve, and passes them in."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from ._arrays import Symbols, each
from ._errors import UnsupportedError
from ._graph import Graph, Node
from ._scalars import Complex, convert


class Operands:
    """The arrays that `operand`, `element` and `search` nodes name by their number."""

    def __init__(self, graph: Graph, dtype: Any) -> None:
        self.graph, self.dtype = graph, dtype
        self.arrays: list[Array] = []
        self.concrete: list[bool] = []
        self.searched: dict[tuple[int, bool], tuple[Operand, Operand, Symbols]] = {}

    def enter(self, array: Array, concrete: bool) -> int:
        self.arrays.append(array)
        self.concrete.append(concrete)
        return len(self.arrays) - 1

    def search(self, table: Operand, x: Symbols, right: bool) -> Symbols:
        """`jnp.searchsorted`, but NaN in a table that does not ascend."""
        if (id(table), right) not in self.searched:
            entries = jax.lax.stop_gradient(table.value).astype(self.dtype)
            ascends = jnp.all(entries[1:] >= entries[:-1]) & ~jnp.isnan(entries[0])
            # The number of entries below x is that of all, less those of the mirrored table that are at most -x.
            ordered = Operand(self, jnp.where(ascends, entries if right else -entries[::-1], 0))
            fault = Operand(self, jnp.where(ascends, 0, jnp.nan), table.known and (lambda: np.zeros(()))).symbols
            self.searched[id(table), right] = table, ordered, fault
        _, ordered, fault = self.searched[id(table), right]

        def count(at: Node) -> Node:
            found = self.graph.leaf("search", ordered.numbers[0], (at if right else -at) + fault.item(), integer=True)
            found.low, found.high = 0, table.shape[0]
            return found if right else -found + table.shape[0]

        return each(count, x)


class Operand:
    """`known` gives the value if that is fixed when the function is traced, as an array of indices may be."""

    def __init__(
        self,
        operands: Operands,
        value: Any,
        known: Callable[[], NDArray[Any]] | None = None,
        spread: Callable[[], Symbols] | None = None,
    ) -> None:
        self.operands, self.value, self.spread = operands, value, spread
        self.known = known and functools.cache(known)
        self.shape: tuple[int, ...] = np.shape(value)
        self.dtype = jax.typeof(value).dtype

    @functools.cached_property
    def numbers(self) -> list[int]:
        """Of its real part and, if it has one, of its imaginary part."""
        if jnp.issubdtype(self.dtype, jax.dtypes.extended):
            raise UnsupportedError("random numbers that depend on t or y")
        parts = [jnp.real(self.value), jnp.imag(self.value)] if self.dtype.kind == "c" else [self.value]
        return [self.operands.enter(part, self.known is not None) for part in parts]

    @functools.cached_property
    def symbols(self) -> Symbols:
        if self.spread:
            return self.spread()
        return self._elements("operand", np.arange(np.prod(self.shape, dtype=int)).reshape(self.shape))

    def row(self, n: int) -> Operand:
        known = self.known
        return Operand(self.operands, self.value[n], known and (lambda: known()[n]))

    def stopped(self) -> Operand:
        return Operand(self.operands, jax.lax.stop_gradient(self.value), self.known)

    def window(self, starts: Sequence[Node], sizes: Sequence[int]) -> Symbols:
        if np.prod(self.shape) > 2 / np.finfo(self.operands.dtype).eps:
            raise UnsupportedError(f"a float32 index into an array of the shape {self.shape}", "use float64")
        strides = np.cumprod([1, *self.shape[:0:-1]])[::-1]
        first = self.operands.graph.constant(0)
        for start, stride in zip(starts, strides, strict=True):
            first = first + start * stride
        offsets = np.tensordot(strides, np.indices(sizes), 1)
        if first.constant:
            return self._elements("operand", offsets + int(first.payload))
        base, offset = first.base_and_offset()
        return self._elements("element", offsets + int(offset), base)

    def _elements(self, op: str, offsets: NDArray[Any], *base: Node) -> Symbols:
        def element(offset: int) -> Any:
            leaf = self.operands.graph.leaf
            parts = [leaf(op, (number, offset), *base, integer=self.dtype.kind in "biu") for number in self.numbers]
            return Complex(*parts) if len(parts) == 2 else convert(parts[0], bool) if self.dtype == bool else parts[0]

        return each(element, offsets)
