"""The `where` of a list: conditions on items' properties, tags and age, read from JSON."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from app.data.fields import parse_time
from app.data.properties import parse_number

MAX_CONDITIONS = 50  # keys and `not`s, each of which is a pass over the catalogue
MAX_VALUES = 1000  # over all lists
TAGS, PUBLISHED_AT = "tags", "published_at"

Label = str | bool


class Condition(NamedTuple):
    """An item must have the property, and its value must pass each test that is set."""

    one_of: tuple[tuple[Label, ...], tuple[float, ...]] | None = None  # labels, and numbers
    lowest: float = -math.inf
    highest: float = math.inf
    unless: Condition | None = None

    @property
    def is_range(self) -> bool:
        return self.lowest > -math.inf or self.highest < math.inf


class Where(NamedTuple):
    conditions: tuple[tuple[str, Condition], ...] = ()
    unless: Where | None = None


def parse_where(json: object, path: str = "") -> Where:
    """The ValueError for a mistake names its place after `path`, such as `price.gte`."""
    return _Parser().where(json, path)


class _Parser:
    def __init__(self) -> None:
        self._conditions = self._values = 0

    def where(self, json: object, path: str) -> Where:
        if not isinstance(json, dict):
            raise ValueError(f'{path[:-1]} must be an object, like {{"brand": "acme"}}'.lstrip())
        self._count(conditions="not" in json)
        conditions = tuple(
            (name, self.condition(name, test, path + name[:64]))
            for name, test in json.items()
            if name != "not"
        )
        return Where(conditions, self.where(json["not"], f"{path}not.") if "not" in json else None)

    def condition(self, name: str, test: object, path: str) -> Condition:
        self._count(conditions=1)
        if not isinstance(test, dict):
            values = test if isinstance(test, list) else [test]
            self._count(values=len(values))
            with _naming(path):
                return _one_of(name, values)
        if not test:
            raise ValueError(f"{path} needs a value, or one of gt, gte, lt, lte and not")
        lowest, highest, unless = -math.inf, math.inf, None
        for operator, operand in test.items():
            place = f"{path}.{operator[:64]}"
            if operator == "not":
                unless = self.condition(name, operand, place)
                continue
            with _naming(place):
                low, high = _range(name, operator, operand)
            lowest, highest = max(lowest, low), min(highest, high)
        return Condition(None, lowest, highest, unless)

    def _count(self, conditions: int = 0, values: int = 0) -> None:
        self._conditions += conditions
        self._values += values
        if self._conditions > MAX_CONDITIONS or self._values > MAX_VALUES:
            raise ValueError(f"holds at most {MAX_CONDITIONS} conditions and {MAX_VALUES:,} values")


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path} {error}") from None


def _number_reader(name: str) -> Callable[[object], float]:
    return parse_time if name == PUBLISHED_AT else parse_number


def _one_of(name: str, values: list[Any]) -> Condition:
    if name == TAGS and not all(isinstance(value, str) for value in values):
        raise ValueError("must be a tag, or a list of tags")
    if not all(isinstance(value, str | bool | int | float) for value in values):
        raise ValueError("must be a number, text, true, false, or a list of those")
    labels, numbers = [], []
    for value in values:
        if isinstance(value, Label) and name != PUBLISHED_AT:
            labels.append(value)
        else:
            numbers.append(_number_reader(name)(value))
    return Condition((tuple(labels), tuple(numbers)))


def _range(name: str, operator: str, operand: object) -> tuple[float, float]:
    """The lowest and highest numbers that pass."""
    if operator not in ("gt", "gte", "lt", "lte"):
        raise ValueError("is no operator; use gt, gte, lt, lte or not, a value, or a list of them")
    if name == TAGS:
        raise ValueError("compares numbers, and tags are text")
    bound = float(_number_reader(name)(operand))
    if operator.startswith("gt"):
        return math.nextafter(bound, math.inf) if operator == "gt" else bound, math.inf
    return -math.inf, math.nextafter(bound, -math.inf) if operator == "lt" else bound
