"""The errors that a user can mend."""

import reprlib
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import SequenceMatcher

_REASON = 110  # characters: a library may quote a whole row


class BadInput(ValueError):
    """A name, value or file that cannot be used. The message names the cause."""


class ContractError(Exception):
    """A fault in a method or a model, in words for its author."""


def printable(text: str) -> str:
    """The text with escapes for what would break a line or steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def shorten(value: object, width: int = 40) -> str:
    """A user's value as a message quotes it: on one line, and cut if it is long."""
    text = value if isinstance(value, str) else reprlib.repr(value)
    text = printable(text[: width + 1])
    return text if len(text) <= width else f"{text[: width - 3]}..."


def quote(value: object) -> str:
    """A user's cell or name in a message."""
    return f"'{shorten(str(value))}'"


def nearest(name: str, choices: Iterable[str]) -> str:
    def likeness(choice: str) -> tuple[float, float]:
        matcher = SequenceMatcher(None, choice, shorten(name).lower())
        return matcher.ratio(), matcher.quick_ratio()  # of two as near, one with swapped letters

    return max(choices, key=likeness)


def unknown(kind: str, name: str, choices: Iterable[str]) -> BadInput:
    return BadInput(f"unknown {kind} {quote(name)}; the nearest is {nearest(name, choices)!r}")


def describe(error: BaseException) -> str:
    """An exception's type and message on one line."""
    return " ".join(f"{type(error).__name__}: {error}".split())


def install_command(package: str) -> str:
    """The pip command for this interpreter, as a bare `pip` may be another environment's."""
    return shlex.join([sys.executable, "-m", "pip", "install", package])


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Turn any error of a parser inside into a BadInput that names `path`."""
    try:
        yield
    except (BadInput, MemoryError):
        raise
    except Exception as error:  # a damaged file can make a parser raise nearly anything
        raise BadInput(f"cannot read {path}: {shorten(describe(error), _REASON)}") from None
