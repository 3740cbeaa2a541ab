"""One training run, from the database to a published version. It runs in a child process."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from app.data.arrays import Floats
from app.data.errors import NoData
from app.data.progress import Progress
from app.evaluation.card import held_back_because
from app.scoring.jit import limit_threads
from app.service.details import DataCounts, Details, LearningStep, RatingBin
from app.service.memory import available_memory, rows_that_fit
from app.settings import Settings
from app.store import versions
from app.store.database import Store
from app.store.histories import read_training_data
from app.store.lease import Lease

_MOST_BINS = 21


def train_and_publish(
    store: Store, lease: Lease, settings: Settings, trainer_started_at: int, progress: Progress
) -> int:
    began, began_cpu = time.monotonic(), time.process_time()
    max_rows = rows_that_fit(available_memory(), lease.status.user_count, lease.status.item_count)
    with ThreadPoolExecutor(1) as thread:  # the database works while the models are imported
        reading = thread.submit(read_training_data, store, progress, max_rows)
        from app.evaluation.report_card import train_and_score

        model = settings.rating_model()
        limit_threads(settings.threads)
        data = reading.result()
    if not len(data):
        versions.withdraw(store, lease)
        raise NoData
    trained = train_and_score(data, model, progress)
    # While a process is suspended or starved, the clock runs on but its CPU time does not.
    seconds = min(time.monotonic() - began, time.process_time() - began_cpu)
    ratings = data.values[data.kinds == 0]
    details = Details(
        model=settings.model,
        settings=model.model_dump(),
        given_settings=settings.model_params,
        trainer_started_at=trainer_started_at,
        ranker_settings=trained.ranker_settings.model_dump(),
        data=DataCounts(
            ratings=len(ratings),
            events=len(data) - len(ratings),
            users=data.user_count,
            items=data.item_count,
        ),
        rows_left_out=max(lease.status.rows - max_rows, 0),
        rating_distribution=_distribution(ratings),
        report_card=trained.card,
        learning_curve=[LearningStep(**point._asdict()) for point in trained.curve],
        training_seconds=round(time.monotonic() - began, 2),
    )

    def gate(live: versions.Version) -> str | None:
        if lease.asked:
            return None
        return held_back_because(trained.card, Details.read(live.details).report_card)

    progress("publishing", 0)
    return versions.publish(
        store, lease, trained.snapshot, details.model_dump_json(), gate, seconds
    )


def _distribution(ratings: Floats) -> list[RatingBin]:
    values, counts = np.unique(ratings, return_counts=True)
    if len(values) > _MOST_BINS:
        counts, edges = np.histogram(values.astype(np.float64), _MOST_BINS - 1, weights=counts)
        values = (edges[:-1] + edges[1:]) / 2
    bins = zip(values.tolist(), counts.tolist(), strict=True)
    return [RatingBin(rating=round(value, 4), count=count) for value, count in bins]
