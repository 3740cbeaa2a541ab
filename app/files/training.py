"""Files as training data, for comparing models without a database."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from app.data.arrays import Ints
from app.data.batch import to_seconds
from app.data.errors import InvalidInput
from app.data.feedback import History, TrainingData
from app.files.feedback import check_feedback, feedback_batches
from app.files.options import ReadOptions
from app.files.reader import reading

_BATCH_ROWS = 1_000_000


def read_training_data(paths: Sequence[Path], options: ReadOptions) -> list[TrainingData]:
    """One for each path, with users and items numbered alike. Any rating scale is accepted."""
    if options.kind == "items":
        raise InvalidInput("Models are compared on ratings or events, not on items.")
    users: dict[str, int] = {}
    items: dict[str, int] = {}
    files = []
    for path in paths:
        with reading(path, options) as file:
            check_feedback(file, scale=None)
            parts = [
                (
                    _numbers(batch.user_ids, users)[batch.users],
                    _numbers(batch.item_ids, items)[batch.items],
                    batch.kinds,
                    batch.values.astype(np.float32),
                    to_seconds(batch.times),
                )
                for batch in feedback_batches(file, lambda: _BATCH_ROWS)
            ]
        files.append([np.concatenate(column) for column in zip(*parts, strict=True)])
    no_tags = [()] * len(items)
    return [
        replace(TrainingData.of(who, History.of(*rows), no_tags), user_count=len(users))
        for who, *rows in files
    ]


def _numbers(ids: Sequence[str], numbers: dict[str, int]) -> Ints:
    return np.array([numbers.setdefault(one, len(numbers)) for one in ids], np.int32)
