"""Prints the tables of a benchmark run and draws its work-precision plot.

python -m benchmarks.report folder-of-json-files
"""

import importlib.util
import json
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Figure = dict[str, Any]
SERIAL_PEERS = ("odeint", "CVODE", "IDA", "GSL")
PEERS = (*SERIAL_PEERS, "heyoka", "diffrax")
DEMO = "odefuse.Kvaerno5+Tsit5"


def read(path: Path) -> list[Figure]:
    """The figures of one file. A run that was stopped leaves its file open after the last whole figure."""
    text = path.read_text()
    try:
        return list(json.loads(text)["benchmarks"])
    except json.JSONDecodeError:
        listed = text.partition('"benchmarks": [')[2].rpartition("\n    }")[0]
        whole = json.loads(f"[{listed}}}]") if listed else []
        return [*whole, {"name": path.name, "error_occurred": True, "error_message": "the run did not finish"}]


def best_of(figures: Iterable[Figure]) -> dict[tuple[str, ...], Figure]:
    """The best repetition of each benchmark: other load on the machine only ever slows one down."""
    best: dict[tuple[str, ...], Figure] = {}
    for figure in figures:
        key = tuple(part for part in figure["name"].split("/") if part != "real_time" and ":" not in part)
        figure["us"] = 1e6 / figure.get("items_per_second", 1e6)
        if key not in best or figure["us"] < best[key]["us"]:
            best[key] = figure
    return dict(sorted(best.items(), key=lambda item: item[1].get("family_index", 1e9)))


def table(title: str, header: list[str], rows: Iterable[list[str]]) -> None:
    if listed := list(rows):
        print(f"\n{title}\n")
        for row in [header, ["---"] * len(header), *listed]:
            print(f"| {' | '.join(row)} |")


def groups(figures: dict[tuple[str, ...], Figure], kind: str) -> dict[tuple[str, ...], dict[str, Figure]]:
    """The figures named kind/.../last, by what stands in the middle."""
    grouped: dict[tuple[str, ...], dict[str, Figure]] = defaultdict(dict)
    for key, figure in figures.items():
        if key[0] == kind:
            grouped[key[1:-1]][key[-1]] = figure
    return grouped


def digits(x: float) -> str:
    return f"{float(f'{x:.3g}'):,g}"


def fastest(field: dict[str, Figure], *libraries: str) -> tuple[str, float]:
    entries = [(name, figure["us"]) for name, figure in field.items() if name.startswith(libraries)]
    return min(entries, key=lambda entry: entry[1], default=("none", float("nan")))


def race_row(problem: str, target: str, field: dict[str, Figure], entry: str, peers: tuple[str, ...]) -> list[str]:
    ours, time = fastest(field, entry)
    peer, peer_time = fastest(field, *peers)
    against = [peer, f"{peer_time / time:.1f}"] if peer != "none" else ["", ""]
    others = [digits(fastest(field, library)[1] / time).replace("nan", "") for library in peers]
    return [problem, target, ours.split(".")[-1], digits(time), *against, *others]


def race_rows(races: dict[tuple[str, ...], dict[str, Figure]]) -> Iterable[list[str]]:
    """Our fastest method in each race, and on boltzmann the demo's too."""
    for (problem, target), field in races.items():
        yield race_row(problem, target, field, "odefuse", PEERS)
        if DEMO in field and fastest(field, "odefuse")[0] != DEMO:
            yield race_row(problem, target, field, DEMO, PEERS)


def derivative_rows(figures: dict[tuple[str, ...], Figure]) -> Iterable[list[str]]:
    for key, field in groups(figures, "derivatives").items():
        if not (plain := field.pop("0", None)):
            continue
        for count, figure in field.items():
            cost, steps = (figure[name] / plain[name] for name in ("us", "attempts"))
            verdict = "met" if cost < int(count) + 1 else "MISSED"
            yield [*key, count, digits(figure["us"]), f"{cost:.2f}", verdict, f"{steps:.2f}", f"{cost / steps:.2f}"]


def gradient_rows(figures: dict[tuple[str, ...], Figure]) -> Iterable[list[str]]:
    for key, field in groups(figures, "gradient").items():
        plain = field.get("plain", {"us": float("nan")})["us"]
        for name, figure in field.items():
            yield [*key, name, digits(figure["us"]), digits(figure["us"] / plain), digits(figure["bytes"] / 1e6)]


def drop_in_rows(figures: dict[tuple[str, ...], Figure]) -> Iterable[list[str]]:
    for key, figure in figures.items():
        if key[0] == "drop_in":
            unit = next(name for name in ("seconds", "ratio", "us") if name in figure)
            yield [", ".join(key[1:]), f"{digits(figure[unit])} ({unit})"]


def advance_rows(figures: dict[tuple[str, ...], Figure]) -> Iterable[list[str]]:
    """The target for a span in many calls is 1.3 times its cost in one call, plus one step for each call."""
    for key, field in groups(figures, "advance").items():
        if not (whole := field.pop("1", None)):
            continue
        for calls, split in field.items():
            ratio = split["us"] / (whole["us"] * (1.3 + int(calls) / whole["attempts"]))
            steps = [f"{figure['attempts']:.0f}" for figure in (whole, split)]
            times = [digits(figure["us"]) for figure in (whole, split)]
            yield [*key, calls, *steps, *times, f"{ratio:.2f}", "met" if ratio <= 1 else "MISSED"]


def print_figures(figures: dict[tuple[str, ...], Figure], folder: Path) -> None:
    races = groups(figures, "race")
    header = ["Problem", "Error", "Our method", "µs each", "Strongest peer", "Ratio"]
    table("Speed at equal error, as peer time / our time", [*header, *PEERS], race_rows(races))
    singles = {key: field for key, field in races.items() if fastest(field, "single")[0] != "none"}
    rows = (race_row(key[0], key[1], field, "single", SERIAL_PEERS) for key, field in singles.items())
    table("One trajectory a call, the same way", [*header, *SERIAL_PEERS], rows)

    compared = {
        f"race {' '.join(key)}": field
        for key, field in races.items()
        if key[0].startswith(("pollu", "network", "boltzmann", "gri30"))
    }
    for kind in ("sweep", "van_der_pol", "single", "threads", "size", "saves", "event"):
        compared |= {" ".join((kind, *key)): field for key, field in groups(figures, kind).items()}
    for title, field in compared.items():
        first = next(iter(field.values()))["us"]
        table(
            title,
            ["", "µs each", "Over the first", "Error"],
            (
                [name, digits(f["us"]), f"{f['us'] / first:.2f}", f"{f['error']:.1e}" if "error" in f else ""]
                for name, f in field.items()
            ),
        )

    header = ["Problem", "Method", "K", "µs each", "Plain solves", "Under K + 1", "Steps", "Cost of a step"]
    table("K derivatives, over a plain solve", header, derivative_rows(figures))

    header = ["Problem", "Method", "Mode", "µs each", "Plain solves", "MB"]
    table("Gradients, for which the aim is at most 6 plain solves", header, gradient_rows(figures))

    header = ["Problem", "Method", "Calls", "Steps in one", "Steps in all", "µs in one", "µs in all", "Of target", ""]
    table("A span cut into calls of advance, for each cell", header, advance_rows(figures))

    table("The Python package", ["What", "Figure"], drop_in_rows(figures))

    if bank := figures.get(("tables", "bank")):
        print(f"\nA Boltzmann mode on a bank of 16 paths takes {bank['ratio']:.2f} times its time on one shared table")
    if flops := groups(figures, "flops").get(()):
        peak, reached = (flops[name]["items_per_second"] / 1e9 for name in ("peak", "lorenz_fixed_float"))
        print(f"\nFixed-step float Lorenz: {reached:.1f} GFLOP/s, {reached / peak:.0%} of the core's {peak:.1f}")
    table(
        "Peak memory beside the 54 MB of output, in MB",
        ["Job", "odefuse", "diffrax"],
        (
            [
                key[0],
                *(
                    f"{field[name]['extra_bytes'] / 1e6:.2f}" if name in field else ""
                    for name in ("odefuse", "diffrax")
                ),
            ]
            for key, field in groups(figures, "memory").items()
        ),
    )
    if groups(figures, "curve") and importlib.util.find_spec("matplotlib"):
        from benchmarks.plot import plot

        plot(figures, folder / "work_precision.png")


def main(folder: Path) -> int:
    """Returns 1 if anything failed or was wrong. A peer that cannot reach an error has only lost its race."""
    runs = [run for path in sorted(folder.glob("*.json")) for run in read(path) if run.get("run_type") != "aggregate"]
    if not runs:
        print(f"There are no figures in {folder}")
        return 1
    faults = {run["name"]: " ".join(run["error_message"].split()) for run in runs if run.get("error_occurred")}
    print_figures(best_of(run for run in runs if run["name"] not in faults), folder)
    ours = {name for name in faults if "odefuse" in name or "/single." in name}
    lost = {name for name, fault in faults.items() if fault == "never meets the target"} - ours
    table("Peers that never meet the target error", ["Benchmark"], ([name] for name in sorted(lost)))
    table("FAILED", ["Benchmark", "Cause"], ([name, fault] for name, fault in faults.items() if name not in lost))
    return int(len(faults) > len(lost))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
