"""From a stream of bytes to a file on disk, and from that to text."""

import codecs
import gzip
import math
import zlib
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path

from charset_normalizer import from_bytes

from app.data.errors import InvalidInput, TooLarge

BLOCK = 1 << 20
_SAMPLE = 1 << 16
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def spool(stream: BufferedReader, path: Path, most_bytes: float) -> None:
    """Copies the stream, and unpacks it if it is gzipped."""
    unpacked = gzip.GzipFile(fileobj=stream) if stream.peek(2)[:2] == b"\x1f\x8b" else stream
    try:
        with path.open("wb") as copy:
            while block := unpacked.read(BLOCK):
                if copy.tell() == 0 and block.startswith(_WORKBOOKS):
                    raise InvalidInput(
                        "The file is a workbook or a zip archive. Save it as CSV, or unzip it."
                    )
                if copy.tell() + len(block) > most_bytes:
                    raise TooLarge(
                        f"The file unpacks to more than {most_bytes:,} bytes. "
                        "Split it, or use `predilect import`."
                    )
                copy.write(block)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InvalidInput("The gzip file is damaged or cut short. Copy it again.") from None


def choose_encoding(path: Path) -> str:
    sample = bytearray()
    with path.open("rb") as file:
        head = file.read(1024)
        if head.count(0) > len(head) / 10:
            sample += head
            candidates = ["utf_16", "utf_16_le", "utf_16_be"]
        else:
            # Only lines beyond ASCII tell these apart, and the first may come late.
            candidates = ["utf_8", "cp1252", "gb18030"]
            file.seek(0)
            while len(sample) < _SAMPLE and (block := file.read(BLOCK) + file.readline(BLOCK)):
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
    except LookupError:
        raise InvalidInput(f"--encoding {encoding!r} is not a known text encoding.") from None
    except UnicodeError:
        with path.open(encoding=encoding, errors="replace") as file:
            number = next((n for n, text in enumerate(file, 1) if "\ufffd" in text), 1)
        raise InvalidInput(
            f"Line {number} is not {encoding} text. "
            "Name the encoding with --encoding, or save the whole file as UTF-8."
        ) from None
