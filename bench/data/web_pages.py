"""Telling a web page from the file that was asked for, and why it came."""

import html
import re

from bench.errors import shorten

_BLANK = b"\xef\xbb\xbf \t\r\n"  # with a byte-order mark
_TAG = re.compile(rb"<(!doctype\s+html|html|head|body|title|meta|script|h1)[\s>]", re.IGNORECASE)
_CAUSES = {
    "quota exceeded|too many users have": (
        "the file's download quota is used up, which on Google Drive can last 24 hours"
    ),
    "virus scan warning": "Google Drive wants a confirmation, as the file is too large to scan",
    r"<title>[^<]*(sign.?in|log.?in)|type=.?password": "the host or a proxy wants you to sign in",
}


def may_be_page(start: bytes) -> bool:
    return start.lstrip(_BLANK)[:1] in (b"", b"<")


def is_page(start: bytes) -> bool:
    """By content, as servers give data files the type text/html too."""
    return may_be_page(start) and _TAG.search(start) is not None


def explain(page: bytes) -> str:
    text = page.decode(errors="replace")
    for pattern, cause in _CAUSES.items():
        if re.search(pattern, text, re.IGNORECASE):
            return cause
    if title := re.search(r"<title>([^<]+)", text, re.IGNORECASE):
        return f"its title is '{shorten(' '.join(html.unescape(title[1]).split()), 60)}'"
    return "a proxy may be in the way, or the address is that of a page about the file"
