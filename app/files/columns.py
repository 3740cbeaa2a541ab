"""Which column plays which role: by the options, then by its name and its first cells."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from app.data.errors import Fix, InvalidInput
from app.data.feedback import EVENT_KINDS
from app.files.advice import Advice, advise, refusal
from app.files.cells import LISTED, can_read, is_date, is_number, is_time, read_hidden, read_list
from app.files.mappings import EventNames, Statuses
from app.files.names import COLUMN_NAMES, OTHER_DATES, TIME_ENDINGS, plain
from app.files.options import ReadOptions
from app.files.roles import (
    ITEM_DATES,
    ROLES,
    SHARED_ROLES,
    base_of,
    columns_fix,
    given_columns,
    is_sure_name,
    next_role,
    properties_fix,
    property_columns,
    required_roles,
)

_MAX_LISTED = 30  # columns in a message
_TAKES_THE_FIRST = ("description", *ITEM_DATES)  # optional, so a file with several must import
_TAKES_LISTS = ("tags", "description", "properties", "property")
_AVAILABILITY = ("available", "hidden")
_MAX_TITLES_PER_ITEM = 1.5  # a guess: with more, the titles are of something else
_ID_ENDINGS = r"(id|sku|asin|isbn\d*)$"
_is_year = re.compile(r"(1[5-9]|20)\d\d(-\d\d)?").fullmatch


@dataclass(frozen=True)
class Table:
    """Each column's name, and its first few cells that are not empty.

    Without a header, the names are empty. A field within an object is a column too, such as `a.b`.
    """

    names: Sequence[str]
    samples: Sequence[Sequence[str]]
    nested: Collection[int] = ()  # the places of the columns that hold objects or lists

    def label(self, place: int) -> str:
        return self.names[place] or f"column {place + 1}"

    @cached_property
    def fields(self) -> set[int]:
        """The places of the columns that lie within another."""
        prefixes = tuple(f"{self.names[place]}." for place in self.nested)
        return {place for place, name in enumerate(self.names) if name.startswith(prefixes)}

    def reference(self, place: int) -> str:
        """How an option picks the column."""
        name = self.names[place]
        is_clear = name.strip() == name and "," not in name and self.places(name) == [place]
        return name if name and is_clear else str(place + 1)

    def places(self, column: str) -> list[int]:
        """Of the columns that a user may mean by this name or number."""
        if column.isdecimal():
            return [n for n in range(len(self.names)) if str(n + 1) == column]
        exact = [n for n, name in enumerate(self.names) if name == column]
        return exact or [n for n, name in enumerate(self.names) if plain(name) == plain(column)]

    def listed(self) -> str:
        names = enumerate(self.names[:_MAX_LISTED], 1)
        return ", ".join(repr(name[:40]) if name else str(number) for number, name in names)

    def suits(self, place: int, role: str, options: ReadOptions) -> bool:
        """Whether most of the column's first cells can be read in this role. For events, any."""
        if place in self.nested and role not in _TAKES_LISTS:
            return False
        verdicts = [*map(bool, map(_cell_test(role, options), self.samples[place]))]
        return any(verdicts) if role in ("type", "available") else 2 * sum(verdicts) > len(verdicts)

    def choices(
        self, role: str, taken: Iterable[int], options: ReadOptions
    ) -> list[dict[str, str]]:
        """For `columns_fix`: the free columns that suit the role, fitting names first."""
        free = sorted({*range(len(self.names))} - {*taken})
        free = [place for place in free if self.suits(place, role, options)]
        if role in ("user", "item"):
            free = [place for place in free if not self.holds_only_dates(place)]
        free.sort(key=lambda place: not _hints_at(self.names[place], role))
        return [{role: self.reference(place)} for place in free[:_MAX_LISTED]]

    def holds_only_dates(self, place: int) -> bool:
        """An id can look like a Unix time, so numbers count only under a fitting name."""
        test = is_time if re.search(TIME_ENDINGS, plain(self.names[place])) else is_date
        return bool(self.samples[place]) and all(map(test, self.samples[place]))


def another_column(
    table: Table, role: str, taken: Iterable[int], options: ReadOptions
) -> list[Advice]:
    """Proposes a column for the role where its name or its cells speak for it. Otherwise asks."""
    if not (choices := table.choices(role, taken, options)):
        return []
    fix = columns_fix(options, *choices)
    is_likely = role in ("time", "type") or _hints_at(choices[0][role], role)
    example = fix if is_likely else columns_fix(options, {role: "NAME"})
    return [Advice(f"If the {role} is in another column, name it with {example}.", [fix])]


def _hints_at(name: str, role: str) -> bool:
    pattern = f"({'|'.join(COLUMN_NAMES[role])})$|{role}.*id$"
    return bool(re.search(pattern, plain(name)))


def known_names(cells: Sequence[str], options: ReadOptions) -> int:
    """How many of the cells look like column names."""
    named = [*given_columns(options).values(), *(p.column for p in property_columns(options))]
    given = {plain(name) for name in named if not name.isdecimal()}
    roles = {role for roles in ROLES.values() for role in roles}
    return sum(
        name in given or any(is_sure_name(name, role, options) for role in roles)
        for name in set(map(plain, cells)) - {""}
    )


def choose_columns(table: Table, options: ReadOptions) -> dict[str, int]:
    """Each role's place in the table."""
    given, properties = given_columns(options), _property_places(table, options)
    chosen = _given_places(table, options)
    for role in ROLES[options.kind]:
        if role in given or (role == "hidden" and "available" in given):
            continue
        # A site that filters by a property such as `in_stock` would never set `available` back.
        taken = {*chosen.values(), *(properties.values() if role in _AVAILABILITY else ())}
        places = _guess(table, role, taken | table.fields, options)
        if role not in (*_TAKES_LISTS, "title", "available") and set(places) <= {*table.nested}:
            places = _guess(table, role, taken | {*table.nested}, options) or places
        for place in places:
            chosen[next_role(role, chosen)] = place
    _check_kind(table, chosen, options)
    _check_required(table, chosen, options)
    _check_nesting(table, chosen, options)
    in_order = sorted(chosen, key=lambda role: ROLES[options.kind].index(base_of(role)))
    return {role: chosen[role] for role in in_order} | properties


def _cell_test(role: str, options: ReadOptions) -> Callable[[str], object]:
    tests: dict[str, Callable[[str], object]] = {
        "rating": is_number,
        "type": EventNames(options).knows,
        "tags": lambda cell: not re.fullmatch(LISTED, cell) or can_read(read_list, cell),
        "description": lambda cell: not cell.startswith("{"),
        "available": Statuses(options).knows,
        "hidden": partial(can_read, read_hidden),
        "time": is_time,
        **dict.fromkeys(ITEM_DATES, lambda cell: is_time(cell) or _is_year(cell)),
        "expires_at": lambda cell: is_time(cell) or _is_year(cell) or cell in ("0", "infinity"),
    }
    return tests.get(role, bool)


def _given_places(table: Table, options: ReadOptions) -> dict[str, int]:
    chosen: dict[str, int] = {}
    for role, column in given_columns(options).items():
        if not column:
            continue
        if len(places := table.places(column)) != 1 or places[0] in chosen.values():
            cause = f"--columns {base_of(role)}={column} must pick one of {table.listed()}, once."
            choices = table.choices(base_of(role), chosen.values(), options)
            raise InvalidInput(cause, fixes=[columns_fix(options, *choices)] if choices else [])
        chosen[role] = places[0]
    return chosen


def _property_places(table: Table, options: ReadOptions) -> dict[str, int]:
    chosen = {}
    for one in property_columns(options):
        if len(places := table.places(one.column)) != 1:
            not_ids = (
                n for n, name in enumerate(table.names) if not is_sure_name(name, "item", options)
            )
            others = [one._replace(column=table.reference(place)) for place in not_ids]
            cause = f"--properties {one.name}={one.column} must pick one of {table.listed()}."
            raise InvalidInput(cause, fixes=[properties_fix(options, *others)] if others else [])
        chosen[one.role] = places[0]
    return chosen


def _guess(table: Table, role: str, taken: Collection[int], options: ReadOptions) -> list[int]:
    names = [plain(name) for name in table.names]
    free = [n for n in range(len(names)) if n not in taken]
    if role not in (*SHARED_ROLES, "description"):  # beside `movie_id`, a bare `movie` is a name
        free = [n for n in free if not {names[n] + "id", names[n] + "code"} & {*names}]
    sure = [n for n in free if is_sure_name(names[n], role, options)]
    tiers = [[n for n in free if re.fullmatch(tier, names[n])] for tier in COLUMN_NAMES[role][1:]]
    if role == "time":
        named = [n for n in free if names[n] and not re.search(OTHER_DATES, names[n])]
        tiers.append([place for place in named if table.holds_only_dates(place)])
    # A column that starts with empty cells, as `deleted_at` does, may matter further down.
    is_open = role in (*SHARED_ROLES, "description", "expires_at")
    suitable = [
        [n for n in tier if table.suits(n, role, options) or (is_open and not table.samples[n])]
        for tier in [sure, *tiers]
    ]
    if role in SHARED_ROLES:
        # An unreadable flag must be an error, since the items that it withdraws would be listed.
        flags = sure if role in _AVAILABILITY else []
        return sorted({*flags, *(n for tier in suitable for n in tier)}) or sure
    places = next(filter(None, suitable), sure)
    if role == "item" and any(names[n].endswith("id") for n in places):
        places = [
            n for n in places if re.search(_ID_ENDINGS, names[n])
        ]  # not `artist` or `content`
    if role == "time":  # the finest first
        places.sort(key=lambda n: -max(map(len, table.samples[n]), default=0))
    if len(places) > 1 and role not in _TAKES_THE_FIRST:
        rivals = " and ".join(f"{table.names[n]!r} (column {n + 1})" for n in places)
        fix = columns_fix(options, *({role: table.reference(n)} for n in places))
        raise refusal(f"{rivals} could each be the {role}.", advise("Choose one, as in {}.", fix))
    return places[:1]


def _has(table: Table, role: str, options: ReadOptions) -> bool:
    pattern = "|".join(COLUMN_NAMES[role])
    places = [n for n, name in enumerate(table.names) if re.fullmatch(pattern, plain(name))]
    return any(table.suits(place, role, options) for place in places)


def _check_kind(table: Table, chosen: dict[str, int], options: ReadOptions) -> None:
    """Reviews and orders have a `title` or a `name` too, which must not replace their item's."""
    if options.kind != "items" or "item" not in chosen or "title" in given_columns(options):
        return
    ids, titles = (table.samples[chosen[r]] if r in chosen else [] for r in ("item", "title"))
    has_many_titles = len({*titles}) > _MAX_TITLES_PER_ITEM * len({*ids})
    has_users = _has(table, "user", options) and plain(table.names[chosen["item"]]) != "id"
    kind = "ratings" if _has(table, "rating", options) else "events"
    has_orders = bool({"quantity", "qty", "orderid"} & {*map(plain, table.names)})
    has_feedback = kind == "ratings" or has_orders or _has(table, "type", options) or not titles
    if sum([has_many_titles, has_users, has_feedback]) >= 2:
        title = table.reference(chosen["title"]) if "title" in chosen else ""
        raise refusal(
            f"The file seems to hold {kind}, not a list of items.",
            advise("Import it with {}.", Fix("kind", [kind])),
            advise(
                "If it does describe items, say so with {}.", columns_fix(options, {"title": title})
            ),
        )


def _check_required(table: Table, chosen: dict[str, int], options: ReadOptions) -> None:
    missing = [role for role in required_roles(options) if role not in chosen]
    if list(chosen) == ["item"] and len(table.names) > 1:
        missing += [] if options.columns or options.properties else ["title"]
    if not missing:
        return
    role = missing[0]
    advice = list(_other_readings(table, role, chosen, options))
    advice += another_column(table, role, chosen.values(), options)
    raise refusal(f"No {role} column was found among {table.listed()}.", *advice)


def _other_readings(
    table: Table, missing: str, chosen: dict[str, int], options: ReadOptions
) -> Iterable[Advice]:
    named = given_columns(options).keys() - {"item"}
    is_meant_as_feedback = named or options.event_type or options.event_names
    has_text = any(_has(table, role, options) for role in ("title", "description", "tags"))
    if missing == "user" and not is_meant_as_feedback and has_text:
        yield advise("If the file lists items, import it with {}.", Fix("kind", ["items"]))
    elif missing == "rating" and _has(table, "type", options):
        yield advise("It holds events, so import it with {}.", Fix("kind", ["events"]))
    elif missing == "rating":
        yield advise("Plays, orders and the like need {}.", as_events(table, chosen, options))
    elif missing == "type" and _has(table, "rating", options):
        yield advise("If it holds ratings, import it with {}.", Fix("kind", ["ratings"]))
    if missing == "type":
        yield advise("To give all rows one type, use {}.", Fix("event_type", [*EVENT_KINDS]))
    elif missing == "title":
        yield advise("To take only the ids, use {}.", columns_fix(options, {"title": ""}))


def as_events(table: Table, chosen: dict[str, int], options: ReadOptions) -> Fix:
    """Reads a file that was taken for ratings as events of one type."""
    also = {"kind": "events"}
    if options.columns or _has(table, "type", options):
        kept = {role: table.reference(place) for role, place in chosen.items() if role != "rating"}
        also["columns"] = columns_fix(replace(options, columns=None), kept | {"type": ""}).choices[
            0
        ]
    return Fix("event_type", ["purchase", "view", "click", "cart", "like"], also)


def _check_nesting(table: Table, chosen: dict[str, int], options: ReadOptions) -> None:
    nested = [r for r in chosen if chosen[r] in table.nested and base_of(r) not in _TAKES_LISTS]
    if not nested:
        return
    paths = {}
    for role in nested:
        prefix = f"{table.names[chosen[role]]}."
        fields = [one[role] for one in table.choices(base_of(role), [], options) if role in one]
        fields = [field for field in fields if field.startswith(prefix)]
        fields.sort(key=lambda field: not field.lower().endswith("id"))
        paths[role] = fields[0] if fields else ""
    names = " and ".join(repr(table.names[chosen[role]]) for role in nested)
    cause = f"The values of {names} are nested, where plain ones belong."
    if any(not paths[role] for role in nested if role in required_roles(options)):
        raise InvalidInput(f"{cause} Write one row for each value.")
    raise refusal(cause, advise("Pick what is within them: {}.", columns_fix(options, paths)))
