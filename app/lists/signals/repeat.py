"""Repeats: how often and how lately the user had an item. A visit is a day with any feedback."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from app.data.aliases import Floats, Ints, Mask, Seconds
from app.data.batch import DAY_SECONDS
from app.kernels.jit import kernel
from app.kernels.scratch import Scratch
from app.lists.signals.base import NOTHING_TO_SAY, Assessment, Request, Signal

# These three are round guesses.
_PROPOSALS_BY_COUNT, _PROPOSALS_BY_TIME = 50, 30
_REACHES = (2.0, 8.0)  # a visit counts less by a factor of e over this many later ones

_PLACES = Scratch(np.int32)


@dataclass
class Repeat(Signal):
    NAME = "repeat"
    COLUMNS: ClassVar = {
        "had": 0,
        "had_liking": 1.5,
        "had_visits": 1.5,
        "had_share": 1,
        "had_lately": 0.5,
        "had_often": 0.5,
        "had_hours_ago": 0,
    }

    def assess(self, request: Request) -> Assessment:
        taste, rows = request.taste, request.taste.rows
        if request.eligible is request.unseen:
            return NOTHING_TO_SAY
        places = _PLACES.of_at_least(len(request.eligible))

        def describe(items: Ints, columns: Floats) -> None:
            own = taste.items, taste.likings, rows.items, rows.times, request.trend.now
            _fill_columns(columns, items, request.eligible, request.unseen, *own, places)

        own = taste.items[request.eligible[taste.items]]
        if len(own) <= _PROPOSALS_BY_COUNT + _PROPOSALS_BY_TIME:
            return Assessment(own, describe)
        columns = np.empty((len(self.COLUMNS), len(own)), np.float32)
        describe(own, columns)
        *_, share, _, often, _ = columns
        most_often = own[np.argsort(-often - share)[:_PROPOSALS_BY_COUNT]]
        return Assessment(np.append(own[:_PROPOSALS_BY_TIME], most_often), describe)


@kernel
def _fill_columns(
    columns: Floats,
    items: Ints,
    eligible: Mask,
    unseen: Mask,
    own_items: Ints,
    likings: Floats,
    row_items: Ints,
    row_times: Seconds,
    now: int,
    places: Ints,
) -> None:
    had, liking, visits, share = columns[0], columns[1], columns[2], columns[3]
    lately, often, hours_ago = columns[4], columns[5], columns[6]
    for n, item in enumerate(items):
        for column in range(len(columns)):
            columns[column, n] = 0
        had[n], places[item] = eligible[item] and not unseen[item], n + 1
    for n, item in enumerate(own_items):
        if places[item]:
            liking[places[item] - 1] = likings[n]

    visit, day, counted_in = 0, -1, np.zeros(len(items), np.int32)
    for row in range(len(row_items) - 1, -1, -1):
        visit += row_times[row] // DAY_SECONDS != day
        day, n = row_times[row] // DAY_SECONDS, places[row_items[row]] - 1
        if n >= 0 and counted_in[n] != visit:
            if not counted_in[n]:
                hours_ago[n] = np.log1p(max(now - row_times[row], 0) / 3600)
            counted_in[n] = visit
            visits[n] += 1
            lately[n] += np.exp((1 - visit) / _REACHES[0])
            often[n] += np.exp((1 - visit) / _REACHES[1])
    for n, item in enumerate(items):
        places[item] = 0
        share[n], visits[n] = visits[n] / (visit + 1), np.log(max(visits[n], 1))
        often[n] = np.log1p(often[n])
