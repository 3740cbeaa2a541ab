"""The rating model's prediction, so that what a user would dislike sinks."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from app.data.aliases import Floats, Ints
from app.lists.signals.base import NO_ITEMS, NOTHING_TO_SAY, Assessment, Request, Signal


@dataclass
class Rating(Signal):
    """`predicted` is in standard deviations. `disliked` is how far its grade is below 0."""

    NAME = "rating"
    COLUMNS: ClassVar = {"predicted": 0.5, "disliked": -6}

    def assess(self, request: Request) -> Assessment:
        scorer, user = request.ratings, request.user_factors
        if scorer is None or user is None:
            return NOTHING_TO_SAY

        def describe(items: Ints, columns: Floats) -> None:
            users, times = np.zeros_like(items), np.full(len(items), request.trend.now, np.uint32)
            columns[0] = predicted = scorer.scores([user], users, items, times)
            grades = request.grading.grades(scorer.scale.mean + scorer.scale.std * predicted)
            np.maximum(-grades, 0, out=columns[1])

        return Assessment(NO_ITEMS, describe)
