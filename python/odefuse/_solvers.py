"""The methods, the switches between them, and their names in C++."""

from typing import Any, NamedTuple

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ._errors import UnsupportedError


def vector_field(terms: Any, t: Any, y: Any, args: Any) -> Any:
    if isinstance(terms, diffrax.MultiTerm):
        return jax.tree.map(lambda *xs: sum(xs), *(vector_field(term, t, y, args) for term in terms.terms))
    return terms.vf(t, y, args)


class Solver(eqx.Module):
    def func(self, terms: diffrax.AbstractTerm[Any, Any], t0: Any, y0: Any, args: Any) -> Any:
        """The vector field, which `diffrax.steady_state_event` asks a solver for."""
        return vector_field(terms, t0, y0, args)


class Vern7(Solver):
    """Verner's explicit method of order 7."""


class Vern9(Solver):
    """Verner's explicit method of order 9."""


class Rodas3(Solver):
    """A Rosenbrock method of order 3."""


class Rodas5P(Solver):
    """A Rosenbrock method of order 5, and usually the fastest for a stiff system."""


AnySolver = Solver | diffrax.AbstractSolver[Any]


class _SwitchAt(Solver):
    early: AnySolver
    cutoff: ArrayLike
    late: AnySolver


class _AutoSwitch(Solver):
    nonstiff: AnySolver
    stiff: AnySolver


class _Method(NamedTuple):
    source: str
    stiff: bool
    degree: int  # of its interpolant
    rosenbrock: bool = False


METHODS: dict[type, _Method] = {
    diffrax.Tsit5: _Method("of::Tsit5{}", False, 4),
    diffrax.Dopri5: _Method("Dopri5{}", False, 4),
    diffrax.Kvaerno3: _Method("of::Kvaerno3{}", True, 4),
    diffrax.Kvaerno5: _Method("of::Kvaerno5{}", True, 5),
    Vern7: _Method("of::Vern7{}", False, 7),
    Vern9: _Method("of::Vern9{}", False, 9),
    Rodas3: _Method("of::Rodas3{}", True, 3, rosenbrock=True),
    Rodas5P: _Method("of::Rodas5P{}", True, 4, rosenbrock=True),
}


def _method(solver: Any) -> _Method:
    if type(solver) not in METHODS:
        names = ", ".join(method.__name__ for method in METHODS)
        raise UnsupportedError(f"the solver {type(solver).__name__}", f"the methods are {names}")
    usual = type(solver)()
    for option in ("root_finder", "root_find_max_steps"):
        if not eqx.tree_equal(getattr(solver, option, None), getattr(usual, option, None)):
            raise UnsupportedError(f"the option {option} of {type(solver).__name__}")
    return METHODS[type(solver)]


def switch_at(early: AnySolver, cutoff: ArrayLike, late: AnySolver) -> Solver:
    """`early` until the time `cutoff`, which may be traced, and `late` from there on."""
    if callable(cutoff):
        raise TypeError("the cutoff of switch_at is a time; compute it first, under the same vmap as the solve")
    if jnp.ndim(cutoff) != 0:
        raise ValueError(f"the cutoff of switch_at has the shape {jnp.shape(cutoff)}; it must be one time")
    return _SwitchAt(early, jnp.asarray(cutoff), late)


def auto_switch(nonstiff: AnySolver, stiff: AnySolver) -> Solver:
    """Starts with `nonstiff`, and changes either way as the system's stiffness does."""
    if _method(nonstiff).stiff or not _method(stiff).stiff:
        raise ValueError("auto_switch takes an explicit method first and a stiff one second")
    return _AutoSwitch(nonstiff, stiff)


class Described(NamedTuple):
    source: str
    cutoffs: list[ArrayLike]
    degree: int
    has_rosenbrock: bool


def describe(solver: AnySolver) -> Described:
    cutoffs: list[ArrayLike] = []
    methods: list[_Method] = []

    def source(part: AnySolver) -> str:
        if isinstance(part, _SwitchAt):
            cutoffs.append(part.cutoff)
            cutoff = f"cutoff({len(cutoffs) - 1})"
            return f"of::switch_at({source(part.early)}, {cutoff}, {source(part.late)})"
        if isinstance(part, _AutoSwitch):
            return f"of::auto_switch({source(part.nonstiff)}, {source(part.stiff)})"
        methods.append(_method(part))
        return methods[-1].source

    return Described(source(solver), cutoffs, max(m.degree for m in methods), any(m.rosenbrock for m in methods))
