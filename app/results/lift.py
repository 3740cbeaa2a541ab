"""The ratio of two groups' rates, and its interval.

Buckets of users are the independent units. The variance of each log rate is the jackknife's, which
leaves out one bucket at a time (Chamandy and others, "Estimating Uncertainty for Massive Data
Streams", 2012). So a rate that rests on one heavy user is seen to be uncertain.
"""

from typing import NamedTuple

import numpy as np
from pydantic import BaseModel
lazy from scipy.special import stdtrit  # too slow to import at start-up

from app.data.aliases import Longs

CONFIDENCE = 0.95


class Buckets(NamedTuple):
    """One group's counts in each bucket: lists and their clicks, or users and their purchases."""

    trials: Longs
    successes: Longs


class Lift(BaseModel):
    """Treatment's rate over control's, with a 95% interval."""

    value: float
    low: float
    high: float


def lift_of(treatment: Buckets, control: Buckets) -> Lift | None:
    """None until each group has successes in two buckets, without which there is no spread."""
    groups = treatment, control
    # Only buckets with a success say anything about the spread of a low rate.
    degrees = np.array([np.count_nonzero(g.trials * g.successes) - 1 for g in groups])
    if degrees.min() < 1:
        return None
    rates = [group.successes.sum() / group.trials.sum() for group in groups]
    variances = np.array([_variance_of_log_rate(group) for group in groups])

    # Welch's degrees of freedom for a sum of variances, and Student's t.
    variance, margin = variances.sum(), 0.0
    if variance:
        welch_degrees = variance**2 / (variances**2 / degrees).sum()
        margin = stdtrit(welch_degrees, (1 + CONFIDENCE) / 2) * np.sqrt(variance)
    value, low, high = (rates[0] / rates[1] * np.exp([0, -margin, margin])).round(4)
    return Lift(value=value, low=low, high=high)


def _variance_of_log_rate(group: Buckets) -> float:
    trials, successes = (counts[group.trials > 0] for counts in group)
    without_each = np.log((successes.sum() - successes) / (trials.sum() - trials))
    return float((len(without_each) - 1) * without_each.var())
