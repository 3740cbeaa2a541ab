"""What DuckDB's sniffer cannot do for delimited text: `::` and spaces, padding, and the header."""

import csv
import io
import re
from collections import Counter
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from app.data.errors import InvalidInput
from app.data.feedback import EVENT_KINDS
from app.files.columns import ROLES, choose_columns, given_columns, known_names, required_roles
from app.files.options import ReadOptions

SEPARATORS = {
    "::": "::",
    "\t": "tabs",
    ";": "semicolons",
    "|": "pipes",
    ",": "commas",
    " ": "spaces",
}
_HEAD_ROWS = 100
_is_number = re.compile(r"-?\d+([.,]\d+)?").fullmatch


class Layout(NamedTuple):
    separator: str
    names: list[str]
    chosen: dict[str, int]
    header_line: int | None
    lines_above: int


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def tidy(text: str, separator: str, width: int = 0) -> str:
    """Rewrites loose text as strict CSV, line for line, with quotes only in quoted cells.

    Padding goes, except within quotes. A quote that never closes makes its row wider than `width`.
    """
    padding = " \t" if separator == " " else " \t".replace(separator, "")
    text += "" if text.endswith("\n") else "\n"
    if not any(character in text for character in '"' + padding):
        return unix_lines(text)
    between, pad = re.escape(separator), f"[{padding}]"
    if separator == " ":
        tight, loose, unquoted = r" (?![ \t\r\n])", f"{pad}++", r"[^ \t\r\n]*+"
    else:
        tight, loose = between, f"{pad}*+{between}"
        unquoted = rf"(?:{pad}*+(?!{between})[^\r\n])*+"
    # A run of cells that need nothing, which keeps this fast, and then one cell of any form.
    cells = re.compile(
        rf'((?:(?:"[^"]*+"|(?!{pad})[^"\r\n{padding[1:]}{between}]*+(?<!{pad}))(?:{tight}|\n))*+)'
        rf'(?:{pad}*+(?:"((?:[^"]|"")*+)"|"((?:\\.|[^"\\\r\n])*+)"|({unquoted}))'
        rf"(?:{pad}*+(?:\r\n?|\n)|({loose})))?"
    )

    def rewrite(match: re.Match[str]) -> str:
        done, quoted, backslashed, cell, more = match.groups()
        if quoted is not None:
            cell = quoted.replace('""', '"')
        elif backslashed is not None:
            cell = re.sub(r'\\(["\\])', r"\1", backslashed)
        elif cell is None:
            return done
        elif cell.startswith('"') and cell.count('"') % 2:
            done += f"?{separator}" * width
        cell = cell.replace('"', '""')
        return f'{done}"{cell}"' + (separator if more else "\n")

    return cells.sub(rewrite, text)


def _head_rows(head: str, separator: str) -> list[tuple[int, list[str]]]:
    """The first rows with their line numbers. Like DuckDB, it passes over empty lines."""
    text = tidy(head, separator).replace(separator, "\x1f").replace("\0", " ")
    reader = csv.reader(io.StringIO(text, newline="\n"), delimiter="\x1f")
    rows = ([cell.replace("\x1f", separator) for cell in row] for row in reader if row)
    return [(reader.line_num, row) for row in islice(rows, _HEAD_ROWS)]


def _usual_width(rows: list[list[str]]) -> tuple[int, float]:
    widths = Counter(len(row) for row in rows if any(row)) or Counter([0])
    width = max(widths, key=lambda width: (widths[width], width))
    return width, widths[width] / widths.total()


def _find_header(rows: list[list[str]], options: ReadOptions) -> tuple[int, int | None]:
    """The number of known names in the likeliest header, and its place."""
    best: tuple[int, int | None] = (0, None)
    width, _ = _usual_width(rows)
    for place, row in enumerate(rows if options.header is not False else []):
        known = known_names(row, options)
        numbers = any(map(_is_number, row))
        if known > best[0] and (known > 1 or (len(row) == width and not numbers)):
            best = known, place
        elif numbers and sum(map(bool, row)) >= min(width, 3):
            break  # the data has begun, and a header below it must not hide it
    return best


def find_layout(head: str, options: ReadOptions) -> Layout:
    stated = re.match(r'"?sep=(.)"?[\r\n]', head)
    tables = {s: _head_rows(head, s) for s in ([stated[1]] if stated else SEPARATORS)}
    least = max(len(required_roles(options)), 2)

    def fit(separator: str) -> tuple[int, float, int]:
        rows = [row for _, row in tables[separator]]
        width, share = _usual_width(rows)
        known = _find_header(rows, options)[0]
        if separator == " ":  # spaces also stand within names and titles
            share, known = share / 2, known if share > 0.5 else 0
        return known, share * (width >= least), -head.find(separator) if width > 1 else 0

    separator = max(tables, key=fit)
    lines, rows = zip(*tables[separator], strict=True)
    first = next((n for n, row in enumerate(rows) if any(row) and n >= bool(stated)), None)
    if first is None:
        raise InvalidInput("The file has no rows.")
    header = _find_header(list(rows), options)[1]
    if header is None and options.header:
        header = first
    width, _ = _usual_width(list(rows[first if header is None else header :]))
    if header is not None:
        names = rows[header]
        if not any(cell for row in rows[header:] for cell in row[len(names) :]):
            names += [""] * (width - len(names))  # each row ends in a separator
        return Layout(
            separator, names, choose_columns(names, options), lines[header], lines[header]
        )
    if options.header is None:
        _refuse_unknown_header(lines[first], rows[first])
    width = max(len(row) for row in rows if len(row) <= max(width, len(_order(options))))
    if not given_columns(options):
        options = replace(options, columns=_default_columns(list(rows[first:]), width, options))
    return Layout(
        separator, [""] * width, choose_columns([""] * width, options), None, int(bool(stated))
    )


def _refuse_unknown_header(line: int, row: list[str]) -> None:
    cells = [cell for cell in row if cell]
    counting = len(cells) > 1 and cells == [str(number) for number in range(len(cells))]
    if counting or not any(re.search(r"\d", cell) or cell.lower() in EVENT_KINDS for cell in cells):
        raise InvalidInput(
            f"Line {line} ({', '.join(cells)[:200]}) could be a header or a row. Name its columns "
            "with --columns, or add --header or --no-header."
        )


def _order(options: ReadOptions) -> list[str]:
    roles = ROLES[options.kind][: 3 if options.kind == "items" else 4]
    return [role for role in roles if role != "type" or not options.event_type]


def _default_columns(rows: list[list[str]], width: int, options: ReadOptions) -> str:
    order = _order(options)
    # A rating checks its own place. A count in the place of a time, or any text as tags, does not.
    unplaced = [cell for row in rows for cell in row[len(order) :] if cell]
    counts = [row for row in rows if row[2:] and _is_number(row[2]) and len(row[2]) < 8]
    if options.kind != "ratings" and (unplaced or (options.event_type and counts)):
        raise InvalidInput(
            f"The file has no header, and its {width} columns are not just {', '.join(order)}. "
            f"Say which to read, as in --columns {','.join(order[:2])}."
        )
    return ",".join(order[:width])
