"""The error that a user can mend, shown as one line with exit status 2."""

from collections.abc import Iterable
from difflib import get_close_matches


class BadInput(ValueError):
    """A name, value or file that cannot be used. The message names the cause."""


def nearest(name: str, choices: Iterable[str]) -> str:
    return get_close_matches(name.lower(), list(choices), n=1, cutoff=0)[0]


def unknown(kind: str, name: str, choices: Iterable[str]) -> BadInput:
    return BadInput(f"unknown {kind} {name!r}; the nearest is {nearest(name, choices)!r}")


def describe(error: BaseException) -> str:
    """An exception's type and message on one line."""
    return " ".join(f"{type(error).__name__}: {error}".split())
