"""From a file's words for events and statuses to ours: by an option, or else by the usual names."""

from contextlib import suppress
from typing import ClassVar

from app.data.errors import Fix, InvalidInput
from app.data.feedback import EVENT_KINDS
from app.files.names import plain, read_status, usual_event_type
from app.files.options import ReadOptions

DROP = "-"


class _Mapping:
    """An option whose entries are `name=meaning`."""

    OPTION: ClassVar[str]
    MEANINGS: ClassVar[tuple[str, ...]]

    def __init__(self, options: ReadOptions) -> None:
        text = getattr(options, self.OPTION)
        self._entries, self._given = text.split(",") if text else [], dict[str, str]()
        for entry in self._entries:
            name, _, meaning = map(str.strip, entry.rpartition("="))
            if not name or meaning.lower() not in self.MEANINGS:
                raise InvalidInput(
                    f"--{self.OPTION.replace('_', '-')} cannot use {entry!r}. "
                    f"Write a name, =, and one of {' '.join(self.MEANINGS)}."
                )
            self._given[_key(name)] = meaning.lower()

    def meaning_of(self, name: str) -> str | None:
        return self._given.get(_key(name)) or self._usual_meaning(name)

    def knows(self, name: str) -> bool:
        return self.meaning_of(name) is not None

    def fix(self, unknown: list[str], meanings: list[str]) -> Fix:
        """Each choice keeps what is given, and gives all the unknown names one of the meanings."""
        names = [name.replace(",", " ") for name in unknown]
        entries = ([*self._entries, *(f"{name}={one}" for name in names)] for one in meanings)
        return Fix(self.OPTION, [",".join(choice) for choice in entries])

    def _usual_meaning(self, name: str) -> str | None:
        raise NotImplementedError


class EventNames(_Mapping):
    OPTION, MEANINGS = "event_names", (*EVENT_KINDS, DROP)

    def _usual_meaning(self, name: str) -> str | None:
        return usual_event_type(name)


class Statuses(_Mapping):
    """Whether an item with the status is available."""

    OPTION, MEANINGS = "statuses", ("false", "true")

    def _usual_meaning(self, name: str) -> str | None:
        with suppress(ValueError):
            return "true" if read_status(name) else "false"
        return None


def _key(name: str) -> str:
    """A name such as `-1` or an emoji has nothing but what `plain` would take away."""
    return plain(name) if any(map(str.isalpha, name)) else name.replace(",", " ").strip()
