"""The feedback that signals are fitted on, and the counts that several of them share."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from app.data import batch
from app.data.aliases import Floats, Ints, Longs, Seconds
from app.data.feedback import TrainingData
from app.kernels.jit import in_parallel, kernel, thread_count
from app.lists.catalogue import Catalogue
from app.lists.taste import MAX_ITEMS, Grading, summarise

# These are round values. A few of each were compared on the logs of docs/performance.md.
RANK = 48
_SPARE_RANK, _POWER_STEPS = 8, 3
_MAX_NEAR, _MIN_NEAR, _ALL_NEAR = 100, 10, 5_000_000  # links of one item, and of all together
_FEW_USERS = 5.0  # what so few users say about an item is half believed
_NEAR_REACH = 5.0  # two items this many places apart in a history count a quarter
_NEXT_REACH = 2.0  # a later item counts less by a factor of e over this many places
_NEWEST_OVER_OLDEST = 2.0  # how much more the newest rows count
_MAX_WORDS, _MIN_ITEMS_OF_A_WORD = 50_000, 3
_TIME_STEPS = 100


class Matrix(NamedTuple):
    """A sparse matrix by rows: how much having item `i` speaks for other items."""

    starts: Longs = np.zeros(1, np.int64)
    items: Ints = np.zeros(0, np.int32)
    weights: Floats = np.zeros(0, np.float32)

    @classmethod
    def of(cls, lengths: Longs, items: Ints, weights: Floats) -> Matrix:
        return cls(np.append(0, np.cumsum(lengths)), items, weights)


class PairCounts(NamedTuple):
    """`gram` is `XᵀX` among the `head`, the most used items. `X` is users by items.

    `near` is a shrunken cosine that favours items close together in a history. `next` is the
    share of an item's users who soon went on to the other.
    """

    head: Ints
    gram: Floats
    near: Matrix
    next: Matrix


class Log:
    """`data` has each user's rows oldest first. It is not kept, so the caller may free it."""

    def __init__(self, data: TrainingData, catalogue: Catalogue, grading: Grading) -> None:
        self.catalogue, self.grading = catalogue, grading
        self.item_count, self.returns = data.item_count, _returns(data)
        self.summary = summary = summarise(data.rows, data.user_starts, grading, self.item_count)
        self.support = np.bincount(summary.items, minlength=self.item_count).astype(np.int32)

        # The entries of `X`, in the summary's order. Even a low rating shows what a user tries.
        self.recency = _NEWEST_OVER_OLDEST ** _share_earlier(summary.times)
        self.weights = np.maximum(grading.kind_weights, 0)[summary.kinds] * np.sqrt(self.recency)
        self.weights /= np.sqrt(np.mean(self.weights**2, dtype=np.float64)) or 1

    @cached_property
    def squares(self) -> Floats:
        """The diagonal of `XᵀX`."""
        return np.bincount(self.summary.items, self.weights**2, self.item_count).astype(np.float32)

    @cached_property
    def inverse_lengths(self) -> Floats:
        """What turns a product of two items into a shrunken cosine."""
        return (self.squares + _FEW_USERS) ** -0.5

    @cached_property
    def pairs(self) -> PairCounts:
        summary, count, squares = self.summary, self.item_count, self.squares
        head_size = min(int(np.count_nonzero(squares)), _head_size(len(self.weights)))
        head = np.sort(np.argsort(-squares, kind="stable")[:head_size]).astype(np.int32)
        places = np.full(count, -1, np.int32)
        places[head] = np.arange(head_size)

        entries = np.arange(len(self.weights), dtype=np.int32)
        shape = len(summary.starts) - 1, count
        starts = summary.starts.astype(np.int32)  # or SciPy widens every index to 64 bits
        by_item = scipy.sparse.csr_array((entries, summary.items, starts), shape).tocsc()
        users, entries = by_item.indices, by_item.data
        width = int(np.clip(_ALL_NEAR // count, _MIN_NEAR, _MAX_NEAR))
        gram = np.zeros((head_size, head_size), np.float32)
        linked = np.zeros((2, count, width), np.int32)  # for `near`, and for `next`
        strengths = np.zeros((2, count, width), np.float32)
        gaps = np.arange(2 * MAX_ITEMS, dtype=np.float32)
        near_decay = (1 + gaps / _NEAR_REACH) ** -2
        next_decay = np.exp(-gaps[gaps <= 5 * _NEXT_REACH] / _NEXT_REACH)
        inverse_lengths, shares = self.inverse_lengths, 4 * thread_count()

        def count_share(share: int) -> None:
            _count_pairs(
                np.arange(share, count, shares),
                (by_item.indptr.astype(np.int64), users, entries),
                (summary.starts, summary.items, self.weights, summary.ages, summary.moment_sizes),
                (places, inverse_lengths, near_decay, next_decay),
                (gram, linked[0], strengths[0], linked[1], strengths[1]),
            )

        in_parallel(count_share, range(shares))
        return PairCounts(head, gram, *map(_without_zeros, linked, strengths, strict=True))

    @cached_property
    def factors(self) -> Floats:
        """The leading eigenvectors of `near`, as a row of length 1 for each item that has links."""
        starts, items, weights = self.pairs.near
        near = scipy.sparse.csr_array((weights, items, starts), (self.item_count,) * 2)
        shape = self.item_count, min(RANK + _SPARE_RANK, self.item_count)
        basis = np.random.default_rng(0).standard_normal(shape, np.float32)
        for _ in range(_POWER_STEPS):
            basis = scipy.linalg.qr(near @ (near.T @ basis), mode="economic")[0]
        projected = near.T @ basis
        rotation = np.linalg.eigh(projected.T @ projected)[1][:, -RANK:]
        factors = near @ (projected @ rotation)
        factors /= np.linalg.norm(factors, axis=0) + 1e-20
        factors /= np.linalg.norm(factors, axis=1, keepdims=True) + 1e-20
        return np.ascontiguousarray(factors, np.float32)

    @cached_property
    def common_words(self) -> tuple[Longs, list[str], scipy.sparse.csr_array[np.float32]]:
        """The items that have factors, the words that several of them have, and words by items."""
        index, items = self.catalogue.words, np.flatnonzero(self.factors.any(axis=1))
        marks = index.marks(items)
        counts = np.diff(marks.indptr)
        common = np.argsort(-counts, kind="stable")[:_MAX_WORDS]
        common = common[counts[common] >= _MIN_ITEMS_OF_A_WORD]
        return items, [index.vocabulary[word] for word in common.tolist()], marks[common]


def _returns(data: TrainingData) -> Longs:
    """For each item, its rows beyond one for each user and kind."""
    if not data.has_events:
        return np.zeros(data.item_count, np.int64)
    row_slots = np.sort(batch.slots(data.users, data.kinds, data.items))
    repeated = row_slots[1:][np.diff(row_slots) == 0]
    return np.bincount(repeated % batch.MAX_ITEMS, minlength=data.item_count)


def _head_size(rows: int) -> int:
    """Grows with the cube root of the data, so that a dense inverse stays linear in it."""
    return int(np.clip(25 * rows ** (1 / 3), 2500, 8000))


def _share_earlier(times: Seconds) -> Floats:
    """About what share of the times lies before each."""
    steps = np.sort(times[:: len(times) // _TIME_STEPS**2 + 1])[::_TIME_STEPS]
    return (np.searchsorted(steps, times) / len(steps)).astype(np.float32)


def _without_zeros(items: Ints, weights: Floats) -> Matrix:
    return Matrix.of(np.count_nonzero(weights, axis=1), items[weights > 0], weights[weights > 0])


@kernel
def _count_pairs(
    sources: Longs,
    by_item: tuple[Longs, Ints, Ints],
    by_user: tuple[Longs, Ints, Floats, Ints, Ints],
    terms: tuple[Ints, Floats, Floats, Floats],
    results: tuple[Floats, Ints, Floats, Ints, Floats],
) -> None:
    """Fills the rows of `sources`. `entries` leads from a row of `by_item` to one of `by_user`."""
    item_starts, users, entries = by_item
    user_starts, items, weights, ages, moment_sizes = by_user
    places, inverse_lengths, near_decay, next_decay = terms
    gram, near_items, near_weights, next_items, next_weights = results
    sums = np.zeros((len(places), 3), np.float32)  # shared users, nearness, and coming next
    met = np.empty(len(places) + 1, np.int32)
    for source in sources:
        count = 0
        for n in range(item_starts[source], item_starts[source + 1]):
            entry, start = entries[n], user_starts[users[n]]
            weight, age = weights[entry], ages[entry]
            # Two items of one moment lie, on average, a third of its size apart.
            least_gap = moment_sizes[entry] // 3
            # So a pair of a large moment counts less, but only in proportion to the size.
            gain = near_decay[least_gap] ** np.float32(-0.5)
            for other in range(np.uint64(start), np.uint64(user_starts[users[n] + 1])):
                item, product = np.uint32(items[other]), weight * weights[other]
                met[np.uint64(count)] = item
                count += (sums[item, 0] == 0) & (product > 0)
                sums[item, 0] += product
                gap = max(abs(ages[other] - age), least_gap)
                sums[item, 1] += gain * product * near_decay[np.uint32(gap)]
            for later in range(start + age - 1, start - 1, -1):
                gap = age - ages[later] - 1 + least_gap
                if gap >= len(next_decay):
                    break
                sums[items[later], 2] += weight * weights[later] * next_decay[gap]

        for item in met[:count]:
            if places[source] >= 0 and places[item] >= 0:
                gram[places[source], places[item]] = sums[item, 0]
            nearness = sums[item, 1] * inverse_lengths[source] * inverse_lengths[item]
            if nearness > near_weights[source, -1] and item != source:
                _insert(near_items[source], near_weights[source], item, nearness)
            share = sums[item, 2] * inverse_lengths[source] ** 2
            if share > next_weights[source, -1]:
                _insert(next_items[source], next_weights[source], item, share)
            sums[item, 0] = sums[item, 1] = sums[item, 2] = 0


@kernel
def _insert(items: Ints, weights: Floats, item: int, weight: float) -> None:
    """Into a row that is sorted by falling weight, and loses its last entry."""
    place = len(weights) - 1
    while place and weight > weights[place - 1]:
        items[place], weights[place] = items[place - 1], weights[place - 1]
        place -= 1
    items[place], weights[place] = item, weight
