"""Content: the TF-IDF likeness of an item's words to those of the user's items.

The words and their counts are the live catalogue's. Training only learns how telling each is.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from app.data.aliases import Floats, Ints, Longs, Mask
from app.kernels.jit import kernel
from app.kernels.scratch import Scratch
from app.kernels.top import best_of_columns
from app.lists.catalogue import Catalogue
from app.lists.log import Log
from app.lists.signals.base import NOTHING_TO_SAY, Assessment, Request, Signal, for_each_span
from app.lists.taste import ALL, SPANS, UNLIKED
from app.lists.words import WordIndex

# The constants of this file are round guesses.
_HISTORY_ITEMS = 50
_SEARCHED_WORDS = np.array([12, 0, 16])  # for each span, the weightiest
_PROPOSALS = np.array([20, 0, 20])
_ENTRIES_PER_WORD, _SKIPPED_PER_WORD = 100, 300  # a search takes the newest items with a word
_MAX_NARROW_ITEMS = 1000
_FEW_ITEMS = 10  # what so few items say about a word is half believed
_CHANCE_EXCESS = 0.4  # a word of unrelated items seldom has more
_MIN_WEIGHT = 0.05
_LONE_WORD_WEIGHT = 0.3  # a word of one item alone links nothing, and would dilute the others

_FULL_WEIGHT = np.ones((1, len(SPANS)), np.float32)
_BY_WORD = Scratch(np.float32, len(SPANS))
_PLACES = Scratch(np.int32)


@dataclass
class Content(Signal):
    """A word is telling if the items that have it share users. Unlisted words weigh 1."""

    words: list[str] = field(default_factory=list)
    word_weights: Floats = field(default_factory=lambda: np.zeros(0, np.float32))

    NAME = "content"
    COLUMNS: ClassVar = for_each_span(NAME, (1, 1, 4, -2))

    def __post_init__(self) -> None:
        self._index: WordIndex | None = None
        self._version = -1
        self._learned_weights = self._weights = self.word_weights[:0]

    @classmethod
    def fit(cls, log: Log) -> Self:
        items, words, marks = log.common_words
        if not words:
            return cls()
        factors = log.factors[items] - log.factors[items].mean(axis=0)
        factors /= np.linalg.norm(factors, axis=1, keepdims=True) + 1e-20
        # Unrelated unit vectors sum to a squared length of their count. Related ones exceed it.
        counts = np.diff(marks.indptr)
        excess = np.square(marks @ factors).sum(axis=1) / counts - 1
        telling = ((excess - _CHANCE_EXCESS) / _CHANCE_EXCESS).clip(_MIN_WEIGHT, 1)
        believed = counts / (counts + _FEW_ITEMS)
        return cls(words, (believed * telling + 1 - believed).astype(np.float32))

    def assess(self, request: Request) -> Assessment:
        taste, catalogue = request.taste, request.catalogue
        if not len(taste.items) or not catalogue.words.vocabulary:
            return NOTHING_TO_SAY
        index = self._arrays(catalogue)
        items, weights = taste.items[:_HISTORY_ITEMS], taste.weights[:_HISTORY_ITEMS]
        words, profile = _profile(items, weights, *index)

        def describe(items: Ints, columns: Floats) -> None:
            _likeness(columns, items, words, profile, *index)

        if request.unseen_count <= min(_MAX_NARROW_ITEMS, len(catalogue) // 8):
            # A search by word would mostly meet items that the filter leaves out.
            found = request.unseen_keys
            columns = np.empty((len(SPANS), len(found)), np.float32)
            describe(found, columns)
            sums = columns.T.copy()
        else:
            entries, places = catalogue.words.entries, _PLACES.of_at_least(len(catalogue))
            numbers, is_shared = (
                np.arange(len(words), dtype=np.int32),
                entries.item_counts[words] > 1,
            )
            searched = best_of_columns(numbers, profile, is_shared, _SEARCHED_WORDS)
            chains = entries.spans, entries.items, entries.earlier, entries.newest
            found, sums = _search(searched, words, profile, *chains, request.unseen, places)
        return Assessment(best_of_columns(found, sums, request.unseen, _PROPOSALS), describe)

    def likeness(self, item: int, others: Ints, catalogue: Catalogue) -> Floats:
        """The cosine of one item with each of the others."""
        index, columns = self._arrays(catalogue), np.empty((len(SPANS), len(others)), np.float32)
        words, profile = _profile(np.array([item], np.int32), _FULL_WEIGHT, *index)
        _likeness(columns, others, words, profile, *index)
        cosines: Floats = columns[ALL]
        return cosines

    def _arrays(self, catalogue: Catalogue) -> tuple[Longs, Ints, Floats, Floats, Floats]:
        """What the kernels take: the items' entries, each word's weight, and scratch space."""
        index = catalogue.words
        if self._index is not index:
            self._index, self._learned_weights, self._version = index, self.word_weights[:0], -1
        if self._version != index.version:
            new_words = index.vocabulary[len(self._learned_weights) :]
            added = np.ones(len(new_words), np.float32)
            if self.words:
                added[:] = [self._by_word.get(word, 1) for word in new_words]
            self._learned_weights = np.append(self._learned_weights, added)
            counts = index.entries.item_counts[: len(index.vocabulary)]
            rarities = np.log((len(catalogue) + 1) / (counts + 0.5), dtype=np.float32)
            rarities[counts == 1] *= _LONE_WORD_WEIGHT
            self._weights = self._learned_weights * rarities
            self._version = index.version
        return *index.entries[:3], self._weights, _BY_WORD.of_at_least(len(self._weights))

    @cached_property
    def _by_word(self) -> dict[str, float]:
        return dict(zip(self.words, self.word_weights.tolist(), strict=True))


@kernel
def _profile(
    items: Ints,
    weights: Floats,
    spans: Longs,
    words: Ints,
    counts: Floats,
    word_weights: Floats,
    totals: Floats,
) -> tuple[Ints, Floats]:
    """The words of the items, and their weighted sums by span, each as long as its weights' sum."""
    size = 0
    for item in items:
        size += spans[item, 1] - spans[item, 0]
    found, count = np.empty(size, np.int32), 0
    strengths = np.zeros(len(SPANS), np.float32)
    for n, item in enumerate(items):
        square = np.float32(1e-20)
        for entry in range(spans[item, 0], spans[item, 1]):
            square += (counts[entry] * word_weights[words[entry]]) ** 2
        unit = np.float32(1) / np.sqrt(square)
        for span in range(len(SPANS)):
            strengths[span] += weights[n, span]
        for entry in range(spans[item, 0], spans[item, 1]):
            word = found[count] = words[entry]
            was_new = totals[word, ALL] + totals[word, UNLIKED] == 0
            for span in range(len(SPANS)):
                totals[word, span] += weights[n, span] * counts[entry] * word_weights[word] * unit
            count += was_new & (totals[word, ALL] + totals[word, UNLIKED] > 0)

    profile, squares = np.empty((count, len(SPANS)), np.float32), np.zeros(len(SPANS), np.float32)
    for n in range(count):
        for span in range(len(SPANS)):
            profile[n, span], totals[found[n], span] = totals[found[n], span], 0
            squares[span] += profile[n, span] ** 2
    for span in range(len(SPANS)):
        unit = strengths[span] / np.sqrt(squares[span] + np.float32(1e-20))
        for n in range(count):
            profile[n, span] *= unit
    return found[:count], profile


@kernel
def _likeness(
    columns: Floats,
    items: Ints,
    profile_words: Ints,
    profile: Floats,
    spans: Longs,
    words: Ints,
    counts: Floats,
    word_weights: Floats,
    totals: Floats,
) -> None:
    for n, word in enumerate(profile_words):
        for span in range(len(SPANS)):
            totals[word, span] = profile[n, span]
    for n, item in enumerate(items):
        s0 = s1 = s2 = s3 = np.float32(0)
        square = np.float32(1e-20)
        for entry in range(np.uint64(spans[item, 0]), np.uint64(spans[item, 1])):
            word = np.uint32(words[entry])
            value = counts[entry] * word_weights[word]
            square += value * value
            s0, s1 = s0 + value * totals[word, 0], s1 + value * totals[word, 1]
            s2, s3 = s2 + value * totals[word, 2], s3 + value * totals[word, 3]
        for span, total in enumerate((s0, s1, s2, s3)):
            columns[span, n] = total / np.sqrt(square)
    for word in profile_words:
        for span in range(len(SPANS)):
            totals[word, span] = 0


@kernel
def _search(
    searched: Ints,
    profile_words: Ints,
    profile: Floats,
    spans: Longs,
    items: Ints,
    earlier: Ints,
    newest: Ints,
    eligible: Mask,
    places: Ints,
) -> tuple[Ints, Floats]:
    """Eligible items that have the searched words of the profile, and their rough likeness."""
    found = np.empty(len(searched) * _ENTRIES_PER_WORD, np.int32)
    sums, count = np.empty((len(found), len(SPANS)), np.float32), 0
    for n in searched:
        entry, taken = newest[profile_words[n]] - 1, 0
        for _ in range(_SKIPPED_PER_WORD):
            if entry < 0 or taken == _ENTRIES_PER_WORD:
                break
            item = items[entry]
            if item < len(eligible) and eligible[item] and entry >= spans[item, 0]:
                taken += 1
                if not places[item]:
                    found[count] = item
                    for span in range(len(SPANS)):
                        sums[count, span] = 0
                    places[item] = count = count + 1
                unit = np.float32(1) / np.sqrt(np.float32(spans[item, 1] - spans[item, 0]))
                for span in range(len(SPANS)):
                    sums[places[item] - 1, span] += unit * profile[n, span]
            entry = earlier[entry] - 1
    for item in found[:count]:
        places[item] = 0
    return found[:count], sums[:count]
