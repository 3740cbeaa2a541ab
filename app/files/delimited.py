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

SEPARATORS = ("::", "\t", ";", "|", ",", " ")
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
    sound = rf'(?:"[^"]*+"|(?!{pad})[^"\r\n{padding[1:]}{between}]*+(?<!{pad}))(?:{tight}|\n)'
    any_cell = rf'{pad}*+(?:"((?:[^"]|"")*+)"|"((?:\\.|[^"\\\r\n])*+)"|({unquoted}))'
    ending = rf"(?:{pad}*+(?:\r\n?|\n)|({loose}))"
    # Sound cells pass in whole runs, with no call to Python.
    cells = re.compile(rf"((?:{sound})*+)(?:{any_cell}{ending})?")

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


def _looks_like_data(row: list[str]) -> bool:
    return any(re.search(r"\d", cell) or cell.lower() in EVENT_KINDS for cell in row)


def _find_header(rows: list[list[str]], options: ReadOptions) -> tuple[int, int | None]:
    """The number of known names in the likeliest header, and its place."""
    best: tuple[int, int | None] = (0, None)
    width, _ = _usual_width(rows)
    begun = False
    for place, row in enumerate(rows if options.header is not False else []):
        known = known_names(row, options)
        # A row of data may hold a title like "Name", so a header needs two of these signs.
        signs = known > 1, not begun, len(row) == width and not any(map(_is_number, row))
        if known > best[0] and sum(signs) >= 2:
            best = known, place
        begun |= len(row) == width and _looks_like_data(row)
    return best


def find_layout(head: str, options: ReadOptions) -> Layout:
    stated = re.match(r'"?sep=([^"\r\n\0])"?[\r\n]', head)
    tables = {s: _head_rows(head, s) for s in ([stated[1]] if stated else SEPARATORS)}
    least = max(len(required_roles(options)), 2)

    def fit(separator: str) -> tuple[int, float, int]:
        rows = [row for _, row in tables[separator]]
        width, share = _usual_width(rows)
        known = _find_header(rows, options)[0]
        if separator == " ":  # spaces also stand within names and titles
            share, known = share / 2, known if share > 0.5 else 0
        return (
            known,
            share * (1 if width >= least else 0.1 * (width > 1)),
            -head.find(separator) if width > 1 else 0,
        )

    separator = max(tables, key=fit)
    table = tables[separator][bool(stated) :]
    lines, rows = [n for n, row in table if any(row)], [row for _, row in table if any(row)]
    if not rows:
        raise InvalidInput("The file has no rows.")
    header = _find_header(rows, options)[1]
    if header is None and options.header:
        header = 0
    if options.header is None and (doubtful := _doubtful_row(rows, header)) is not None:
        raise InvalidInput(
            f"Line {lines[doubtful]} ({', '.join(rows[doubtful])[:200]}) could be a header or a "
            "row. Add --header or --no-header, and --columns if it has unusual names."
        )
    width, _ = _usual_width(rows[header:])
    if header is not None:
        names, line = rows[header], lines[header]
        if not any(cell for row in rows[header:] for cell in row[len(names) :]):
            names += [""] * (width - len(names))  # each row ends in a separator
        return Layout(separator, names, choose_columns(names, options), line, line)
    names = [""] * max(len(row) for row in rows if len(row) <= max(width, len(_order(options))))
    if not given_columns(options):
        options = replace(options, columns=_default_columns(rows, len(names), options))
    return Layout(separator, names, choose_columns(names, options), None, int(bool(stated)))


def _doubtful_row(rows: list[list[str]], header: int | None) -> int | None:
    """A header with data above it, or else a first row of words, or of pandas' 0, 1, 2."""
    filled = [[cell for cell in row if cell] for row in rows]
    if header is not None:
        least = min(len(filled[header]), 3)
        hides_data = any(len(row) >= least and _looks_like_data(row) for row in filled[:header])
        return header if hides_data else None
    counting = len(filled[0]) > 1 and filled[0] == [str(n) for n in range(len(filled[0]))]
    return 0 if counting or not _looks_like_data(filled[0]) else None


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
