"""Writing files so that a reader, or a crash, never meets half of one."""

import csv
import io
import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from bench.errors import BadInput
from bench.results.cells import protect
from bench.runs.spec import Row


def make_folder(folder: Path) -> None:
    """Find out now, and not after the first run, if results cannot be kept there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise BadInput(
            f"cannot write to {folder}: {error.strerror}; choose another --out"
        ) from None


def write_atomically(path: Path, text: str) -> None:
    """The caller holds the file's lock. What a killed writer left is overwritten."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("w", encoding="utf-8", newline="") as stream:
            stream.write(text)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:  # a failed write names no file
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def as_cells(row: Row) -> Row:
    return {key: protect(v) if isinstance(v, str) else v for key, v in row.items()}


def write_csv(path: Path, columns: Sequence[str], cells: Iterable[Row]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(cells)
    write_atomically(path, text.getvalue())
