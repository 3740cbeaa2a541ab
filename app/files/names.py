"""What other systems call our columns, event types and flags, and how they write "nothing".

Patterns match a name in its `plain` form.
"""

import re
from contextlib import suppress

from app.data.feedback import EventType

# In text, these are empty cells. An export escapes the real text.
EMPTY = ("NULL", "null", "\\N", "NaN", "nan", "<NA>")

_ITEMS = "item|movie|film|product|book|artist|song|track|game|article|video|anime|business|joke"
_WHEN = "(at|on|date|time|timestamp)*(ms|utc|gmt)?"
# For each role, the names that surely mean it, and then those that may, the likeliest first.
# A column with one of the latter is taken only if its cells suit the role.
COLUMN_NAMES = {
    "user": ["(user|customer|member|visitor|client|reviewer|account)(id)?|uid", "user(name|key)"],
    "item": [
        f"({_ITEMS}|content|recipe)(id)?|isbn(10|13)?|sku|asin|iid",
        f"parentasin|handle|(variant|product|item)sku|({_ITEMS}|stock)(code|key|number|no)",
        "(app|show|series|course|listing|post|title)id|tconst",
    ],
    "rating": ["(book|movie|user|star|review)?(rating|score)s?|stars|overall", "ratingvalue"],
    "type": [
        "(event|action|interaction)(type|name)?|type",
        "(feedback|behaviou?r|activity)(type)?",
    ],
    "time": [
        "(unix|event|rating|review)*(timestamp|time|date|datetime)(ms|utc)?|ts"
        "|(created|rated|occurred)(at|on)?",
    ],
    "title": [f"({_ITEMS})?(title|name)", "(post|primary|display|prod)(title|name)|headline"],
    "description": [
        f"({_ITEMS})?description",
        f"({_ITEMS})?(summary|overview|abstract|synopsis)",
        "(long|short|detail|product)?desc(ription)?(html|text)?|plot|about(product)?|excerpt",
        "body(html)?|(post)?content|text|comment",
    ],
    "tags": [
        "tags?|genres?|category|categories",
        r".*(tags?|genres?|categor(y|ies))(names?|ids?|codes?|list|path|l?\d)?",
        f"({_ITEMS})?(topics?|keywords|labels|class|collections)|producttype(name)?|maincat",
    ],
    "available": [
        "(is)?(available|active|enabled|visible)|instock|availability",
        f"({_ITEMS}|post|stock|catalog)?(is)?(active|enabled|published|visible|listed|online|open"
        "|instock|availability|visibility(incatalog)?|status)",
    ],
    "hidden": [
        "(is)?hidden",
        "(is)?(disabled|inactive|draft|unavailable|unpublished|outofstock|soldout)"
        f"|(is)?(deleted|removed|archived|discontinued|withdrawn){_WHEN}",
    ],
    "deleted": ["(is)?deleted"],
    "properties": ["properties"],
    "published_at": [
        "publishedat",
        f"(date)?(publish(ed)?|publication|pub|post(ed)?){_WHEN}",
        f"(date)?released?{_WHEN}",
        f"(date)?(created?|creation|added){_WHEN}|timestamp",
    ],
    "expires_at": ["expiresat", f"(expires?|expiry|expiration){_WHEN}|(valid|available)until"],
    "first_seen_at": ["firstseenat"],
}
# In a log, a column of dates under such a name says nothing of when the row happened.
OTHER_DATES = "birth|dob|release|publish|signup|regist|joined|expir|login|ship|deliver|due"
# Any other name must end like this for its numbers to be taken for Unix times.
TIME_ENDINGS = "(time|stamp|date|ed(at|on)?|epoch|when)(ms|us|ns|millis|micros|usec|utc)?$"

_OBJECTS = f"(?:{_ITEMS}|content|post|page|details?|event|ecommerce)*"
_EVENT_VERBS: dict[EventType, str] = {
    "view": "(view|watch|read|play|listen|visit|open|stream)(s|ed|ing)?|seen|pv",
    "click": "(click|select)(s|ed)?|tap(s|ped)?",
    "cart": "(add(ed)?(to)?)?(cart|basket|bag)s?(add(ed)?)?|added",
    "purchase": "buys?|bought|transactions?|paid|checkoutcompleted?"
    "|(completed|placed)?(order(ed|s)?|purchase[ds]?)(completed?|placed)?",
    "like": "(like|favou?rite|save|love|upvote)[ds]?|star(s|red)?|bookmark(s|ed)?|fav|wish"
    "|thumbs?up|(add(ed)?(to)?)?(wishlist|watchlist|favou?rites)",
    "dismiss": "dismiss(ed)?|dislike[ds]?|hide|notinterested|downvoted?|thumbs?down",
}

_YES = "true|t|yes|y|on|1"
_NO = "false|f|no|n|off|0"
_ON_OFFER = (
    "active|enabled|publish(ed)?|approved|live|online|public|visible|catalog(search)?|search|listed"
    "|available|forsale|instock|lowstock|limitedavailability|(on)?(pre|back)order"
)
_WITHDRAWN = (
    "inactive|disabled|(auto)?draft|archived|private|pending|future|rejected|offline|hidden"
    "|un(listed|published|available)|not(available|visible.*)|discontinued|withdrawn|retired"
    "|expired|deleted|removed|trash(ed)?|outofstock|soldout"
)


def plain(name: str) -> str:
    """In lower case, without punctuation, and without an ending like `:token` or `(UTC)`."""
    return re.sub(r":(token|float)(_seq)?$|(?<=\w) *\([^(]*\)$|[\W_]", "", name).lower()


def usual_event_type(name: str) -> EventType | None:
    """The whole name must fit, so that `remove_from_cart` and `view_cart` are left to the user."""
    for type, verbs in _EVENT_VERBS.items():
        if re.fullmatch(f"{_OBJECTS}(?:{verbs}){_OBJECTS}", plain(name[:100])):
            return type
    return None


def read_boolean(cell: str) -> bool:
    word = cell.strip().lower().removesuffix(".0")
    if not re.fullmatch(f"{_YES}|{_NO}", word):
        raise ValueError
    return bool(re.fullmatch(_YES, word))


def read_status(cell: str) -> bool:
    """Whether an item is on offer. Some shops write -1 for a draft."""
    with suppress(ValueError):
        return read_boolean(cell)
    word = plain(cell.rpartition("/")[2])  # schema.org's are URLs
    if cell != "-1" and not re.fullmatch(f"{_ON_OFFER}|{_WITHDRAWN}", word):
        raise ValueError
    return bool(re.fullmatch(_ON_OFFER, word))
