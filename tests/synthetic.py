"""Seeded ratings with the skew and low-rank structure of real ones, for tests and benchmarks."""

import numpy as np

from app.data.batch import slots
from app.data.feedback import History, TrainingData

GENRES = 24
RANK = 8
FIRST_TIME, LAST_TIME = 1_500_000_000, 1_700_000_000
_CHUNK = 1_000_000


def synthetic_ratings(count: int, users: int, items: int, seed: int = 0) -> TrainingData:
    """Exactly `count` ratings of 1 to 5. Users mostly choose from two genres, and like them more.

    Activity is log-normal, and popularity follows a power law. Items are tagged with their genre.
    """
    if count > users * items // 4:
        raise ValueError("too dense: add users or items")
    rng = np.random.default_rng(seed)
    genres = np.sort(rng.integers(GENRES, size=items))
    genre_edges = np.searchsorted(genres, np.arange(GENRES + 1))
    popularity = np.concatenate([[0], np.cumsum((rng.permutation(items) + 10.0) ** -0.9)])
    activity = rng.lognormal(0, 1, users)
    favourites = genres[rng.integers(items, size=(users, 2))]

    def draw(size: int) -> np.ndarray:
        who = np.repeat(np.arange(users), rng.multinomial(size, activity / activity.sum()))
        genre = favourites[who, rng.integers(2, size=size)]
        anywhere = rng.random(size) < 0.35
        low = popularity[np.where(anywhere, 0, genre_edges[genre])]
        high = popularity[np.where(anywhere, items, genre_edges[genre + 1])]
        what = np.searchsorted(popularity[1:-1], rng.uniform(low, high), side="right")
        return slots(who, np.zeros(size, np.uint8), what)

    pairs = np.empty(0, np.int64)
    while (missing := count - len(pairs)) > 0:
        sizes = np.diff([*range(0, missing, 5 * _CHUNK), missing + missing // 4 + 10])
        pairs = np.sort(np.concatenate([pairs, *map(draw, sizes)]))
        pairs = pairs[np.diff(pairs, append=-1) != 0]
    pairs = np.delete(pairs, rng.choice(len(pairs), len(pairs) - count, replace=False))
    who, what = (pairs >> 32).astype(np.int32), pairs.astype(np.int32)

    centres = rng.normal(0, 0.35, (GENRES, RANK))
    traits = (centres[genres] + rng.normal(0, 0.2, (items, RANK))).astype(np.float32)
    tastes = (centres[favourites].mean(axis=1) + rng.normal(0, 0.35, (users, RANK))).astype("f4")
    quality, generosity = rng.normal(0, 0.4, items), rng.normal(3.3, 0.4, users)
    values = np.empty(count, np.float32)
    for start in range(0, count, _CHUNK):
        u, i = who[start : start + _CHUNK], what[start : start + _CHUNK]
        liking = generosity[u] + quality[i] + np.einsum("ij,ij->i", tastes[u], traits[i])
        values[start : start + _CHUNK] = np.rint(liking + rng.normal(0, 0.7, len(u))).clip(1, 5)

    # Shuffled, so that an item's key says nothing about its genre.
    keys = rng.permutation(items).astype(np.int32)
    tags = [(f"genre-{genre}",) for genre in range(GENRES)]
    item_tags = [tags[genre] for genre in genres[np.argsort(keys)]]
    times = rng.integers(FIRST_TIME, LAST_TIME, count, np.uint32)
    return TrainingData.of(
        who, History.of(keys[what], np.zeros(count, "u1"), values, times), item_tags
    )
