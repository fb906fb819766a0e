"""Scalar expressions in t, y and operands. Equal expressions are one node, and constants are folded."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ._errors import UnsupportedError

MOST_NODES = 400_000
# A float32 holds every integer up to this, so arithmetic on smaller ones may be reordered.
EXACT_INTEGERS = 2.0**24

COMPARISONS: dict[str, Callable[..., Any]] = {"<": np.less, "<=": np.less_equal, "==": np.equal}
LOGIC = {"&": np.logical_and, "|": np.logical_or, "!": np.logical_not}
ROUNDINGS = ("floor", "ceil", "trunc", "round")
FOLDS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "neg": np.negative,
    "min": np.minimum,
    "max": np.maximum,
    "round": lambda x: np.copysign(np.floor(abs(x)) + (abs(x) % 1 >= 0.5), x),
    "erf": math.erf,
    "erfc": math.erfc,
    "pow": np.power,
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **COMPARISONS,
    **LOGIC,
}


class Node:
    """A number or a truth value. `low` and `high` bound it unless it is NaN."""

    __slots__ = ("args", "graph", "high", "integer", "logical", "low", "number", "op", "payload", "varies")

    def __init__(self, graph: Graph, op: str, args: tuple[Node, ...], payload: Any) -> None:
        self.graph, self.op, self.args, self.payload = graph, op, args, payload
        self.number = len(graph.nodes)
        self.varies: bool = op in ("t", "y") or any(arg.varies for arg in args)
        self.logical = op in COMPARISONS or op in LOGIC or op == "isnan"
        self.integer = False
        self.low, self.high = -math.inf, math.inf

    @property
    def constant(self) -> bool:
        return self.op == "constant"

    def equals(self, value: float) -> bool:
        return self.constant and bool(self.payload == value)

    def apply(self, op: str, *others: Node | float) -> Node:
        return self.graph.apply(op, self, *others)

    def __add__(self, other: Node | float) -> Node:
        return self.apply("+", other)

    def __sub__(self, other: Node | float) -> Node:
        return self.apply("-", other)

    def __mul__(self, other: Node | float) -> Node:
        return self.apply("*", other)

    def __truediv__(self, other: Node | float) -> Node:
        return self.apply("/", other)

    def __neg__(self) -> Node:
        return self.apply("neg")

    def __abs__(self) -> Node:
        return self.apply("abs")

    def __lt__(self, other: Node | float) -> Node:
        return self.apply("<", other)

    def __le__(self, other: Node | float) -> Node:
        return self.apply("<=", other)

    def __gt__(self, other: Node | float) -> Node:
        return self.graph.apply("<", other, self)

    def __ge__(self, other: Node | float) -> Node:
        return self.graph.apply("<=", other, self)

    def __and__(self, other: Node) -> Node:
        return self.apply("&", other)

    def __or__(self, other: Node) -> Node:
        return self.apply("|", other)

    def __invert__(self) -> Node:
        return self.apply("!")

    def where(self, true: Node | float, false: Node | float) -> Node:
        return self.apply("select", true, false)

    def base_and_offset(self) -> tuple[Node, float]:
        """It as a sum of a node and a constant."""
        return (self.args[0], self.args[1].payload) if self.op == "+" and self.args[1].constant else (self, 0.0)


class Graph:
    """Beside C++'s operators and the library's functions, the operations are:

    - `t`, `y`, `constant` and `operand`, whose payloads say which;
    - `element` and `search`, which read a table;
    - `stop`, which has no derivative, and `either`, of which a derivative takes the second argument.
    """

    def __init__(self) -> None:
        self.nodes: dict[tuple[Any, ...], Node] = {}

    def leaf(self, op: str, payload: Any = None, *args: Node, integer: bool = False) -> Node:
        node = self._intern(op, args, payload)
        node.integer = integer
        return node

    def constant(self, value: float) -> Node:
        logical = isinstance(value, (bool, np.bool_))
        node = self._intern("constant", (), bool(value) if logical else float(value))
        node.logical = logical
        node.integer = not logical and node.payload.is_integer()
        if not math.isnan(value):
            node.low = node.high = node.payload
        return node

    def apply(self, op: str, *given: Node | float) -> Node:
        args = tuple(arg if isinstance(arg, Node) else self.constant(arg) for arg in given)
        if op not in ("select", "stop", "either") and all(arg.constant for arg in args):
            with np.errstate(all="ignore"):
                return self.constant((FOLDS.get(op) or getattr(np, op))(*(arg.payload for arg in args)))
        if op in ("+", "*", "&", "|", "min", "max") and args[0].constant:
            args = args[::-1]
        if (simpler := self._simplify(op, *args)) is not None:
            return simpler
        node = self._intern(op, args, None)
        _bound(node)
        return node

    def _intern(self, op: str, args: tuple[Node, ...], payload: Any) -> Node:
        key = (op, repr(payload), *(arg.number for arg in args))
        if key not in self.nodes:
            if len(self.nodes) >= MOST_NODES:
                raise UnsupportedError(f"a function of more than {MOST_NODES} scalar operations")
            self.nodes[key] = Node(self, op, args, payload)
        return self.nodes[key]

    def _simplify(self, op: str, a: Node, *rest: Node) -> Node | None:
        if not rest:
            if op in ROUNDINGS and a.op == "either":
                return a.args[0].apply(op)
            unchanged = (
                (op in ROUNDINGS and a.integer)
                or (op == "stop" and (a.constant or a.integer or a.logical or a.op == "stop"))
                or (op == "abs" and a.low >= 0)
            )
            return a if unchanged else a.args[0] if op == a.op and op in ("neg", "!") else None
        b = rest[0]
        if op == "select":
            c = rest[1]
            if a.constant or b is c:
                return b if b is c or a.payload else c
            return (a & b) | (~a & c) if b.logical else a.args[0].where(c, b) if a.op == "!" else None
        if op == "either":
            return a if a is b else None
        if op in ("&", "|"):
            return a if a is b else (a if b.payload == (op == "&") else b) if b.constant else None
        if op in ("min", "max"):
            return a if a is b or (b.constant and (a.high <= b.low if op == "min" else a.low >= b.high)) else None
        if op in COMPARISONS:
            return self._compare(op, a, b)
        return self._simplify_arithmetic(op, a, b)

    def _compare(self, op: str, a: Node, b: Node) -> Node | None:
        if a.low > b.high or (op == "<" and a.low >= b.high):
            return self.constant(False)
        # An integer is NaN only if a number that it was made from is.
        if a.integer and b.integer and op != "==" and (a.high < b.low or (op == "<=" and a.high <= b.low)):
            return self.constant(True)
        return None

    def _simplify_arithmetic(self, op: str, a: Node, b: Node) -> Node | None:
        if op == "-":
            return a + -b if b.constant else -b if a.equals(0) else None
        if (op == "+" and b.equals(0)) or (op in ("*", "/") and b.equals(1)):
            return a
        if op == "*" and (b.equals(0) or b.equals(-1)):
            return b if b.equals(0) else -a
        if op == "/" and a.equals(0):
            return a
        # Indices are kept as a base plus a constant, so that neighbours in a table are seen as such.
        if op in ("+", "*") and all(x.integer and max(-x.low, x.high) < EXACT_INTEGERS for x in (a, b)):
            (x, m), (y, n) = a.base_and_offset(), b.base_and_offset()
            if op == "+" and (m or n):
                return x + (m + b.low) if b.constant else (x + y) + (m + n)
            if op == "*" and m and b.constant:
                return x * b + m * b.low
        return None


def _bound(node: Node) -> None:
    op = node.op
    args = node.args[1:] if op == "select" else node.args
    lows, highs = [arg.low for arg in args], [arg.high for arg in args]
    node.integer = op in ROUNDINGS or (
        op in ("+", "-", "*", "neg", "abs", "min", "max", "select", "fmod") and all(arg.integer for arg in args)
    )
    ends: list[float] = []
    if op in ("min", "max"):
        ends = [FOLDS[op](*lows), FOLDS[op](*highs)]
    elif op == "select":
        ends = lows + highs
    elif op == "either":
        ends = [lows[0], highs[0]]
    elif op == "abs":
        ends = [0, max(-lows[0], highs[0])]
    elif op in ROUNDINGS:
        ends = [np.floor(lows[0]), np.ceil(highs[0])]
    elif node.integer and op == "neg":
        ends = [-lows[0], -highs[0]]
    elif node.integer and op in ("+", "-", "*"):
        with np.errstate(all="ignore"):
            ends = [FOLDS[op](x, y) for x in (lows[0], highs[0]) for y in (lows[1], highs[1])]
    if ends and not any(math.isnan(end) for end in ends):
        # A float32 may round a bound that is no small integer, either way.
        low, high = float(min(ends)), float(max(ends))
        node.low = low if _exact(low) else -math.inf
        node.high = high if _exact(high) else math.inf


def _exact(bound: float) -> bool:
    return abs(bound) < EXACT_INTEGERS and float(np.float32(bound)) == bound


def ancestors(roots: Iterable[Node], follow: Callable[[Node], Iterable[Node]] = lambda node: node.args) -> list[Node]:
    """The nodes that `roots` need, each after its arguments. Depth first, which keeps few values live."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack += [(node, True), *((arg, False) for arg in reversed(list(follow(node))))]
    return order
