"""Every user's list as a file, from one model and one catalogue, on all cores."""

import logging
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import psutil

from app.data.aliases import Progress
from app.data.errors import InvalidInput
from app.files.options import ExportFormat
from app.files.writer import list_header, list_lines
from app.kernels.jit import limit_threads, thread_count
from app.lists.catalogue import Catalogue
from app.lists.query import ListQuery, entries_of, warnings_about
from app.lists.recommender import Recommender
from app.lists.signals.trend import Trend
from app.lists.where import Where
from app.service.child import map_in_processes
from app.service.loading import load_everything, with_fallback
from app.store.database import Store
from app.store.histories import UserRows, read_all_users
from app.store.lease import read_status
from app.store.recent import read_recent
from app.training.memory import available_memory

log = logging.getLogger(__name__)

_MAX_USERS_PER_TASK, _ENTRIES_PER_TASK = 500, 20_000  # a fraction of a second's work


class ListExport(NamedTuple):
    query: ListQuery
    threads: int | None


class _Job(NamedTuple):
    recommender: Recommender
    query: ListQuery
    format: ExportFormat


def export_lists(
    store: Store, export: ListExport, format: ExportFormat, progress: Progress
) -> Iterator[tuple[bytes, int]]:
    """Pieces of the file, each with its number of users. A history is read as its turn comes."""
    limit_threads(export.threads)
    recommender, query = _load(store), export.query
    _check_for_typos(query, recommender.catalogue)
    yield list_header(query, format).encode(), 0

    user_count, done = read_status(store).user_count, 0
    users_per_task = min(_ENTRIES_PER_TASK // query.n, _MAX_USERS_PER_TASK)
    # At worst, each process comes to hold its own copy of all that this one has loaded.
    copies_that_fit = available_memory() // psutil.Process().memory_info().rss - 1
    processes = min(thread_count(), copies_that_fit, user_count // users_per_task)
    job, tasks = _Job(recommender, query, format), read_all_users(store, users_per_task)
    for piece, count in map_in_processes(_write_lists, job, tasks, processes):
        done += count
        progress("exporting", done / max(user_count, done))
        yield piece, count


def _check_for_typos(query: ListQuery, catalogue: Catalogue) -> None:
    """A file has no place for warnings. Those that would empty every list stop the export."""
    required = Where(query.filters.where.conditions) if query.filters.where else None
    if fatal := " ".join(catalogue.index.warnings(required)):
        raise InvalidInput(f"{fatal} Correct `where`.")
    for warning in warnings_about(query, catalogue):
        log.warning("%s", warning)


def _load(store: Store) -> Recommender:
    model = load_everything(store)
    if model.version and not model.has_trained_ratings:
        model = with_fallback(store, model)
    _, times, items = read_recent(store)
    model.recommender.trend = Trend(times, items)
    return model.recommender


def _write_lists(job: _Job, users: UserRows) -> tuple[bytes, int]:
    """Each step runs for all the users before the next, so its code stays in the CPU's cache."""
    recommender, query, format = job
    histories = [users.rows.select(slice(*ends)) for ends in pairwise(users.starts.tolist())]
    profiles = [recommender.profile(history, for_lists=True) for history in histories]
    listings = [recommender.recommend_among(profile, query) for profile in profiles]
    lists = [entries_of(listing, query, recommender.catalogue) for listing in listings]
    lines = [list_lines(*pair, query, format) for pair in zip(users.ids, lists, strict=True)]
    return "".join(lines).encode(), len(lines)
