"""The reversible escape that keeps a CSV cell as text: a leading apostrophe.

The patterns mean the same to Python and to DuckDB.
"""

import re

# A column of tags is split on the first of these that it holds anywhere.
TAG_SEPARATORS = "|;,"

# What a spreadsheet makes of 12 and of an ISBN. An export escapes real ids of these forms.
WHOLE_FLOAT = r"[0-9]+[.,]0+"
SCIENTIFIC = r"[0-9](?:[.,][0-9]+)?[eE]\+[0-9]+"

# Text that already looks escaped is escaped again, so exactly one apostrophe always comes off.
NEEDS_ESCAPE = rf"'*(?: *[=+\-@\t\r\n]|(?:{WHOLE_FLOAT}|{SCIENTIFIC})$)"
_needs_escape = re.compile(NEEDS_ESCAPE.replace("$", r"\Z")).match


def escape(text: str) -> str:
    return "'" + text if _needs_escape(text) else text
