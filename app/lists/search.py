"""Finding items and tags by their text: in any case and order of words, and without accents."""

import re
import unicodedata
from functools import lru_cache

import numpy as np

from app.data.aliases import Ints, Longs
from app.lists.catalogue import Catalogue
from app.lists.words import SEPARATORS

MAX_WORDS = 20  # of a query. Further ones are ignored
_ARTICLES = {"the", "a", "an"}
# What is left to simplify once accents stand apart: they and apostrophes go, and so do strokes.
_ACCENTED = re.compile("[\u0300-\u036f'\u2019øłđħæœ\u0131]")
_PLAIN_LETTERS = {"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "æ": "ae", "œ": "oe", "\u0131": "i"}
_find_words = re.compile(f"[^{SEPARATORS}]+").findall
_ASIDE = re.compile(r"\([^()]*\)")  # such as the year, or a title in another language


def best_matches(catalogue: Catalogue, query: str, keys: Longs, popularity: Ints) -> Longs:
    """Those of the keys that match, the closest first, and of equals the most popular.

    Each word of the query must stand somewhere in the title, or in the id of an item without one.
    An item whose id is the whole query comes first.
    """
    words = [*dict.fromkeys(_find_words(_plain(query)))][:MAX_WORDS] or [_plain(query) or query]
    joined_titles = _joined_titles(catalogue, len(catalogue), catalogue.words.version)
    longest = _joined(max(words, key=len))
    found = {
        key: _as_asked(_plain(catalogue.titles[key] or catalogue.ids[key]), words)
        for key in keys.tolist()
        if longest in joined_titles[key]
    }
    for word in words:
        found = {key: text for key, text in found.items() if word in text}

    # Each step of closeness is tried only on the titles that have passed the one before.
    closeness = dict.fromkeys(found, 0.0)
    for ending in ("", rf"(?![^{SEPARATORS}])"):
        for word in words:
            pattern = re.compile(rf"(?<![^{SEPARATORS}]){re.escape(word)}{ending}")
            found = {key: text for key, text in found.items() if pattern.search(text)}
        for key in found:
            closeness[key] += 1
    for key, text in found.items():
        closeness[key] += _likeness(text, set(words))
    if (key := catalogue.keys.get(query.strip(), -1)) in keys:
        closeness[key] = np.inf

    matches = np.array([*closeness], np.int64)
    order = np.lexsort((-popularity.take(matches, mode="clip"), -np.array([*closeness.values()])))
    return matches[order]


def matching_tags(counts: dict[str, int], query: str) -> list[tuple[str, int]]:
    wanted = _plain(query)
    found = [(tag, count) for tag, count in counts.items() if wanted in _plain(tag)]
    return sorted(found, key=lambda pair: -pair[1])


@lru_cache(1)
def _joined_titles(catalogue: Catalogue, item_count: int, words_version: int) -> list[str]:
    """These take longer to make than to search, so they are kept until a title changes."""
    pairs = zip(catalogue.titles[:item_count], catalogue.ids, strict=False)
    return [_joined(_plain(title or id)) for title, id in pairs]


def _joined(text: str) -> str:
    return text.replace("-", "").replace(".", "").replace("·", "")


def _as_asked(title: str, words: list[str]) -> str:
    """People type "spiderman" for "Spider-Man"."""
    joined = _joined(title)
    if joined != title and any(word in joined and word not in title for word in words):
        return joined
    return title


def _likeness(title: str, words: set[str]) -> int:
    """2 for a title that has no other words, and 1 for one that begins with one of them."""
    own = [word for word in _find_words(_ASIDE.sub(" ", title)) if word not in _ARTICLES]
    return 2 if words.issuperset(own) else int(own[0] in words)


def _plain(text: str) -> str:
    if text.isascii():
        return text.lower().replace("'", "")
    decomposed = unicodedata.normalize("NFKD", text).casefold()
    return _ACCENTED.sub(lambda match: _PLAIN_LETTERS.get(match[0], ""), decomposed)
