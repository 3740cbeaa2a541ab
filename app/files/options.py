"""What a user may say about a file. Light to import, so that the commands can name its types."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

FileKind = Literal["ratings", "events", "items"]
EventType = Literal["view", "click", "purchase", "dismiss"]
DateOrder = Literal["dmy", "mdy"]
ExportFormat = Literal["csv", "jsonl"]

STANDARD_STREAM = Path("-")

HELP = {
    "columns": "Which column is which: by name or number (user=customer,item=2), "
    "or in order (item,title,-,tags).",
    "header": "Whether the first row names the columns, where that is unclear.",
    "encoding": "The text encoding, such as cp1251, where the one chosen is wrong.",
    "event_type": "The type of every event that has none in the file.",
    "date_order": "Whether the day or the month comes first in dates like 01/02/2024.",
    "keep_ids": "Accept ids that look mangled by a spreadsheet, like 12.0 or 9.78E+12.",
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
