"""Turning a library's complaint about a file into one line that names the file."""

from collections.abc import Iterator
from contextlib import contextmanager

from bench.errors import BadInput, describe


@contextmanager
def reading(path: object) -> Iterator[None]:
    try:
        yield
    except (BadInput, MemoryError):
        raise
    except Exception as error:  # a damaged file can make a parser raise nearly anything
        raise BadInput(f"cannot read {path}: {describe(error)}") from None
