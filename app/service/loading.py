"""Building what lists are made from, out of the database. All of it blocks."""

import logging
from typing import NamedTuple

import numpy as np

from app.data.errors import BadSnapshot, NotFound
from app.data.feedback import DEFAULT_SCALE
from app.data.items import Totals
from app.lists.catalogue import Catalogue
from app.lists.fallback import empty_snapshot, fallback_snapshot
from app.lists.recommender import Recommender, compile_kernels
from app.store import items, versions
from app.store.database import Store
from app.store.state import read_scale
from app.store.users import look_up
from app.store.versions import VersionId

log = logging.getLogger(__name__)


class Model(NamedTuple):
    """A fallback made from the items' totals fills in for the parts that no version provides."""

    recommender: Recommender
    version: VersionId | None = None
    has_trained_ratings: bool = False
    fallback_revision: int | None = None


def load_everything(store: Store) -> Model:
    changes = items.changed_items(store, since=0)
    catalogue = Catalogue(changes.items)
    catalogue.revision, catalogue.checksum = changes.revision, changes.checksum
    compile_kernels(fallback_snapshot(Totals(*np.ones((3, 3))), DEFAULT_SCALE))
    return load_active(store, catalogue)


def load_active(store: Store, catalogue: Catalogue) -> Model:
    """A version that cannot be read is set aside, which makes the last good one active."""
    while version := versions.read_active(store):
        try:
            snapshot = versions.load(store, version.number)
        except (BadSnapshot, NotFound) as error:
            log.error("Version %d cannot be served. %s", version.number, error.detail)
            versions.reject(store, version.number, error.detail)
        else:
            compile_kernels(snapshot)
            recommender = Recommender(snapshot, catalogue)
            log.info("Serving version %d", version.number)
            return Model(recommender, version, snapshot.ratings is not None)
    return with_fallback(store, Model(Recommender(empty_snapshot(), catalogue)))


def with_fallback(store: Store, model: Model) -> Model:
    """Items' mean ratings stand in for a rating model, and before any version for lists too."""
    revisions, _ = look_up(store, [])
    totals = items.read_totals(store)
    scale = read_scale(store) or DEFAULT_SCALE
    fallback = fallback_snapshot(totals, scale)
    recommender = model.recommender
    if model.version is None:
        recommender = Recommender(fallback, recommender.catalogue)
    elif fallback.ratings:
        recommender = recommender.with_ratings(fallback.ratings)
    return model._replace(recommender=recommender, fallback_revision=revisions.revision)
