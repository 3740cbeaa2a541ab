"""Comparisons as tables and sentences, the same for the terminal and the report."""

from collections.abc import Sequence
from typing import NamedTuple

from app.data.fields import counted
from app.data.metrics import LIST_METRICS, METRICS, RATING_METRICS
from app.experiments.comparison import Comparison, Result, Tuning
from app.experiments.experiment import DataSummary, TestSummary
from app.experiments.trials import BASELINES, RANKER, show_value
from app.training.details import CLEAR_ERRORS, MIN_SCORED_USERS

LEGEND = (
    "± is two standard errors, about a 95% interval. "
    "* marks the best score, and any that is not clearly worse. "
    "Models are compared on the same rows, so a gap smaller than the ± can be clear."
)


class Cell(NamedTuple):
    text: str
    margin: str = ""
    best: bool = False


class Section(NamedTuple):
    title: str
    about: str
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[Cell]] = ()
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()


def sections_of(comparison: Comparison) -> list[Section]:
    data = _data(comparison.data)
    if not isinstance(comparison, Tuning):
        return [
            data,
            *([_ratings(comparison)] if comparison.data.ratings else []),
            _lists(comparison),
        ]
    sections = [data, _search(comparison)]
    if comparison.final:
        final = (_ratings if comparison.metric in RATING_METRICS else _lists)(comparison.final)
        sections.append(final._replace(title="The best settings on the test file"))
    return sections


def heading(metric: str, test: TestSummary) -> str:
    at_k = metric in LIST_METRICS and metric != "coverage"
    return f"{METRICS[metric]}@{test.k}" if at_k else METRICS[metric]


def _data(data: DataSummary) -> Section:
    counts = [counted(data.ratings, "rating")] * bool(data.ratings)
    counts += [counted(data.events, "event")] * bool(data.events)
    about = (
        f"{' and '.join(counts)} from {counted(data.users, 'user')} "
        f"on {counted(data.items, 'item')} (density {100 * data.density:.3g}%)."
    )
    if data.ratings:
        about += (
            f" Ratings run from {data.lowest_rating:g} to {data.highest_rating:g},"
            f" with a mean of {data.mean_rating:.2f}."
        )
    unit = "Rows" if data.events else "Ratings"
    rows = [
        [Cell(name), *(Cell(f"{n:,.1f}".removesuffix(".0")) for n in dict(stats).values())]
        for name, stats in (("Per user", data.per_user), ("Per item", data.per_item))
    ]
    return Section("Data", about, [unit, "Least", "Median", "Mean", "Most"], rows)


def _ratings(comparison: Comparison) -> Section:
    test = comparison.test
    rows = [
        [Cell(result.label), *(_cell(result, metric) for metric in RATING_METRICS), _time(result)]
        for result in comparison.results
        if "rmse" in result.scores
    ]
    columns = ["Model", *RATING_METRICS.values(), "Fit"]
    warnings = [*_too_few(test.rating_users), *_failures(comparison.results)]
    return Section("Predicted ratings", _about_ratings(test), columns, rows, (), warnings)


def _lists(comparison: Comparison) -> Section:
    test = comparison.test
    results = [result for result in comparison.results if "ndcg" in result.scores]
    results.sort(key=lambda result: result.model != RANKER)
    rows = [[Cell(one.label), *(_cell(one, metric) for metric in LIST_METRICS)] for one in results]
    notes = [
        f"{result.label} is the ranker behind lists by default (fit: {_time(result).text})."
        for result in results
        if result.model == RANKER
    ]
    if any("rmse" in result.scores for result in results):
        notes.append("Rating models sort by predicted rating, as rank_by=rating does.")
    columns = ["Model", *LIST_METRICS.values()]
    warnings = _too_few(test.list_users)
    return Section(f"Lists of {test.k}", _about_lists(test), columns, rows, notes, warnings)


def _search(search: Tuning) -> Section:
    test, metric, model = search.test, search.metric, search.results[0].model
    untuned, baseline = search.references

    def row(result: Result, labels: list[str]) -> list[Cell]:
        score, blanks = result.scores[metric], [""] * (len(search.grid) - len(labels))
        gap = _number(metric, score.behind_best, score.behind_best_error, score.value)
        last = [_cell(result, metric), gap if score.behind_best else Cell("")]
        return [*map(Cell, labels + blanks), *last]

    rows = [
        row(result, [show_value(result.params[name]) for name in search.grid])
        for result in search.results
        if not result.failure
    ]
    references = (untuned, "untuned"), (baseline, baseline.model)
    rows += [row(result, [label]) for result, label in references if not result.failure]
    for_ratings = metric in RATING_METRICS
    warnings = _too_few(test.rating_users if for_ratings else test.list_users)
    if not untuned.failure and untuned.scores[metric].level_with_best:
        warnings.append(
            "No setting in this grid clearly beats the untuned model."
            if search.results[0].scores[metric].level_with_best
            else "The untuned model clearly beats every setting in this grid: keep its defaults."
        )
    if not baseline.failure and baseline.scores[metric].level_with_best:
        warnings.append(f"No setting in this grid clearly beats the baseline, {baseline.model}.")
    return Section(
        f"Settings of {model}, best first",
        (_about_ratings if for_ratings else _about_lists)(test),
        [*search.grid, heading(metric, test), "Behind the best"],
        rows,
        warnings=[*warnings, *_failures(search.results)],
    )


def _about_ratings(test: TestSummary) -> str:
    return (
        f"{_scored_by(test)}: {counted(test.ratings, 'rating')} from "
        f"{counted(test.rating_users, 'user')}. Lower is better."
    )


def _about_lists(test: TestSummary) -> str:
    liked = "" if test.relevant_from is None else f" (rated {test.relevant_from:g} or more)"
    return (
        f"{_scored_by(test)}: {counted(test.list_users, 'user')} with a relevant item{liked}, "
        "ranking every item that is new to them. Higher is better."
    )


def _scored_by(test: TestSummary) -> str:
    repeats = f", less {counted(test.left_out, 'row')} found in the training file too"
    return f"Scored by {test.split}{repeats if test.left_out else ''}"


def _too_few(users: int) -> list[str]:
    if users >= MIN_SCORED_USERS:
        return []
    noise = f"Scores from only {counted(users, 'user')} are mostly noise."
    return [noise if users else "No held-out row could be scored."]


def _failures(results: Sequence[Result]) -> list[str]:
    return [f"{result.label} failed. {result.failure}" for result in results if result.failure]


def _cell(result: Result, metric: str) -> Cell:
    score = result.scores[metric]
    cell = _number(metric, score.value, score.standard_error, score.value)
    return cell._replace(best=score.level_with_best and metric != "coverage")


def _number(metric: str, value: float, error: float | None, size: float) -> Cell:
    form = ".2%" if metric == "coverage" else ".4f" if size < 10 else ",.2f"
    return Cell(f"{value:{form}}", "" if error is None else f"±{CLEAR_ERRORS * error:{form}}")


def _time(result: Result) -> Cell:
    return Cell("" if result.model in BASELINES else f"{result.fit_seconds:,.2f} s")
