"""The user's vector field and events, traced and bound to their operands."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from numpy.typing import NDArray

from ._arrays import boxed
from ._emit import bind
from ._errors import UnsupportedError
from ._graph import Node, ancestors
from ._problem import Bound
from ._sharding import varying_alike
from ._translate import Translator

Function = Callable[[Array, Array], Array]  # of t and the flat state


def _margin(condition: Node, tiny: float) -> Node:
    """A number that is negative just where a truth value holds. Near a root it is the difference of the two sides of
    the comparison that changes, so that the time of the event has derivatives."""
    margins: dict[Node, Node] = {}
    for node in ancestors([condition], lambda node: node.args if node.op in ("&", "|", "!") else ()):
        if node.op in ("<", "<="):
            margins[node] = (node.args[0] - node.args[1]) + node.where(-tiny, tiny)
        elif node.op in ("&", "|"):
            margins[node] = margins[node.args[0]].apply("max" if node.op == "&" else "min", margins[node.args[1]])
        else:
            margins[node] = -margins[node.args[0]] if node.op == "!" else node.where(-1, 1)
    return margins[condition]


def _finite(condition: Node) -> Node:
    """An infinite threshold turns an event off, and the library takes only finite conditions."""
    return (condition >= np.inf).where(1, (condition <= -np.inf).where(-1, condition))


class System:
    """With events, the state has a clock after it, whose derivative at the end is that of the event's time.

    With `static_floats` the constants may come from Python floats in `args`, so they are kept out of the source."""

    def __init__(
        self,
        field: Function,
        conditions: Sequence[Function],
        t0: Array,
        y0: Array,
        known: Mapping[int, NDArray[Any]],
        static_floats: bool,
    ) -> None:
        self.field = field
        translator = Translator(y0.dtype, known)
        graph = translator.graph
        inputs = boxed(graph.leaf("t")), boxed([graph.leaf("y", i) for i in range(y0.size)])
        slopes = list(translator.translate(jax.make_jaxpr(field)(t0, y0), *inputs)[0])
        tests = [translator.translate(jax.make_jaxpr(test)(t0, y0), *inputs)[0].item() for test in conditions]
        self.comparisons = [test.logical for test in tests]
        tiny = float(np.finfo(y0.dtype).tiny)
        roots = [[_finite(_margin(test, tiny) if test.logical else test)] for test in tests]
        self._slopes = slopes
        self._bind = functools.partial(bind, operands=translator.operands, passes_constants=static_floats)
        self.bound = self._bind([[*slopes, graph.constant(1)], *roots] if roots else [slopes])
        self.no_derivative: UnsupportedError | None = translator.no_derivative

    def without_events(self) -> Bound:
        return self._bind([self._slopes]) if self.comparisons else self.bound

    def moving_with_times(self, slots: Array, times: Array, t0: Array, y0: Array) -> Array:
        """The library differentiates a slot at a fixed time, and one at t0 as y0. This adds what the times add."""
        slots, times, t0, y0 = varying_alike([slots, times, t0, y0])
        field = jax.make_jaxpr(self.field)(t0, y0)  # which JAX has cached, unless the types vary otherwise

        def slope(consts: list[Array], t: Array, y: Array) -> Array:
            return jnp.asarray(jaxpr_as_fun(ClosedJaxpr(field.jaxpr, consts))(t, y)[0])

        @jax.custom_jvp
        def moving(slots: Array, _times: Array, _t0: Array, _y0: Array, _consts: list[Array]) -> Array:
            return slots

        def rule(primals: Any, tangents: Any) -> tuple[Array, Array]:
            (slots, times, t0, y0, consts), (change, by_times, by_t0, _, _) = primals, tangents
            if isinstance(change, SymbolicZero):
                change = jnp.zeros_like(slots)
            if not isinstance(by_times, SymbolicZero):
                reached = ~jnp.isnan(slots[:, :1])
                slopes = jax.vmap(slope, (None, 0, 0))(consts, times, jnp.where(reached, slots, y0))
                change += jnp.where(reached, slopes, 0) * by_times[:, None]
            if not isinstance(by_t0, SymbolicZero):
                change -= jnp.where((times == t0)[:, None], slope(consts, t0, y0), 0) * by_t0
            return slots, change

        moving.defjvp(rule, symbolic_zeros=True)
        return moving(slots, times, t0, y0, list(field.consts))
