"""JAX's elementwise primitives, on real and complex scalars."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from jax import lax

from ._errors import UnsupportedError
from ._graph import Node

MOST_MULTIPLIED_POWER = 16


@dataclass(frozen=True, eq=False)
class Complex:
    real: Node
    imag: Node

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Complex) -> Complex:
        return self + -other

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def __mul__(self, other: Complex) -> Complex:
        a, b, c, d = self.real, self.imag, other.real, other.imag
        return Complex(a * c - b * d, a * d + b * c)

    def __truediv__(self, other: Complex) -> Complex:
        # Through the modulus, whose square could overflow.
        size = other.real if other.imag.equals(0) else abs(other)
        turned = self if other.imag.equals(0) else self * Complex(other.real / size, -other.imag / size)
        return Complex(turned.real / size, turned.imag / size)

    def __abs__(self) -> Node:
        return self.real.apply("hypot", self.imag)


Scalar = Any  # a Node or a Complex


def parts(x: Scalar) -> tuple[Node, ...]:
    return (x.real, x.imag) if isinstance(x, Complex) else (x,)


def on_parts(function: Callable[..., Node], *xs: Scalar) -> Scalar:
    results = [function(*same) for same in zip(*map(parts, xs), strict=True)]
    return Complex(*results) if len(results) == 2 else results[0]


def like(x: Scalar, value: float) -> Scalar:
    """A constant of the kind of `x`."""
    graph = parts(x)[0].graph
    return Complex(graph.constant(value), graph.constant(0)) if isinstance(x, Complex) else graph.constant(value)


def conjugate(x: Scalar) -> Scalar:
    return Complex(x.real, -x.imag) if isinstance(x, Complex) else x


def select(condition: Node, true: Scalar, false: Scalar) -> Scalar:
    return on_parts(condition.where, true, false)


def select_n(which: Node, *cases: Scalar) -> Scalar:
    """A number out of range gives the nearest case."""
    if which.logical:
        return select(which, cases[-1], cases[0])
    chosen = cases[0]
    for number, case in enumerate(cases[1:], 1):
        chosen = select(which >= number, case, chosen)
    return chosen


def number(x: Node) -> Node:
    return x.where(1, 0) if x.logical else x


def convert(x: Scalar, dtype: Any) -> Scalar:
    if np.issubdtype(dtype, np.complexfloating):
        return x if isinstance(x, Complex) else Complex(number(x), like(x, 0))
    if np.issubdtype(dtype, np.bool_):
        return x if parts(x)[0].logical else ~equal(x, like(x, 0))
    real = number(parts(x)[0])
    return real.apply("trunc") if np.issubdtype(dtype, np.integer) else real


def equal(x: Scalar, y: Scalar) -> Node:
    same = [number(a).apply("==", number(b)) for a, b in zip(parts(x), parts(y), strict=True)]
    return same[0] & same[-1]


def _with_slope(x: Node, at_kink: Node, mean: Node) -> Node:
    """`x`, with the derivative of `mean` at a kink."""
    return x if x.constant or x.integer else x.apply("either", at_kink.where(mean, x))


def extreme(op: str) -> Callable[[Node, Node], Node]:
    """The library's `min` and `max` pass on a NaN in their first argument only, and at a tie its derivative. JAX
    takes the mean of the two."""

    def apply(x: Scalar, y: Node) -> Node:
        if not isinstance(x, Node):
            raise UnsupportedError(f"'{op}' of complex numbers")
        if x.logical:
            return x & y if op == "min" else x | y
        plain = x.apply(op, y)
        if not (x.constant or y.constant or y.integer):
            plain = y.apply("isnan").where(y, plain)
        return _with_slope(plain, equal(x, y), x * 0.5 + y * 0.5)

    return apply


minimum, maximum = extreme("min"), extreme("max")


def even_abs(x: Node) -> Node:
    """With the slope 0 at 0, which goes with the mean that `maximum` takes there."""
    return _with_slope(abs(x), equal(x, like(x, 0)), like(x, 0))


def integer_pow(x: Scalar, power: int) -> Scalar:
    if power < 0:
        return like(x, 1) / integer_pow(x, -power)
    if power < 2:
        return x if power else like(x, 1)
    half = integer_pow(x, power // 2)
    return half * half * x if power % 2 else half * half


def power(x: Scalar, y: Scalar) -> Scalar:
    if isinstance(y, Complex) and y.imag.equals(0):
        y = y.real
    if not isinstance(y, Complex) and y.constant and y.integer and abs(y.payload) <= MOST_MULTIPLIED_POWER:
        return integer_pow(x, int(y.payload))
    return _exp(_log(x) * convert(y, complex)) if isinstance(x, Complex) else x.apply("pow", y)


def _polynomial(x: Scalar, *ascending: Scalar) -> Scalar:
    return functools.reduce(lambda value, coefficient: value * x + coefficient, reversed(ascending))


def _logical(op: Callable[..., Node]) -> Callable[..., Node]:
    def apply(*xs: Node) -> Node:
        if not xs[0].logical:
            raise UnsupportedError("bitwise operations on integers")
        return op(*xs)

    return apply


def _round(x: Node, method: lax.RoundingMethod) -> Node:
    away = x.apply("round")
    if method == lax.RoundingMethod.AWAY_FROM_ZERO:
        return away
    return equal(abs(away - x), like(x, 0.5)).where((x * 0.5).apply("round") * 2, away)


def _logistic(x: Node) -> Node:
    small = (-abs(x)).apply("exp")
    return (x < 0).where(small, 1) / (small + 1)


def _polar(size: Node, angle: Node) -> Complex:
    return Complex(size * angle.apply("cos"), size * angle.apply("sin"))


def _angle(z: Complex) -> Node:
    """In (-pi, pi]. Folding may change the sign of a zero, so that does not choose the side of the cut."""
    angle = z.imag.apply("atan2", z.real)
    return (equal(z.imag, like(z.imag, 0)) & (angle < 0)).where(angle + 2 * np.pi, angle)


def _exp(z: Complex) -> Complex:
    return _polar(z.real.apply("exp"), z.imag)


def _log(z: Complex) -> Complex:
    return Complex(abs(z).apply("log"), _angle(z))


def _sin(z: Complex) -> Complex:
    return Complex(z.real.apply("sin") * z.imag.apply("cosh"), z.real.apply("cos") * z.imag.apply("sinh"))


def _cos(z: Complex) -> Complex:
    return Complex(z.real.apply("cos") * z.imag.apply("cosh"), -z.real.apply("sin") * z.imag.apply("sinh"))


def _named(name: str) -> Callable[..., Node]:
    return lambda x, *rest: x.apply(name, *rest)


EITHER_KIND: dict[str, Callable[..., Scalar]] = {
    "add": operator.add,
    "add_any": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "abs": abs,
    "square": lambda x: x * x,
    "one_minus_square": lambda x: (like(x, 1) - x) * (like(x, 1) + x),
    "pow": power,
    "polynomial": _polynomial,
    **dict.fromkeys(("fma", "fmuladd"), lambda x, y, z: x * y + z),
    "eq": equal,
    "ne": lambda x, y: ~equal(x, y),
    "select_n": select_n,
    "stop_gradient": lambda x: on_parts(_named("stop"), x),
}
REAL: dict[str, Callable[..., Scalar]] = {
    **EITHER_KIND,
    **{name: _named(name) for name in ("exp", "exp2", "expm1", "log", "log1p", "sqrt", "cbrt", "erf", "erfc")},
    **{name + h: _named(name + h) for name in ("sin", "cos", "tan", "asin", "acos", "atan") for h in ("", "h")},
    **{name: _named(name) for name in ("log2", "floor", "ceil", "atan2")},
    "sinpi": lambda x: (x * np.pi).apply("sin"),
    "cospi": lambda x: (x * np.pi).apply("cos"),
    "atan2pi": lambda y, x: y.apply("atan2", x) / np.pi,
    "rsqrt": lambda x: like(x, 1) / x.apply("sqrt"),
    "logistic": _logistic,
    "rem": _named("fmod"),
    "sign": lambda x: x.apply("isnan").where(x, (x > 0).where(1, (x < 0).where(-1, 0))),
    "min": minimum,
    "max": maximum,
    "clamp": lambda low, x, high: minimum(maximum(x, low), high),
    "is_finite": lambda x: abs(x) < np.inf,
    "lt": lambda x, y: number(x) < number(y),
    "le": lambda x, y: number(x) <= number(y),
    "gt": lambda x, y: number(x) > number(y),
    "ge": lambda x, y: number(x) >= number(y),
    # In the total order, NaN comes last.
    "lt_to": lambda x, y: (x < y) | (y.apply("isnan") & ~x.apply("isnan")),
    "le_to": lambda x, y: (x <= y) | y.apply("isnan"),
    "and": _logical(operator.and_),
    "or": _logical(operator.or_),
    "not": _logical(operator.invert),
    "xor": _logical(lambda x, y: (x | y) & ~(x & y)),
    "complex": Complex,
    "conj": lambda x: convert(x, complex),
}
COMPLEX: dict[str, Callable[..., Scalar]] = {
    **EITHER_KIND,
    "real": lambda z: z.real,
    "imag": lambda z: z.imag,
    "conj": conjugate,
    "exp": _exp,
    "log": _log,
    "sqrt": lambda z: _polar(abs(z).apply("sqrt"), _angle(z) * 0.5),
    "sin": _sin,
    "cos": _cos,
}
# JAX's functions that work on bits, or whose derivative at a kink is not that of their body.
FUNCTIONS: dict[str, Callable[[Node], Node]] = {
    "relu": lambda x: (x <= 0).where(0, x),
    "signbit": lambda x: like(x, 1).apply("copysign", number(x)) < 0,
    "exp_neg_sq": lambda x: (-x * x).apply("exp"),
    "exp_neg_half_sq": lambda x: (x * x * -0.5).apply("exp"),
    "_ndtr": lambda x: (x * -np.sqrt(0.5)).apply("erfc") * 0.5,
}


def scalar_rule(name: str, params: dict[str, Any], dtypes: list[Any]) -> Callable[..., Scalar] | None:
    """What a primitive does to each element, if it is elementwise. `dtypes` are those of its arguments."""
    if name == "convert_element_type":
        return lambda x: convert(x, params["new_dtype"])
    if name == "integer_pow":
        return lambda x: integer_pow(x, params["y"])
    if name == "round":
        return lambda x: _round(x, params["rounding_method"])
    if name == "div" and np.issubdtype(dtypes[0], np.integer):
        return lambda x, y: (x / y).apply("trunc")
    if not any(np.issubdtype(dtype, np.complexfloating) for dtype in dtypes):
        return REAL.get(name)
    if name in REAL and name not in COMPLEX:
        raise UnsupportedError(f"the primitive '{name}' on complex numbers")
    return COMPLEX.get(name)
