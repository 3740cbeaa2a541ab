"""Routes that import and export files. Both go through a temporary file."""

import asyncio
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import Field, FiniteFloat
from starlette.types import Message, Send

from app.api.list_parameters import ListParameters
from app.api.routing import CurrentService, Parameters, Route, deadline
from app.data.errors import TimedOut, TooLarge, WrongContentType
from app.data.feedback import EventType
from app.files.options import HELP, DateOrder, ExportFormat, FileKind, ReadOptions, Summary
from app.service.list_export import ListExport

MAX_UPLOAD_BYTES = 2**30
_START_BYTES = 2**18  # of an upload, which are checked for line breaks
_MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/x-ndjson"}
_FILE = {"schema": {"type": "string", "format": "binary"}}
_FILE_REPLY: dict[int | str, Any] = {200: {"content": dict.fromkeys(_MEDIA_TYPES.values(), _FILE)}}
_HOW_TO_SEND = "Send the file itself as the body, as in: curl --data-binary @ratings.csv URL"

router = APIRouter(route_class=Route, tags=["Files"])


class ImportQuery(Parameters):
    dry_run: bool = Field(False, description=HELP["dry_run"])
    skip_invalid: bool = Field(False, description=HELP["skip_invalid"])
    columns: str | None = Field(None, description=HELP["columns"])
    header: bool | None = Field(None, description=HELP["header"])
    encoding: str | None = Field(None, description=HELP["encoding"])
    event_type: EventType | None = Field(None, description=HELP["event_type"])
    event_names: str | None = Field(None, description=HELP["event_names"])
    statuses: str | None = Field(None, description=HELP["statuses"])
    unrated: FiniteFloat | None = Field(None, description=HELP["unrated"])
    zones: str | None = Field(None, description=HELP["zones"])
    date_order: DateOrder | None = Field(None, description=HELP["date_order"])
    properties: str | None = Field(None, description=HELP["properties"])
    keep_ids: bool = Field(False, description=HELP["keep_ids"])


class ExportQuery(Parameters):
    format: ExportFormat = Field("csv", description="CSV or JSON Lines.")


class ListExportQuery(ListParameters, ExportQuery):
    pass


class _Download(StreamingResponse):
    """Gives up on a client that stops reading, and frees the file that it was reading from."""

    body_iterator: AsyncGenerator[bytes]

    async def stream_response(self, send: Send) -> None:
        async def send_in_time(message: Message) -> None:
            async with deadline():
                await send(message)

        with suppress(TimedOut):  # the server breaks the connection of an unfinished reply
            async with aclosing(self.body_iterator):
                await super().stream_response(send_in_time)


def _add_routes(kind: FileKind) -> None:
    body = {"required": True, "content": {"text/csv": _FILE, "application/octet-stream": _FILE}}

    @router.post(f"/import/{kind}", name=f"import_{kind}", openapi_extra={"requestBody": body})
    async def import_(
        request: Request, query: Annotated[ImportQuery, Query()], service: CurrentService
    ) -> Summary:
        """Checks a whole file, then stores it: delimited text, JSON or Parquet, gzipped or not.

        The body may hold 1 GiB, and unpack to 4 GiB. Messages name options as the command does:
        `--skip-invalid` is `?skip_invalid=true` here.
        """
        options = ReadOptions(kind, **query.model_dump())
        with TemporaryDirectory(prefix="predilect-") as folder:
            upload = Path(folder, "upload")
            await _receive(request, upload)
            return await service.records.import_upload(upload, options)

    @router.get(
        f"/export/{kind}",
        name=f"export_{kind}",
        response_class=StreamingResponse,
        responses=_FILE_REPLY,
    )
    async def export(
        query: Annotated[ExportQuery, Query()], service: CurrentService
    ) -> StreamingResponse:
        """Streams one consistent view, as a file that imports back unchanged."""
        return await _download(service.records.export(kind, query.format), kind, query.format)


@router.get("/export/recommendations", response_class=StreamingResponse, responses=_FILE_REPLY)
async def export_recommendations(
    query: Annotated[ListExportQuery, Query()], service: CurrentService
) -> StreamingResponse:
    """Streams every user's list: a CSV row for each entry, or a JSON line for each user."""
    lists = ListExport(query.list_query, service.settings.threads)
    pieces = service.records.export(lists, query.format)
    return await _download(pieces, "recommendations", query.format)


async def _download(pieces: AsyncGenerator[bytes], name: str, format: ExportFormat) -> _Download:
    await anext(pieces)  # a failure up to here still gets its own status
    headers = {"Content-Disposition": f'attachment; filename="{name}.{format}"'}
    return _Download(pieces, headers=headers, media_type=_MEDIA_TYPES[format])


async def _receive(request: Request, path: Path) -> None:
    content_type = request.headers.get("content-type", "").lower()
    if content_type.startswith("multipart/"):
        raise WrongContentType(_HOW_TO_SEND)
    too_large = TooLarge("An upload holds at most 1 GiB. Gzip it, or use `predilect import`.")
    if int(request.headers.get("content-length", 0)) > MAX_UPLOAD_BYTES:
        raise too_large
    with path.open("w+b") as file:
        pieces = request.stream()
        while True:
            async with deadline():  # for each piece, since a large file may take hours
                piece = await anext(pieces, None)
            if piece is None:
                break
            if file.tell() + len(piece) > MAX_UPLOAD_BYTES:
                raise too_large
            await asyncio.to_thread(file.write, piece)
        file.seek(0)
        start = file.read(_START_BYTES)
    if "x-www-form" in content_type and re.fullmatch(rb'[\w",][^\r\n\0]*', start):
        raise WrongContentType(f"The body has no line breaks; `curl -d` drops them. {_HOW_TO_SEND}")


for _kind in get_args(FileKind):
    _add_routes(_kind)
