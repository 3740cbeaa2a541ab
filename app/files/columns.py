"""Which column plays which role."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from app.data.errors import InvalidInput
from app.data.properties import MAX_PROPERTY_NAMES, parse_name
from app.files.options import ReadOptions

_ITEMS = "item|movie|film|product|book|artist|song|track|game|article|video|anime|business|joke"
_NAMES = {
    "user": "(user|customer|member|visitor|client|reviewer|account)(id)?|uid",
    "item": f"({_ITEMS}|content|recipe)(id)?|isbn(10|13)?|sku|asin|iid",
    "rating": "(book|movie|user|star|review)?(rating|score)s?|stars|overall",
    "type": "(event|action|interaction)(type|name)?|type",
    "time": "(unix|event|rating|review)*(timestamp|time|date|datetime)(ms|utc)?|ts"
    "|(created|rated|occurred)(at|on)?",
    "title": f"({_ITEMS})?(title|name)",
    "description": f"({_ITEMS})?(description|summary|overview|abstract|synopsis)",
    "tags": "tags?|genres?|category|categories",
    "available": "(is)?available|instock",
    "deleted": "(is)?deleted",
    "properties": "properties",
    "published_at": "publishedat",
    "expires_at": "expiresat",
    "first_seen_at": "firstseenat",
}
ITEM_DATES = ("published_at", "expires_at", "first_seen_at")
# In the order of a file that has no header.
ROLES = {
    "ratings": ("user", "item", "rating", "time"),
    "events": ("user", "item", "type", "time"),
    "items": (
        "item",
        "title",
        "tags",
        "available",
        "deleted",
        "description",
        "properties",
        *ITEM_DATES,
    ),
}
_PROPERTY_TYPES = ("number", "text", "boolean", "list")


class PropertyColumn(NamedTuple):
    role: str
    name: str
    type: str | None
    column: str


def property_columns(options: ReadOptions) -> list[PropertyColumn]:
    """`--properties`, whose entries are `name`, perhaps with `:type` and then `=column`."""
    entries = options.properties.split(",") if options.properties else []
    if len(entries) > MAX_PROPERTY_NAMES:
        raise InvalidInput(f"--properties takes at most {MAX_PROPERTY_NAMES} columns.")
    found = []
    for number, entry in enumerate(entries, 1):
        typed_name, _, column = map(str.strip, entry.partition("="))
        name, _, type = typed_name.rpartition(":")
        if type not in _PROPERTY_TYPES or not name:
            name, type = typed_name, ""
        try:
            parse_name(name)
        except ValueError as error:
            raise InvalidInput(f"In --properties, the name {name[:80]!r} {error}.") from None
        found.append(PropertyColumn(f"property_{number}", name, type or None, column or name))
    return found


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _plays(name: str, role: str, options: ReadOptions) -> bool:
    own_id = (options.kind, role, _plain(name)) == ("items", "item", "id")
    return own_id or bool(re.fullmatch(_NAMES[role], _plain(name)))


def given_columns(options: ReadOptions) -> dict[str, str]:
    """`--columns` as a name or number for each role; an empty one leaves the role out."""
    given = {}
    for number, entry in enumerate(options.columns.split(",") if options.columns else [], 1):
        name, named, column = entry.partition("=")
        roles = [role for role in ROLES[options.kind] if _plays(name, role, options)]
        if roles and roles[0] not in given:
            given[roles[0]] = column.strip() if named else str(number)
        elif named or _plain(name):
            raise InvalidInput(
                f"--columns cannot use {entry!r}. For {options.kind}, name each of "
                f"{', '.join(ROLES[options.kind])} at most once, and skip a column with -."
            )
    return given


def known_names(cells: Sequence[str], options: ReadOptions) -> int:
    """How many of the cells look like column names."""
    named = [*given_columns(options).values(), *(p.column for p in property_columns(options))]
    given = {_plain(name) for name in named if not name.isdecimal()}
    return sum(
        name in given or any(_plays(name, role, options) for role in ROLES[options.kind])
        for name in set(map(_plain, cells)) - {""}
    )


def required_roles(options: ReadOptions) -> tuple[str, ...]:
    count = 1 if options.kind == "items" else 2 if options.event_type else 3
    return ROLES[options.kind][:count]


def _places(column: str, names: Sequence[str]) -> list[int]:
    """Of the columns that a user may mean by this name or number."""
    if column.isdecimal():
        return [n for n in range(len(names)) if str(n + 1) == column]
    exact = [n for n, name in enumerate(names) if name == column]
    return exact or [n for n, name in enumerate(names) if _plain(name) == _plain(column)]


def choose_columns(names: Sequence[str], options: ReadOptions) -> dict[str, int]:
    """Each role's place among the names. Columns without a header have empty names."""
    given = given_columns(options)
    listed = ", ".join(repr(name[:40]) if name else str(n) for n, name in enumerate(names[:30], 1))
    properties = {}
    for role, name, _, column in property_columns(options):
        if len(places := _places(column, names)) != 1:
            raise InvalidInput(f"--properties {name}={column} must pick one of {listed}.")
        properties[role] = places[0]
    chosen: dict[str, int] = {}
    for role, column in given.items():
        places = _places(column, names)
        if column and (len(places) != 1 or places[0] in chosen.values()):
            raise InvalidInput(f"--columns {role}={column} must pick one of {listed}, once.")
        if column:
            chosen[role] = places[0]
    for role in (role for role in ROLES[options.kind] if role not in given):
        free = [n for n in range(len(names)) if n not in chosen.values()]
        places = [n for n in free if _plays(names[n], role, options)]
        # Beside `movie_id`, a bare `movie` is a name.
        places = [n for n in places if _plain(names[n]) + "id" not in map(_plain, names)]
        if role == "description":  # it is optional, so a file with several must still import
            places = [n for n in places if "description" in _plain(names[n])][:1] or places[:1]
        if role == "available":  # a site that filters by `in_stock` would never set it back
            places = [n for n in places if n not in properties.values()]
        if len(places) > 1:
            rivals = " and ".join(f"{names[n]!r} (column {n + 1})" for n in places)
            raise InvalidInput(
                f"{rivals} could each be the {role}. "
                f"Choose one, as in --columns {role}={places[0] + 1}."
            )
        if places:
            chosen[role] = places[0]
    for role in required_roles(options):
        if role not in chosen:
            other_ways = {
                "rating": " Plays, clicks and the like need --kind events.",
                "type": " Or give all rows one type with --event-type.",
            }
            raise InvalidInput(
                f"No {role} column was found among {listed}. Name it with --columns {role}=NAME."
                + other_ways.get(role, " If the file lists items, add --kind items.")
            )
    if list(chosen) == ["item"] and len(names) > 1 and not given and not properties:
        raise InvalidInput(
            f"No title or tags column was found among {listed}. "
            "Name one with --columns title=NAME, or take only ids with --columns title=."
        )
    return {role: chosen[role] for role in ROLES[options.kind] if role in chosen} | properties
