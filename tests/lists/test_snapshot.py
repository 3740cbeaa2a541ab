import io

import numpy as np
import pytest

from app.data.errors import BadSnapshot, TrainingFailed
from app.data.items import Totals
from app.lists import snapshot as module
from app.lists.fallback import fallback_snapshot
from app.lists.snapshot import Snapshot


@pytest.fixture
def snapshot():
    counts = np.array([2.0, 1.0])
    return fallback_snapshot(Totals(counts, counts, np.array([9.0, 1.0])), (1, 5))


def written(snapshot):
    file = io.BytesIO()
    snapshot.write(file)
    return io.BytesIO(file.getvalue())


def test_it_comes_back_the_same(snapshot):
    again = Snapshot.read(written(snapshot))
    assert again.ratings.scale == snapshot.ratings.scale
    assert np.array_equal(again.ratings.vectors.base, snapshot.ratings.vectors.base)
    assert np.array_equal(again.ranker.vectors.base, snapshot.ranker.vectors.base)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_model_that_is_not_finite_is_never_written(snapshot, value):
    snapshot.ratings.vectors.factors[1, 0] = value
    with pytest.raises(TrainingFailed, match="not finite"):
        written(snapshot)


def test_rows_of_zeros_take_no_room(snapshot):
    size = len(written(snapshot).getvalue())
    snapshot.ranker.vectors.factors = factors = np.zeros((1000, 50), np.float32)
    factors[7] = 1
    assert len(written(snapshot).getvalue()) < size + 2000
    assert np.array_equal(Snapshot.read(written(snapshot)).ranker.vectors.factors, factors)


def test_an_unknown_part_is_refused(snapshot, monkeypatch):
    file = written(snapshot)
    monkeypatch.delitem(module._PARTS, "Standardisation")
    with pytest.raises(BadSnapshot, match="Standardisation"):
        Snapshot.read(file)


def test_an_unknown_format_is_refused(snapshot, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(module, "FORMAT", 99)
        file = written(snapshot)
    with pytest.raises(BadSnapshot, match="99"):
        Snapshot.read(file)
