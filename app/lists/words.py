"""The words of every item's title, description and tags, indexed as the items arrive."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from app.data.aliases import Floats, Ints, Longs, Mask
from app.data.items import Item
from app.kernels.jit import kernel
from app.lists.arrays import with_room

# Thai, Lao, Burmese, Khmer, kana and Chinese have no spaces. Pairs of characters stand for words.
_SOUTHEAST_ASIAN = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_UNSPACED = _SOUTHEAST_ASIAN + "\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
# Python's `\w` would split words at the vowel signs of Indic scripts, so separators are listed.
_PUNCTUATION = "\0-/:-@\\[-`{-\xbf\u060c\u061b\u061f\u06d4\u0964\u0965\u0f04-\u0f14\u1360-\u1368"
_SYMBOLS = "\u2000-\u2bff\u3000-\u303f\u30fb\ufe00-\ufe0f\U0001f000-\U0001faff"
SEPARATORS = _PUNCTUATION + _SYMBOLS
_find_runs = re.compile(f"([{_UNSPACED}]+)|([^{SEPARATORS}{_UNSPACED}]+)").findall
_TITLE_REPEATS = 2  # a guess: a word of the title, or a tag, counts as two of the description


def split_words(text: str) -> list[str]:
    words = []
    for unspaced, word in _find_runs(unicodedata.normalize("NFKC", text).casefold()):
        if word:
            words.append(word)
        else:  # a Chinese character is often a word by itself
            words += [character for character in unspaced if character >= "\u3400"]
            words += map(str.__add__, unspaced, unspaced[1:], strict=False)
    return words


def count_words(item: Item) -> Counter[str]:
    """A tag is one word. One that holds several counts by those too."""
    phrases = [tag for tag in item.tags if " " in tag or not tag.isascii()]
    heading = [*split_words(item.title or ""), *map(str.casefold, item.tags)]
    body = " ".join([item.description or "", *phrases])
    return Counter(heading * _TITLE_REPEATS + (split_words(body) if body else []))


class Entries(NamedTuple):
    """An item's entries run from `spans[item, 0]` up to `spans[item, 1]`, one for each word.

    A word's entries are chained from `newest[word]` through `earlier`, which count from 1 and end
    at 0. An entry before its item's span is left from an older text. `item_counts` is by word.
    """

    spans: Longs
    words: Ints
    weights: Floats
    items: Ints
    earlier: Ints
    newest: Ints
    item_counts: Ints


class WordIndex:
    """Adding items costs in proportion to their words. The arrays have room to spare."""

    def __init__(self) -> None:
        self.vocabulary: list[str] = []
        self._numbers: dict[str, int] = {}
        none = np.zeros(0, np.int32)
        self.entries = Entries(
            np.zeros((0, 2), np.int64), none, np.zeros(0, np.float32), *[none] * 4
        )
        self.version = 0  # rises with each change
        self._size = 0

    def put(self, items: Sequence[Item]) -> None:
        """Takes new items, or the new text of known ones."""
        texts = [count_words(item) for item in items]
        for text in texts:
            for word in [word for word in text if word not in self._numbers]:
                self._numbers[word] = len(self.vocabulary)
                self.vocabulary.append(word)
        words = np.array([self._numbers[word] for text in texts for word in text], np.int32)
        counts = np.array([count for text in texts for count in text.values()], np.float32)
        keys = np.array([item.key for item in items], np.int32)
        if self._size + len(words) > len(self.entries.words):
            self._drop_leftovers()
        self._append(keys, np.array([*map(len, texts)], np.int64), words, 1 + np.log(counts))

    def marks(self, keys: Longs) -> scipy.sparse.csr_array[np.float32]:
        """A 0/1 matrix of all words by these items."""
        lengths, entries = _entries_of(self.entries.spans[keys])
        marks = (
            np.ones(len(entries), np.float32),
            self.entries.words[entries],
            np.append(0, lengths.cumsum()),
        )
        return scipy.sparse.csc_array(marks, (len(self.vocabulary), len(keys))).tocsr()

    def words_of(self, key: int) -> list[str]:
        """Another thread may call it, and gets no words for an item that is still being added."""
        entries = self.entries
        start, end = entries.spans[key].tolist() if key < len(entries.spans) else (0, 0)
        return [self.vocabulary[word] for word in entries.words[start:end].tolist()]

    def has_words(self, item_count: int) -> Mask:
        spans = self.entries.spans[:item_count]
        return np.greater(spans[:, 1], spans[:, 0])

    def _append(self, keys: Ints, lengths: Longs, words: Ints, weights: Floats) -> None:
        end, word_count = self._size + len(words), len(self.vocabulary)
        needed = int(keys.max(initial=-1)) + 1, end, end, end, end, word_count, word_count
        arrays: Sequence[Any] = self.entries
        self.entries = Entries(*map(with_room, arrays, needed, strict=True))
        _chain(*self.entries, self._size, keys, lengths, words, weights)
        self._size, self.version = end, self.version + 1

    def _drop_leftovers(self) -> None:
        old = self.entries
        lengths, kept = _entries_of(old.spans)
        if self._size > 2 * len(kept):
            self.entries, self._size = Entries(*map(np.zeros_like, old)), 0
            keys = np.arange(len(lengths), dtype=np.int32)
            self._append(keys, lengths, old.words[kept], old.weights[kept])


def _entries_of(spans: Longs) -> tuple[Longs, Longs]:
    """Each span's length, and all their entries in order."""
    lengths = spans[:, 1] - spans[:, 0]
    return lengths, np.repeat(spans[:, 1] - lengths.cumsum(), lengths) + np.arange(lengths.sum())


@kernel
def _chain(
    spans: Longs,
    words: Ints,
    weights: Floats,
    items: Ints,
    earlier: Ints,
    newest: Ints,
    item_counts: Ints,
    size: int,
    keys: Ints,
    lengths: Longs,
    new_words: Ints,
    new_weights: Floats,
) -> None:
    """Appends the entries of the items `keys` after the first `size`."""
    entry = size
    for n, key in enumerate(keys):
        for old in range(spans[key, 0], spans[key, 1]):
            item_counts[words[old]] -= 1
        spans[key, 0], spans[key, 1] = entry, entry + lengths[n]
        for _ in range(lengths[n]):
            word = new_words[entry - size]
            words[entry], weights[entry], items[entry] = word, new_weights[entry - size], key
            earlier[entry], newest[word] = newest[word], entry + 1
            item_counts[word] += 1
            entry += 1
