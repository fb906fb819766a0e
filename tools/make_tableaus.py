"""Writes the coefficient headers in include/odefuse/steppers/tableaus from tableaus.json.

Every interpolant is brought to one form, with x = 2 theta - 1 and the stages k[i]:

    y(theta) = y0 + theta (y1 - y0) + theta (1 - theta) sum_i k[i] sum_m dense[i][m] x^m

It is exact at both ends, and its coefficients are small enough for float. The ESDIRK methods
are published without an interpolant; esdirk_interpolant derives one.
"""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mpmath as mp

HERE = Path(__file__).parent
TARGET = HERE.parent / "include/odefuse/steppers/tableaus"
mp.mp.dps = 50

Method = dict[str, Any]
Polynomial = list[Any]  # coefficients of theta, theta^2, ...
Condition = tuple[Any, Any, int]  # sum_i weight[i] vector[i] = factor theta^degree


def square(rows: Sequence[Sequence[float]]) -> Any:
    return mp.matrix([list(row) + [0] * (len(rows) - len(row)) for row in rows])


def dense_coefficients(weight: Polynomial) -> list[float]:
    """The polynomial r(x) with weight(theta) = theta weight(1) + theta (1 - theta) r(2 theta - 1)."""
    in_theta = [-mp.fsum(weight[m + 1 :]) for m in range(len(weight) - 1)]
    return [float(mp.fsum(q * mp.binomial(n, m) / 2**n for n, q in enumerate(in_theta))) for m in range(len(in_theta))]


def esdirk_interpolant(method: Method) -> tuple[list[Polynomial], list[list[float]]]:
    """The weights of all stages, and the rows of the stages that serve only the interpolant.

    The interpolant combines stage values, which stay accurate however stiff the problem is. With
    six of them it is exact on quartics in the stiff limit, but has classical order 3 only. Two
    more stages hold what order 4 lacks, filtered by (I - gamma h J)^-1 so that they vanish in stiff
    components. Stage order 2 implies the order conditions that are not listed.
    """
    a = square(method["a"])
    c = a * mp.ones(a.rows, 1)
    # With seven stages, the last two agree in every condition below, so one is left out.
    used = [i for i in range(a.rows) if (a.rows, i) != (7, 5)]

    def power(n: int) -> Any:
        return mp.matrix([x**n for x in c])

    def system(conditions: list[Condition]) -> Any:
        return mp.matrix([[vector[i] for i in used] for vector, _, _ in conditions])

    def targets(conditions: list[Condition]) -> Any:
        degrees = range(1, conditions[-1][2] + 1)
        return mp.matrix([[factor * (d == degree) for d in degrees] for _, factor, degree in conditions])

    one = mp.mpf(1)
    third = [(power(0), one, 0), (power(1), one, 1), (power(2), one, 2), (a * power(2), one / 3, 3)]
    to_slopes = mp.matrix([[a[i, j] for i in used] for j in range(a.rows)])
    if len(used) == len(third):
        return (to_slopes * system(third) ** -1 * targets(third)).tolist(), []
    stiff = [*third, (power(3), one, 3), (power(4), one, 4)]
    classical = [*third, (a * power(3), one / 4, 4), (a * a * power(2), one / 12, 4)]
    weights = system(stiff) ** -1 * targets(stiff)
    lacking = (targets(classical) - system(classical) * weights).tolist()[len(third) :]
    rows = (to_slopes * system(classical) ** -1).T.tolist()[len(third) :]
    return (to_slopes * weights).tolist() + lacking, [[float(x) for x in row] for row in rows]


def roughness_weights(method: Method) -> list[float]:
    """Weights, with 1 for the first stage, that give zero on slopes which are polynomials of low degree."""
    powers = mp.matrix([[mp.mpf(c) ** n for n in range(3 if len(method["c"]) > 4 else 1)] for c in method["c"]])
    weights = (mp.eye(powers.rows) - powers * (powers.T * powers) ** -1 * powers.T)[:, 0]
    return [float(x / weights[0]) for x in weights]


def repeat_last_stage(method: Method) -> None:
    """Gives the closing method as many stages as Kvaerno5, so that lanes can mix the two in a step."""
    *earlier, gamma = method["a"][-1]
    method["predictor"].append([0.0] * len(earlier) + [1.0])
    method["a"].append([*earlier, 0.0, gamma])
    method["c"].append(1.0)
    method["b_error"].append(0.0)


def explicit_dense(method: Method, last: int) -> list[list[float]]:
    """Published coefficients of up to 1e4 carry their rounding along, so the stages at both ends of the
    step are adjusted to make the interpolant exact on parabolas again."""
    dense = [dense_coefficients([mp.mpf(x) for x in weight]) for weight in method["dense"]]
    for m in range(len(dense[0])):
        moment = mp.fdot(method["c"], [row[m] for row in dense])
        dense[last][m] -= float(moment + (0.5 if m == 0 else 0))
        dense[0][m] -= float(mp.fsum(row[m] for row in dense))
    return dense


def rosenbrock_dense(method: Method) -> list[list[float]]:
    q = [[mp.mpf(x) for x in stage] for stage in zip(*method["dense"], strict=True)]
    return [dense_coefficients([x - before for x, before in zip([*r, 0], [0, *r], strict=True)]) for r in q]


def stability_limit(method: Method) -> float:
    """How far the stability region of an explicit method reaches along the negative real axis."""
    z = 0.0
    while True:
        z -= 0.01
        slopes: list[float] = []
        for row in method["a"]:
            slopes.append(z * (1 + sum(x * k for x, k in zip(row, slopes, strict=False))))
        if abs(1 + sum(b * k for b, k in zip(method["b"], slopes, strict=True))) > 1:
            return round(-z, 2)


def literal(value: Any) -> str:
    return "{" + ", ".join(map(literal, value)) + "}" if isinstance(value, list) else repr(value)


def header(name: str, method: Method) -> str:
    if name == "esdirk4":
        repeat_last_stage(method)
    fields = {"error_order": method["embedded_order"] + 1, "step_stages": len(method["c"])}
    fields |= {"c": method["c"], "a": method["a"], "error": method["b_error"]}
    if "gamma" in method:
        kind = "RosenbrockCoefficients"
        fields["dense"] = rosenbrock_dense(method)
        extra = {"gamma": method["gamma"], "b": method["b"], "d": method["d"], "coupling": method["C"]}
    elif "predictor" in method:
        kind = "EsdirkCoefficients"
        weights, rows = esdirk_interpolant(method)
        fields["dense"] = [dense_coefficients(w) for w in weights]
        extra = {"predictor": method["predictor"], "roughness": roughness_weights(method)}
        method["a"] += rows
    else:
        kind = "ExplicitCoefficients"
        # A step ends with the slope at its result, which starts the next step.
        fields["step_stages"] = method.get("step_stages", len(method["c"]) - 1) + 1
        fields["dense"] = explicit_dense(method, fields["step_stages"] - 1)
        extra = {"stability_limit": stability_limit(method)}

    def members(values: Method) -> str:
        return ",\n".join(f"/*{key}*/ {literal(value)}" for key, value in values.items())

    shape = f"{len(method['a'])}, {len(fields['dense'][0])}"
    return (
        f"// {method['source']}.\n// Written by tools/make_tableaus.py.\n#pragma once\n\n"
        '#include "odefuse/steppers/tableau.hpp"\n\nnamespace odefuse::detail {\n\n'
        f"inline constexpr {kind}<{shape}> {name}_tableau{{{{{members(fields)}}},\n{members(extra)}}};\n\n"
        "}  // namespace odefuse::detail\n"
    )


def main() -> None:
    TARGET.mkdir(exist_ok=True)
    for name, method in json.loads((HERE / "tableaus.json").read_text()).items():
        path = TARGET / f"{name}.hpp"
        path.write_text(header(name, method))
        subprocess.run(["clang-format-19", "-i", path], check=True)


if __name__ == "__main__":
    main()
