"""Writing files so that a reader, or a crash, never meets half of one."""

import csv
import io
import os
import tempfile
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from bench.errors import BadInput
from bench.results.cells import encodable, protect, with_unix_rows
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


def write_atomically(path: Path, content: str | bytes) -> None:
    """The caller holds the file's lock. What a killed writer left is overwritten."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as stream:
            stream.write(encodable(content).encode() if isinstance(content, str) else content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:  # a failed write names no file
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def backup_path(out: Path, path: Path) -> Path:
    """A new name in OUT/backups for a file of OUT that is about to be replaced."""
    (out / "backups").mkdir(exist_ok=True)
    name = "-".join(path.relative_to(out).with_suffix("").parts)
    return out / "backups" / f"{name}-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}{path.suffix}"


def as_cells(row: Row) -> Row:
    return {key: protect(value) for key, value in row.items()}


def format_csv(columns: Sequence[str], cells: Iterable[Row]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, extrasaction="ignore")
    writer.writeheader()
    writer.writerows(cells)
    return with_unix_rows(text.getvalue())


def write_csv(path: Path, columns: Sequence[str], cells: Iterable[Row]) -> None:
    write_atomically(path, format_csv(columns, cells))
