"""Turning a library's complaint about a file into one line that names the file."""

from collections.abc import Iterator
from contextlib import contextmanager

from bench.errors import BadInput, describe, shorten

_REASON = 110  # characters: a library may quote a whole row


@contextmanager
def reading(path: object) -> Iterator[None]:
    try:
        yield
    except (BadInput, MemoryError):
        raise
    except Exception as error:  # a damaged file can make a parser raise nearly anything
        raise BadInput(f"cannot read {path}: {shorten(describe(error), _REASON)}") from None
