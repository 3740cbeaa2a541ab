"""The catalogue's properties as columns, which answer a `where` with a mask of items."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from cachetools import FIFOCache
from numpy.typing import NDArray

from app.data.aliases import Doubles, Mask
from app.lists.arrays import with_room
from app.lists.where import PUBLISHED_AT, TAGS, Condition, Label, Where

_BITMAP_BYTES = 32 * 2**20  # for the bitmaps of the common labels that filters have used
_ITEMS_PER_RARE_LABEL = 256  # a guess: marking so small a share costs less than keeping a bitmap

_NUMBERS, _TEXT, _BOOLEANS = "numbers", "text", "true or false"
_TYPES = {int: _NUMBERS, float: _NUMBERS, bool: _BOOLEANS, str: _TEXT, list: _TEXT, tuple: _TEXT}

_Bits = NDArray[np.uint8]
_Bitmaps = FIFOCache[tuple[str, Label], _Bits]


class PropertyIndex:
    """Tags and `published_at` are columns too. A change costs in proportion to its values."""

    def __init__(self) -> None:
        self._bitmaps = _Bitmaps(_BITMAP_BYTES, len)
        self._columns = {name: _Column(name, self._bitmaps) for name in (TAGS, PUBLISHED_AT)}

    def change(self, key: int, name: str, old: Any, new: Any) -> None:
        """None stands for an item without the property."""
        if old == new and type(old) is type(new):
            return
        if name not in self._columns:
            self._columns[name] = _Column(name, self._bitmaps)
        column = self._columns[name]
        if old is not None:
            column.remove(key, old)
        if new is not None:
            column.add(key, new)
        elif not column.types.total():
            del self._columns[name]

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def numbers(self, name: str) -> Doubles:
        """By item key, and NaN where an item has none. It may be longer than the catalogue."""
        return self._columns[name].numbers

    def tagged(self, tags: Sequence[str], size: int) -> Mask:
        """The items that have any of the tags."""
        return self._columns[TAGS].with_any(tags, size)

    def tag_counts(self) -> dict[str, int]:
        """How many items have each tag. Any thread may call it."""
        return {str(tag): len(keys) for tag, keys in self._columns[TAGS].keys.copy().items()}

    def matching(self, where: Where, size: int) -> Mask:
        mask = np.ones(size, np.bool_)
        for name, condition in where.conditions:
            if name not in self._columns:
                return np.zeros(size, np.bool_)
            mask &= self._columns[name].matching(condition, size)
        if where.unless:
            mask &= ~self.matching(where.unless, size)
        return mask

    def warnings(self, where: Where | None) -> Iterator[str]:
        """Of conditions that are probably mistakes, since no item could meet them."""
        while where:
            for name, condition in where.conditions:
                if name not in self._columns:
                    yield no_such_property(name)
                    continue
                held, asked = +self._columns[name].types, _types_in(condition)
                if held and asked and asked.isdisjoint(held):
                    yield f"The property {name!r} holds {min(held)}, not {min(asked)}."
            where = where.unless


def no_such_property(name: str) -> str:
    return f"No item has the property {name[:100]!r}."


def _types_in(condition: Condition) -> set[str]:
    types = {_TYPES[type(value)] for values in condition.one_of or () for value in values}
    if condition.is_range:
        types.add(_NUMBERS)
    return types | _types_in(condition.unless) if condition.unless else types


class _Column:
    """Numbers stand in an array. For each text or boolean, a *label*, it keeps the items' keys."""

    def __init__(self, name: str, bitmaps: _Bitmaps) -> None:
        self.types: Counter[str] = Counter()  # how many items have a value of each
        self.numbers: Doubles = np.zeros(0)
        self._name, self._bitmaps = name, bitmaps
        self._has_value: Mask = np.zeros(0, np.bool_)
        # A label of one item, such as a URL, has a tuple, which takes a fifth of a set's memory.
        self.keys: dict[Label, tuple[int] | set[int]] = {}

    def add(self, key: int, value: Any) -> None:
        self.types[_TYPES[type(value)]] += 1
        self._has_value = with_room(self._has_value, key + 1)
        self._has_value[key] = True
        if _TYPES[type(value)] == _NUMBERS:
            self.numbers = with_room(self.numbers, key + 1, np.nan)
            self.numbers[key] = value
        for label in _labels_of(value):
            keys = self.keys.get(label)
            if isinstance(keys, set):
                keys.add(key)
            else:
                self.keys[label] = {*keys, key} if keys else (key,)
            self._flip(label, key)

    def remove(self, key: int, value: Any) -> None:
        self.types[_TYPES[type(value)]] -= 1
        self._has_value[key] = False
        self.numbers[key : key + 1] = np.nan
        for label in _labels_of(value):
            keys = self.keys[label]
            if isinstance(keys, set) and len(keys) > 1:
                keys.remove(key)
            else:
                del self.keys[label]
            self._flip(label, key)

    def matching(self, condition: Condition, size: int) -> Mask:
        if condition.one_of:
            labels, numbers = condition.one_of
            mask = self.with_any(labels, size)
            if numbers:
                mask |= np.isin(self._numbers_of(size), numbers)
            return mask
        if condition.is_range:
            values = self._numbers_of(size)
            mask = (values >= condition.lowest) & (values <= condition.highest)
        else:
            self._has_value = with_room(self._has_value, size)
            mask = self._has_value[:size].copy()
        if condition.unless:
            mask &= ~self.matching(condition.unless, size)
        return mask

    def with_any(self, labels: Sequence[Label], size: int) -> Mask:
        bits, of_rare_labels = np.zeros(size // 8 + 1, np.uint8), list[int]()
        for label in set(labels):
            keys = self.keys.get(label, ())
            if len(keys) * _ITEMS_PER_RARE_LABEL < size:
                of_rare_labels += keys
            else:
                bits |= self._bitmap_of(label, len(bits))
        mask = np.unpackbits(bits, count=size, bitorder="little").view(np.bool_)
        if of_rare_labels:
            mask[of_rare_labels] = True
        return mask

    def _numbers_of(self, size: int) -> Doubles:
        self.numbers = with_room(self.numbers, size, np.nan)
        return self.numbers[:size]

    def _bitmap_of(self, label: Label, length: int) -> _Bits:
        bits = self._bitmaps.get((self._name, label))
        if bits is None or len(bits) < length:
            mask = np.zeros(9 * length + 1024, np.bool_)  # with room for new items
            mask[list(self.keys.get(label, ()))] = True
            bits = self._bitmaps[self._name, label] = np.packbits(mask, bitorder="little")
        return bits[:length]

    def _flip(self, label: Label, key: int) -> None:
        if (self._name, label) in self._bitmaps:
            self._bitmaps[self._name, label][key // 8 : key // 8 + 1] ^= 1 << key % 8


def _labels_of(value: Any) -> set[Label]:
    if isinstance(value, Label):
        return {value}
    return set() if isinstance(value, int | float) else set(value)
