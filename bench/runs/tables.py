"""Rebuilding a result folder's CSVs from records, without losing what a user put in them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from bench.errors import BadInput
from bench.results.schema import EPOCH_COLUMNS, RUN_COLUMNS, SUPERSEDED
from bench.runs.adoption import read_whole_rows
from bench.runs.files import as_cells, backup_path, format_csv, write_atomically
from bench.runs.spec import Record, Row

_ROW_ORDER = ("dataset", "task", "order", "method", "params", "seed", "run_id")


def added_cells(folder: Path) -> dict[str, Row]:
    """For each run that runs.csv lists, its cells in the columns that a user added."""
    with suppress(BadInput, FileNotFoundError):
        cells = read_whole_rows(folder / "runs.csv")
        if "run_id" in cells:
            added = [name for name in cells if name.strip() and name not in RUN_COLUMNS]
            rows = cells.drop_duplicates("run_id").set_index("run_id")[added]
            return {run_id: row.to_dict() for run_id, row in rows.iterrows()}
    return {}


def write_tables(
    out: Path, current: Sequence[Record], superseded: Sequence[Record], replaced: Sequence[Record]
) -> list[str]:
    """Returns a notice for each file that was backed up, as it had a line that no record gives.

    `replaced` holds the records that the files may still list, and that have just been replaced.
    """
    shares = {out / SUPERSEDED: superseded, out: current}
    added = added_cells(out / SUPERSEDED) | added_cells(out)
    texts = {}
    for folder, records in shares.items():
        records = sorted(records, key=lambda r: [_sortable(r.run[key]) for key in _ROW_ORDER])
        texts[folder / "epochs.csv"] = _format_epochs(records)
        texts[folder / "runs.csv"] = _format_runs(records, added)
    # Rows move between the folders, and are replaced by their repeats.
    earlier = _format_runs([*current, *superseded, *replaced], {}), _format_runs(replaced, added)
    known = _lines([*texts.values(), *earlier, _format_epochs(replaced)])

    notices = []
    for path in filter(Path.exists, texts):
        content = path.read_bytes()
        if not known.issuperset(content.splitlines()):
            write_atomically(backup := backup_path(out, path), content)
            notices.append(f"{path} is rebuilt from the records; it is kept as it was in {backup}")
    if superseded:
        (out / SUPERSEDED).mkdir(exist_ok=True)
    for path, text in texts.items():
        if path.parent == out or superseded:
            write_atomically(path, text)
        else:
            path.unlink(missing_ok=True)
    with suppress(OSError):  # only if it is empty
        (out / SUPERSEDED).rmdir()
    return notices


def _format_runs(records: Sequence[Record], added: dict[str, Row]) -> str:
    """The user's cells are written as they were found."""
    rows = [as_cells(record.run) | added.get(record.run["run_id"], {}) for record in records]
    columns = (name for record in records for name in added.get(record.run["run_id"], ()))
    return format_csv([*RUN_COLUMNS, *dict.fromkeys(columns)], rows)


def _format_epochs(records: Sequence[Record]) -> str:
    return format_csv(EPOCH_COLUMNS, (as_cells(row) for r in records for row in r.epochs))


def _lines(texts: Iterable[str]) -> set[bytes]:
    return {line for text in texts for line in text.encode().splitlines()}


def _sortable(value: object) -> tuple[bool, object]:
    return value is None, value
