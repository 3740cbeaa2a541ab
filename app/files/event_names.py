"""From a file's names for events to our types: by `--event-names`, and then by the usual names."""

from app.data.errors import Fix, InvalidInput
from app.data.feedback import EVENT_KINDS
from app.files.names import plain, usual_event_type
from app.files.options import ReadOptions

DROP = "-"


class EventNames:
    def __init__(self, options: ReadOptions) -> None:
        self._entries = options.event_names.split(",") if options.event_names else []
        self._given = {}
        for entry in self._entries:
            name, _, type = map(str.strip, entry.rpartition("="))
            if not name or type.lower() not in (*EVENT_KINDS, DROP):
                raise InvalidInput(
                    f"--event-names cannot use {entry!r}. Write name=type, where the type is one "
                    f"of {', '.join(EVENT_KINDS)}, or {DROP} to drop those rows."
                )
            self._given[_key(name)] = type.lower()

    def type_of(self, name: str) -> str | None:
        """An event type, or `DROP`."""
        return self._given.get(_key(name)) or usual_event_type(name)

    def knows(self, name: str) -> bool:
        return self.type_of(name) is not None

    def fix(self, unknown: list[str], types: list[str]) -> Fix:
        """Each choice keeps what is given, and gives all the unknown names one of the types."""
        names = [name.replace(",", " ") for name in unknown]
        entries = ([*self._entries, *(f"{name}={type}" for name in names)] for type in types)
        return Fix("event_names", [",".join(choice) for choice in entries])


def _key(name: str) -> str:
    """A name such as `-1` or an emoji has nothing but what `plain` would take away."""
    return plain(name) if any(map(str.isalpha, name)) else name.replace(",", " ").strip()
