"""Writes the end states of the problems in problems/classic.hpp, solved by SciPy, to problems/data."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.integrate import solve_ivp

State = NDArray[np.float64]
DATA = Path(__file__).parent.parent / "problems/data"


def van_der_pol(_t: float, y: State) -> State:
    return np.array([y[1], 1000 * (1 - y[0] ** 2) * y[1] - y[0]])


def arenstorf(_t: float, y: State) -> State:
    moon = 0.012277471
    z, velocity = complex(*y[:2]), complex(*y[2:])
    force = z - 2j * velocity
    for mass, place in ((1 - moon, -moon), (moon, 1 - moon)):
        force -= mass * (z - place) / abs(z - place) ** 3
    return np.array([y[2], y[3], force.real, force.imag])


def pleiades(_t: float, y: State) -> State:
    z = y[:7] + 1j * y[7:14]
    gaps = z[None, :] - z[:, None]
    force = (gaps / (np.abs(gaps) + np.eye(7)) ** 3) @ np.arange(1, 8)
    return np.concatenate([y[14:], force.real, force.imag])


def write(f: Callable[[float, State], State], t1: float, y0: list[float], method: str) -> None:
    end, check = (solve_ivp(f, (0, t1), y0, name, rtol=1e-13, atol=1e-16).y[:, -1] for name in (method, "LSODA"))
    print(f"{f.__name__}: {method} and LSODA differ by {np.abs(end - check).max():.1e}")
    header = ",".join(["s", "p", *(f"y{i}" for i in range(len(y0)))])
    (DATA / f"{f.__name__}.csv").write_text(f"{header}\n0,0,{','.join(f'{x:.13e}' for x in end)}\n")


def main() -> None:
    write(van_der_pol, 2000, [2, 0], "Radau")
    write(arenstorf, 17.065216560157963, [0.994, 0, 0, -2.0015851063790825], "Radau")
    positions = [3, 3, -1, -3, 2, -2, 2, 3, -3, 2, 0, 0, -4, 4]
    write(pleiades, 3, [*positions, 0, 0, 0, 0, 0, 1.75, -1.5, 0, 0, 0, -1.25, 1, 0, 0], "Radau")


if __name__ == "__main__":
    main()
