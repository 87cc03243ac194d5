"""An output folder: one file per finished run, and the two CSVs that are rebuilt from them."""

import csv
import io
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock

from bench.results.schema import EPOCH_COLUMNS, RUN_COLUMNS
from bench.runs.spec import Record, Row


def write_atomically(path: Path, text: str) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("w", encoding="utf-8", newline="") as stream:
            stream.write(text)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._records = folder / "runs"
        self._records.mkdir(parents=True, exist_ok=True)

    def get(self, run_id: str) -> Record | None:
        path = self._records / f"{run_id}.json"
        return Record(**json.loads(path.read_bytes())) if path.exists() else None

    def put(self, record: Record) -> None:
        write_atomically(self._records / f"{record.run['run_id']}.json", json.dumps(asdict(record)))
        self.write_tables()

    def write_tables(self) -> None:
        with FileLock(self._records / ".lock"):
            records = [Record(**json.loads(p.read_bytes())) for p in self._records.glob("*.json")]
            keys = ("dataset", "task", "order", "method", "params", "seed")
            records.sort(key=lambda record: [record.run[key] for key in keys])
            epochs = (epoch for record in records for epoch in record.epochs)
            write_atomically(self.folder / "epochs.csv", _as_csv(EPOCH_COLUMNS, epochs))
            runs = (record.run for record in records)
            write_atomically(self.folder / "runs.csv", _as_csv(RUN_COLUMNS, runs))


def _as_csv(columns: Sequence[str], rows: Iterable[Row]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()
