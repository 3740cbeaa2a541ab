"""The column of event types: its names as our kinds, and what to do about unknown ones."""

from functools import partial

from app.data.errors import Fix
from app.data.feedback import EVENT_KINDS
from app.files.advice import Advice, advise, joined
from app.files.columns import another_column
from app.files.mappings import DROP, EventNames
from app.files.reader import Reading, RowCheck, Values
from app.files.roles import columns_fix
from app.files.source import literal

_MAX_NAMES = 1000  # the most frequent
_MAX_PROPOSED = 50  # a column with more unknown names is not one of event types


def event_values(file: Reading) -> tuple[Values, list[RowCheck]]:
    """For `Reading.load`. Notes the mapping in the summary."""
    names, mapping = EventNames(file.options), file.summary.event_names
    if "type" in file.source.chosen:
        query = "SELECT type FROM cells WHERE type NOTNULL GROUP BY 1 ORDER BY count(*) DESC, 1"
        for (name,) in file.db.execute(f"{query} LIMIT {_MAX_NAMES}").fetchall():
            if type := names.meaning_of(name):
                mapping[name] = type

    def has(type: str) -> str:
        tests = [f"type = {literal(name)}" for name in mapping if mapping[name] == type]
        tests.append("type IS NULL" if type == file.options.event_type else "false")
        return " OR ".join(tests)

    kinds = " ".join(f"WHEN {has(type)} THEN {kind.value}" for type, kind in EVENT_KINDS.items())
    values = {"kind": f"(CASE {kinds} END)::UTINYINT", "value": "0::DOUBLE", "dropped": has(DROP)}
    give_one = advise("Give those rows one with {}.", Fix("event_type", [*EVENT_KINDS]))
    return values, [
        RowCheck(
            "type",
            "kind IS NULL AND type IS NULL AND item NOTNULL",
            "must name an event",
            lambda _: give_one,
        ),
        RowCheck(
            "type",
            "kind IS NULL AND type NOTNULL",
            "is no known event",
            partial(_advice, file, names),
        ),
    ]


def _advice(file: Reading, names: EventNames, fault: int) -> Advice:
    counts = file.commonest_cells(fault, _MAX_PROPOSED + 1)
    knows_none = not set(file.summary.event_names.values()) - {DROP}
    no_column = columns_fix(file.options, {"type": ""})
    if file.options.event_type and (knows_none or len(counts) > _MAX_PROPOSED):
        return advise("That column names no events, so leave it out with {}.", no_column)
    if knows_none and len(counts) > _MAX_PROPOSED:
        one_type = Fix("event_type", [*EVENT_KINDS], {"columns": no_column.choices[0]})
        return advise("That column names no events. To give all rows one type, use {}.", one_type)

    # To drop rows is safe, since a second import can add them. But something must be left.
    unknown = [*counts][:_MAX_PROPOSED]
    fix = names.fix(unknown, [*EVENT_KINDS] if knows_none else [DROP, *EVENT_KINDS])
    found = ", ".join(f"{name[:60]!r} ({counts[name]:,})" for name in unknown)
    how = f"Map each to one of {', '.join(EVENT_KINDS)}, or to {DROP} to drop it"
    advice = [Advice(f"Unknown events: {found}. {how}, as in {fix}.", [fix])]
    if file.options.event_type:
        advice.append(advise("If all rows are of one type, use {}.", no_column))
    if knows_none:
        advice += another_column(
            file.source.table, "type", file.source.chosen.values(), file.options
        )
    return joined(advice)
