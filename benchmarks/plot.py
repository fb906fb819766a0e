"""Draws the work-precision plot of a benchmark run."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

PROBLEMS = ["lorenz", "robertson", "hires", "pollu", "network", "gri30", "boltzmann"]
# A library has a hue, and each of its solvers a shade of that and a marker.
HUES = {
    "odefuse": "Blues",
    "odeint": "Oranges",
    "CVODE": "Greens",
    "GSL": "Greys",
    "heyoka": "RdPu",
    "diffrax": "Purples",
}
MARKERS = "osD^vP*X<>"
DARKEST, LIGHTEST = 0.9, 0.5

Curve = list[tuple[float, float, float]]  # rtol, error and microseconds


def library_of(solver: str) -> str:
    return solver.split(".")[0].split("+")[0]


def curves_of(figures: dict[tuple[str, ...], dict[str, Any]]) -> dict[tuple[str, str], Curve]:
    """By problem and solver. A peer that has no curve shows the points of its races."""
    kinds: dict[str, dict[tuple[str, str], Curve]] = {"race": defaultdict(list), "curve": defaultdict(list)}
    for key, figure in figures.items():
        if key[0] in kinds and key[1] in PROBLEMS and library_of(key[3]) in HUES and figure["error"] < 1:
            kinds[key[0]][key[1], key[3]].append((figure["rtol"], figure["error"], figure["us"]))
    return {**kinds["race"], **kinds["curve"]}


def styles_of(solvers: set[str]) -> dict[str, dict[str, Any]]:
    styles = {}
    for library, hue in HUES.items():
        own = sorted(solver for solver in solvers if library_of(solver) == library)
        for n, solver in enumerate(own):
            styles[solver] = {
                "color": colormaps[hue](DARKEST - (DARKEST - LIGHTEST) * n / max(len(own) - 1, 1)),
                "marker": MARKERS[n % len(MARKERS)],
                "markersize": 5,
                "linestyle": "-" if library == "odefuse" else ":",
            }
    return styles


def plot(figures: dict[tuple[str, ...], dict[str, Any]], path: Path) -> None:
    curves = curves_of(figures)
    styles = styles_of({solver for _, solver in curves})
    picture = Figure(figsize=(12, 10), layout="constrained")
    grid = picture.add_gridspec(3, 3)
    panels = {problem: picture.add_subplot(grid[n // 3, n % 3]) for n, problem in enumerate(PROBLEMS)}
    for problem, axes in panels.items():
        axes.set(title=problem, xlabel="error", xscale="log", yscale="log")
    for (problem, solver), curve in curves.items():
        _, errors, times = zip(*sorted(curve), strict=True)
        panels[problem].plot(errors, times, **styles[solver])
    key = picture.add_subplot(grid[2, 1:])
    key.set_axis_off()
    handles = [Line2D([], [], label=solver.replace(".", " ", 1), **style) for solver, style in styles.items()]
    key.legend(handles=handles, loc="center", ncols=2, frameon=False, labelspacing=0.3)
    picture.supylabel("microseconds a trajectory", fontsize="medium")
    picture.savefig(path, dpi=90)
    print(f"\nWork-precision plot: {path}")
