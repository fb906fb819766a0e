"""What is fixed of a solve when it is traced, and the order of its operands."""

import enum
from dataclasses import dataclass
from typing import Literal, NamedTuple

from jax import Array

from ._errors import UnsupportedError

Task = Literal["solve", "gradient_of_slots", "gradient_of_end"]

# The first places of p, before the parameters, hold the trajectory's index.
INDEX_PLACES = 2


class Role(enum.IntEnum):
    """The operands that every call starts with, as in bridge/call.hpp. Parameters and then tables follow."""

    T0 = 0
    T1 = enum.auto()
    Y0 = enum.auto()
    STEP = enum.auto()
    RTOL = enum.auto()
    ATOL = enum.auto()
    MAX_STEP = enum.auto()
    GAINS = enum.auto()
    CUTOFFS = enum.auto()
    STEP_TIMES = enum.auto()
    JUMP_TIMES = enum.auto()
    SAVE_TIMES = enum.auto()
    CONSTANTS = enum.auto()


class Functor(NamedTuple):
    """The C++ statements of a function of t and y, as a plain solve and as a derivative run them."""

    plain: str
    differentiated: str
    tables: tuple[int, ...]  # that it reads
    moved_by: tuple[int, ...]  # the tables by whose entries it has derivatives


class Program(NamedTuple):
    """The vector field, and then the condition of each event."""

    functors: tuple[Functor, ...]
    parameter_sizes: tuple[int, ...]
    tables: int


class Bound(NamedTuple):
    """A program with its operands."""

    program: Program
    constants: Array
    further: list[Array]
    stops_gradient: bool


@dataclass(frozen=True)
class Problem:
    program: Program
    dtype: str
    states: int  # with the clock that an event adds
    solver: str  # a C++ expression
    has_rosenbrock: bool
    crossings: tuple[str, ...]
    adaptive: bool
    limited: bool
    stops: bool
    saves: bool
    keeps_steps: bool
    max_steps: int
    throw: bool
    no_derivative: UnsupportedError | None

    @property
    def saved_states(self) -> int:
        return self.states - bool(self.crossings)

    @property
    def first_table(self) -> int:
        return len(Role) + len(self.program.parameter_sizes)

    def __repr__(self) -> str:
        return f"Problem({self.states} states, {self.solver})"
