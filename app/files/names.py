"""What other systems call our columns, event types and flags, and how they write "nothing".

Patterns match a name in its `plain` form.
"""

import re
from contextlib import suppress

from app.data.feedback import EventType

# In text, these are empty cells. An export escapes the real text.
EMPTY = ("NULL", "null", "\\N", "NaN", "nan")

_ITEMS = "item|movie|film|product|book|artist|song|track|game|article|video|anime|business|joke"
_WHEN = "(at|on|date|time|timestamp)?(ms|utc|gmt)?"
# For each role, the names that surely mean it, and then those that may, the likeliest first.
# A column with one of the latter is taken only if its cells suit the role.
COLUMN_NAMES = {
    "user": ["(user|customer|member|visitor|client|reviewer|account)(id)?|uid", "user(name|key)"],
    "item": [
        f"({_ITEMS}|content|recipe)(id)?|isbn(10|13)?|sku|asin|iid",
        f"parentasin|handle|(variant|product|item)sku|({_ITEMS}|stock)(code|key|number|no)",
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
        f"({_ITEMS}|main|sub|master|primary)?(tags?|genres?|categor(y|ies)|topics?|keywords|labels"
        r"|class|collections)(names?|ids?|codes?|list|path|\d)?|producttype",
    ],
    "available": [
        "(is)?available|instock",
        "(is)?(active|enabled|published|visible|listed|live|instock)|availability|visibility"
        f"|({_ITEMS}|post|stock)?status",
    ],
    "hidden": [
        "(is)?hidden",
        "(is)?(disabled|inactive|archived|discontinued|draft|unavailable|unpublished|withdrawn"
        "|outofstock|soldout)|(deleted|archived|discontinued|withdrawn)(at|on)",
    ],
    "deleted": ["(is)?deleted"],
    "properties": ["properties"],
    "published_at": [
        "publishedat",
        f"(date)?(publish(ed)?|publication|pub|post(ed)?){_WHEN}",
        f"(date)?released?{_WHEN}",
        f"(date)?(created?|creation|added){_WHEN}|timestamp|date",
    ],
    "expires_at": ["expiresat", f"(expires?|expiry|expiration){_WHEN}|(valid|available)until"],
    "first_seen_at": ["firstseenat"],
}
# In a log, a column of dates under such a name says nothing of when the row happened.
OTHER_DATES = "birth|dob|release|publish|signup|regist|joined|expir"
# Any other name must end like this for its numbers to be taken for Unix times.
TIME_ENDINGS = "(time|stamp|date|ed(at|on)?|epoch|when)(ms|us|ns|millis|micros|usec|utc)?$"

_OBJECTS = f"(?:{_ITEMS}|content|post|page|details?|event|user|ecommerce)*"
_EVENT_VERBS: dict[EventType, str] = {
    "view": "view(ed|s)?|watch(ed)?|read|play(ed)?|listen(ed)?|visit(ed)?|open(ed)?|seen|pv",
    "click": "click(ed|s)?|tap(ped)?|select(ed)?",
    "cart": "(add(ed)?(to)?)?(cart|basket|bag)s?(add(ed)?)?|added",
    "purchase": "purchase[ds]?|buy|bought|transaction|paid|checkoutcompleted?"
    "|(completed|placed)?order(ed|s)?(completed?|placed)?",
    "like": "like[ds]?|star(red)?|bookmark(ed)?|fav|favou?rite[ds]?|saved?|loved?|upvoted?"
    "|thumbs?up|(add(ed)?(to)?)?(wishlist|watchlist|favou?rites)",
    "dismiss": "dismiss(ed)?|dislike[ds]?|hide|notinterested|downvoted?|thumbs?down",
}

_YES = "true|t|yes|y|1"
_NO = "false|f|no|n|0"
_ON_OFFER = (
    "active|enabled|publish(ed)?|live|public|visible|listed|available|instock|(on)?(pre|back)order"
)
_WITHDRAWN = (
    "inactive|disabled|draft|archived|private|pending|hidden|unlisted|unpublished|unavailable"
    "|discontinued|withdrawn|retired|expired|deleted|removed|trash(ed)?|outofstock|soldout"
)


def plain(name: str) -> str:
    """In lower case, and without punctuation or a type such as `:token`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name).lower()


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
    if cell != "-1" and not re.fullmatch(f"{_ON_OFFER}|{_WITHDRAWN}", plain(cell)):
        raise ValueError
    return bool(re.fullmatch(_ON_OFFER, plain(cell)))
