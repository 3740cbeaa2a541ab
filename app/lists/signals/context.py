"""What is the same for every candidate, and tells the blend how far to trust the other signals."""

from dataclasses import dataclass
from math import log1p
from typing import ClassVar

from app.data.aliases import Floats, Ints
from app.lists.signals.base import NO_ITEMS, Assessment, Request, Signal


@dataclass
class Context(Signal):
    NAME = "context"
    COLUMNS: ClassVar = {"history_length": 0, "minutes_away": 0}

    def assess(self, request: Request) -> Assessment:
        times = request.taste.rows.times
        seconds_away = max(request.trend.now - int(times[-1]), 0) if len(times) else 0

        def describe(items: Ints, columns: Floats) -> None:
            columns[0], columns[1] = log1p(len(times)), log1p(seconds_away / 60)

        return Assessment(NO_ITEMS, describe)
