"""The parameters of a list, as options of `export`."""

from dataclasses import asdict, dataclass
from typing import Annotated

from pydantic import ValidationError
from typer import Option

from app.data.errors import InvalidInput
from app.lists.catalogue import Seen
from app.lists.query import ListQuery, RankBy
lazy from app.api.list_parameters import ListParameters  # FastAPI would slow other exports


@dataclass(frozen=True)
class ListOptions:
    n: Annotated[int | None, Option("--n", "-n", help="Items in each list. Default: 10.")] = None
    offset: Annotated[int | None, Option(help="How many to skip.")] = None
    tag: Annotated[list[str] | None, Option(help="Only items with this tag.")] = None
    exclude_tag: Annotated[list[str] | None, Option(help="No items with this tag.")] = None
    exclude: Annotated[list[str] | None, Option(help="Not this item.")] = None
    where: Annotated[str | None, Option(help='As in {"price": {"lt": 20}}.')] = None
    seen: Annotated[Seen | None, Option(help="What to do with a user's own items.")] = None
    rank_by: Annotated[RankBy | None, Option(help="The order of a list.")] = None
    promote: Annotated[str | None, Option(help='As in {"where": {...}, "share": 0.2}.')] = None
    diversity: Annotated[float | None, Option(help="0 to 1. Spreads near-duplicates.")] = None
    rotate: Annotated[str | None, Option(help="Text, such as the week, to vary lists by.")] = None
    explain: Annotated[bool, Option("--explain", help="Adds each entry's reasons.")] = False
    properties: Annotated[list[str] | None, Option(help="To show, as in price,brand.")] = None

    def query(self) -> ListQuery:
        """Checked as the API checks it."""
        given = {name: value for name, value in asdict(self).items() if value is not None}
        given["properties"] = [name for names in self.properties or () for name in names.split(",")]
        try:
            return ListParameters(**given).list_query
        except ValidationError as error:
            problem = error.errors()[0]
            option = str(problem["loc"][0]).replace("_", "-")
            cause = problem["msg"].removeprefix("Value error, ")
            raise InvalidInput(f"Correct --{option} ({cause}).") from None
