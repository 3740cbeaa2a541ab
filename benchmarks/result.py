"""One row of the benchmark's table."""

import time
from collections.abc import Callable
from typing import NamedTuple


class Result(NamedTuple):
    """`ours` and `theirs` share a unit. A unit that ends in "/s" is a rate; any other is a cost."""

    what: str
    ours: float
    unit: str
    beside: str = ""
    theirs: float | None = None
    target: float | None = None  # the least `ratio`: 0.5 allows twice the cost, or half the rate
    note: str = ""

    @property
    def ratio(self) -> float | None:
        """How many times as good as the peer ours is."""
        if self.theirs is None:
            return None
        return self.ours / self.theirs if self.unit.endswith("/s") else self.theirs / self.ours


def best_seconds(work: Callable[[], object], runs: int = 3) -> float:
    """The shortest of several runs, which leaves out compiling and other load on the machine."""

    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(runs))
