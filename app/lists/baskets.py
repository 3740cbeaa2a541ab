"""What is bought together: links between the items of baskets, beyond what chance would give."""

import numpy as np
import scipy

from app.data.aliases import Floats, Ints, Mask
from app.data.feedback import Kind, TrainingData
from app.lists.catalogue import Catalogue
from app.lists.log import Log, Matrix
from app.lists.signals.links import ease
from app.lists.taste import Grading

BASKET_GAP_SECONDS = 3600  # a purchase joins the basket of the user's previous one within this time
# These are round values, compared on the shops' logs of docs/performance.md, short of their
# last tenth.
_SIZE_EXPONENT = -0.35  # an item's weight falls with the size of its basket
_RIDGE_PENALTY = 0.25
_COSINE_WEIGHT = 0.4  # beside the ridge's 1
_STANDARD_ERRORS = 2.0  # by which a clear link exceeds chance
_FEW_BASKETS = 10  # among so few, being in most of them does not yet make a bestseller


def fit_baskets(data: TrainingData, catalogue: Catalogue) -> Matrix:
    """EASE plus a cosine, over baskets. Both are centred, or bestsellers would go with anything."""
    if (baskets := _baskets_of(data)) is None:
        return Matrix()
    log = Log(baskets, catalogue, Grading())
    log.weights *= log.summary.moment_sizes.astype(np.float32) ** _SIZE_EXPONENT
    log.weights /= np.sqrt(np.mean(log.weights**2))
    total = float(np.square(log.weights[log.summary.starts[:-1]]).sum())

    # A link is a cosine, less the one that two unrelated items would have.
    head, gram, near, _ = log.pairs
    sources = np.repeat(np.arange(log.item_count), np.diff(near.starts))
    by_chance = log.squares * log.inverse_lengths / (total + _FEW_BASKETS) ** 0.5
    cosines = near.weights - by_chance[sources] * by_chance[near.items]

    # An item keeps its clear links. One that has none keeps any that exceed chance.
    is_clear = cosines > _STANDARD_ERRORS / total**0.5
    has_clear = np.bincount(sources, is_clear, log.item_count) > 0
    is_kept = np.where(has_clear[sources], is_clear, cosines > 0)
    sources, items, cosines = sources[is_kept], near.items[is_kept], cosines[is_kept]

    gram -= np.outer(log.squares[head], log.squares[head] / total)
    starts, linked, weights = ease(head, gram, log, _RIDGE_PENALTY)
    ridge = scipy.sparse.csr_array((weights, linked, starts), (log.item_count,) * 2)
    ridge.sort_indices()
    strengths = (ridge[sources, items] + _COSINE_WEIGHT * cosines).astype(np.float32)
    return Matrix.of(np.bincount(sources, minlength=log.item_count), items, strengths)


def partners(links: Matrix, cart: Ints, eligible: Mask) -> tuple[Ints, Floats]:
    """The eligible items with a link from the cart, in the order of their keys, and their sums."""
    starts = links.starts
    rows = [slice(starts[key], starts[key + 1]) for key in cart.tolist() if key + 1 < len(starts)]
    rows.append(slice(0, 0))
    linked = np.concatenate([links.items[row] for row in rows])
    strengths = np.concatenate([links.weights[row] for row in rows])
    items, places = np.unique(linked, return_inverse=True)
    sums = np.bincount(places, strengths).astype(np.float32)
    is_partner = (sums > 0) & (items < len(eligible)) & eligible.take(items, mode="clip")
    return items[is_partner], sums[is_partner]


def _baskets_of(data: TrainingData) -> TrainingData | None:
    """Dated purchases, with each basket as a user of one moment. None if none has two items."""
    bought = data.select((data.kinds == Kind.PURCHASE) & (data.times > 0))
    order = np.lexsort((bought.times, bought.users))
    users, rows = bought.users[order], bought.rows.select(order)
    is_first = np.diff(users, prepend=-1) != 0
    is_first |= np.diff(rows.times.astype(np.int64), prepend=0) > BASKET_GAP_SECONDS
    if not np.any(~is_first & (np.diff(rows.items, prepend=-1) != 0)):
        return None
    baskets = np.cumsum(is_first) - 1
    return TrainingData.of(
        baskets, rows._replace(times=rows.times[is_first][baskets]), data.item_tags
    )
