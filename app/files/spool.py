"""From a stream of bytes to a file on disk, and from that to text."""

import codecs
import gzip
import math
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from charset_normalizer import from_bytes

from app.data.errors import InvalidInput, TooLarge
from app.files.options import STANDARD_STREAM

BLOCK = 1 << 20
_SAMPLE = 1 << 16
_GZIP = b"\x1f\x8b"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def spool(given: Path, folder: Path, most_bytes: float) -> Path:
    """The bytes in `folder`, unpacked. A pipe is copied there, and a file is linked."""
    path = folder / "bytes"
    if given != STANDARD_STREAM and given.is_file():
        path.symlink_to(given.resolve())
    else:
        with sys.stdin.buffer if given == STANDARD_STREAM else given.open("rb") as stream:
            _copy(stream.read, path, most_bytes)
    if starts_with(path, _GZIP):
        try:
            with gzip.open(path) as stream:
                path = folder / "unpacked"
                _copy(stream.read, path, most_bytes)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise InvalidInput("The gzip file is damaged or cut short. Copy it again.") from None
    if starts_with(path, *_WORKBOOKS):
        raise InvalidInput("The file is a workbook or a zip archive. Save it as CSV, or unzip it.")
    return path


def starts_with(path: Path, *signatures: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(4).startswith(signatures)


def _copy(read: Callable[[int], bytes], path: Path, most_bytes: float) -> None:
    with path.open("xb") as copy:
        while block := read(BLOCK):
            if copy.tell() + len(block) > most_bytes:
                raise TooLarge(
                    f"The file unpacks to more than {most_bytes:,} bytes. "
                    "Split it, or use `predilect import`."
                )
            copy.write(block)


def _whole_words(file: BinaryIO) -> bytes:
    """A block that ends before a space or punctuation, and so splits no character."""
    block, ahead = file.read(BLOCK), file.read(_SAMPLE)
    rest = re.split(rb"[\0-/]", ahead, maxsplit=1)[0]
    file.seek(len(rest) - len(ahead), os.SEEK_CUR)
    return block + rest


def choose_encoding(path: Path) -> str:
    sample = bytearray()
    with path.open("rb") as file:
        head = file.read(1024)
        if head.count(0) > len(head) / 10:
            sample += head[: (head.rfind(0) | 1) + 1]  # ends on a whole character
            candidates = ["utf_16", "utf_16_le", "utf_16_be"]
        else:
            # Only lines beyond ASCII tell these apart, and the first may come late.
            candidates = ["utf_8", "cp1252", "gb18030"]
            file.seek(0)
            while len(sample) < _SAMPLE and (block := _whole_words(file)):
                if not block.isascii():
                    sample += b"".join(x for x in block.splitlines(True) if not x.isascii())
    matches = from_bytes(sample, cp_isolation=candidates, threshold=math.inf)
    # Text that is valid UTF-8 is never so by chance, however odd it looks.
    ranked = [(m.encoding != "utf_8", m.chaos, m.encoding) for m in matches]
    if not ranked or min(ranked)[:2] > (True, 1):
        raise InvalidInput(
            "The file is not text in UTF-8, UTF-16, Windows-1252 or GBK. "
            "Name its encoding with --encoding."
        )
    return codecs.lookup(min(ranked)[2]).name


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
