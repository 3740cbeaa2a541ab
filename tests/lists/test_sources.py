import numpy as np

from app.lists.rankings import _SOURCES, _source_numbers


def test_sources_match_their_rules():
    rng, items = np.random.default_rng(0), np.arange(400, dtype=np.int32)
    candidates, columns = items[::2].copy(), rng.random((5, 200), np.float32) ** 4
    unseen, support = rng.random(400) < 0.9, rng.integers(3, size=400, dtype=np.int32)
    lately, rates = 9 * rng.random((2, 400), np.float32) ** 3, np.array([0.1, 0.5])
    rows = np.array([0, 1, 2]), np.array([3, 4])

    links, words = np.zeros((2, 400))
    links[candidates], words[candidates] = (columns[some].max(axis=0) for some in rows)
    usual = np.outer(rates, support)
    is_trending = (lately > 2 * usual + 4 * np.sqrt(usual + 1)).any(axis=0) & (links < 0.7)
    cases = [~unseen, is_trending, (links >= 0.3) & (support > 0), (links >= 0.3) | (words >= 0.12)]
    expected = np.select(cases, ["repeat", "trending", "personal", "tags"], "popular").tolist()

    numbers = _source_numbers(items, candidates, columns, *rows, unseen, support, lately, rates)
    assert [_SOURCES[number] for number in numbers] == expected
    assert {*expected} == {*_SOURCES}
