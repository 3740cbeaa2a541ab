"""One row for each item, learned from feedback or else made from the item's live tags."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import numpy as np
import scipy

from app.data.aliases import Floats, Ints, Mask
from app.kernels.top import top

_CHUNK = 10_000  # rows handled at once, which bounds temporary arrays


@dataclass
class ItemVectors:
    """An item scores `base + factors · user vector`. `support` counts the rows it learned from.

    An item without support gets `[base, *factors] = untagged + the mean of its tags' rows`.
    For the list ranker, all of an item's words stand in the place of its tags.
    Once `reserve` has run, the arrays may be longer than the catalogue.
    """

    base: Floats
    factors: Floats
    support: Ints
    untagged: Floats
    tag_names: list[str] = field(default_factory=list)
    tag_rows: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    length_from_tags: float | None = None  # if set, factors made from tags are scaled to it

    @cached_property
    def _frame(self) -> Floats:
        """A centre and a scale for each factor. `top` is exact with any, and fast with these."""
        sample = self.factors[:: len(self.factors) // _CHUNK + 1]
        if not len(sample):
            return np.ones((2, self.factors.shape[1]), np.float32)
        return np.array([sample.mean(axis=0), (sample.std(axis=0) + 1e-8) ** 0.25])

    @cached_property
    def _radii(self) -> Floats:
        chunks = np.array_split(self.factors, len(self.factors) // _CHUNK + 1)
        return np.concatenate([self._radii_of(chunk) for chunk in chunks])

    @cached_property
    def tag_numbers(self) -> dict[str, int]:
        return {tag: number for number, tag in enumerate(self.tag_names)}

    def update_from_tags(self, tags_of: Callable[[int], Sequence[str]], changed: Ints) -> None:
        """Makes room for the changed items, and remakes the rows of those that lack support."""
        self.reserve(int(changed.max(initial=-1)) + 1)
        unsupported = changed[self.support[changed] == 0]
        for start in range(0, len(unsupported), _CHUNK):
            keys = unsupported[start : start + _CHUNK]
            rows = self.rows_for([tags_of(key) if self.tag_names else () for key in keys.tolist()])
            self.base[keys], self.factors[keys] = rows[:, 0], rows[:, 1:]
            self._radii[keys] = self._radii_of(rows[:, 1:])

    def reserve(self, item_count: int) -> None:
        """Makes room for this many items. Other threads may read the arrays meanwhile."""
        if item_count > len(self.base):
            room = (0, item_count + item_count // 16 - len(self.base))
            self._radii = np.pad(self._radii, room)
            self.factors = np.pad(self.factors, (room, (0, 0)))
            self.support = np.pad(self.support, room)
            self.base = np.pad(self.base, room)

    def rows_for(self, item_tags: Sequence[Sequence[str]]) -> Floats:
        """`[base, *factors]` for each of these items, from its tags alone."""
        rows = np.tile(self.untagged, (len(item_tags), 1))
        if numbers := self.tag_numbers:
            known = [[numbers[tag] for tag in tags if tag in numbers] for tags in item_tags]
            counts = np.array([len(tags) for tags in known])
            tagged = np.flatnonzero(counts)
            starts = (np.cumsum(counts) - counts)[tagged]
            sums = np.add.reduceat(self.tag_rows[list(chain.from_iterable(known))], starts)
            rows[tagged] += sums / counts[tagged, None]
        if self.length_from_tags:
            rows *= self.length_from_tags / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-20)
        return rows

    def knows_any(self, tags: Sequence[str]) -> bool:
        return any(tag in self.tag_numbers for tag in tags)

    def top(self, offsets: Floats, query: Floats, eligible: Mask, n: int) -> tuple[Ints, Floats]:
        """The best `n` eligible items and their scores."""
        return top(offsets, query, (self.factors, self._frame, self._radii), eligible, n)

    def _radii_of(self, factors: Floats) -> Floats:
        framed = (factors - self._frame[0]) / self._frame[1]
        squares: Floats = np.einsum("ij,ij->i", framed, framed)
        return np.sqrt(squares)


def tag_matrix(
    item_tags: Sequence[tuple[str, ...]],
) -> tuple[list[str], scipy.sparse.csr_array[np.float32]]:
    """The tags' names, and a 0/1 matrix of items by tags."""
    numbers: dict[str, int] = {}
    columns = [numbers.setdefault(tag, len(numbers)) for tags in item_tags for tag in tags]
    starts = np.cumsum([0, *map(len, item_tags)])
    marks = np.ones(len(columns), np.float32), np.array(columns, np.int32), starts
    return list(numbers), scipy.sparse.csr_array(marks, shape=(len(item_tags), len(numbers)))


def fit_tag_rows(
    marks: scipy.sparse.csr_array[np.float32], rows: Floats, penalty: float, steps: int
) -> Floats:
    """A ridge regression of each item's row on the mean of its tags' rows."""
    shares = scipy.sparse.csr_array(marks / marks.sum(axis=1).clip(1)[:, None])
    targets = np.asarray(shares.T @ rows)
    diagonal = np.repeat(shares.power(2).sum(axis=0) + penalty, rows.shape[1])

    def normal_equations(flat: Floats) -> Floats:
        product: Floats = np.asarray(shares.T @ (shares @ flat.reshape(targets.shape)))
        return product.ravel() + penalty * flat

    operator = scipy.sparse.linalg.LinearOperator(
        (targets.size, targets.size), normal_equations, dtype=np.float32
    )
    scaling = scipy.sparse.diags_array(1 / diagonal)
    solution, _ = scipy.sparse.linalg.cg(
        operator, targets.ravel(), rtol=1e-3, maxiter=steps, M=scaling
    )
    return np.asarray(solution, np.float32).reshape(targets.shape)
