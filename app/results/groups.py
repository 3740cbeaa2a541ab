"""Who is in the control group, and the cells in which lists and clicks are counted."""

from typing import Literal, NamedTuple

Group = Literal["treatment", "control"]

# The numbers are stored, so they never change.
TREATMENT, CONTROL, VISITORS = range(3)
GROUP_NAMES: tuple[Group | None, ...] = "treatment", "control", None

# Each group's users are counted in this many buckets. Their spread gives the interval.
BUCKETS = 100
KEPT_DAYS = 90


class Comparison(NamedTuple):
    """It lasts for as long as the control group's share stays the same."""

    number: int
    control_share: float
    started_at: int  # in Unix milliseconds
    revision: int  # of the database, when it started
    secret: bytes  # signs list ids, and stays from one comparison to the next

    @property
    def first_treated_digest(self) -> int:
        """Users' digests are signed 32-bit hashes. Those below this are in the control group."""
        return round(self.control_share * 2**32) - 2**31


class Cell(NamedTuple):
    """Where a list is counted, and later its clicks. `day` counts UTC days from 1970."""

    day: int
    comparison: int
    group: int
    bucket: int
    placement: str
