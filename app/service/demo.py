"""The demo: a made-up shop that rents out films, and made-up users with evident tastes."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from app.data.batch import DAY_SECONDS, Batch, FeedbackRow
from app.data.errors import InvalidInput
from app.data.feedback import Kind, RatingRange
from app.data.fields import now_ms
from app.data.items import ItemUpdate
from app.store.database import Store
from app.store.feedback import write_feedback
from app.store.items import read_items, write_items
from app.store.lease import read_status
from app.store.state import settle_scale

USERS = 900
_NOUNS = {
    "space": ("Nebula", "Starship", "Orbit", "Comet", "Moonbase"),
    "crime": ("Alibi", "Heist", "Witness", "Detective", "Verdict"),
    "romance": ("Sweetheart", "Wedding", "Love Letter", "Serenade", "Valentine"),
    "fantasy": ("Dragon", "Wizard", "Kingdom", "Spellbook", "Goblin"),
    "western": ("Sheriff", "Stagecoach", "Canyon", "Outlaw", "Saloon"),
    "nature": ("Reef", "Glacier", "Rainforest", "Albatross", "Savannah"),
}
_ADJECTIVES = {
    "dark": ("Silent", "Last", "Broken", "Forgotten"),
    "funny": ("Accidental", "Upside-Down", "Peculiar", "Runaway"),
}
_PLOTS = {
    "space": "Astronauts drift far from Earth",
    "crime": "Police hunt thieves through the city",
    "romance": "Two strangers fall in love",
    "fantasy": "An apprentice learns forbidden magic",
    "western": "Cowboys ride across the frontier",
    "nature": "Wild animals raise their young",
}
_ENDINGS = {"dark": "few of them survive", "funny": "everything goes hilariously wrong"}
_PRICES = 2.99, 4.99, 7.99, 12.99, 19.99
_DAY_MS = 1000 * DAY_SECONDS
_YEAR_MS = 365 * _DAY_MS
_BUZZ_MS = 20 * _DAY_MS  # how long after its release a new film is seen, on average


def demo_items(until_ms: int) -> list[ItemUpdate]:
    """Ids run from `space-1` to `space-40`, and so on for each genre."""
    rng = np.random.default_rng(0)
    moods = [(mood, word) for mood, words in _ADJECTIVES.items() for word in words]
    return [
        {
            "item_id": f"{genre}-{number}",
            "title": f"The {word} {noun} (demo)",
            "description": f"{_PLOTS[genre]}, and {_ENDINGS[mood]}.",
            "tags": [genre, mood],
            "properties": {"price": float(rng.choice(_PRICES)), "sale": rng.random() < 0.15},
            "published_at": until_ms - int(rng.integers(_DAY_MS, 4 * _YEAR_MS)),
        }
        for genre, nouns in _NOUNS.items()
        for number, (noun, (mood, word)) in enumerate(product(nouns, moods), 1)
    ]


def demo_feedback(scale: RatingRange, until_ms: int) -> list[FeedbackRow]:
    """A user such as `space-fan-1` mostly picks that genre and likes it, and prefers one mood."""
    rng = np.random.default_rng(0)
    items = demo_items(until_ms)
    ids = [item["item_id"] for item in items]
    genres, moods = np.array([item["tags"] for item in items]).T
    released = np.array([item["published_at"] for item in items])
    is_old = released < until_ms - _YEAR_MS
    quality = rng.normal(0, 0.4, len(items))
    fame = np.exp(quality + rng.normal(0, 0.5, len(items)))
    rows = []
    for number in range(USERS):
        genre = list(_NOUNS)[number % len(_NOUNS)]
        user = f"{genre}-fan-{number // len(_NOUNS) + 1}"
        taste = 1.4 * (genres == genre) + 0.7 * (moods == rng.choice(list(_ADJECTIVES)))
        odds = fame * np.exp(1.8 * taste)
        for item in rng.choice(len(items), rng.integers(10, 35), False, odds / odds.sum()):
            stars = np.clip(round(2.3 + taste[item] + quality[item] + rng.normal(0, 0.6)), 1, 5)
            rating = float(np.interp(stars, (0.5, 5), scale).round(1).clip(*scale))
            kind, value = (Kind.VIEW, 0) if rng.random() < 0.15 else (Kind.RATING, rating)
            time = until_ms - int(rng.integers(_YEAR_MS))
            if not is_old[item]:
                time = int(released[item] + rng.exponential(_BUZZ_MS))
            if time >= until_ms:
                continue
            rows.append(FeedbackRow(user, ids[item], kind, value, time))
            if stars == 5 and rng.random() < 0.3:
                alike = np.array(ids)[(genres == genres[item]) & (moods == moods[item]) & is_old]
                rows += _rentals(rng, user, ids[item], alike.tolist(), time, until_ms)
    return rows


def _rentals(
    rng: np.random.Generator, user: str, favourite: str, alike: list[str], time: int, until_ms: int
) -> Iterator[FeedbackRow]:
    """A favourite is bought again every few months, often in one basket with a film like it."""
    while time < until_ms:
        yield FeedbackRow(user, favourite, Kind.PURCHASE, 0, time)
        if rng.random() < 0.5:
            yield FeedbackRow(user, str(rng.choice(alike)), Kind.PURCHASE, 0, time)
        time += int(rng.integers(60, 240)) * _DAY_MS


def fill_with_demo(store: Store) -> bool:
    """Fills an empty database. False if it is the demo already, which is left as it is."""
    # At midnight, so that the rows fall on the same days in every run.
    until_ms = now_ms() // _DAY_MS * _DAY_MS
    items, status = demo_items(until_ms), read_status(store)
    if not status.item_count:
        write_items(store, items)
    for key in (0, len(items) - 1):
        [found] = read_items(store, [items[key]["item_id"]])
        if found is None or found[0].key != key:
            raise InvalidInput(
                f"{store.name} holds other data, which the demo would mix with. Leave --demo out, "
                "or set PREDILECT_DATABASE_URL=sqlite:///demo.db."
            )
    if not status.rows:
        write_feedback(store, Batch.of(demo_feedback(settle_scale(store, None), until_ms)))
    return not status.rows
