"""How a file was understood, and what became of its rows."""

from dataclasses import dataclass, field

from app.files.options import FileKind

MOST_LISTED = 1000
PREVIEW_ROWS = 5


@dataclass
class InvalidRow:
    location: str
    message: str


@dataclass
class Summary:
    """Each row `received` is `invalid`, `repeated` later, `outdated` by the store, or `stored`."""

    kind: FileKind
    format: str
    encoding: str | None
    header_line: int | None
    columns: dict[str, str]
    ignored_columns: list[str]
    dry_run: bool = False
    received: int = 0
    invalid: int = 0
    repeated: int = 0
    outdated: int = 0
    stored: int = 0
    users: int = 0
    items: int = 0
    undated: int = 0
    rating_range: tuple[float, float] | None = None
    time_range: tuple[str, str] | None = None
    preview: list[dict[str, str | float | bool | list[str] | None]] = field(default_factory=list)
    problems: list[InvalidRow] = field(default_factory=list)
