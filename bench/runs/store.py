"""An output folder: one file per run, which decide what its CSVs hold."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import TypeAdapter, ValidationError

from bench.results.groups import compare
from bench.results.libraries import libraries_of
from bench.results.read import as_results
from bench.results.schema import SUPERSEDED
from bench.results.warnings import SEPARATOR, own_warnings, shared_warnings
from bench.runs.adoption import rows_without_records
from bench.runs.files import make_folder, write_atomically
from bench.runs.records import Records
from bench.runs.spec import RUN_ID, Record, Row, RunSpec, series_of, split_code
from bench.runs.tables import added_cells, write_tables
from bench.runs.target import problem_of, timed_to

Stamps = dict[str, str]


class Store:
    """The CSVs hold current runs. Others are in superseded/, and return if their code does."""

    def __init__(self, folder: Path) -> None:
        make_folder(folder)
        self.folder, self.records = folder, Records(folder / "runs")
        self._current_path = folder / "runs" / ".current"

    def begin(self, specs: Sequence[RunSpec]) -> list[str]:
        """Declare these runs' graph, code and libraries the current ones. Returns notices."""
        with self.records.lock("tables"):
            notices = self._adopt()
            stored = self.records.all()
            if ignored := self.records.ignored(stored):
                names = ", ".join(path.name for path in ignored)
                notices.append(
                    f"ignoring what is not a run's record in {self.records.folder}: {names}"
                )
            current = self._read_current(stored)
            for spec in specs:
                current |= _stamps(spec.columns)
            write_atomically(self._current_path, json.dumps(current))
            replaced = self._relabel(specs, stored)
            if stored:
                kept, superseded = _divide(self.records.all() if replaced else stored, current)
                notices += write_tables(self.folder, kept, superseded, replaced)
                if superseded:
                    notices.append(
                        f"{len(superseded)} stored runs are of an earlier graph, code or library, "
                        f"so their rows are in {self.folder / SUPERSEDED / 'runs.csv'}"
                    )
        return notices

    def put(self, record: Record) -> list[str]:
        """Returns notices."""
        with self.records.lock("tables"):
            earlier = self.records.get(record.run["run_id"])
            self.records.put(record)
            stored = self.records.all()
            kept, superseded = _divide(stored, self._read_current(stored))
            return write_tables(self.folder, kept, superseded, [earlier] if earlier else [])

    def conclude(self, targets: Mapping[tuple[Any, ...], Row]) -> tuple[dict[str, Row], list[str]]:
        """Give the current runs their targets and warnings. Returns those cells, and notices."""
        with self.records.lock("tables"):
            stored = self.records.all()
            current = self._read_current(stored)
            kept = _divide(stored, current)[0]
            cells, replaced = concluded_cells(kept, targets) if kept else {}, []
            for record in kept:
                run = record.run | cells[record.run["run_id"]]
                if run != record.run and not record.adopted:
                    self.records.amend(replace(record, run=run))
                    replaced.append(record)
            if not replaced:
                return cells, []
            return cells, write_tables(self.folder, *_divide(self.records.all(), current), replaced)

    def _adopt(self) -> list[str]:
        """Give a record to each row without one, so that rebuilding the CSVs keeps it."""
        # In a folder without a trace of our runs, a file that we cannot read is somebody else's.
        strict = not any(RUN_ID.fullmatch(path.stem) for path in self.records.folder.glob("*.json"))
        notices = []
        for folder in (self.folder, self.folder / SUPERSEDED):
            if not (folder / "runs.csv").exists():
                continue
            found = rows_without_records(folder, self.records.all(), strict)
            for record in found:
                # Only a run that is marked as adopted stays in the CSVs when it is not current.
                self.records.put(replace(record, adopted=folder == self.folder))
            if found:
                notices.append(
                    f"keeping the {len(found)} runs that {folder / 'runs.csv'} held already"
                )
        return notices

    def _relabel(self, specs: Sequence[RunSpec], stored: Sequence[Record]) -> list[Record]:
        """The same values may have come from elsewhere last time, and all seeds should agree.

        Returns the records that it replaced.
        """
        sources = {series_of(spec.columns): spec.columns["settings_source"] for spec in specs}
        replaced = []
        for record in stored:
            source = sources.get(series_of(record.run))
            if source not in (None, record.run["settings_source"]) and not record.adopted:
                self.records.amend(replace(record, run=record.run | {"settings_source": source}))
                replaced.append(record)
        return replaced

    def _read_current(self, stored: Sequence[Record]) -> Stamps:
        """If the file is lost or damaged, the latest runs decide, and those in runs.csv first."""
        with suppress(FileNotFoundError, ValidationError):
            return TypeAdapter(Stamps).validate_json(self._current_path.read_bytes())
        listed = added_cells(self.folder)
        runs = [record.run for record in stored]
        runs.sort(key=lambda run: (run["run_id"] in listed, run["finished_at"] or ""))
        return {key: stamp for run in runs for key, stamp in _stamps(run).items()}


def _stamps(run: Row) -> Stamps:
    """What all rows of a dataset must agree on."""
    harness, source, model = split_code(str(run["code"]))
    stamps = {"graph": str(run["fingerprint"]), "harness": harness}
    stamps[f"source {run['method']}"] = source
    if model:
        stamps[f"model {json.loads(run['params'] or '{}').get('model')}"] = model
    stamps |= {
        f"library {name}": version for name, version in libraries_of(run["versions"]).items()
    }
    return {f"{name} {run['dataset']}": stamp for name, stamp in stamps.items()}


def _divide(records: Sequence[Record], current: Stamps) -> tuple[list[Record], list[Record]]:
    """The current runs, and the superseded ones.

    A run made elsewhere cannot be repeated here, so it stays until it is replaced.
    """

    def is_current(record: Record) -> bool:
        return all(current.get(key, stamp) == stamp for key, stamp in _stamps(record.run).items())

    def subject(record: Record) -> tuple[str, ...]:
        return tuple(
            record.run[key] for key in ("dataset", "task", "protocol", "method", "hardware")
        )

    repeated = {subject(r) for r in records if r.finished and not r.adopted and is_current(r)}
    kept: list[Record] = []
    superseded: list[Record] = []
    for record in records:
        stays = is_current(record) or (record.adopted and subject(record) not in repeated)
        (kept if stays else superseded).append(record)
    return kept, superseded


def concluded_cells(
    records: Sequence[Record], targets: Mapping[tuple[Any, ...], Row]
) -> dict[str, Row]:
    """By `run_id`. A run whose problem is not in `targets` keeps the target that it has."""
    cells: dict[str, Row] = {record.run["run_id"]: {} for record in records}
    for record in records:
        if target := targets.get(problem_of(record.run)):
            cells[record.run["run_id"]] |= timed_to(record, target)
    runs = as_results(pd.DataFrame([record.run for record in records])).runs
    for comparison in compare(runs):
        for series in comparison.finished:
            shared = shared_warnings(series, comparison)
            for run_id, cell in zip(series.ok["run_id"], series.ok["warnings"], strict=True):
                cells[run_id]["warnings"] = SEPARATOR.join(own_warnings(cell) + shared) or None
    return cells
