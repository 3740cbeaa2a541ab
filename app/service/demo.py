"""The demo: a made-up catalogue of films, and made-up users with evident tastes."""

from itertools import product

import numpy as np

from app.data.batch import Batch, FeedbackRow
from app.data.errors import InvalidInput
from app.data.feedback import Kind, RatingRange
from app.data.fields import now_ms
from app.data.items import ItemUpdate
from app.store.database import Store
from app.store.feedback import write_feedback
from app.store.items import read_item, write_items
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
_YEAR_MS = 365 * 86_400_000


def demo_items() -> list[ItemUpdate]:
    """Ids run from `space-1` to `space-40`, and so on for each genre."""
    moods = [(mood, word) for mood, words in _ADJECTIVES.items() for word in words]
    return [
        {
            "item_id": f"{genre}-{number}",
            "title": f"The {word} {noun} (demo)",
            "tags": [genre, mood],
        }
        for genre, nouns in _NOUNS.items()
        for number, (noun, (mood, word)) in enumerate(product(nouns, moods), 1)
    ]


def demo_feedback(scale: RatingRange, until_ms: int) -> list[FeedbackRow]:
    """A user such as `space-fan-1` mostly picks that genre and likes it, and prefers one mood."""
    rng = np.random.default_rng(0)
    items = demo_items()
    genres, moods = np.array([item["tags"] for item in items]).T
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
            rows.append(FeedbackRow(user, items[item]["item_id"], kind, value, time))
    return rows


def fill_with_demo(store: Store) -> bool:
    """Fills an empty database. False if it is the demo already, which is left as it is."""
    items, status = demo_items(), read_status(store)
    if not status.item_count:
        write_items(store, items)
    for key in (0, len(items) - 1):
        found = read_item(store, items[key]["item_id"])
        if found is None or found[0].key != key:
            raise InvalidInput(
                f"{store.name} holds other data, which the demo would mix with. Leave --demo out, "
                "or set PREDILECT_DATABASE_URL=sqlite:///demo.db."
            )
    if not status.rows:
        write_feedback(store, Batch.of(demo_feedback(settle_scale(store, None), now_ms())))
    return not status.rows
