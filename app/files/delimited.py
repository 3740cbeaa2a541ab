"""What DuckDB's sniffer cannot do for delimited text: `::` and spaces, padding, and the header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from app.data.errors import Fix, InvalidInput
from app.files.advice import Advice, advise, refusal
from app.files.cells import is_date, is_number
from app.files.columns import Table, choose_columns, known_names
from app.files.mappings import EventNames
from app.files.names import EMPTY, usual_event_type
from app.files.options import ReadOptions
from app.files.roles import ROLES, given_columns, required_roles
from app.files.source import SAMPLED_ROWS

SEPARATORS = ("::", "\t", ";", "|", ",", " ")


class Layout(NamedTuple):
    separator: str
    table: Table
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
    return [(reader.line_num, row) for row in islice(rows, SAMPLED_ROWS)]


def _usual_width(rows: list[list[str]]) -> tuple[int, float]:
    widths = Counter(len(row) for row in rows if any(row)) or Counter([0])
    width = max(widths, key=lambda width: (widths[width], width))
    return width, widths[width] / widths.total()


def _looks_like_data(row: list[str]) -> bool:
    return any(re.search(r"\d", cell) or usual_event_type(cell) for cell in row)


def _find_header(rows: list[list[str]], options: ReadOptions) -> tuple[int, int | None]:
    """The number of known names in the likeliest header, and its place."""
    best: tuple[int, int | None] = (0, None)
    width, _ = _usual_width(rows)
    begun = False
    for place, row in enumerate(rows if options.header is not False else []):
        known = known_names(row, options)
        # A row of data may hold a title like "Name", so a header needs two of these signs.
        signs = known > 1, not begun, len(row) == width and not any(map(is_number, row))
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
        shown = ", ".join(rows[doubtful])[:200]
        raise refusal(
            f"Line {lines[doubtful]} ({shown}) could be a header or a row.",
            Advice("Add --header or --no-header.", [Fix("header", ["true", "false"])]),
        )
    width, _ = _usual_width(rows[header:])
    if header is not None:
        names, line = rows[header], lines[header]
        if not any(cell for row in rows[header:] for cell in row[len(names) :]):
            names += [""] * (width - len(names))  # each row ends in a separator
        columns = _table(names, rows[header + 1 :])
        return Layout(separator, columns, choose_columns(columns, options), line, line)
    names = [""] * max(len(row) for row in rows if len(row) <= max(width, len(_order(options))))
    columns = _table(names, rows)
    if not given_columns(options):
        options = replace(options, columns=_default_columns(columns, options))
    return Layout(separator, columns, choose_columns(columns, options), None, int(bool(stated)))


def _table(names: list[str], rows: list[list[str]]) -> Table:
    rows = [row for row in rows if len(row) <= len(names)]
    columns = ([row[place] for row in rows if row[place:]] for place in range(len(names)))
    return Table(names, [[cell for cell in cells if cell not in ("", *EMPTY)] for cells in columns])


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


def _default_columns(table: Table, options: ReadOptions) -> str:
    """A rating checks its own place. A count as a time, or any text as tags, does not."""
    order, (first, second, third) = _order(options), [*table.samples, [], []][:3]
    by_order = ",".join(order[: len(table.names)])
    if options.kind != "items" and third and first and all(map(usual_event_type, first)):
        columns = _columns_by_cells(table, replace(options, kind="events", event_type=None))
        fix = Fix("columns", [columns], {} if options.kind == "events" else {"kind": "events"})
        cause = "The file has no header, and its first column looks like types of event."
        raise refusal(cause, advise("Say which to read, as in {}.", fix))
    kind = _kind_by_cells(second, third, options)
    if kind not in (None, options.kind) and not options.event_type:
        advice = [advise("Import it with {}.", Fix("kind", [kind]))]
        if options.kind == "items" and not all(map(is_number, [*second, *third])):
            fix = Fix("columns", [by_order])
            advice.append(advise("If it does list items, say so with {}.", fix))
        raise refusal(f"The file has no header, and its cells look like {kind}.", *advice)
    has_counts = any(is_number(cell) and len(cell) < 8 for cell in third)
    has_more = any(table.samples[len(order) :]) or (
        options.kind == "events" and any(map(is_date, second))
    )
    if options.kind != "ratings" and (has_more or (options.event_type and has_counts)):
        cause = f"The file has no header, and its columns are not just {', '.join(order)}."
        fix = Fix("columns", [_columns_by_cells(table, options)])
        raise refusal(cause, advise("Say which to read, as in {}.", fix))
    return by_order


def _columns_by_cells(table: Table, options: ReadOptions) -> str:
    """Types and times show by their cells. The ids are taken to be the first of the others."""
    if options.kind == "items":
        return "item,title"
    places, roles = range(len(table.names)), dict[int, str]()
    for role in _order(options)[2:]:
        if suiting := [n for n in places if n not in roles and table.suits(n, role, options)]:
            roles[max(suiting, key=lambda n: (table.holds_only_dates(n), n))] = role
    missing = [role for role in required_roles(options) if role not in roles.values()]
    roles.update(zip([n for n in places if n not in roles], missing, strict=False))
    return ",".join(roles.get(place, "-") for place in range(max(roles) + 1))


def _kind_by_cells(second: Sequence[str], third: Sequence[str], options: ReadOptions) -> str | None:
    """Titles are no numbers, and tags are neither ratings nor events. None where it is unclear."""
    if third and all(map(EventNames(options).knows, third)):
        return "events"
    has_titles = 2 * sum(" " in cell for cell in second) > len(second)
    if options.kind == "items" and third and all(map(is_number, third)) and not has_titles:
        return "ratings"
    has_times = third and all(map(is_date, third))
    if (
        options.kind == "items"
        and not has_titles
        and (has_times or (second and all(map(is_number, second))))
    ):
        return "events"
    if options.kind == "ratings" and has_titles and not any(map(is_number, third)):
        return "items"
    return None
