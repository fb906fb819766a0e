"""Writes the benchmark's two large problems as a header, with reference values from SciPy and Cantera.

python make_problems.py large_problems.hpp
"""

import random
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cantera as ct
import numpy as np
from scipy.integrate import solve_ivp

SWEEP = (0, 0.25, 0.5, 0.75, 1)
SPECIES, REACTIONS, RADICALS, SPAN = 74, 209, 8, 3600


@dataclass
class Reaction:
    rate: float
    photolysis: bool
    reactants: list[int]
    change: dict[int, float]

    def term(self, factors: Iterable[int]) -> str:
        return " * ".join([repr(self.rate), *["sun"] * self.photolysis, *(f"y[{i}]" for i in factors)])


def draw_network() -> tuple[list[Reaction], list[float]]:
    """As in smog, a few radicals take part in most reactions, and each other species decays to later ones."""
    draw = random.Random(1).random  # the one method whose sequence Python guarantees

    def pick(low: int, end: int) -> int:
        return low + int(draw() * (end - low))

    reactions = []
    for j in range(REACTIONS):
        parent, radical = RADICALS + j % (SPECIES - RADICALS - 1), min(pick(0, RADICALS), pick(0, RADICALS))
        products = [(pick(parent + 1, min(parent + 12, SPECIES)), 0.3) for _ in range(3)]
        products += [(pick(0, RADICALS), 0.45) for _ in range(2)]
        if j % 7 == 0:
            reactants, decades = [parent], -5 + 2 * draw()
        elif j % 7 == 1:
            reactants, decades, products = [radical, pick(0, RADICALS)], -1 + 5 * draw(), [(parent, 1.0)]
        else:
            reactants, decades = [parent, radical], -3 + 3 * draw()
        change: dict[int, float] = defaultdict(float)
        for species, amount in [*((i, -1.0) for i in reactants), *products]:
            change[species] += amount
        reactions.append(Reaction(float(f"{10**decades:.4g}"), j % 7 == 0, reactants, change))
    return reactions, [round(50 * draw() ** 2, 3) if RADICALS <= i < 45 else 0.0 for i in range(SPECIES)]


def network_end(reactions: list[Reaction], start: list[float], sun: float) -> Any:
    rates = np.array([r.rate * (sun if r.photolysis else 1) for r in reactions])
    first, second = np.array([[*r.reactants, SPECIES][:2] for r in reactions]).T
    change = np.array([[r.change.get(i, 0) for r in reactions] for i in range(SPECIES)])

    def slope(_t: float, y: Any) -> Any:
        padded = np.append(y, 1)
        return change @ (rates * padded[first] * padded[second])

    return solve_ivp(slope, (0, SPAN), start, method="Radau", rtol=1e-11, atol=1e-16).y[:, -1]


def numbers(values: Iterable[Any]) -> str:
    return "{" + ", ".join(repr(x if isinstance(x, int) else float(x)) for x in values) + "}"


def reference(ends: Iterable[Any]) -> str:
    rows = ", ".join(numbers([s, 0, *end]) for s, end in zip(SWEEP, ends, strict=True))
    return f"static std::vector<std::vector<double>> reference() {{ return {{{rows}}}; }}"


def network() -> str:
    reactions, start = draw_network()
    slopes: dict[int, str] = defaultdict(str)
    entries: dict[tuple[int, int], str] = defaultdict(str)
    partials = ""
    for j, reaction in enumerate(reactions):
        for i, amount in reaction.change.items():
            slopes[i] += f" + {amount!r} * r{j}"
        for n, column in enumerate(reaction.reactants):
            partials += (
                f"    const auto d{j}_{n} = {reaction.term(reaction.reactants[:n] + reaction.reactants[n + 1 :])};\n"
            )
            for i, amount in reaction.change.items():
                entries[i, column] += f" + {amount!r} * d{j}_{n}"
    rates = "".join(f"    const auto r{j} = {r.term(r.reactants)};\n" for j, r in enumerate(reactions))
    given = "".join(
        f"    const auto r{j} = p[{j}]{''.join(f' * y[{i}]' for i in r.reactants)};\n" for j, r in enumerate(reactions)
    )
    sums = "".join(f"    dy[{i}] ={slope};\n" for i, slope in sorted(slopes.items()))
    partials += "".join(f"    J[{k}] ={entry};\n" for k, entry in enumerate(entries.values()))
    return f"""struct Network {{
  static constexpr const char* name = "network";
  static constexpr int states = {SPECIES};
  static constexpr int rows[] = {numbers(row for row, _ in entries)};
  static constexpr int columns[] = {numbers(column for _, column in entries)};
  double brightness = 1;

  static odefuse::Ivp<double, states, 1> ivp(double s) {{ return {{0, {SPAN}, {numbers(start)}, {{0.5 + s}}}}; }}
  {reference(network_end(reactions, start, 0.5 + s) for s in SWEEP)}

  void operator()(auto, const auto& y, const auto& p, auto& dy) const {{
    const auto sun = brightness * p[0];
{rates}{sums}  }}

  void jacobian(const auto& y, const auto& p, auto& J) const {{
    const auto sun = brightness * p;
{partials}  }}
}};

/// The same, with each rate constant as a parameter.
struct NetworkOfRates {{
  static odefuse::Ivp<double, {SPECIES}, {REACTIONS}> ivp(double s) {{
    const double sun = 0.5 + s;
    return {{0, {SPAN}, {numbers(start)}, {{{", ".join(r.term([]) for r in reactions)}}}}};
  }}

  void operator()(auto, const auto& y, const auto& p, auto& dy) const {{
{given}{sums}  }}
}};
"""


def gri30() -> str:
    gas = ct.Solution("gri30.yaml")
    ends = []
    for s in SWEEP:
        gas.TPX = 1400 + 315 * s, ct.one_atm, "CH4:1, O2:2, N2:7.52"
        fractions = numbers([0, *gas.Y])
        reactor = ct.IdealGasConstPressureReactor(gas, clone=False)
        solver = ct.ReactorNet([reactor])
        solver.rtol, solver.atol, solver.max_steps = 1e-12, 1e-20, 10**6
        solver.advance(0.02)
        ends.append([gas.T, *gas.Y])
    return f"""struct Gri30 : Mechanism {{
  static constexpr const char* name = "gri30";

  static odefuse::Ivp<double, states, 1> ivp(double s) {{
    odefuse::Ivp<double, states, 1> reactor{{0, 0.02, {fractions}, {{{ct.one_atm}}}}};
    reactor.y0[0] = 1400 + 315 * s;
    return reactor;
  }}
  {reference(ends)}
}};
"""


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(
        "// Written by make_problems.py.\n#pragma once\n\n#include <mechanism.hpp>\n#include <vector>\n\n"
        f"namespace problems {{\n\n{network()}\n{gri30()}\n}}  // namespace problems\n"
    )
