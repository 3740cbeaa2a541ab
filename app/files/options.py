"""What a user may say about a file, and the summary of how it was then understood."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from app.data.feedback import EventType

FileKind = Literal["ratings", "events", "items"]
DateOrder = Literal["dmy", "mdy"]
ExportFormat = Literal["csv", "jsonl"]

STANDARD_STREAM = Path("-")
MAX_INVALID_ROWS_LISTED = 1000
PREVIEW_ROWS = 5

HELP = {
    "columns": "Which column is which: by name or number (user=customer,item=2), "
    "or in order (item,title,-,tags).",
    "properties": "Columns of an items file to take as properties, as in price,brand. "
    "size:text sets a type, and price=Cost a column.",
    "header": "Whether the first row names the columns, where that is unclear.",
    "encoding": "The text encoding, such as cp1251, where the one chosen is wrong.",
    "event_type": "The type of every event that has none in the file.",
    "event_names": "The types of other names for events. - drops one: heard=view,scroll=-.",
    "statuses": "Whether items with other statuses are available, as in new=true,old=false.",
    "unrated": 'A value that means "not rated", such as 0 or -1. Its rows are dropped.',
    "zones": "The offsets of time zones that are unclear, as in BST=+01:00.",
    "date_order": "Whether the day or the month comes first in dates like 01/02/2024.",
    "keep_ids": "Take ids like 12.0 or 9.78E+12 as they stand.",
    "skip_invalid": "Take the good rows and list the others.",
    "dry_run": "Show how the file is understood, and store nothing.",
}


@dataclass(frozen=True)
class ReadOptions:
    kind: FileKind = "ratings"
    columns: str | None = None
    header: bool | None = None
    encoding: str | None = None
    event_type: EventType | None = None
    date_order: DateOrder | None = None
    keep_ids: bool = False
    skip_invalid: bool = False
    properties: str | None = None
    event_names: str | None = None
    statuses: str | None = None
    unrated: float | None = None
    zones: str | None = None
    dry_run: bool = False


@dataclass
class InvalidRow:
    location: str
    message: str


@dataclass
class Summary:
    """Each row `received` is `dropped`, `invalid`, `repeated`, `outdated` or `stored`."""

    kind: FileKind
    format: str
    encoding: str | None
    header_line: int | None
    columns: dict[str, str]
    ignored_columns: list[str]
    properties: dict[str, str] = field(default_factory=dict)  # the type of each
    event_names: dict[str, str] = field(default_factory=dict)  # the type of each, or -
    dry_run: bool = False
    received: int = 0
    dropped: int = 0
    invalid: int = 0
    repeated: int = 0
    outdated: int = 0
    stored: int = 0
    users: int = 0
    items: int = 0
    undated: int = 0
    unread_dates: int = 0  # in a column that was only guessed to be `published_at`
    withheld: int = 0  # items that are unavailable, not yet published, or expired
    rating_range: tuple[float, float] | None = None
    time_range: tuple[str, str] | None = None
    preview: list[dict[str, Any]] = field(default_factory=list)
    problems: list[InvalidRow] = field(default_factory=list)

    @property
    def valid(self) -> int:
        return self.received - self.dropped - self.invalid
