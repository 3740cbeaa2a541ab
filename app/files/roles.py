"""The roles that a column can play, and the options that assign them."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from app.data.errors import Fix, InvalidInput
from app.data.properties import MAX_PROPERTY_NAMES, parse_name
from app.files.names import COLUMN_NAMES, plain
from app.files.options import ReadOptions

ITEM_DATES = ("published_at", "expires_at", "first_seen_at")
# In the order of a file that has no header.
ROLES = {
    "ratings": ("user", "item", "rating", "time"),
    "events": ("user", "item", "type", "time"),
    "items": (
        *("item", "title", "tags", "available", "deleted", "description"),
        *("hidden", "properties", *ITEM_DATES),
    ),
}
SHARED_ROLES = ("tags", "available", "hidden")  # further columns play `tags_2`, `tags_3` and so on
_PROPERTY_TYPES = ("number", "text", "boolean", "list")


class PropertyColumn(NamedTuple):
    role: str
    name: str
    type: str | None
    column: str


def required_roles(options: ReadOptions) -> tuple[str, ...]:
    count = 1 if options.kind == "items" else 2 if options.event_type else 3
    return ROLES[options.kind][:count]


def base_of(role: str) -> str:
    return re.sub(r"_\d+$", "", role)


def playing(base: str, roles: Iterable[str]) -> list[str]:
    return [role for role in roles if base_of(role) == base]


def next_role(base: str, roles: Iterable[str]) -> str:
    count = len(playing(base, roles))
    return f"{base}_{count + 1}" if count else base


def is_sure_name(name: str, role: str, options: ReadOptions) -> bool:
    is_own_id = (options.kind, role, plain(name)) == ("items", "item", "id")
    return is_own_id or bool(re.fullmatch(COLUMN_NAMES[role][0], plain(name)))


def given_columns(options: ReadOptions) -> dict[str, str]:
    """`--columns` as a name or number for each role; an empty one leaves the role out."""
    given: dict[str, str] = {}
    for number, entry in enumerate(options.columns.split(",") if options.columns else [], 1):
        name, named, column = entry.partition("=")
        roles = [role for role in ROLES[options.kind] if is_sure_name(name, role, options)]
        if roles and (roles[0] not in given or roles[0] in SHARED_ROLES):
            given[next_role(roles[0], given)] = column.strip() if named else str(number)
        elif named or plain(name):
            raise InvalidInput(
                f"--columns cannot use {entry!r}. For {options.kind}, name each of "
                f"{', '.join(ROLES[options.kind])} at most once, and skip a column with -."
            )
    return given


def columns_fix(options: ReadOptions, *choices: Mapping[str, str]) -> Fix:
    """Each choice is the whole option: the columns that are given already, and its changes."""

    def option(changes: Mapping[str, str]) -> str:
        given, changed = given_columns(options), set(map(base_of, changes))
        kept = {role: column for role, column in given.items() if base_of(role) not in changed}
        return ",".join(f"{base_of(role)}={column}" for role, column in {**kept, **changes}.items())

    return Fix("columns", [option(changes) for changes in choices])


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


def properties_fix(options: ReadOptions, *choices: PropertyColumn) -> Fix:
    """Each choice is the whole option, with one of its entries changed."""

    def entry(one: PropertyColumn) -> str:
        typed_name = f"{one.name}:{one.type}" if one.type else one.name
        return typed_name if one.column == one.name else f"{typed_name}={one.column}"

    given = {one.role: one for one in property_columns(options)}
    return Fix(
        "properties", [",".join(map(entry, (given | {c.role: c}).values())) for c in choices]
    )
