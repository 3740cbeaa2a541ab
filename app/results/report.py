"""The reply of `GET /results`: rates by day and by group, lifts, and what they say."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from app.data.fields import counted, format_time
from app.results.groups import BUCKETS, CONTROL, TREATMENT, Comparison
from app.results.lift import Buckets, Lift, lift_of

Verdict = Literal["better", "level", "worse", "unknown"]

# With successes in fewer of a group's buckets, an interval is itself mostly noise.
_MIN_BUCKETS = 10
_LEVEL = 0.05  # an interval within this share of no change says that there is none to speak of
_EPOCH = date(1970, 1, 1)


class DayRow(NamedTuple):
    placement: str
    day: int
    group: int
    lists: int
    clicks: int


class BucketRow(NamedTuple):
    group: int
    bucket: int
    trials: int
    successes: int


class Counts(NamedTuple):
    """Days are of any comparison. Buckets are of the current one."""

    comparison: Comparison
    days: Sequence[DayRow]
    clicks_by_placement: dict[str, list[BucketRow]]
    purchases: Sequence[BucketRow]


class Clicks(BaseModel):
    lists: int
    clicks: int = Field(description="Positive events and ratings that named one of the lists.")
    click_rate: float | None = Field(description="Clicks for each list. Null without lists.")


class Purchases(BaseModel):
    active_users: int
    purchases: int
    purchase_rate: float | None = Field(description="Purchases for each active user.")


class Groups[Figures](BaseModel):
    treatment: Figures
    control: Figures


class Compared[Figures](BaseModel):
    summary: str = Field(description="What the figures say, in one sentence.")
    verdict: Verdict
    lift: Lift | None = Field(description="Null without a control group, or with too little data.")
    groups: Groups[Figures] = Field(description="Of the current comparison.")


class Day(Clicks):
    day: date = Field(description="The UTC day on which the lists were given.")
    groups: Groups[Clicks]


class Placement(Compared[Clicks], Clicks):
    placement: str
    days: list[Day]


class Results(BaseModel):
    summary: str = Field(description="Of all placements together, and of purchases.")
    verdict: Verdict = Field(description="On the clicks of all placements together.")
    control_share: float
    compared_since: str | None = Field(description="When the share was set. Null without one.")
    placements: list[Placement] = Field(description="Those with the most lists first.")
    purchases: Compared[Purchases] | None = Field(description="Null without a control group.")


class _Outcome(NamedTuple):
    treatment: Buckets
    control: Buckets
    lift: Lift | None
    verdict: Verdict


def report(counts: Counts) -> Results:
    share = counts.comparison.control_share
    days_by_placement = defaultdict(list)
    for row in counts.days:
        days_by_placement[row.placement].append(row)
    placements = [
        _placement(name, days, counts.clicks_by_placement.get(name, []), share)
        for name, days in days_by_placement.items()
    ]
    clicks = _compare(row for rows in counts.clicks_by_placement.values() for row in rows)
    purchases = _compare(counts.purchases)

    if not placements:
        summary = "No list has been counted in this time, so name a placement in your requests."
    elif not share:
        summary = _without_control(_total(counts.days))
    else:
        summary = _about_clicks(clicks)
        if any(row.successes for row in counts.purchases):
            summary += f"; {_about_purchases(purchases)}"
        summary = _sentence(summary)
    return Results(
        summary=summary,
        verdict=clicks.verdict,
        control_share=share,
        compared_since=format_time(counts.comparison.started_at) if share else None,
        placements=sorted(placements, key=lambda one: (-one.lists, one.placement)),
        purchases=_purchases(purchases) if share else None,
    )


def _placement(name: str, days: list[DayRow], buckets: list[BucketRow], share: float) -> Placement:
    outcome, total = _compare(buckets), _total(days)
    return Placement(
        placement=name,
        **dict(total),
        summary=_sentence(_about_clicks(outcome)) if share else _without_control(total),
        verdict=outcome.verdict,
        lift=outcome.lift,
        groups=Groups[Clicks](
            treatment=_clicks(*_sums(outcome.treatment)), control=_clicks(*_sums(outcome.control))
        ),
        days=[_day(day, days) for day in sorted({row.day for row in days})],
    )


def _day(day: int, all_rows: list[DayRow]) -> Day:
    rows = [row for row in all_rows if row.day == day]
    treatment, control = (_total([r for r in rows if r.group == g]) for g in (TREATMENT, CONTROL))
    return Day(
        day=_EPOCH + timedelta(day),
        **dict(_total(rows)),
        groups=Groups[Clicks](treatment=treatment, control=control),
    )


def _purchases(outcome: _Outcome) -> Compared[Purchases]:
    treatment, control = (
        Purchases(active_users=users, purchases=bought, purchase_rate=_rate(bought, users))
        for users, bought in map(_sums, (outcome.treatment, outcome.control))
    )
    return Compared[Purchases](
        summary=_sentence(_about_purchases(outcome)),
        verdict=outcome.verdict,
        lift=outcome.lift,
        groups=Groups[Purchases](treatment=treatment, control=control),
    )


def _total(rows: Sequence[DayRow]) -> Clicks:
    return _clicks(sum(row.lists for row in rows), sum(row.clicks for row in rows))


def _clicks(lists: int, clicks: int) -> Clicks:
    return Clicks(lists=lists, clicks=clicks, click_rate=_rate(clicks, lists))


def _rate(successes: int, trials: int) -> float | None:
    return round(successes / trials, 6) if trials else None


def _sums(buckets: Buckets) -> tuple[int, int]:
    return int(buckets.trials.sum()), int(buckets.successes.sum())


def _compare(rows: Iterable[BucketRow]) -> _Outcome:
    counts = np.zeros((2, BUCKETS, 2), np.int64)
    for group, bucket, trials, successes in rows:
        counts[group, bucket] += trials, successes
    treatment, control = Buckets(*counts[TREATMENT].T), Buckets(*counts[CONTROL].T)
    lift = lift_of(treatment, control)
    has_enough = all(np.count_nonzero(g.successes) >= _MIN_BUCKETS for g in (treatment, control))
    return _Outcome(treatment, control, lift, _verdict(lift) if lift and has_enough else "unknown")


def _verdict(lift: Lift) -> Verdict:
    if lift.low > 1:
        return "better"
    if lift.high < 1:
        return "worse"
    return "level" if lift.low >= 1 - _LEVEL and lift.high <= 1 + _LEVEL else "unknown"


def _without_control(total: Clicks) -> str:
    return (
        f"{counted(total.lists, 'list')} got {counted(total.clicks, 'click')}, and nothing is "
        "compared until PREDILECT_CONTROL_SHARE is set."
    )


def _about_clicks(outcome: _Outcome) -> str:
    if outcome.lift and outcome.verdict != "unknown":
        return f"recommendations get {_difference(outcome.lift, outcome.verdict, 'clicks')}"
    so_far = _so_far(outcome, "list")
    return f"it is too early to tell whether recommendations get more clicks ({so_far})"


def _about_purchases(outcome: _Outcome) -> str:
    if outcome.lift and outcome.verdict != "unknown":
        return f"recommendations bring {_difference(outcome.lift, outcome.verdict, 'purchases')}"
    so_far = _so_far(outcome, "user")
    return f"it is too early to tell whether recommendations bring more purchases ({so_far})"


def _so_far(outcome: _Outcome, trial: str) -> str:
    treatment, control = (
        f"{successes:,} from {counted(trials, trial)}"
        for trials, successes in map(_sums, (outcome.treatment, outcome.control))
    )
    return f"{treatment}, against {control} in the control group"


def _difference(lift: Lift, verdict: Verdict, things: str) -> str:
    interval = f"probably {lift.low - 1:+.1%} to {lift.high - 1:+.1%}"
    if verdict == "level":
        return f"about as many {things} as the trending list ({interval})"
    change = f"{abs(lift.value - 1):.1%} {'more' if verdict == 'better' else 'fewer'}"
    return f"{change} {things} than the trending list ({interval})"


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."
