"""Prometheus metrics. Workers share counters through files; the model's come from the database."""

import os
from types import SimpleNamespace
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    disable_created_metrics,
    generate_latest,
    multiprocess,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from app.store.database import Store
from app.store.lease import read_status
from app.store.versions import list_versions

_REGISTRY = CollectorRegistry()

REQUEST_SECONDS = Histogram(
    "predilect_request_seconds",
    "Time to answer, by route template.",
    ["method", "route", "status"],
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10),
    registry=_REGISTRY,
)
ROWS_WRITTEN = Counter(
    "predilect_rows_written", "Ratings, events and items stored over HTTP.", registry=_REGISTRY
)
_CACHE = Counter(
    "predilect_cache_lookups", "Known users looked up.", ["result"], registry=_REGISTRY
)
CACHE_HITS, CACHE_MISSES = _CACHE.labels("hit"), _CACHE.labels("miss")
_ANSWERS = Counter(
    "predilect_answers", "Predictions and users' lists given.", ["basis"], registry=_REGISTRY
)
PERSONAL_ANSWERS, FALLBACK_ANSWERS = _ANSWERS.labels("personal"), _ANSWERS.labels("fallback")
LISTS = Counter(
    "predilect_lists", "Lists with a placement.", ["placement", "group"], registry=_REGISTRY
)
CLICKS = Counter(
    "predilect_clicks", "Clicks on those lists.", ["placement", "group"], registry=_REGISTRY
)


def read_model_metrics(store: Store) -> list[Metric]:
    status = read_status(store)
    gauges = [
        ("changes_waiting", "Changes not yet trained on.", status.changes - status.changes_seen),
        ("training_seconds", "How long the last run took.", status.last_duration / 1000),
    ]
    newest_first = list_versions(store)
    is_held = any(kept.held_back for kept in newest_first[:1])
    gauges.append(
        ("model_held_back", "1 while the gate holds the newest version back.", int(is_held))
    )
    for kept in newest_first:
        if kept.version == status.active_version:
            age = (status.now - kept.created_at) / 1000
            gauges.append(("model_age_seconds", "Age of the active version.", age))
            gauges.append(("model_version", "The active version.", kept.version))
    return [
        *(
            GaugeMetricFamily(f"predilect_{name}", meaning, value)
            for name, meaning, value in gauges
        ),
        CounterMetricFamily("predilect_training_runs", "Runs that ended.", status.runs),
        CounterMetricFamily("predilect_training_failures", "Runs that failed.", status.failures),
    ]


def render(model_metrics: list[Metric]) -> bytes:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    counted: Any = _REGISTRY
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        counted = multiprocess.MultiProcessCollector(None)  # type: ignore[no-untyped-call]
    everything: Any = SimpleNamespace(collect=lambda: [*counted.collect(), *model_metrics])
    return generate_latest(everything)
