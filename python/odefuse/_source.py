"""The C++ source of one handler."""

import re
import textwrap
from collections.abc import Collection

from ._problem import INDEX_PLACES, Functor, Problem, Role, Task

MOST_INLINED_STATEMENTS = 256
MOST_INLINED_ON_NESTED_DUALS = 16  # as in each stage of a Rosenbrock method with derivatives
MOST_INLINING_STATES = 8  # The library calls the field of a larger system out of line by itself.

PREAMBLE = """\
namespace {
namespace of = odefuse;
using namespace odefuse::detail::bridge;
"""


def _holding_fixed(statements: str, places: Collection[int]) -> str:
    """A sweep differentiates by all of p, and would fail where an unwanted derivative is not finite."""
    read = sorted({int(n) for n in re.findall(r"\bp\[(\d+)\]", statements)}.intersection(places))
    held = "".join(f"const auto fixed{n} = held_fixed(p[{n}]);\n" for n in read)
    return held + re.sub(r"\bp\[(\d+)\]", lambda p: f"fixed{p[1]}" if int(p[1]) in places else p[0], statements)


def _is_outlined(name: str, functor: Functor, problem: Problem, differentiated: bool) -> bool:
    """A copy of a long function in every stage of a step would take many minutes to compile."""
    statements = (functor.differentiated if differentiated else functor.plain).count("\n")
    if name != "Field":
        return statements > MOST_INLINED_STATEMENTS
    most = MOST_INLINED_ON_NESTED_DUALS if differentiated and problem.has_rosenbrock else MOST_INLINED_STATEMENTS
    return statements > most and problem.states <= MOST_INLINING_STATES


def _functor(
    name: str, functor: Functor, statements: str, perturbed: list[bool], directions: int, outlined: bool
) -> str:
    views = "".join(
        f"  of::ArrayView<{'Number' if perturbed[n] and directions else 'T'}, 2> table{n};\n" for n in functor.tables
    )
    body = textwrap.indent(statements, "    ")
    arguments = "[[maybe_unused]] auto t, [[maybe_unused]] const auto& y, [[maybe_unused]] const auto& p"
    if name == "Field":
        call = f"void operator()({arguments}, auto& out) const {{\n{body}"
    else:
        number = "decltype(t + y[0] + p[0])"
        call = f"auto operator()({arguments}) const {{\n    of::Vec<{number}, 1> out;\n{body}\n    return out[0];"
    attributes = "ODEFUSE_DETAIL_NOINLINE ODEFUSE_DETAIL_FLATTEN" if outlined else "ODEFUSE_HD"
    return f"struct {name} {{\n  const T* c;\n{views}  {attributes} {call}\n  }}\n}};\n"


def definitions(
    problem: Problem, task: Task = "solve", perturbed: Collection[int] = (), directions: int = 0, jumps: int = 0
) -> str:
    """The struct `Problem` that bridge/run.hpp takes. `perturbed` are the operands that have derivatives."""
    program = problem.program
    differentiated = task != "solve" or directions > 0
    tables = [problem.first_table + n in perturbed for n in range(program.tables)]
    moving_jumps = jumps if Role.JUMP_TIMES in perturbed else 0
    owners = [n for n, size in enumerate(program.parameter_sizes, len(Role)) for _ in range(size)]
    fixed = {place for place, n in enumerate(owners, INDEX_PLACES) if task != "solve" and n not in perturbed}
    names = ["Field", *(f"Condition{n}" for n in range(len(problem.crossings)))]
    made = [
        f"{name}{{c{''.join(f', std::get<{n}>(views)' for n in functor.tables)}}}"
        for name, functor in zip(names, program.functors, strict=True)
    ]
    events = (
        f"of::event({x}, of::stop, of::Crossing::{way})" for x, way in zip(made[1:], problem.crossings, strict=True)
    )
    numbers = {
        "N": problem.states,
        "P": INDEX_PLACES + sum(program.parameter_sizes) + program.tables + moving_jumps,
        "saved_states": problem.saved_states,
        "parameters": len(program.parameter_sizes),
        "tables": program.tables,
        "events": len(problem.crossings),
        "moving_jumps": moving_jumps,
    }
    flags = {
        "adaptive": problem.adaptive,
        "limited": problem.limited,
        "stops": problem.stops,
        "saves": problem.saves and task != "gradient_of_end",
        "keeps_steps": problem.keeps_steps and not differentiated,
    }
    sources = "[[maybe_unused]] const T* c, [[maybe_unused]] const auto& views"
    members = [
        "using T = Real;",
        "using Scalar = Number;",
        f"static constexpr Task task = Task::{task};",
        *(f"static constexpr int {name} = {value};" for name, value in numbers.items()),
        *(f"static constexpr bool {name} = {str(value).lower()};" for name, value in flags.items()),
        f"static constexpr bool perturbed[] = {{{', '.join(str(x).lower() for x in [*tables, False])}}};",
        f"static auto field({sources}) {{ return {made[0]}; }}",
        f"static auto conditions({sources}) {{ return std::make_tuple({', '.join(events)}); }}",
        f"static auto solver([[maybe_unused]] const auto& cutoff) {{ return {problem.solver}; }}",
    ]
    return "\n".join(
        [
            PREAMBLE,
            f"using Real = {'double' if problem.dtype == 'float64' else 'float'};",
            f"using Number = {f'of::Dual<Real, {directions}>' if directions else 'Real'};",
            "using T = Real;\n",
            *(
                _functor(
                    name,
                    functor,
                    _holding_fixed(functor.differentiated, fixed) if differentiated else functor.plain,
                    tables,
                    directions,
                    _is_outlined(name, functor, problem, differentiated),
                )
                for name, functor in zip(names, program.functors, strict=True)
            ),
            "struct Problem {",
            textwrap.indent("\n".join(members), "  "),
            "};\n}  // namespace\n",
        ]
    )


def handler(problem_definitions: str) -> str:
    return f'#include "handler.hpp"\n\n{problem_definitions}\nODEFUSE_DETAIL_BRIDGE(Problem);\n'
