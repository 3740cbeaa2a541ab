"""`import` and `export`, and the options of every command that reads a file."""

from typing import Annotated

from typer import Option

from app.files.options import HELP, DateOrder, EventType, FileKind

_PANEL = "Reading the file"

KindOption = Annotated[FileKind, Option("--kind", help="What the file holds.")]
ColumnsOption = Annotated[
    str | None, Option("--columns", help=HELP["columns"], rich_help_panel=_PANEL)
]
HeaderOption = Annotated[
    bool | None, Option("--header/--no-header", help=HELP["header"], rich_help_panel=_PANEL)
]
EncodingOption = Annotated[
    str | None, Option("--encoding", help=HELP["encoding"], rich_help_panel=_PANEL)
]
EventTypeOption = Annotated[
    EventType | None, Option("--event-type", help=HELP["event_type"], rich_help_panel=_PANEL)
]
DateOrderOption = Annotated[
    DateOrder | None, Option("--date-order", help=HELP["date_order"], rich_help_panel=_PANEL)
]
KeepIdsOption = Annotated[bool, Option("--keep-ids", help=HELP["keep_ids"], rich_help_panel=_PANEL)]
SkipInvalidOption = Annotated[
    bool, Option("--skip-invalid", help=HELP["skip_invalid"], rich_help_panel=_PANEL)
]
