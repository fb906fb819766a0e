"""Runs a jaxpr on scalar expressions, and leaves to JAX the equations that depend on neither t nor y."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal, Var
from numpy.typing import NDArray

from ._arrays import ARRAY_RULES, Symbols, boxed, constants, each, stopped
from ._errors import NOT_THE_USERS, UnsupportedError
from ._graph import Graph
from ._indexing import READS, WRITES, Selected
from ._jaxprs import (
    as_function,
    body_of,
    cholesky_is_lower,
    is_jaxs_own_solve,
    line_of,
    name_in_jax,
    primitives_in,
    shape_of,
    unscanned,
    work_of,
)
from ._linear import hermitian, solve_linear, triangular_solve
from ._operands import Operand, Operands
from ._scalars import FUNCTIONS, Scalar, even_abs, like, on_parts, parts, scalar_rule, select_n
from ._sharding import varying_like

# An error is a value too: it is raised only if a result needs it.
Value = Symbols | Operand | UnsupportedError

MOST_FOLDED_ELEMENTS = 1024  # of a constant array
MOST_FOLDED_OPERATIONS = 50_000  # of one equation, such as a loop
MOST_SELECTED_CONSTANTS = 8  # a longer constant array is read as a table
MOST_LINEAR_EQUATIONS = 32
EXACT_IN_FLOAT64 = 2**53
MOST_GUARDED_ELEMENTS = 64  # of an array that is copied for a branch
IDENTITIES = ("copy", "name", "pvary", "optimization_barrier", "sharding_constraint", "device_put", "nonbatchable")
PRODUCTS = ("dot_general", "conv_general_dilated")
CALLS = ("jit", "closed_call", "remat2", "checkpoint", "custom_vmap_call")
# JAX's functions whose custom_jvp is the derivative of their body. That of xlogy, for one, is not.
PLAIN_RULES = (*FUNCTIONS, "relu6", "logaddexp", "logaddexp2", "logit", "_logit", "_sinc_maclaurin", "hypot")
CURES = {
    "while": "give the loop a fixed length, with scan or fori_loop",
    **dict.fromkeys(("bcoo_dot_general", "bcsr_dot_general"), "close over its todense(), whose zeros are dropped"),
}


def _is_constant(value: Value) -> bool:
    return isinstance(value, np.ndarray) and all(part.constant for x in value.flat for part in parts(x))


def _numbers(value: Symbols, dtype: Any) -> NDArray[Any]:
    flat = [complex(x.real.payload, x.imag.payload) if len(parts(x)) == 2 else x.payload for x in value.flat]
    return np.array(flat).astype(dtype).reshape(value.shape)


def _is_exact(numbers: NDArray[Any], dtype: Any) -> bool:
    """False for integers that their type would wrap, or a float64 may round."""
    if not jnp.issubdtype(dtype, jnp.integer):
        return True
    limits = jnp.iinfo(dtype)  # type: ignore[no-untyped-call]
    return bool(np.all((numbers >= limits.min) & (numbers <= limits.max) & (np.abs(numbers) < EXACT_IN_FLOAT64)))


def _concrete(array: Any) -> Any:
    """In NumPy, unless it holds keys of random numbers."""
    return array if jnp.issubdtype(jax.typeof(array).dtype, jax.dtypes.extended) else np.asarray(array)


class Translator:
    """`known` holds the values of those tracers, by their `id`, that stand for arrays of fixed integers."""

    def __init__(self, dtype: Any, known: Mapping[int, NDArray[Any]]) -> None:
        self.graph = Graph()
        self.operands = Operands(self.graph, dtype)
        self.known = known
        self.closed_over: dict[int, tuple[Any, Operand]] = {}
        self.no_derivative: UnsupportedError | None = None
        self.within_rule = False
        self.replaced: dict[str, Callable[[Scalar], Scalar]] = {}

    def translate(self, jaxpr: ClosedJaxpr, *inputs: Symbols) -> list[Symbols]:
        return [self.symbols(value) for value in self.run(jaxpr, inputs)]

    def symbols(self, value: Value) -> Symbols:
        if isinstance(value, UnsupportedError):
            raise value
        return value.symbols if isinstance(value, Operand) else value

    def run(self, closed: ClosedJaxpr, inputs: Sequence[Value]) -> list[Value]:
        jaxpr = closed.jaxpr
        values: dict[Var, Value] = dict(
            zip([*jaxpr.constvars, *jaxpr.invars], [*map(self._close_over, closed.consts), *inputs], strict=True)
        )

        def read(atom: Any) -> Value:
            if not isinstance(atom, Literal):
                return values[atom]
            value = np.asarray(atom.val, atom.aval.dtype)  # type: ignore[attr-defined]
            return (
                self._close_over(value)
                if value.ndim or not _is_exact(value, value.dtype)
                else constants(self.graph, value)
            )

        for eqn in jaxpr.eqns:
            arguments = [read(atom) for atom in eqn.invars]
            try:
                results = self._equation(eqn, arguments)
            except UnsupportedError as error:
                results = [error if any(error is x for x in arguments) else error.at(line_of(eqn))] * len(eqn.outvars)
                if eqn.effects:
                    raise error.at(line_of(eqn)) from None
            values.update(zip(eqn.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def _close_over(self, array: Any) -> Operand:
        if id(array) not in self.closed_over:
            fixed = self.known.get(id(array)) if isinstance(array, jax.core.Tracer) else array
            known = None if fixed is None else lambda: _concrete(fixed)
            self.closed_over[id(array)] = array, Operand(self.operands, array, known)
        return self.closed_over[id(array)][1]

    def _equation(self, eqn: JaxprEqn, inputs: list[Value]) -> Sequence[Value]:
        name = eqn.primitive.name
        if any(type(effect).__name__ != "NamedAxisEffect" for effect in eqn.effects) and name not in CALLS:
            raise UnsupportedError(f"the side effect of '{name}'")
        if not all(isinstance(x, Operand) or _is_constant(x) for x in inputs):
            return self._expand(eqn, inputs)
        small = all(np.prod(shape_of(var)) <= MOST_FOLDED_ELEMENTS for var in eqn.outvars)
        if small and not any(isinstance(x, Operand) for x in inputs) and work_of(eqn) <= MOST_FOLDED_OPERATIONS:
            with contextlib.suppress(UnsupportedError):
                return self._fold(eqn, inputs)
        return self._leave_to_jax(eqn, inputs)

    def _fold(self, eqn: JaxprEqn, inputs: list[Value]) -> list[Value]:
        no_derivative = self.no_derivative  # A constant needs none.
        try:
            return [self._in_type(x, var.aval) for x, var in zip(self._expand(eqn, inputs), eqn.outvars, strict=True)]
        finally:
            self.no_derivative = no_derivative

    def _in_type(self, value: Value, aval: Any) -> Value:
        """Rounds constants, which are folded in float64, to the type that JAX computes them in."""
        if isinstance(value, Operand):
            return value
        symbols = self.symbols(value)
        if not _is_constant(symbols) or not _is_exact(_numbers(symbols, complex).real, aval.dtype):
            raise UnsupportedError("a result that only JAX can compute")
        with np.errstate(over="ignore"):
            return constants(self.graph, _numbers(symbols, aval.dtype))

    def _leave_to_jax(self, eqn: JaxprEqn, inputs: list[Value]) -> list[Value]:
        name, function = eqn.primitive.name, as_function(eqn)
        given = [self._operand(x, var.aval) for x, var in zip(inputs, eqn.invars, strict=True)]
        values = function(*(varying_like(x.value, var.aval) for x, var in zip(given, eqn.invars, strict=True)))
        sources = [x.known for x in given if x.known]

        @functools.cache
        def evaluate() -> list[Any]:
            with jax.ensure_compile_time_eval():
                arguments = [known() for known in sources]
                return arguments if name == "pvary" else function(*arguments)

        def result(n: int) -> Operand:
            fixed = len(sources) == len(given) and not eqn.effects
            # Only its source is passed in for a broadcast.
            spreads = name == "broadcast_in_dim"
            return Operand(
                self.operands,
                values[n],
                (lambda: _concrete(evaluate()[n])) if fixed else None,
                (lambda: self.symbols(self._expand(eqn, inputs)[0])) if spreads else None,
            )

        return [result(n) for n in range(len(values))]

    def _operand(self, value: Value, aval: Any) -> Operand:
        """`value` is one already, or is constant."""
        return value if isinstance(value, Operand) else self._close_over(_numbers(self.symbols(value), aval.dtype))

    def _folded(self, value: Value) -> Symbols:
        """As constants, if it is known."""
        return (
            constants(self.graph, value.known()) if isinstance(value, Operand) and value.known else self.symbols(value)
        )

    def _expand(self, eqn: JaxprEqn, inputs: list[Value]) -> Sequence[Value]:
        name, params = eqn.primitive.name, eqn.params
        if name in IDENTITIES:
            return inputs
        if name in CALLS:
            return self._call(eqn, inputs)
        if name in NESTING:
            return NESTING[name](self, eqn, inputs)
        for value in inputs:
            if isinstance(value, UnsupportedError):
                raise value
        aval = eqn.outvars[0].aval if eqn.outvars else None
        if name in READS:
            return [self._read(eqn, *inputs)]
        if name in WRITES:
            write, indices = WRITES[name]
            arrays = [
                self._folded(x) if n in range(len(inputs))[indices] else self.symbols(x) for n, x in enumerate(inputs)
            ]
            return [write(self.graph, aval, params, *arrays)]
        if name == "triangular_solve":
            return [triangular_solve(params, *map(self._without_zeros, inputs))]
        if name in ARRAY_RULES:
            arrays = [self._without_zeros(x) if name in PRODUCTS else self.symbols(x) for x in inputs]
            result = ARRAY_RULES[name](self.graph, aval, params, *arrays)
            return [boxed(x) for x in (result if eqn.primitive.multiple_results else [result])]
        if name in self.replaced and aval.dtype == eqn.invars[0].aval.dtype:  # type: ignore[attr-defined, union-attr]
            return [each(self.replaced[name], self.symbols(inputs[0]))]
        if rule := scalar_rule(name, params, [var.aval.dtype for var in eqn.invars]):  # type: ignore[attr-defined]
            return [each(rule, *map(self.symbols, inputs))]
        raise UnsupportedError(f"the primitive '{name}' on values that depend on t or y", CURES.get(name, ""))

    def _without_zeros(self, value: Value) -> Symbols:
        """The zeros of a known matrix are its structure, which makes the Jacobian sparse."""
        symbols = self.symbols(value)
        if isinstance(value, Operand) and value.known and symbols.ndim > 1:
            return each(lambda x, zero: like(x, 0) if zero else x, symbols, value.known() == 0)
        return symbols

    def _read(self, eqn: JaxprEqn, array: Value, *indices: Value) -> Symbols:
        aval: Any = eqn.invars[0].aval
        rule = functools.partial(READS[eqn.primitive.name], self.graph, eqn.outvars[0].aval, eqn.params)
        is_table = _is_constant(array) and aval.size > MOST_SELECTED_CONSTANTS and not all(map(_is_constant, indices))
        if isinstance(array, Operand) or is_table:
            return rule(self._operand(array, aval), *map(self.symbols, indices))
        return rule(Selected(self.symbols(array)), *map(self._folded, indices))

    def _composite(self, eqn: JaxprEqn, inputs: list[Value]) -> Sequence[Value]:
        """A primitive of `jax.experimental.hijax` stands for simpler ones, but may have derivatives of its own."""
        primitive = eqn.params["_prim"]
        name = type(primitive).__name__
        avals: list[Any] = [var.aval for var in eqn.outvars]
        if name != "Einsum" and any(jnp.issubdtype(aval.dtype, jnp.inexact) for aval in avals):
            self.no_derivative = UnsupportedError(f"a derivative through the primitive '{name}'", where=line_of(eqn))
        lowered = jax.make_jaxpr(functools.partial(eqn.primitive.to_lojax, **eqn.params))
        body = lowered(*(var.aval for var in eqn.invars))
        if name == "SearchSorted" and (found := self._search(body, *inputs)) is not None:
            return [found]
        return self._run_library(eqn, body, inputs)

    def _call(self, eqn: JaxprEqn, inputs: list[Value]) -> Sequence[Value]:
        if not body_of(eqn).jaxpr.debug_info.func_src_info.partition(" at ")[2].startswith(NOT_THE_USERS):
            return self.run(body_of(eqn), inputs)
        name = name_in_jax(eqn)
        if name in FUNCTIONS and not jnp.iscomplexobj(eqn.invars[0].aval):
            return [each(FUNCTIONS[name], self.symbols(inputs[0]))]
        if name == "searchsorted" and (found := self._search(body_of(eqn), *inputs)) is not None:
            return [found]
        if name == "_interp":
            # It stops gradients only between rows that are a subnormal distance apart.
            with self._replacing(stop_gradient=lambda x: x):
                return self._run_library(eqn, body_of(eqn), inputs)
        return self._run_library(eqn, body_of(eqn), inputs)

    def _run_library(self, eqn: JaxprEqn, body: ClosedJaxpr, inputs: list[Value]) -> Sequence[Value]:
        """Errors get the line of `eqn`, as JAX keeps those of the first call of a library's function."""
        return [
            x.at(line_of(eqn)) if isinstance(x, UnsupportedError) and all(x is not given for given in inputs) else x
            for x in self.run(body, inputs)
        ]

    def _search(self, body: ClosedJaxpr, table: Value, x: Value, *sorter: Value) -> Symbols | None:
        """A bisection in one table. Any other search is expanded like other code."""
        aval: Any = body.in_avals[0]
        used = set(primitives_in(body.jaxpr))
        sides = used & {"lt_to", "le_to"}
        if sorter or aval.ndim != 1 or "scan" not in used or len(sides) != 1 or _is_constant(x):
            return None
        if not (isinstance(table, Operand) or _is_constant(table)):
            return None
        return self.operands.search(self._operand(table, aval), self.symbols(x), right="lt_to" in sides)

    def _cond(self, eqn: JaxprEqn, inputs: list[Value]) -> Sequence[Value]:
        which, branches = self.symbols(inputs[0]), eqn.params["branches"]
        if which.item().constant:
            return self.run(branches[int(np.clip(which.item().payload, 0, len(branches) - 1))], inputs[1:])
        if any("pure_callback" in primitives_in(branch.jaxpr) for branch in branches):
            raise UnsupportedError("a callback in a branch, as eqx.error_if has, on values that depend on t or y")
        cases = [
            self.run(branch, [_guarded(x, inputs[0], n, len(branches)) for x in inputs[1:]])
            for n, branch in enumerate(branches)
        ]
        return [each(select_n, which, *map(self.symbols, same)) for same in zip(*cases, strict=True)]

    def _scan(self, eqn: JaxprEqn, inputs: list[Value]) -> Sequence[Value]:
        params = eqn.params
        body = body_of(eqn)
        last = unscanned(eqn.invars, body.jaxpr.invars)
        first = last - unscanned(eqn.outvars, body.jaxpr.outvars)
        carry, rows = inputs[first:last], []
        order = slice(None, None, -1 if params["reverse"] else 1)
        for n in range(params["length"])[order]:
            row = [x.row(n) if isinstance(x, Operand) else boxed(self.symbols(x)[n]) for x in inputs[last:]]
            results = self.run(body, [*inputs[:first], *carry, *row])
            carry = results[: len(carry)]
            rows.append(results[len(carry) :])
        return carry + [
            boxed([self.symbols(row[n]).tolist() for row in rows[order]]).reshape(shape_of(var))
            for n, var in enumerate(eqn.outvars[len(carry) :])
        ]

    def _linear_solve(self, eqn: JaxprEqn, inputs: list[Value]) -> Sequence[Value]:
        """The matrix is what `matvec` makes of unit vectors."""
        lengths = eqn.params["const_lengths"]
        if len(eqn.outvars) != 1 or not is_jaxs_own_solve(eqn):
            raise UnsupportedError("a custom_linear_solve other than that of jnp.linalg.solve")
        right = self.symbols(inputs[-1])
        if right.size > MOST_LINEAR_EQUATIONS:
            raise UnsupportedError(f"a linear system of more than {MOST_LINEAR_EQUATIONS} equations")
        columns = []
        for unit in np.eye(right.size, dtype=eqn.outvars[0].aval.dtype):  # type: ignore[attr-defined]
            vector = constants(self.graph, unit.reshape(right.shape))
            (product,) = self.run(eqn.params["jaxprs"].matvec, [*inputs[: lengths.matvec], vector])
            columns.append(self.symbols(product).ravel())
        matrix = np.stack(columns, axis=1)
        if (lower := cholesky_is_lower(eqn)) is not None:
            matrix = hermitian(matrix, lower)
        return [solve_linear(matrix, right.ravel()).reshape(right.shape)]

    @contextlib.contextmanager
    def _replacing(self, **rules: Callable[[Scalar], Scalar]) -> Iterator[None]:
        """Gives primitives of one argument other rules for a while."""
        outer, self.replaced = self.replaced, self.replaced | rules
        try:
            yield
        finally:
            self.replaced = outer

    def _custom_jvp(self, eqn: JaxprEqn, inputs: list[Value]) -> Sequence[Value]:
        """A derivative follows the rule: f(x) becomes f(s) + rule(s, x - s), where s is x held fixed."""
        if name_in_jax(eqn) in PLAIN_RULES:
            with self._replacing(abs=even_abs):  # The kinks in logaddexp cancel.
                return self._call(eqn, inputs)
        plain = self._call(eqn, inputs)
        if self.within_rule:
            return plain
        avals: list[Any] = [var.aval for var in eqn.invars]
        moving = [n for n in range(eqn.params["num_consts"], len(avals)) if jnp.issubdtype(avals[n].dtype, jnp.inexact)]

        def rule(fixed: list[Any], steps: list[Any]) -> Any:
            def call(*xs: Any) -> list[Any]:
                return as_function(eqn)(*({**dict(enumerate(fixed)), **dict(zip(moving, xs, strict=True))}.values()))

            return jax.jvp(call, [fixed[n] for n in moving], steps)[1]

        self.within_rule = True
        try:
            fixed = [x.stopped() if isinstance(x, Operand) else stopped(self.symbols(x)) for x in inputs]
            steps = [each(operator.sub, self.symbols(inputs[n]), stopped(self.symbols(inputs[n]))) for n in moving]
            slopes = self.run(jax.make_jaxpr(rule)(avals, [avals[n] for n in moving]), [*fixed, *steps])
            return [
                each(_by_rule, self.symbols(value), self.symbols(slope))
                if jnp.issubdtype(var.aval.dtype, jnp.inexact)  # type: ignore[attr-defined]
                else value
                for value, slope, var in zip(plain, slopes, eqn.outvars, strict=True)
            ]
        except UnsupportedError as error:
            self.no_derivative = error
            return plain
        except Exception as error:  # A plain solve needs no rule, so it may be faulty.
            what = f"a derivative through a custom_jvp whose rule raises {error!r}"
            self.no_derivative = UnsupportedError(what, where=line_of(eqn))
            return plain
        finally:
            self.within_rule = False

    def _custom_vjp(self, eqn: JaxprEqn, inputs: list[Value]) -> Sequence[Value]:
        self.no_derivative = UnsupportedError("a derivative through a custom_vjp", "use custom_jvp", line_of(eqn))
        return self._call(eqn, inputs)


def _guarded(x: Value, which: Value, branch: int, branches: int) -> Value:
    """An argument of a branch that a whole solve does not take is 1, as its own value could put NaN in a gradient."""
    if not (isinstance(x, Operand) and isinstance(which, Operand)) or x.known or x.dtype.kind != "f":
        return x
    taken = jnp.clip(which.value, 0, branches - 1) == branch
    return Operand(x.operands, jnp.where(taken, x.value, 1)) if np.prod(x.shape) <= MOST_GUARDED_ELEMENTS else x


def _by_rule(value: Scalar, slope: Scalar) -> Scalar:
    return on_parts(lambda x, change: x.apply("either", x.apply("stop") + change), value, slope)


NESTING: dict[str, Callable[[Translator, JaxprEqn, list[Value]], Sequence[Value]]] = {
    "cond": Translator._cond,
    "scan": Translator._scan,
    "call_hi_primitive": Translator._composite,
    "custom_linear_solve": Translator._linear_solve,
    "custom_jvp_call": Translator._custom_jvp,
    "custom_vjp_call": Translator._custom_vjp,
}
