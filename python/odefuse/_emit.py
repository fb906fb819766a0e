"""Writes expressions as C++ statements, and gathers the operands that they read. Nothing here is the user's text."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from ._errors import UnsupportedError
from ._graph import COMPARISONS, ROUNDINGS, Node, ancestors
from ._operands import Operands
from ._problem import INDEX_PLACES, Bound, Functor, Program

MOST_PARAMETERS = 16_384
LONGEST_RUN = 32  # of neighbours that are read from a table together
MOST_INLINED_RUNS = 4
DISCRETE = (*ROUNDINGS, *COMPARISONS, "fmod", "isnan", "search", "element")
INFIX = ("+", "-", "*", "/", "&", "|", *COMPARISONS)

Entry = tuple[int, int, bool]  # an array, an index into it, and whether it is the reciprocal that is wanted


def _entry(node: Node, inverted: bool) -> Entry:
    return node.payload[0], node.payload[1], inverted


def _literal(value: float, dtype: str) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    with np.errstate(over="ignore"):
        rounded = float(np.dtype(dtype).type(value))
    if math.isfinite(rounded):
        return f"T({rounded!r})"
    return "T(NAN)" if math.isnan(rounded) else "T(INFINITY)" if rounded > 0 else "T(-INFINITY)"


class _Statements:
    """One function, for a plain solve or for a derivative."""

    def __init__(self, outputs: Sequence[Node], differentiated: bool, dtype: str) -> None:
        self.outputs, self.differentiated, self.dtype = outputs, differentiated, dtype
        self.order = ancestors(outputs, self.arguments)
        # A product with a reciprocal is rounded twice, which could change an index or a comparison.
        exact = set(ancestors((node for node in self.order if node.op in DISCRETE), self.arguments))
        quotients = [node for node in self.order if node.op == "/" and node not in exact]
        uses = Counter(node.args[1] for node in quotients)
        self.products = {
            node
            for node in quotients
            if node.args[1].op == "operand" or uses[node.args[1]] > 1 or self._invertible(node.args[1])
        }
        self.runs = self._find_runs()

    def _invertible(self, node: Node) -> bool:
        tiny = float(np.finfo(self.dtype).tiny)
        return node.constant and bool(tiny < abs(node.payload) < 1 / tiny)

    def arguments(self, node: Node) -> tuple[Node, ...]:
        return (node.args[self.differentiated],) if node.op == "either" else node.args

    def entries(self) -> set[Entry]:
        reads = [(output, False) for output in self.outputs] + [
            (arg, node in self.products and n == 1) for node in self.order for n, arg in enumerate(self.arguments(node))
        ]
        return {_entry(arg, inverted) for arg, inverted in reads if arg.op == "operand"}

    def tables(self) -> set[int]:
        return {node.payload[0] for node in self.order if node.op == "element"} | {
            node.payload for node in self.order if node.op == "search"
        }

    def smooth(self) -> list[Node]:
        """The nodes by which the outputs have derivatives."""
        return ancestors(
            self.outputs,
            lambda node: () if node.op in (*DISCRETE, "stop") and node.op != "fmod" else self.arguments(node),
        )

    def _find_runs(self) -> dict[Node, list[Node]]:
        by_index: dict[tuple[int, Node], list[Node]] = defaultdict(list)
        for node in self.order:
            if node.op == "element":
                by_index[node.payload[0], node.args[0]].append(node)
        runs = {}
        for reads in by_index.values():
            reads.sort(key=lambda node: node.payload[1])
            for _, numbered in itertools.groupby(enumerate(reads), lambda pair: pair[1].payload[1] - pair[0]):
                neighbours = [node for _, node in numbered]
                for first in range(0, len(neighbours), LONGEST_RUN):
                    run = neighbours[first : first + LONGEST_RUN]
                    runs.update(dict.fromkeys(run, run))
        return runs

    def write(
        self, places: dict[Entry, str], tables: dict[int, tuple[str, str]], constant: Callable[[float], str]
    ) -> str:
        """`tables` gives each one's view, and the member that the trajectory reads."""
        lines: list[str] = []
        known: dict[str, str] = {}
        names: dict[Node, str] = {}

        inlined = len({run[0] for run in self.runs.values()}) <= MOST_INLINED_RUNS
        read = "of::detail::ViewAccess::run" if inlined else "outlined_run"

        def define(expression: str) -> str:
            if expression not in known:
                known[expression] = f"v{len(lines)}"
                lines.append(f"const auto {known[expression]} = {expression};")
            return known[expression]

        def reciprocal(node: Node) -> str:
            if node.op == "operand":
                return places[_entry(node, True)]
            return constant(1 / node.payload) if self._invertible(node) else define(f"T(1) / {names[node]}")

        for node in self.order:
            op, args = node.op, [names[arg] for arg in self.arguments(node)]
            if node.constant:
                name = constant(node.payload)
            elif op in ("t", "y"):
                name = "t" if op == "t" else f"y[{node.payload}]"
            elif op == "operand":
                name = places.get(_entry(node, False), "")
            elif op == "either" or (op == "stop" and not self.differentiated):
                name = args[0]
            elif op == "element":
                run, (view, member) = self.runs[node], tables[node.payload[0]]
                start = f"{args[0]} + {_literal(float(run[0].payload[1]), self.dtype)}"
                name = define(f"{read}<{len(run)}>({view}, {member}, {start})") + f"[{run.index(node)}]"
            elif op == "search":
                view, member = tables[node.payload]
                name = define(f"outlined_search({view}, {member}, {args[0]})")
            elif node in self.products:
                name = define(f"{args[0]} * {reciprocal(node.args[1])}")
            elif op in INFIX:
                name = define(f"{args[0]} {op} {args[1]}")
            elif op in ("neg", "!"):
                name = define(f"{'-' if op == 'neg' else op}{args[0]}")
            else:
                name = define(f"{'held_fixed' if op == 'stop' else f'of::{op}'}({', '.join(args)})")
            names[node] = name
        return "\n".join(lines + [f"out[{n}] = {names[node]};" for n, node in enumerate(self.outputs)])


def _gathered(operands: Operands, array: int, entries: Sequence[Entry]) -> Array:
    flat = jnp.ravel(operands.arrays[array]).astype(operands.dtype)
    pieces = []
    for inverted in (False, True):
        if indices := [index for _, index, wanted in entries if wanted == inverted]:
            taken = flat if len(indices) == flat.size else flat[np.array(indices)]
            pieces.append(1 / taken if inverted else taken)
    return jnp.concatenate(pieces)


def bind(functions: Sequence[Sequence[Node]], operands: Operands, passes_constants: bool) -> Bound:
    """An entry that was concrete when traced can be neither batched nor differentiated by, so it stays out of p."""
    dtype = np.dtype(operands.dtype).name
    versions = [
        [_Statements(outputs, differentiated, dtype) for differentiated in (False, True)] for outputs in functions
    ]
    every = [version for pair in versions for version in pair]
    entries = sorted({entry for version in every for entry in version.entries()}, key=lambda e: (e[0], e[2], e[1]))
    fixed, free = ([entry for entry in entries if operands.concrete[entry[0]] == wanted] for wanted in (True, False))
    if len(free) > MOST_PARAMETERS:
        raise UnsupportedError(f"a function that reads more than {MOST_PARAMETERS} traced numbers at fixed indices")
    places = {entry: f"c[{n}]" for n, entry in enumerate(fixed)}
    places |= {entry: f"p[{INDEX_PLACES + n}]" for n, entry in enumerate(free)}
    tables = sorted({table for version in every for table in version.tables()})
    views = {table: (f"table{n}", f"p[{INDEX_PLACES + len(free) + n}]") for n, table in enumerate(tables)}

    passed: dict[float, int] = {}

    def constant(value: float) -> str:
        if not passes_constants or isinstance(value, bool) or value == 0 or not math.isfinite(value):
            return _literal(value, dtype)
        return f"c[{len(fixed) + passed.setdefault(value, len(passed))}]"

    def gathered(wanted: list[Entry]) -> list[Array]:
        return [_gathered(operands, array, list(own)) for array, own in itertools.groupby(wanted, lambda e: e[0])]

    def numbers(arrays: set[int]) -> tuple[int, ...]:
        return tuple(sorted(tables.index(array) for array in arrays))

    functors = tuple(
        Functor(
            plain.write(places, views, constant),
            differentiated.write(places, views, constant),
            numbers(plain.tables() | differentiated.tables()),
            numbers({node.payload[0] for node in differentiated.smooth() if node.op == "element"}),
        )
        for plain, differentiated in versions
    )
    parameters = gathered(free)
    with np.errstate(over="ignore"):
        literals = np.array(list(passed), dtype)
    return Bound(
        Program(functors, tuple(x.size for x in parameters), len(tables)),
        jnp.concatenate([*gathered(fixed), literals]),
        parameters + [jnp.ravel(operands.arrays[table]).astype(dtype) for table in tables],
        any(node.op == "stop" and node.varies for node in versions[0][1].smooth()),
    )
