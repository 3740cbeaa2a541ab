"""One self-contained HTML page, with charts as inline SVG. It runs no script and loads nothing."""

import io
import math
import textwrap
from collections.abc import Callable, Sequence
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter

from app.data.aliases import Floats, Longs
from app.data.feedback import TrainingData
from app.experiments.comparison import Comparison, Result, Tuning
from app.experiments.experiment import row_counts
from app.experiments.tables import LEGEND, Cell, Section, heading, sections_of
from app.experiments.trials import BASELINES, show_value
from app.training.details import CLEAR_ERRORS

POLICY = "default-src 'none'; style-src 'unsafe-inline'"
Drawing = Callable[[Axes], None]

ACCENT, SECOND, MUTED, INK = "#3b5bdb", "#e8590c", "#adb5bd", "#495057"
MAX_BARS = 24
MAX_CURVES = 6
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


def report_page(comparison: Comparison, data: TrainingData, source: str) -> str:
    summary, *tables = sections_of(comparison)
    parts = [_section(table) for table in tables] + [_tag("p", LEGEND)]
    if isinstance(comparison, Tuning):
        title = f"Tuning {comparison.results[0].model}"
        env = _tag("pre", "\n".join(comparison.env))
        parts.insert(0, _section(Section("Best settings", "Put these lines in .env."), env))
        scores = Section("Score against each setting", "The line joins the best at each value.")
    else:
        title = "Model evaluation"
        scores = Section("At a glance", "Bars span two standard errors. Baselines are grey.")
    curves = Section(
        "Learning curves", "RMSE on the training rows as fitting went on, in the first fold."
    )
    for section, drawn in (
        (scores, score_charts(comparison)),
        (curves, learning_curves(comparison)),
        (summary, distributions(data)),
    ):
        if drawn:
            parts.append(_section(section, f'<div class="charts">{"".join(drawn)}</div>'))
    style = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
{_tag("title", f"{title} · Predilect")}
<style>{style}</style>
<main>{_tag("h1", title)}{_tag("p", source)}{"".join(parts)}</main>
</html>
"""


def _section(section: Section, *more: str) -> str:
    parts = [_tag("h2", section.title), _tag("p", section.about)]
    if section.rows:
        head = "".join(_tag("th", column) for column in section.columns)
        body = "".join(map(_row, section.rows))
        parts.append(f'<div class="scroll"><table><tr>{head}</tr>{body}</table></div>')
    parts += [_tag("p", note) for note in section.notes]
    parts += [f'<p class="warning">{escape(warning)}</p>' for warning in section.warnings]
    return f"<section>{''.join([*parts, *more])}</section>\n"


def _row(cells: Sequence[Cell]) -> str:
    def column(cell: Cell) -> str:
        start = '<td class="best">* ' if cell.best else "<td>"
        return f"{start}{escape(cell.text)}{cell.margin and _tag('small', cell.margin)}</td>"

    return f"<tr>{''.join(map(column, cells))}</tr>"


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"


def distributions(data: TrainingData) -> list[str]:
    ratings, unit = data.ratings().values, "Rows" if data.has_events else "Ratings"
    drawings: list[Drawing] = [
        partial(_activity, row_counts(data.users), f"{unit} per user", "Users"),
        partial(_activity, row_counts(data.items), f"{unit} per item", "Items"),
    ]
    return [_svg(draw) for draw in [partial(_values, ratings)] * bool(len(ratings)) + drawings]


def score_charts(comparison: Comparison) -> list[str]:
    if isinstance(comparison, Tuning):
        return [_svg(partial(_against, comparison, setting)) for setting in comparison.grid]
    return [
        _svg(partial(_scores, results, metric, heading(metric, comparison.test)), width=5.1)
        for metric in ("rmse", "ndcg")
        if (results := [result for result in comparison.results if metric in result.scores])
    ]


def learning_curves(comparison: Comparison) -> list[str]:
    results = [result for result in comparison.results if len(result.curve) > 1]
    shown = results[:MAX_CURVES] if isinstance(comparison, Tuning) else results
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
    if len(values) <= MAX_BARS:
        axes.bar(values, counts, 0.8 * min(np.diff(values), default=1), color=ACCENT)
    else:
        axes.hist(values, MAX_BARS, weights=counts, color=ACCENT, rwidth=0.85)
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


def _against(search: Tuning, setting: str, axes: Axes) -> None:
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
