"""An output folder: one file per finished run, and the two CSVs that are rebuilt from them."""

import json
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter
from pathlib import Path

from bench.results.schema import EPOCH_COLUMNS, RUN_COLUMNS
from bench.runs.adoption import adopt_rows
from bench.runs.files import as_cells, make_folder, write_atomically, write_csv
from bench.runs.records import Records
from bench.runs.spec import SERIES_COLUMNS, Record, Row, RunSpec, split_code

_ROW_ORDER = ("dataset", "task", "order", "method", "params", "seed", "run_id")


class Store:
    """The CSVs hold current runs. A stale one keeps its record, and returns if its code does."""

    def __init__(self, folder: Path) -> None:
        make_folder(folder)
        self.folder, self.records = folder, Records(folder / "runs")
        self._current_path = folder / "runs" / ".current"

    def begin(self, specs: Sequence[RunSpec]) -> list[str]:
        """Declare these runs' graph and code the current ones. Returns notices."""
        notices = []
        with self.records.lock("tables"):
            if adopted := adopt_rows(self.folder, self.records):
                notices.append(f"keeping the {adopted} runs that runs.csv held already")
            current = self._read_current()
            for spec in specs:
                current |= _stamps(spec.columns)
            write_atomically(self._current_path, json.dumps(current))
            self._relabel(specs)
            if stale := self._write_tables():
                notices.append(
                    f"{stale} stored runs are of an earlier graph or earlier code, "
                    f"so they are left out of the CSVs; they stay in {self.records.folder}"
                )
        return notices

    def put(self, record: Record) -> None:
        self.records.put(record)
        with self.records.lock("tables"):
            self._write_tables()

    def _relabel(self, specs: Sequence[RunSpec]) -> None:
        """The same values may have come from elsewhere last time, and all seeds should agree."""
        series = itemgetter(*SERIES_COLUMNS)
        sources = {series(spec.columns): spec.columns["settings_source"] for spec in specs}
        for record in self.records.all():
            source = sources.get(series(record.run))
            if source not in (None, record.run["settings_source"]) and not record.adopted:
                with self.records.claim(record.run["run_id"]) as claimed:
                    if claimed and (latest := self.records.get(record.run["run_id"])):
                        self.records.put(
                            replace(latest, run=latest.run | {"settings_source": source})
                        )

    def _read_current(self) -> dict[str, str]:
        return json.loads(self._current_path.read_bytes()) if self._current_path.exists() else {}

    def _write_tables(self) -> int:
        """Returns the number of stale runs."""
        stored = self.records.all()
        records = _without_stale(stored, self._read_current())
        records.sort(key=lambda record: [_sortable(record.run[key]) for key in _ROW_ORDER])
        if stored:
            epochs = (as_cells(epoch) for record in records for epoch in record.epochs)
            write_csv(self.folder / "epochs.csv", EPOCH_COLUMNS, epochs)
            write_csv(self.folder / "runs.csv", RUN_COLUMNS, (as_cells(r.run) for r in records))
        return len(stored) - len(records)


def _stamps(run: Row) -> dict[str, str]:
    """What all rows of a dataset must agree on."""
    harness, source, model = split_code(str(run["code"]))
    stamps = {
        f"graph {run['dataset']}": run["fingerprint"],
        f"harness {run['dataset']}": harness,
        f"source {run['method']} {run['dataset']}": source,
    }
    if model:
        stamps[f"model {json.loads(run['params'])['model']} {run['dataset']}"] = model
    return stamps


def _without_stale(records: list[Record], current: dict[str, str]) -> list[Record]:
    """A run made elsewhere cannot be repeated here, so it stays until it is replaced."""

    def is_current(record: Record) -> bool:
        return all(current.get(key, stamp) == stamp for key, stamp in _stamps(record.run).items())

    def subject(record: Record) -> tuple[str, ...]:
        return tuple(
            record.run[key] for key in ("dataset", "task", "protocol", "method", "hardware")
        )

    replaced = {subject(record) for record in records if is_current(record) and not record.adopted}
    return [r for r in records if is_current(r) or (r.adopted and subject(r) not in replaced)]


def _sortable(value: object) -> tuple[bool, object]:
    return value is None, value
