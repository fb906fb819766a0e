"""Writes a Cantera mechanism as a right-hand side for odefuse: an ideal gas that burns at constant pressure.

python make_functor.py gri30.yaml mechanism.hpp

The state is the temperature in K and then the mass fractions, and the one parameter is the pressure in Pa.
"""

import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import cantera as ct


def total(terms: Iterable[tuple[float, str]]) -> str:
    """The sum of weight * name."""
    parts = [
        f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(float(weight))!r} * '}{name}"
        for weight, name in terms
        if weight != 0
    ]
    return " ".join(parts).removeprefix("+ ") or "0.0"


def literal(text: str) -> str:
    """A C++ string that holds any text."""
    plain = "".join(chr(b) if chr(b).isalnum() and b < 128 else f"\\{b:03o}" for b in text.encode())
    return f'"{plain}"'


def arrhenius(rate: Any) -> str:
    exponent = [(rate.temperature_exponent, "log_T"), (-rate.activation_energy / ct.gas_constant, "per_T")]
    factor = repr(rate.pre_exponential_factor)
    return f"{factor} * of::exp({total(exponent)})" if any(weight for weight, _ in exponent) else factor


def thermodynamics(k: int, species: Any) -> Iterator[str]:
    """cp / R, h / RT and g / RT, from the NASA polynomials on either side of their middle temperature."""
    if not isinstance(species.thermo, ct.NasaPoly2):
        raise ValueError(f"species {species.name} has {type(species.thermo).__name__}; only NASA7 is supported")
    middle, *both = map(float, species.thermo.coeffs)
    powers = ["T", "T2", "T3", "T4"]

    def sides(name: str, polynomial: Any) -> str:
        return f"const auto {name}{k} = of::select(T <= {middle!r}, {polynomial(both[7:])}, {polynomial(both[:7])});"

    yield sides("cp", lambda a: f"{a[0]!r} + ({total(zip(a[1:5], powers, strict=True))})")
    yield sides(
        "h",
        lambda a: f"{a[0]!r} + ({total([*((a[n] / (n + 1), powers[n - 1]) for n in range(1, 5)), (a[5], 'per_T')])})",
    )

    def gibbs(a: list[float]) -> str:
        terms = [(-a[n] / (n * (n + 1)), powers[n - 1]) for n in range(1, 5)]
        return f"{a[0] - a[6]!r} + ({total([(-a[0], 'log_T'), *terms, (a[5], 'per_T')])})"

    yield "[[maybe_unused]] " + sides("g", gibbs)


def product(gas: Any, orders: Mapping[str, float]) -> str:
    factors = []
    for name, order in orders.items():
        c = f"c[{gas.species_index(name)}]"
        factors += [c] * int(order) if order == int(order) and order >= 0 else [f"of::pow(of::max({c}, 0), {order!r})"]
    return " * ".join(factors) or "1.0"


def rate_constant(gas: Any, j: int, reaction: Any) -> Iterator[str]:
    """Defines k<j>, with the third body in it."""
    rate = reaction.rate
    if body := reaction.third_body:
        usual = body.default_efficiency
        others = [
            (e - usual, f"c[{gas.species_index(s)}]") for s, e in body.efficiencies.items() if s in gas.species_names
        ]
        yield f"const auto m{j} = {total([(usual, 'all'), *others])};"
    if type(rate) is ct.ArrheniusRate:
        yield f"const auto k{j} = {arrhenius(rate)}{f' * m{j}' if body else ''};"
    elif type(rate) in (ct.LindemannRate, ct.TroeRate) and not rate.chemically_activated:
        yield f"const auto high{j} = {arrhenius(rate.high_rate)};"
        yield f"const auto reduced{j} = {arrhenius(rate.low_rate)} * m{j} / high{j};"
        broadening = ""
        if type(rate) is ct.TroeRate:
            a, t3, t1, t2, *_ = [*map(float, rate.falloff_coeffs), 0.0]
            centre = [(w, f"of::exp({-1 / t!r} * T)") for w, t in ((1 - a, t3), (a, t1)) if t != 0]
            centre.append((1 if t2 != 0 else 0, f"of::exp({-t2!r} * per_T)"))
            broadening = f" * troe({total(centre)}, reduced{j})"
        yield f"const auto k{j} = high{j} * reduced{j} / (1 + reduced{j}){broadening};"
    else:
        raise ValueError(
            f"reaction {reaction.equation} is of the type {reaction.reaction_type}; "
            "only Arrhenius, three-body, Lindemann and Troe reactions are supported"
        )


def statements(gas: Any) -> Iterator[str]:
    change = gas.product_stoich_coeffs - gas.reactant_stoich_coeffs
    for k, species in enumerate(gas.species()):
        yield from thermodynamics(k, species)
    for j, reaction in enumerate(gas.reactions()):
        yield from rate_constant(gas, j, reaction)
        progress = product(gas, {**reaction.reactants, **reaction.orders})
        if reaction.reversible:
            gibbs = [(change[k, j], f"g{k}") for k in range(gas.n_species)]
            progress += f" - of::exp({total([*gibbs, (-change[:, j].sum(), 'log_standard')])})"
            progress += f" * {product(gas, reaction.products)}"
        yield f"[[maybe_unused]] const auto r{j} = k{j} * ({progress});"
    for k, weight in enumerate(gas.molecular_weights):
        yield f"const auto made{k} = {total((change[k, j], f'r{j}') for j in range(gas.n_reactions))};"
        yield f"dy[{k + 1}] = {float(weight)!r} * made{k} * volume;"
    heat, capacity = (
        " + ".join(term.format(k) for k in range(gas.n_species)) for term in ("h{0} * made{0}", "cp{0} * c[{0}]")
    )
    yield f"dy[0] = -T * ({heat}) / ({capacity});"


def header(gas: Any) -> str:
    if gas.thermo_model != "ideal-gas":
        raise ValueError(f"the phase is of the type {gas.thermo_model}; only ideal-gas is supported")
    body = "\n    ".join(statements(gas))
    return f"""// Written by make_functor.py.
#pragma once

#include <odefuse/odefuse.hpp>

struct Mechanism {{
  static constexpr int species = {gas.n_species};
  static constexpr int states = species + 1;
  static constexpr const char* names[] = {{{", ".join(map(literal, gas.species_names))}}};
  static constexpr double molar_masses[] = {{{", ".join(repr(float(w)) for w in gas.molecular_weights)}}};

  ODEFUSE_HD static auto troe(const auto& centre, const auto& reduced) {{
    namespace of = odefuse;
    const auto log_centre = of::log10(of::max(centre, 1e-300));
    const auto x = of::log10(of::max(reduced, 1e-300)) - 0.4 - 0.67 * log_centre;
    const auto f = x / (0.75 - 1.27 * log_centre - 0.14 * x);
    return of::exp({math.log(10)!r} * log_centre / (1 + f * f));
  }}

  ODEFUSE_HD void operator()(auto /*t*/, const auto& y, const auto& p, auto& dy) const {{
    namespace of = odefuse;
    const auto T = y[0], T2 = T * T, T3 = T2 * T, T4 = T2 * T2, per_T = 1 / T, log_T = of::log(T);
    // Concentrations are in kmol / m^3.
    [[maybe_unused]] const auto log_standard = {math.log(gas.reference_pressure / ct.gas_constant)!r} - log_T;
    const auto all = p[0] * {1 / ct.gas_constant!r} * per_T;
    const auto volume = ({total((1 / w, f"y[{k + 1}]") for k, w in enumerate(gas.molecular_weights))}) / all;
    const auto density = 1 / volume;
    const of::Number<decltype(dy)> c[] = {{{
        ", ".join(f"{float(1 / w)!r} * y[{k + 1}] * density" for k, w in enumerate(gas.molecular_weights))
    }}};
    {body}
  }}
}};
"""


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        Path(sys.argv[2]).write_text(header(ct.Solution(sys.argv[1])))
    except (ValueError, OSError, ct.CanteraError) as error:
        sys.exit(f"{sys.argv[1]}: {error}")
