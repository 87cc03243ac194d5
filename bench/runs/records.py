"""A folder with one file for each run that ended, which several processes may fill at once.

Files are written so that a reader, or a crash, never meets half of one.
"""

import csv
import io
import json
import os
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, create_model

from bench.errors import BadInput
from bench.results import schema
from bench.results.files import encodable, is_json_object, protect, with_unix_rows
from bench.runs.spec import Limits, Record, Row, RunPolicy, RunSpec

_STRICT = ConfigDict(strict=True)


class Records:
    """A folder of records, as `<run id>.json`. The runs of a `blind` one have no test score."""

    def __init__(self, folder: Path, blind: bool = False) -> None:
        self.folder = folder
        self._measured = [c for c in schema.MEASURED_COLUMNS if not (blind and c == "test_score")]
        self._cache: dict[Path, tuple[tuple[int, ...], Record | None]] = {}

    def get(self, run_id: str) -> Record | None:
        """The run's record, or None if its file is missing, damaged or another run's."""
        return self._read(self.folder / f"{run_id}.json")

    def accepted(self, run_id: str, spec: RunSpec, policy: RunPolicy) -> Record | None:
        """The stored record that `policy` accepts for the run, or None.

        A repeat that failed during this command counts too, so that it is not tried again.
        """
        record = self.get(run_id)
        if record is not None and policy.accept(record, spec):
            return record
        repeat = self._read(self._failed_repeat(run_id))
        return repeat if repeat is not None and policy.is_recent(repeat) else None

    def put(self, record: Record) -> list[str]:
        """Store a run, and return notices.

        A repeat that failed does not replace a finished run, but is stored beside it. A damaged
        file is backed up.
        """
        run_id = record.run["run_id"]
        path, earlier = self.folder / f"{run_id}.json", self.get(run_id)
        if earlier is None and path.exists():
            path.rename(backup_path(self.folder.parent, path))
        if earlier is not None and earlier.finished and not record.finished:
            path = self._failed_repeat(run_id)
        write_atomically(path, _as_json(record))
        if record.finished:
            self._failed_repeat(run_id).unlink(missing_ok=True)
        return []

    def amend(self, record: Record) -> None:
        """Overwrite a run's record with corrected cells, and leave any failed repeat alone."""
        write_atomically(self.folder / f"{record.run['run_id']}.json", _as_json(record))

    def is_failed_repeat(self, run: Row) -> bool:
        """Whether the run did not finish, while a finished one with its id is stored."""
        kept = self.get(run["run_id"]) if run["status"] != "ok" else None
        return kept is not None and kept.finished

    def all(self) -> list[Record]:
        return list(filter(None, map(self._read, self.folder.glob("*.json"))))

    def ignored(self, records: Sequence[Record]) -> list[Path]:
        """The folder's JSON files that hold none of `records`."""
        ids = {record.run["run_id"] for record in records}
        return sorted(path for path in self.folder.glob("*.json") if path.stem not in ids)

    def lock(self, name: str) -> FileLock:
        """A lock that all processes share. The system releases it when its holder dies."""
        make_folder(self.folder / ".locks")
        return FileLock(self.folder / ".locks" / name)

    @contextmanager
    def claim(self, run_id: str) -> Iterator[bool]:
        """Try to lock the run without waiting. Yields False if another process is doing it."""
        lock = self.lock(run_id)
        with suppress(Timeout):
            lock.acquire(blocking=False)
        try:
            yield lock.is_locked
        finally:
            lock.release()

    def _failed_repeat(self, run_id: str) -> Path:
        return self.folder / f"{run_id}.failed"

    def _read(self, path: Path) -> Record | None:
        """The record in a file, which is parsed again only when it has changed."""
        try:
            status = path.stat()
        except (OSError, ValueError):
            return None
        stamp = status.st_ino, status.st_mtime_ns, status.st_size
        if path not in self._cache or self._cache[path][0] != stamp:
            self._cache[path] = stamp, self._parse(path)
        return self._cache[path][1]

    def _parse(self, path: Path) -> Record | None:
        """The record in a file, or None unless `read_results` could read its rows.

        Raises BadInput if a newer release wrote it.
        """
        try:
            fields = json.loads(path.read_bytes())
            record = Record(**fields | {"limits": Limits(**fields.get("limits", {}))})
            if record.run["run_id"] != path.stem:
                return None
            is_newer = (record.run.get("format_version") or 0) > schema.FORMAT_VERSION
            if not is_newer:
                _StoredRecord.model_validate(vars(record))
        except (OSError, ValueError, TypeError, LookupError, AttributeError, RecursionError):
            return None
        if is_newer:
            raise BadInput(f"{path} is from a newer yoso-bench; upgrade, or choose another --out")
        run = record.run
        for column in schema.RUN_COLUMNS:
            run.setdefault(column, schema.ADDED_COLUMNS.get(column))
        if record.finished and any(run[column] is None for column in self._measured):
            return None
        return record if all(is_json_object(run[c]) for c in schema.JSON_COLUMNS) else None


def _as_json(record: Record) -> str:
    return json.dumps(vars(record) | {"limits": asdict(record.limits)})


def _cell_type(column: str) -> Any:
    if column == "status":
        return Literal[schema.STATUSES]
    if column in schema.FLAG_COLUMNS:
        return bool
    if column == "format_version":
        return Literal[schema.FORMAT_VERSION] | None
    if column in schema.SCORE_COLUMNS:
        return Annotated[float, Field(ge=0, le=1)] | None
    return (FiniteFloat if column in schema.NUMBER_COLUMNS else str) | None


def _row_type(columns: Sequence[str], needed: Collection[str]) -> Any:
    fields: Any = {
        column: (_cell_type(column), ... if column in needed else None) for column in columns
    }
    return create_model("Row", __config__=_STRICT, **fields)


_Run: Any = _row_type(schema.RUN_COLUMNS, set(schema.NEEDED_IN_RUNS) - set(schema.MEASURED_COLUMNS))
_Epoch: Any = _row_type(schema.EPOCH_COLUMNS, schema.NEEDED_IN_EPOCHS)


class _StoredRecord(BaseModel):
    """The types that a record's file must have."""

    model_config = ConfigDict(revalidate_instances="always")

    run: _Run
    epochs: list[_Epoch]
    limits: Limits
    wall_s: float
    adopted: bool


def make_folder(folder: Path) -> None:
    """Create the folder, and raise BadInput now, before any run, if it cannot be written to."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise BadInput(
            f"cannot write to {folder}: {error.strerror}; choose another --out"
        ) from None


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace a file in one step, so that nobody reads half of it.

    The caller must hold the file's lock, as the temporary file has a fixed name. One that a killed
    writer left is overwritten.
    """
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
    """The row with its text protected from being read as a spreadsheet's formula."""
    return {key: protect(value) for key, value in row.items()}


def format_rows(columns: Sequence[str], cells: Iterable[Row]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(row.get, columns) for row in cells)
    return with_unix_rows(text.getvalue())


def format_csv(columns: Sequence[str], cells: Iterable[Row]) -> str:
    return format_rows(columns, [{column: column for column in columns}, *cells])


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    write_atomically(path, format_csv(columns, map(as_cells, rows)))
