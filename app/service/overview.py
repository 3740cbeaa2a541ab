"""The state of the model and its versions, as people want to read it."""

from pydantic import BaseModel, Field

from app.data.feedback import RatingRange
from app.data.fields import format_time
from app.service.trainer import seconds_until_due
from app.store import lease, versions
from app.store.database import Store
from app.training.details import DataCounts, Details


class VersionInfo(Details):
    version: int
    trained_at: str
    age_seconds: float
    active: bool
    held_back: str | None = Field(description="Why it was kept, but not served.")


class Run(BaseModel):
    stage: str
    done: float = Field(description="The share of this stage that is done, from 0 to 1.")


class Overview(BaseModel):
    version: int | None = Field(description="The active version; null before the first.")
    newest_version: int | None = Field(description="A pin or the gate may keep it from serving.")
    pinned: bool
    held_back: str | None = Field(description="Why the newest version is not the active one.")
    changes_waiting: int
    training: Run | None = Field(description="The run under way, or waiting to start.")
    next_training_seconds: float | None = Field(
        description="Until an automatic run is due. Null if none is planned."
    )
    last_error: str | None = Field(description="Why the last run failed.")
    warning: str | None = Field(description="What limits the active version.")
    data: DataCounts = Field(description="What is stored now.")
    rating_scale: tuple[float, float]
    active: VersionInfo | None


def read_versions(store: Store, status: lease.Status | None = None) -> list[VersionInfo]:
    status = status or lease.read_status(store)
    return [
        VersionInfo(
            **dict(Details.read(kept.details)),
            version=kept.version,
            trained_at=format_time(kept.created_at),
            age_seconds=max(status.now - kept.created_at, 0) / 1000,
            active=kept.version == status.active_version,
            held_back=kept.unreadable or kept.held_back,
        )
        for kept in versions.list_versions(store)
    ]


def read_overview(store: Store, rating_scale: RatingRange, auto_train: bool) -> Overview:
    status = lease.read_status(store)
    kept = read_versions(store, status)
    active = next((info for info in kept if info.active), None)
    run = None
    if status.is_training:
        run = Run(stage=status.stage or "starting", done=status.done or 0)
    elif status.is_requested:
        run = Run(stage="waiting", done=0)
    wait = seconds_until_due(status) if auto_train or status.has_worker else None
    return Overview(
        version=status.active_version,
        newest_version=kept[0].version if kept else None,
        pinned=status.pinned,
        held_back=kept[0].held_back if kept and not kept[0].active else None,
        changes_waiting=status.changes - status.changes_seen,
        training=run,
        next_training_seconds=None if run else wait,
        last_error=status.last_error,
        warning=(memory_warning(active) if active else None) or _pin_warning(kept),
        data=DataCounts(
            ratings=status.rating_count,
            events=status.event_count,
            users=status.user_count,
            items=status.item_count,
        ),
        rating_scale=rating_scale,
        active=active,
    )


def _pin_warning(kept: list[VersionInfo]) -> str | None:
    for info in kept:
        if versions.PIN_RELEASED in (info.held_back or ""):
            return f"Version {info.version} cannot be served. {info.held_back}"
    return None


def memory_warning(details: Details) -> str | None:
    if not details.rows_left_out:
        return None
    trained_on = details.data.ratings + details.data.events
    return (
        f"Only the newest {trained_on:,} of {trained_on + details.rows_left_out:,} rows fit in "
        "the trainer's memory. Users' own histories still count in full. Give it more memory, "
        "or run `predilect worker` on a larger machine."
    )
