import numpy as np
import pytest

from app.results.groups import BUCKETS, CONTROL, TREATMENT, Comparison
from app.results.lift import Buckets, lift_of
from app.results.report import BucketRow, Counts, DayRow, report


def simulated_lift(rng, users, control_share, true_lift):
    """The busiest 1% of users ask for a fifth of the lists, and most users hardly ever click."""
    lists = np.ceil(rng.lognormal(0.7, 1.5, users))
    click_rates = rng.beta(0.5, 9.5, users)  # 5% on average
    is_control = rng.random(users) < control_share
    buckets = rng.integers(BUCKETS, size=users)
    clicks = rng.poisson(lists * click_rates * np.where(is_control, 1, true_lift))

    def counted(group):
        return Buckets(*(np.bincount(buckets[group], n[group], BUCKETS) for n in (lists, clicks)))

    return lift_of(counted(~is_control), counted(is_control))


@pytest.mark.parametrize(("users", "control_share"), [(300, 0.5), (2000, 0.1), (5000, 0.5)])
def test_without_an_effect_one_interval_in_twenty_misses(users, control_share):
    rng = np.random.default_rng(0)
    lifts = [simulated_lift(rng, users, control_share, 1) for _ in range(1000)]
    assert 30 <= sum(not lift.low <= 1 <= lift.high for lift in lifts) <= 70


@pytest.mark.parametrize(("users", "control_share"), [(15_000, 0.5), (45_000, 0.1)])
def test_the_traffic_that_the_manual_names_finds_a_lift_of_a_fifth(users, control_share):
    rng = np.random.default_rng(0)
    lifts = [simulated_lift(rng, users, control_share, 1.2) for _ in range(150)]
    assert np.mean([lift.low > 1 for lift in lifts]) > 0.75
    assert np.mean([lift.value for lift in lifts]) == pytest.approx(1.2, abs=0.02)


def report_on(treatment, control):
    """Each is the lists and clicks of its buckets."""
    rows = [
        BucketRow(group, bucket, lists, clicks)
        for group, counts in ((TREATMENT, treatment), (CONTROL, control))
        for bucket, (lists, clicks) in enumerate(counts)
    ]
    days = [DayRow("home", 20_000, row.group, row.trials, row.successes) for row in rows]
    return report(Counts(Comparison(1, 0.5, 0, 0, b""), days, {"home": rows}, []))


def usual(lists, clicks, count=100):
    return [(lists, clicks + bucket % 3 - 1) for bucket in range(count)]


@pytest.mark.parametrize(
    ("treatment", "control", "verdict", "words"),
    [
        (usual(200, 12), usual(200, 10), "better", "get 20.0% more clicks than the trending list"),
        (usual(200, 8), usual(200, 10), "worse", "get 20.0% fewer clicks"),
        (usual(200, 10), usual(200, 10), "level", "about as many clicks"),
        (usual(200, 1), usual(200, 1), "unknown", "(99 from 20,000 lists, against 99 from"),
        (usual(200, 50, 5), usual(200, 10, 5), "unknown", "too early"),
        (usual(200, 10), [(200, 0)] * 100, "unknown", "against 0 from 20,000 lists"),
        ([(10**6, 10**6), *usual(200, 10, 99)], usual(200, 10), "unknown", "too early"),
        ([(10**6, 0), *usual(200, 10, 99)], usual(200, 10), "unknown", "too early"),
    ],
    ids=["more", "fewer", "level", "unclear", "few users", "no clicks", "a fan", "a crawler"],
)
def test_what_the_summary_says(treatment, control, verdict, words):
    results = report_on(treatment, control)
    assert (results.verdict, results.placements[0].verdict) == (verdict, verdict)
    assert words in results.summary
