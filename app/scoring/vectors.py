"""One row for each item, learned from feedback or else made from the item's live tags."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from app.data.arrays import Floats, Ints, Mask
from app.scoring.top import NO_BOOSTS, Boosts, top

_SAMPLE = 10_000


@dataclass
class ItemVectors:
    """An item scores `base + factors · user vector`. `support` counts the rows it learned from.

    An item without support gets `[base, *factors] = untagged + the mean of its tags' rows`.
    Once `cover` has run, the arrays may be longer than the catalogue.
    """

    base: Floats
    factors: Floats
    support: Ints
    untagged: Floats
    tag_names: list[str] = field(default_factory=list)
    tag_rows: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32))

    @cached_property
    def _frame(self) -> Floats:
        """A centre and a scale for each factor. Any will do, and these make `top` skip most."""
        sample = self.factors[:: len(self.factors) // _SAMPLE + 1]
        if not len(sample):
            return np.ones((2, self.factors.shape[1]), np.float32)
        return np.array([sample.mean(axis=0), (sample.std(axis=0) + 1e-8) ** 0.25])

    @cached_property
    def _radii(self) -> Floats:
        chunks = np.array_split(self.factors, len(self.factors) // _SAMPLE + 1)
        return np.concatenate([self._radii_of(chunk) for chunk in chunks])

    @cached_property
    def tag_numbers(self) -> dict[str, int]:
        return {tag: number for number, tag in enumerate(self.tag_names)}

    def cover(self, item_tags: Sequence[tuple[str, ...]], changed: Ints) -> None:
        """Makes room for every item, and remakes the rows of changed items that lack support."""
        if len(item_tags) > len(self.base):
            self._grow(len(item_tags) + len(item_tags) // 16)
        by_tags: dict[tuple[str, ...], list[int]] = {}
        for key in changed[self.support[changed] == 0].tolist():
            by_tags.setdefault(item_tags[key], []).append(key)
        for tags, keys in by_tags.items():
            row = self.row_for(tags)
            self.base[keys], self.factors[keys] = row[0], row[1:]
            self._radii[keys] = self._radii_of(row[None, 1:])

    def row_for(self, tags: Sequence[str]) -> Floats:
        known = [self.tag_numbers[tag] for tag in tags if tag in self.tag_numbers]
        return self.untagged + self.tag_rows[known].mean(axis=0) if known else self.untagged

    def knows(self, tags: Sequence[str]) -> bool:
        return any(tag in self.tag_numbers for tag in tags)

    def top(
        self, offsets: Floats, query: Floats, eligible: Mask, n: int, boosts: Boosts = NO_BOOSTS
    ) -> tuple[Ints, Floats]:
        """The best `n` eligible items and their scores. It overwrites `eligible`."""
        return top(offsets, self.factors, self._frame, self._radii, query, *boosts, eligible, n)

    def _radii_of(self, factors: Floats) -> Floats:
        framed = (factors - self._frame[0]) / self._frame[1]
        squares: Floats = np.einsum("ij,ij->i", framed, framed)
        return np.sqrt(squares)

    def _grow(self, size: int) -> None:
        room = (0, size - len(self.base))
        self._radii = np.pad(self._radii, room)
        self.factors = np.pad(self.factors, (room, (0, 0)))
        self.support = np.pad(self.support, room)
        self.base = np.pad(self.base, room)
