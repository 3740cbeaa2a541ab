"""The top 10 of a large catalogue in process, beside implicit's `recommend`."""

import numpy as np
import scipy.sparse as sp

from app.data.items import Item
from app.lists.catalogue import Catalogue, Filters
from app.lists.query import ListQuery
from app.lists.recommender import Recommender
from app.ratings.models.registry import DEFAULT_MODEL, build_model
from app.training.run import train_and_score
from benchmarks.peer_server import fitted_implicit
from benchmarks.result import Result, best_seconds
from tests.synthetic import synthetic_ratings

USERS = 200


def top_ten(_bench):
    for ratings, items in ((2_000_000, 100_000), (10_000_000, 1_000_000)):
        yield from _compare(synthetic_ratings(ratings, ratings // 50, items))


def _compare(data):
    """Both sides have the user's vector already."""
    snapshot = train_and_score(data, build_model(DEFAULT_MODEL)).snapshot
    items = (Item(key, str(key), None, tags) for key, tags in enumerate(data.item_tags))
    recommender = Recommender(snapshot, Catalogue(items))
    profiles = [recommender.profile(data.history(user)) for user in range(USERS)]
    matrix = sp.csr_matrix(
        (data.values, (data.users, data.items)), (data.user_count, data.item_count)
    )
    peer, rows = fitted_implicit(matrix, iterations=1), [matrix[user] for user in range(USERS)]

    def micros(work, arguments):
        return 1e6 * best_seconds(lambda: [*map(work, arguments)]) / len(arguments)

    theirs = micros(lambda user: peer.recommend(user, rows[user]), range(USERS))
    for rank_by in ("relevance", "rating"):

        def best(profile, rank_by=rank_by, **query):
            return recommender.recommend_among(profile, ListQuery(rank_by=rank_by, **query)).items

        # Given as candidates, every item is scored.
        everything = Filters(candidates=recommender.catalogue.ids)
        exact = [np.isin(best(p), best(p, filters=everything)) for p in profiles[:20]]
        what, ours = f"Top 10 of {data.item_count:,} by {rank_by}", micros(best, profiles)
        yield Result(
            what, ours, "µs", "implicit", theirs, 3, f"{np.mean(exact):.1%} of the exact 10"
        )
        if data.item_count == 100_000:
            filters = [Filters(tags=["genre-1"]), Filters(exclude_tags=["genre-1"], exclude=["1"])]
            filtered = max(micros(lambda p, f=f: best(p, filters=f), profiles) for f in filters)
            yield Result(f"{what}, filtered", filtered, "µs", "unfiltered", ours, 1 / 1.5)
