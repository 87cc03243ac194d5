"""Users' text in our CSVs: it stays in its cell, can be encoded, and never becomes a formula."""

import re
from typing import Any

# Leading apostrophes are part of the pattern, so that text which has them round-trips too.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r\n])")
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
_QUOTED_OR_ROW_END = re.compile(r'("[^"]*")|\r\n')


def protect(value: Any) -> Any:
    """Put an apostrophe before text that starts like a formula. Numbers pass unchanged."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def restore(text: str) -> str:
    """The inverse of `protect`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def encodable(text: str) -> str:
    r"""Spell out what UTF-8 cannot hold, so that a Latin-1 file name becomes `caf\xe9`."""
    if text.isascii():
        return text
    text = _UNDECODED_BYTE.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:x}", text)
    return text.encode(errors="backslashreplace").decode()


def with_unix_rows(text: str) -> str:
    """A CSV whose rows end in LF. It is written with CRLF, or a cell with a CR gets no quotes."""
    return _QUOTED_OR_ROW_END.sub(lambda found: found[1] or "\n", text)
