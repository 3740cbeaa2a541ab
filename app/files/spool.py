"""From a stream of bytes to a file on disk, and from that to text."""

import codecs
import gzip
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import chardet

from app.data.errors import InvalidInput, TooLarge
from app.files.options import STANDARD_STREAM

BLOCK = 1 << 20
_ENCODING_BYTES = 1 << 26  # the start of the file, which decides its encoding
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030")
_CYRILLIC = "cp1251"
_GZIP = b"\x1f\x8b"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def spool(given: Path, folder: Path, max_bytes: float) -> Path:
    """The bytes in `folder`, unpacked. A pipe is copied there, and a file is linked."""
    path = folder / "bytes"
    if given != STANDARD_STREAM and given.is_file():
        path.symlink_to(given.resolve())
    else:
        with sys.stdin.buffer if given == STANDARD_STREAM else given.open("rb") as stream:
            _copy(stream.read, path, max_bytes)
    if starts_with(path, _GZIP):
        try:
            with gzip.open(path) as stream:
                path = folder / "unpacked"
                _copy(stream.read, path, max_bytes)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise InvalidInput("The gzip file is damaged or cut short. Copy it again.") from None
    if starts_with(path, *_WORKBOOKS):
        raise InvalidInput("The file is a workbook or a zip archive. Save it as CSV, or unzip it.")
    return path


def starts_with(path: Path, *signatures: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(4).startswith(signatures)


def _copy(read: Callable[[int], bytes], path: Path, max_bytes: float) -> None:
    with path.open("xb") as copy:
        while block := read(BLOCK):
            if copy.tell() + len(block) > max_bytes:
                raise TooLarge(
                    f"The file unpacks to more than {max_bytes:,} bytes. "
                    "Split it, or use `predilect import`."
                )
            copy.write(block)


def choose_encoding(path: Path) -> str:
    """Lines of plain ASCII are left out, since they would drown out the few that differ."""
    with path.open("rb") as file:
        telling_lines = re.sub(rb"(?m)^[\t-~]*\n", b"", file.read(_ENCODING_BYTES))
    found = chardet.detect(telling_lines, include_encodings=[*_ENCODINGS, _CYRILLIC])["encoding"]
    encoding = codecs.lookup(found or "utf-8").name
    if encoding == _CYRILLIC:  # too often confused with cp1252 to go by
        raise InvalidInput("The file may not be in UTF-8 or Windows-1252. Name it with --encoding.")
    return encoding


def text_blocks(path: Path, encoding: str) -> Iterator[str]:
    """The text in blocks that end where a line ends, outside any quotes."""
    try:
        with path.open(encoding=encoding, newline="") as file:
            block = file.read(BLOCK).removeprefix("\ufeff")
            while block:
                lines = [block + file.readline(BLOCK)]
                quotes = lines[0].count('"')
                while quotes % 2 and len(lines) < 10_000 and (line := file.readline(BLOCK)):
                    lines.append(line)
                    quotes += line.count('"')
                yield "".join(lines)
                block = file.read(BLOCK)
    except UnicodeDecodeError:
        number = 1  # a missing byte order mark fails even this reading
        with suppress(UnicodeError), path.open(encoding=encoding, errors="replace") as file:
            number = next((n for n, text in enumerate(file, 1) if "\ufffd" in text), 1)
        raise InvalidInput(
            f"Line {number} is not {encoding} text. "
            "Name the encoding with --encoding, or save the whole file as UTF-8."
        ) from None
    except (LookupError, ValueError):
        raise InvalidInput(
            f"--encoding {encoding!r} is not a known encoding of this file."
        ) from None
