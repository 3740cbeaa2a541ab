import numpy as np
import pytest

from app.data.feedback import History, Kind
from app.lists.signals.weights import MAX_SIGNALS, Grading, signals_of

STARS = Grading(low=1.0, mean=3.5, std=1.0)


def signals(items, kinds, values, times, grading=STARS):
    history = History.of(items, kinds, values, times)
    return signals_of(history, np.array([0, len(items)]), grading)


def weight(kinds, values, grading=STARS):
    found = signals([7] * len(kinds), kinds, values, range(len(kinds)), grading)
    return found.weights.item()


def test_weights_rise_with_the_rating_and_low_ones_are_negative():
    weights = [weight([Kind.RATING], [stars]) for stars in (1, 2, 3, 4, 5)]
    assert weights == sorted(set(weights))
    assert weights[1] < 0 < weights[2]


def test_weights_follow_the_scale_of_the_data():
    percent = Grading(low=20.0, mean=70.0, std=20.0)
    for stars in (1, 2.5, 5):
        assert weight([0], [20 * stars], percent) == pytest.approx(weight([0], [stars]))


def test_events_rise_from_dismissal_to_purchase():
    dismiss, view, click, purchase = (
        weight([kind], [0]) for kind in (Kind.DISMISS, Kind.VIEW, Kind.CLICK, Kind.PURCHASE)
    )
    assert dismiss < 0 < view < click < purchase


def test_the_most_telling_row_speaks_for_an_item():
    assert weight([Kind.RATING, Kind.PURCHASE, Kind.VIEW], [1, 0, 0]) == weight([0], [1])
    assert weight([Kind.CLICK, Kind.DISMISS, Kind.VIEW], [0, 0, 0]) == weight([Kind.DISMISS], [0])


def test_ages_match_a_count_of_later_items():
    rng = np.random.default_rng(0)
    items, times = rng.permutation(300), rng.integers(40, size=300)
    found = signals(items, [Kind.VIEW] * 300, [0] * 300, times)
    expected = (times > times[:, None]).sum(1) + ((times == times[:, None]).sum(1) - 1) / 2
    assert found.ages[np.argsort(found.items)].tolist() == expected[np.argsort(items)].tolist()


def test_a_long_history_keeps_its_latest_items_whatever_the_order_of_rows():
    items = np.arange(3 * MAX_SIGNALS)
    kept = [
        signals(rows, np.zeros_like(rows), rows % 5 + 1, rows // 700).items
        for rows in (items, items[::-1])
    ]
    assert kept[0].tolist() == kept[1].tolist()
    assert len(kept[0]) == MAX_SIGNALS
    assert set(range(2100, 3000)) < set(kept[0].tolist())
