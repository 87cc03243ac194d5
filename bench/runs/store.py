"""An output folder: a record for each run, and the CSVs that are made from the records."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import TypeAdapter, ValidationError

from bench.data.digests import hash_text
from bench.results.groups import compare, libraries_of
from bench.results.read import as_results
from bench.results.schema import SAVED_FOLDER, SUPERSEDED_FOLDER, TARGET_FOLDER
from bench.results.target import target_cells
from bench.results.warnings import GRAPH_FREE, SEPARATOR, comparison_warnings, run_warnings
from bench.runs.records import Records, make_folder, write_atomically
from bench.runs.spec import RUN_ID, Record, Row, RunSpec, goal_of, panel_of, series_of, split_code
from bench.runs.tables import (
    TABLES,
    added_cells,
    append_rows,
    is_unedited,
    rows_without_records,
    write_tables,
)

Stamps = dict[str, str]
Targets = Mapping[tuple[Any, ...], Row]  # by `goal_of`: the columns `target` and `target_source`


class Store(Records):
    """The records of an output folder, with its CSVs kept in step.

    The CSVs hold the current runs. Those of an earlier graph, code or library are in superseded/,
    and return if that does.

    A command calls `begin`, `put` for each run, and `conclude`. Only `put` is called often, and it
    normally reads no other run.
    """

    def __init__(self, out: Path) -> None:
        super().__init__(out / "runs")
        self.out, self._current_path = out, self.folder / ".current"

    @cached_property
    def references(self) -> "Store":
        """The store of the reference runs: the exact model and the `mlp` control."""
        return Store(self.out / TARGET_FOLDER)

    def begin(self, specs: Sequence[RunSpec]) -> list[str]:
        """Declare these runs' graph, code and libraries the current ones. Returns notices."""
        make_folder(self.out)
        with self.lock("tables"):
            notices = self._adopt()
            stored = self.all()
            if ignored := self.ignored(stored):
                names = ", ".join(path.name for path in ignored)
                notices.append(f"ignoring what is not a run's record in {self.folder}: {names}")
            earlier = self._read_current(stored)
            current = earlier | {k: v for spec in specs for k, v in _stamps(spec.columns).items()}
            write_atomically(self._current_path, json.dumps(current))
            kept, superseded = _partition(stored, current)
            is_edited = not all(is_unedited(self.out / name) for name in TABLES)
            if stored and (notices or is_edited or current != earlier):
                notices += write_tables(self.out, kept, superseded)
            if superseded:
                notices.append(
                    f"{len(superseded)} stored runs are of an earlier graph, code, library or time "
                    f"limit, so their rows are in {self.out / SUPERSEDED_FOLDER / 'runs.csv'}"
                )
        return notices

    def put(self, record: Record) -> list[str]:
        """Store a run, and return notices. A repeat reaches the CSVs when the command concludes."""
        with self.lock("tables"):
            earlier = self.get(record.run["run_id"])
            if earlier and earlier.finished and record.finished:
                self._archive_if_different(earlier, record)
            super().put(record)
            return [] if earlier or append_rows(self.out, record) else self._write_tables()

    def conclude(self, specs: Sequence[RunSpec] = (), targets: Targets | None = None) -> list[str]:
        """Give the current runs their targets and warnings, and write the CSVs. Returns notices."""
        # Stored seeds may have had the same settings from another source, and all should agree.
        sources = {
            series_of(spec.columns): {k: spec.columns[k] for k in ("settings_source", "tuned")}
            for spec in specs
        }
        with self.lock("tables"):
            if not (stored := self.all()):
                return []
            kept = _partition(stored, self._read_current(stored))[0]
            warnings = self._warnings(kept) if kept else {}
            for record in (record for record in kept if not record.adopted):
                run = record.run | sources.get(series_of(record.run), {})
                run["warnings"] = warnings.get(run["run_id"], run["warnings"])
                if target := (targets or {}).get(goal_of(run)):
                    run |= target_cells(run | target, record.epochs)
                if run != record.run:
                    self.amend(replace(record, run=run))
            return self._write_tables()

    def targets(self) -> Targets:
        """The latest target of each goal in this folder, whatever code it was found with."""
        # The reference control keeps the target that it was planned with, which may be stale.
        exact = (record for record in self.references.all() if record.run["method"] != GRAPH_FREE)
        runs = [record.run for record in (*exact, *self.all())]
        runs.sort(key=lambda run: run["finished_at"] or "")
        cells = ("target", "target_source")
        return {goal_of(run): {k: run[k] for k in cells} for run in runs if run["target_source"]}

    def _write_tables(self) -> list[str]:
        stored = self.all()
        return write_tables(self.out, *_partition(stored, self._read_current(stored)))

    def _archive_if_different(self, earlier: Record, repeat: Record) -> None:
        """Keep the earlier run under a new id if the repeat's time limit makes it another run."""
        if not earlier.stands_for(repeat.run["allowed_s"]):
            old = earlier.run["run_id"]
            new = {"run_id": "r" + hash_text(old, earlier.run["finished_at"])[:15]}
            epochs = [row | new for row in earlier.epochs]
            self.amend(replace(earlier, run=earlier.run | new, epochs=epochs, replaced=True))
            with suppress(FileNotFoundError):
                (self.out / SAVED_FOLDER / old).rename(self.out / SAVED_FOLDER / new["run_id"])

    def _warnings(self, records: Sequence[Record]) -> dict[str, str | None]:
        """The cell `warnings` of each finished run, by its id."""
        controls = {
            panel_of(record.run): record.run["valid_score"]
            for record in self.references.all()
            if record.finished and record.run["method"] == GRAPH_FREE
        }
        cells = {}
        for comparison in compare(as_results(pd.DataFrame([r.run for r in records])).runs):
            for series in comparison.finished:
                shared = comparison_warnings(
                    series, comparison, controls.get(panel_of(series.first))
                )
                for run_id, cell in zip(series.ok["run_id"], series.ok["warnings"], strict=True):
                    cells[run_id] = SEPARATOR.join(run_warnings(cell) + shared) or None
        return cells

    def _adopt(self) -> list[str]:
        """Give a record to each CSV row without one, so that rebuilding the CSVs keeps it."""
        # In a folder without a trace of our runs, a file that we cannot read is somebody else's.
        strict = not any(RUN_ID.fullmatch(path.stem) for path in self.folder.glob("*.json"))
        notices = []
        for folder in (self.out, self.out / SUPERSEDED_FOLDER):
            if not (folder / "runs.csv").exists():
                continue
            records = rows_without_records(folder, self.all(), strict)
            for record in records:
                # Only a run that is marked as adopted stays in the CSVs when it is not current.
                super().put(replace(record, adopted=folder == self.out))
            if records:
                notices.append(
                    f"keeping the {len(records)} runs that {folder / 'runs.csv'} held already"
                )
        return notices

    def _read_current(self, stored: Sequence[Record]) -> Stamps:
        """The stamps that make a run current, from the file that `begin` writes.

        If that is lost or damaged, they are taken from the latest runs, preferring those in
        runs.csv.
        """
        with suppress(FileNotFoundError, ValidationError):
            return TypeAdapter(Stamps).validate_json(self._current_path.read_bytes())
        listed = added_cells(self.out)
        runs = [record.run for record in stored]
        runs.sort(key=lambda run: (run["run_id"] in listed, run["finished_at"] or ""))
        return {key: stamp for run in runs for key, stamp in _stamps(run).items()}


def _stamps(run: Row) -> Stamps:
    """The versions of the graph, code and libraries that a run used, keyed by name and dataset.

    All current rows of a dataset agree on them.
    """
    harness, source, model = split_code(str(run["code"]))
    stamps = {"graph": str(run["fingerprint"]).partition("-")[0], "harness": harness}
    stamps[f"source {run['method']}"] = source
    if model:
        stamps[f"model {json.loads(run['params'] or '{}').get('model')}"] = model
    stamps |= {
        f"library {name}": version for name, version in libraries_of(run["versions"]).items()
    }
    return {f"{name} {run['dataset']}": stamp for name, stamp in stamps.items()}


def _partition(records: Sequence[Record], current: Stamps) -> tuple[list[Record], list[Record]]:
    """Split the records into the current and the superseded ones.

    An adopted run cannot be repeated here, so it stays current until a run of the same method,
    problem and hardware replaces it.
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
        (kept if stays and not record.replaced else superseded).append(record)
    return kept, superseded
