"""Keeping users' text from becoming a formula when a spreadsheet opens one of our CSVs."""

import re
from typing import Any

# Leading apostrophes are part of the pattern, so that text which has them round-trips too.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r\n])")


def protect(value: Any) -> Any:
    """Put an apostrophe before text that starts like a formula. Numbers pass unchanged."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def restore(text: str) -> str:
    """The inverse of `protect`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
