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

from app.data.errors import Fix, InvalidInput, TooLarge
from app.files.advice import Advice, advise, refusal
from app.files.options import STANDARD_STREAM

BLOCK = 1 << 20
_ENCODING_BYTES = 1 << 26  # the start of the file, which decides its encoding
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030")
_CYRILLIC = "cp1251"
_USUAL_ENCODINGS = {
    "utf-8": "any language",
    "cp1252": "Western Europe",
    "cp1251": "Cyrillic",
    "cp1250": "Central Europe",
    "gb18030": "Chinese",
    "cp932": "Japanese",
    "cp949": "Korean",
}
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
        except gzip.BadGzipFile, EOFError, zlib.error:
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


def _telling_lines(path: Path) -> bytes:
    """Lines of plain ASCII are left out, since they would drown out the few that differ."""
    with path.open("rb") as file:
        return re.sub(rb"(?m)^[\t-~]*\n", b"", file.read(_ENCODING_BYTES))


def choose_encoding(path: Path) -> str:
    lines = _telling_lines(path)
    # A lone accent fits any alphabet, but a Cyrillic word is a run of such bytes.
    encodings = [*_ENCODINGS, _CYRILLIC] if re.search(rb"[\xc0-\xff]{3}", lines) else _ENCODINGS
    found = chardet.detect(lines, include_encodings=encodings)["encoding"]
    encoding = codecs.lookup(found or "utf-8").name
    if encoding == _CYRILLIC:  # too often confused with cp1252 to go by
        raise refusal("The file may not be in UTF-8 or Windows-1252.", _encoding_advice(path))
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
        raise refusal(f"Line {number} is not {encoding} text.", _encoding_advice(path)) from None
    except LookupError, ValueError:
        cause = f"{encoding!r} is not a known encoding of this file."
        raise refusal(cause, _encoding_advice(path)) from None


def _encoding_advice(path: Path) -> Advice:
    """Offers only the encodings that could be right, since a wrong one garbles text unnoticed."""
    lines, choices = _telling_lines(path), {}
    for encoding, script in _USUAL_ENCODINGS.items():
        with suppress(UnicodeError):
            codecs.getincrementaldecoder(encoding)().decode(lines)
            choices[encoding] = f"{encoding} for {script}"
    if not choices:
        return Advice("Save the whole file as UTF-8.")
    text = f"Save it as UTF-8, or name its encoding, as in {{}}: {', '.join(choices.values())}."
    return advise(text, Fix("encoding", [*choices]))
