"""One self-contained HTML page of findings. It runs no script and loads nothing."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from app.data.feedback import TrainingData
from app.evaluation import charts
from app.evaluation.findings import Comparison, Search
from app.evaluation.tables import LEGEND, RANKER_TUNES_ITSELF, Cell, Section, sections_of

POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def report_page(findings: Comparison, data: TrainingData, source: str) -> str:
    summary, *tables = sections_of(findings)
    parts = [_section(table) for table in tables] + [_tag("p", LEGEND)]
    if isinstance(findings, Search):
        title = f"Tuning {findings.results[0].model}"
        about = "Put these lines in .env." if findings.env else RANKER_TUNES_ITSELF
        lines = [_tag("pre", "\n".join(findings.env))] if findings.env else []
        parts.insert(0, _section(Section("Best settings", about), *lines))
        scores = Section("Score against each setting", "The line joins the best at each value.")
    else:
        title = "Model evaluation"
        scores = Section("At a glance", "Bars span two standard errors. Baselines are grey.")
    curves = Section(
        "Learning curves", "RMSE on the training rows as fitting went on, in the first fold."
    )
    for section, drawn in (
        (scores, charts.score_charts(findings)),
        (curves, charts.learning_curves(findings)),
        (summary, charts.distributions(data)),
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
