"""Writes the end states of the sweeps in problems/daes.hpp, solved by SciPy, to problems/data.

Each is solved as the ODE that comes from differentiating its algebraic equations once.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.integrate import solve_ivp

State = NDArray[np.float64]
DATA = Path(__file__).parent.parent / "problems/data"
EQUILIBRIUM = 115.83


def akzo_nobel(_t: float, y: State, transfer: float) -> State:
    root = np.sqrt(y[1])
    rates = [18.7 * y[0] ** 4 * root, 0.58 * y[2] * y[3], 0.58 / 34.4 * y[0] * y[4], 0.09 * y[0] * y[3] ** 2]
    stoichiometry = [[-2, 1, -1, -1, 0], [-0.5, 0, 0, -1, -0.5], [1, -1, 1, 0, 0], [0, -1, 1, -2, 0], [0, 1, -1, 0, 1]]
    dy = np.array(stoichiometry) @ [*rates, 0.42 * y[5] ** 2 * root]
    dy[1] += transfer * (0.9 / 737 - y[1])
    return np.append(dy, EQUILIBRIUM * (dy[0] * y[3] + y[0] * dy[3]))


def transistor(t: float, y: State, amplitude: float) -> State:
    node = np.eye(8)
    jacobian = np.diag([9, 2, 1, 1, 2, 1, 1, 1]) / 9000
    f = jacobian @ y - 6 / 9000 * node[[1, 3, 4, 6]].sum(axis=0)
    f[0] -= amplitude * np.sin(200 * np.pi * t) / 1000
    for base in (1, 4):
        shares = 0.01 * node[base] - node[base + 1] + 0.99 * node[base + 2]
        current = 1e-6 * np.exp((y[base] - y[base + 1]) / 0.026)
        f += (current - 1e-6) * shares
        jacobian += current / 0.026 * np.outer(shares, node[base] - node[base + 1])
    matrix = -np.diag([1, 1, 2, 3, 3, 4, 5, 5]) * 1e-6
    for a in (0, 3, 6):
        matrix[a, a + 1] = -matrix[a, a]
        matrix[a + 1] = jacobian[a] + jacobian[a + 1]
        f[a + 1] = amplitude * 200 * np.pi * np.cos(200 * np.pi * t) / 1000 if a == 0 else 0
    return np.linalg.solve(matrix, f)


def write(f: Callable[[float, State, float], State], t1: float, y0: list[float], usual: float) -> None:
    lines = [",".join(["s", "p", *(f"y{i}" for i in range(len(y0)))])]
    for s in np.linspace(0, 1, 5):
        p = usual * (0.5 + s)
        end, check = (
            solve_ivp(f, (0, t1), y0, method, rtol=1e-13, atol=1e-15, args=(p,), first_step=1e-8).y[:, -1]
            for method in ("DOP853", "LSODA")
        )
        print(f"{f.__name__}: DOP853 and LSODA differ by {np.abs(end - check).max():.1e}")
        lines.append(",".join([str(s), f"{p:.6g}", *(f"{x:.13e}" for x in end)]))
    (DATA / f"{f.__name__}.csv").write_text("\n".join(lines) + "\n")


def main() -> None:
    write(akzo_nobel, 180, [0.444, 0.00123, 0, 0.007, 0, EQUILIBRIUM * 0.444 * 0.007], 3.3)
    write(transistor, 0.2, [0, 3, 3, 6, 3, 3, 6, 0], 0.1)


if __name__ == "__main__":
    main()
