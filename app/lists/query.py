"""What a list is asked for, and its entries as replies and exports show them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, NotRequired, TypedDict

from app.data.aliases import Floats, Ints
from app.data.properties import Properties, from_json
from app.data.rounding import rounded
from app.lists.adjust import Promotion
from app.lists.catalogue import Catalogue, Filters
from app.lists.properties import no_such_property
from app.lists.rankings import Scores, Source

RankBy = Literal["relevance", "rating", "trending", "newest"]


class ListQuery(NamedTuple):
    n: int = 10
    offset: int = 0
    filters: Filters = Filters()
    rank_by: RankBy = "relevance"
    explain: bool = False
    promote: Promotion | None = None
    diversity: float = 0
    rotate: str | None = None
    properties: Sequence[str] = ()  # to show with each entry


class Listing(NamedTuple):
    """Columns of a list, best first. `because` holds item keys."""

    items: Ints
    scores: Scores
    predicted_ratings: Floats | None
    sources: list[Source]
    because: list[list[int]] | None


class Entry(TypedDict):
    item_id: str
    title: str | None
    score: float
    predicted_rating: float | None
    source: Source
    because: NotRequired[list[str]]
    promoted: NotRequired[bool]
    properties: NotRequired[Properties]


def entries_of(listing: Listing, query: ListQuery, catalogue: Catalogue) -> list[Entry]:
    ids, titles, ratings = catalogue.ids, catalogue.titles, listing.predicted_ratings
    keys = listing.items.tolist()
    entries: list[Entry] = [
        {
            "item_id": ids[key],
            "title": titles[key],
            "score": score,
            "predicted_rating": rating,
            "source": source,
        }
        for key, score, rating, source in zip(
            keys,
            rounded(listing.scores, 6),
            [None] * len(keys) if ratings is None else rounded(ratings),
            listing.sources,
            strict=True,
        )
    ]
    if listing.because:
        for entry, reasons in zip(entries, listing.because, strict=True):
            entry["because"] = [ids[key] for key in reasons]
    if query.promote:
        for entry in entries:
            entry["promoted"] = entry["source"] == "promoted"
    if query.properties:
        for entry, key in zip(entries, keys, strict=True):
            held = from_json(catalogue.properties[key])
            entry["properties"] = {name: held[name] for name in query.properties if name in held}
    return entries


def warnings_about(query: ListQuery, catalogue: Catalogue) -> list[str]:
    """What is probably a typo. It is no error, since the last item with a property may just go."""
    index = catalogue.index
    warnings = [no_such_property(name) for name in query.properties if name not in index]
    if query.filters.where:
        warnings += index.warnings(query.filters.where)
    if query.promote:
        warnings += index.warnings(query.promote.where)
    return list(dict.fromkeys(warnings))
