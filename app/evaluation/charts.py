"""The report's charts, as inline SVG."""

import io
import math
import textwrap
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter

from app.data.arrays import Floats, Longs
from app.data.feedback import TrainingData
from app.evaluation.card import CLEAR_ERRORS
from app.evaluation.contenders import BASELINES, show_value
from app.evaluation.experiment import row_counts
from app.evaluation.findings import Comparison, Result, Search
from app.evaluation.tables import heading

Drawing = Callable[[Axes], None]

ACCENT, SECOND, MUTED, INK = "#3b5bdb", "#e8590c", "#adb5bd", "#495057"
MOST_BARS = 24
MOST_CURVES = 6
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "xtick.color": INK,
    "ytick.color": INK,
    "legend.frameon": False,
}


def distributions(data: TrainingData) -> list[str]:
    ratings, unit = data.ratings().values, "Rows" if data.kinds.any() else "Ratings"
    drawings: list[Drawing] = [
        partial(_activity, row_counts(data.users), f"{unit} per user", "Users"),
        partial(_activity, row_counts(data.items), f"{unit} per item", "Items"),
    ]
    return [_svg(draw) for draw in [partial(_values, ratings)] * bool(len(ratings)) + drawings]


def score_charts(findings: Comparison) -> list[str]:
    if isinstance(findings, Search):
        return [_svg(partial(_against, findings, setting)) for setting in findings.grid]
    return [
        _svg(partial(_scores, results, metric, heading(metric, findings.test)), width=5.1)
        for metric in ("rmse", "ndcg")
        if (results := [result for result in findings.results if metric in result.scores])
    ]


def learning_curves(findings: Comparison) -> list[str]:
    results = [result for result in findings.results if len(result.curve) > 1]
    shown = results[:MOST_CURVES] if isinstance(findings, Search) else results
    return [_svg(partial(_curve, result)) for result in shown]


def _svg(draw: Drawing, width: float = 3.4) -> str:
    text = io.StringIO()
    with matplotlib.rc_context(STYLE):
        figure = Figure((width, 2.6), layout="constrained")
        draw(figure.subplots())
        blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", transparent=True, metadata=blank)
    return text.getvalue()[text.getvalue().index("<svg") :]


def _values(ratings: Floats, axes: Axes) -> None:
    values, counts = np.unique(ratings, return_counts=True)
    if len(values) <= MOST_BARS:
        axes.bar(values, counts, 0.8 * min(np.diff(values), default=1), color=ACCENT)
    else:
        axes.hist(values, MOST_BARS, weights=counts, color=ACCENT, rwidth=0.85)
    axes.set(title="Rating values", ylabel="Ratings")
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))


def _activity(counts: Longs, title: str, unit: str, axes: Axes) -> None:
    edges = 2.0 ** np.arange(int(math.log2(counts.min())), int(math.log2(counts.max())) + 2)
    heights, _ = np.histogram(counts, edges)
    axes.bar(edges[:-1], heights, 0.85 * np.diff(edges), align="edge", color=ACCENT)
    axes.set(title=title, ylabel=unit, xscale="log")
    axes.set_xticks(edges[:: len(edges) // 6 + 1])
    axes.xaxis.set_minor_locator(NullLocator())
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))


def _scores(results: Sequence[Result], metric: str, title: str, axes: Axes) -> None:
    for place, result in enumerate(results):
        score, colour = result.scores[metric], MUTED if result.model in BASELINES else ACCENT
        margin = CLEAR_ERRORS * (score.standard_error or 0)
        axes.errorbar(score.value, place, xerr=margin, fmt="o", color=colour, capsize=3)
    axes.set_yticks(range(len(results)), [_wrapped(result) for result in results])
    axes.set(title=title, ylim=(len(results) - 0.5, -0.5))
    axes.grid(axis="y", alpha=0.3)


def _against(search: Search, setting: str, axes: Axes) -> None:
    """A dot for each combination, and a line through the best at each value."""
    labels = [show_value(value) for value in search.grid[setting]]
    best: dict[int, float] = {}
    for result in search.results:
        if not result.failure:
            place = labels.index(show_value(result.params[setting]))
            score = result.scores[search.metric].value
            axes.plot(place, score, "o", color=MUTED, markersize=4)
            best.setdefault(place, score)
    axes.plot(sorted(best), [best[place] for place in sorted(best)], "o-", color=ACCENT)
    axes.set_xticks(range(len(labels)), labels)
    axes.set(title=setting, ylabel=heading(search.metric, search.test))
    axes.set_xlim(-0.4, len(labels) - 0.6)


def _curve(result: Result, axes: Axes) -> None:
    steps = [point.step for point in result.curve]
    axes.plot(steps, [point.train_rmse for point in result.curve], color=ACCENT, label="training")
    checked = {p.step: p.validation_rmse for p in result.curve if p.validation_rmse is not None}
    if checked:
        axes.plot(list(checked), list(checked.values()), color=SECOND, label="validation")
    if "rmse" in result.scores:
        axes.axhline(result.scores["rmse"].value, color=INK, ls=":", label="held out, at the end")
    axes.set(title=_wrapped(result), xlabel="Pass over the data", ylabel="RMSE")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.legend()


def _wrapped(result: Result) -> str:
    return textwrap.fill(result.label, 34)
