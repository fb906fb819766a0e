"""Writes the spans, starts and end states of the non-stiff DETEST problems, solved by SciPy, to problems/data."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.integrate import solve_ivp

State = NDArray[np.float64]
Problem = tuple[Callable[[float, State], ArrayLike], Sequence[float]]
TARGET = Path(__file__).parent.parent / "problems/data/detest_nonstiff.csv"
PLANETS = """3.42947415189 3.35386959711 1.35494901715 6.64145542550 5.97156957878 2.18231499728
11.2630437207 14.6952576794 6.27960525067 -30.1552268759 1.65699966404 1.43785752721
-21.1238353380 28.4465098142 15.3882659679 -.557160570446 .505696783289 .230578543901
-.415570776342 .365682722812 .169143213293 -.325325669158 .189706021964 .0877265322780
-.0240476254170 -.287659532608 -.117219543175 -.176860753121 -.216393453025 -.0148647893090"""


def planets(_t: float, y: State) -> ArrayLike:
    mass = np.array([9.54786104043e-4, 2.85583733151e-4, 4.37273164546e-5, 5.17759138449e-5, 2.77777777778e-6])
    x = y[:15].reshape(5, 3)
    gaps = x[None] - x[:, None]
    mutual = (mass[:, None] * gaps / (np.linalg.norm(gaps, axis=2) + np.eye(5))[..., None] ** 3).sum(axis=1)
    solar = x / np.linalg.norm(x, axis=1, keepdims=True) ** 3
    return np.concatenate([y[15:], 2.95912208286 * (mutual - 1.00000597682 * solar - mass @ solar).ravel()])


def linear(matrix: State) -> Problem:
    return lambda _t, y: matrix @ y, [1.0] + [0.0] * (len(matrix) - 1)


def decay_chain(rates: Sequence[float]) -> Problem:
    return linear(np.diag(rates, -1) - np.diag([*rates, 0]))


def diffusion(n: int) -> Problem:
    return linear(np.eye(n, k=1) + np.eye(n, k=-1) - 2 * np.eye(n))


def orbit(e: float) -> Problem:
    return lambda _t, y: [*y[2:], *(-y[:2] / np.hypot(*y[:2]) ** 3)], [1 - e, 0, 0, ((1 + e) / (1 - e)) ** 0.5]


def torus(_t: float, y: State) -> ArrayLike:
    r = np.hypot(y[0], y[1])
    return [-y[1] - y[0] * y[2] / r, y[0] - y[1] * y[2] / r, y[0] / r]


def second_order(force: Callable[[float, float, float], float], x: float, v: float) -> Problem:
    return lambda t, y: [y[1], force(t, *y)], [x, v]


PROBLEMS: list[Problem] = [
    (lambda _t, y: -y, [1]),
    (lambda _t, y: -(y**3) / 2, [1]),
    (lambda t, y: y * np.cos(t), [1]),
    (lambda _t, y: y / 4 * (1 - y / 20), [1]),
    (lambda t, y: (y - t) / (y + t), [4]),
    (lambda _t, y: [2 * (y[0] - y[0] * y[1]), y[0] * y[1] - y[1]], [1, 3]),
    (lambda _t, y: np.array([[-1, 1, 0], [1, -2, 1], [0, 1, -1]]) @ y, [2, 0, 1]),
    (lambda _t, y: [-y[0], y[0] - y[1] ** 2, y[1] ** 2], [1, 0, 0]),
    (torus, [3, 0, 0]),
    (lambda _t, y: [y[1] * y[2], -y[0] * y[2], -0.51 * y[0] * y[1]], [0, 1, 1]),
    decay_chain([1] * 9),
    decay_chain(range(1, 10)),
    diffusion(10),
    diffusion(51),
    (planets, [float(x) for x in PLANETS.split()]),
    *(orbit(e) for e in (0.1, 0.3, 0.5, 0.7, 0.9)),
    second_order(lambda t, x, v: -v / (t + 1) - (1 - 0.25 / (t + 1) ** 2) * x, 0.6713967071418030, 0.09540051444747446),
    second_order(lambda _t, x, v: (1 - x * x) * v - x, 2, 0),
    second_order(lambda t, x, _v: x**3 / 6 - x + 2 * np.sin(2.78535 * t), 0, 0),
    second_order(lambda _t, _x, v: 0.032 - 0.4 * v * v, 30, 0),
    second_order(lambda t, _x, v: (1 + v * v) ** 0.5 / (25 - t), 0, 0),
]


def main() -> None:
    lines = ["problem,t1,the start and then the end"]
    for n, (f, y0) in enumerate(PROBLEMS):
        end, check = (solve_ivp(f, (0, 20), y0, name, rtol=1e-13, atol=1e-16).y[:, -1] for name in ("DOP853", "Radau"))
        problem = 11 + n // 5 * 10 + n % 5
        print(f"{problem}: DOP853 and Radau differ by {np.abs(end - check).max():.1e}")
        lines.append(",".join([str(problem), "20", *(f"{x:.16g}" for x in y0), *(f"{x:.12g}" for x in end)]))
    TARGET.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
