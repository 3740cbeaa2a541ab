"""Times Predilect beside its peers, and prints a Markdown table as it goes."""

import argparse
import os
import platform
import tempfile
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

from benchmarks import (
    commands,
    controls,
    fits,
    latency,
    live,
    routes,
    search,
    serving,
    stalls,
    top,
    training,
    transfer,
    writes,
)
from benchmarks.bench import Bench
from benchmarks.result import Result

KINDS = ("SQLite", "Postgres")
VERSIONS = (
    "predilect",
    "numba",
    "fastapi",
    "scikit-surprise",
    "rusket",
    "cmfrec",
    "implicit",
    "myfm",
)


def classic_fits(bench):
    for compare in (fits.bias_svd, fits.bias_svd_to_rmse, fits.bias_svd_als, fits.svdpp):
        yield from compare(*bench.split)


def transfers(bench):
    for kind in KINDS:
        yield from transfer.transfer(bench.file("large"), lambda kind=kind: bench.fresh(kind))


def on_both(section, *arguments):
    return lambda bench: (row for kind in KINDS for row in section(bench, kind, *arguments))


def in_order(*sections):
    return lambda bench: (row for section in sections for row in section(bench))


SECTIONS = {
    "live": in_order(on_both(live.live, "usual"), on_both(live.live, "feed")),
    "queries": live.differing_queries,
    "workers": on_both(live.two_workers),
    "reads": on_both(serving.reads),
    "placements": serving.placements,
    "writes": on_both(writes.writes),
    "routes": in_order(on_both(routes.other_routes, "usual"), on_both(routes.uploads)),
    "latency": latency.latency_under_work,
    "stalls": on_both(stalls.stalls),
    "commands": commands.commands,
    "fits": classic_fits,
    "search": lambda bench: search.search(bench.search_file or bench.file("small")),
    "myfm": training.beside_myfm,
    "top": top.top_ten,
    "training": training.whole,
    "training-large": training.growth,
    "live-large": on_both(live.live, "large"),
    "routes-large": on_both(routes.other_routes, "large"),
    "filters": on_both(controls.filters),
    "list-export": in_order(controls.list_export, controls.lists_during_an_export),
    "transfer": transfers,
    "huge": training.huge,
}


def figure(value: float, unit: str = "") -> str:
    return f"{value:,.0f} {unit}".strip() if value >= 100 else f"{value:.3g} {unit}".strip()


def row(result: Result) -> str:
    cells = [result.what, figure(result.ours, result.unit), "", "", "", result.note]
    if result.ratio is not None:
        cells[2:4] = f"{result.beside}: {figure(result.theirs, result.unit)}", figure(result.ratio)
    if result.target:
        cells[4] = figure(result.target) + ("" if result.ratio >= result.target else ", **missed**")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"{', '.join(SECTIONS)}; default: all but huge")
    parser.add_argument(
        "--ratings", type=Path, help="a CSV file; default: a million synthetic ones"
    )
    parser.add_argument("--test", type=Path, help="held-out ratings; default: a random tenth")
    parser.add_argument("--search", type=Path, help="a CSV file for the grid search")
    parser.add_argument("--feed", type=Path, help="a CSV file of events; default: synthetic views")
    parser.add_argument("--feed-items", type=Path, help="its items")
    parser.add_argument("--folder", type=Path, help="keeps the synthetic data for the next run")
    arguments = parser.parse_args()
    if unknown := {*arguments.sections} - {*SECTIONS}:
        parser.error(f"there is no section {min(unknown)}")

    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}.")
    print(", ".join(f"{name} {version(name)}" for name in VERSIONS), end=".\n\n")
    print(
        "| What | Predilect | Beside | Times as good | Target | Notes |\n|---|--:|--:|--:|---|---|"
    )
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="predilect-")))
        files = arguments.ratings, arguments.test, arguments.search
        feed = arguments.feed, arguments.feed_items
        bench = Bench(stack, scratch, arguments.folder or scratch, *files, *feed)
        for section in arguments.sections or [*SECTIONS][:-1]:
            for result in SECTIONS[section](bench):
                print(row(result), flush=True)


if __name__ == "__main__":
    main()
