"""A folder with one file for each finished run, which several processes may fill at once."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock, Timeout

from bench.results.schema import ADDED_COLUMNS
from bench.runs.files import make_folder, write_atomically
from bench.runs.spec import Limits, Record


class Records:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        make_folder(folder / ".locks")

    def get(self, run_id: str) -> Record | None:
        """A record that was damaged outside the program counts as missing, and runs again."""
        try:
            fields = json.loads((self.folder / f"{run_id}.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        fields["run"] = ADDED_COLUMNS | fields["run"]
        return Record(**fields | {"limits": Limits(**fields.get("limits", {}))})

    def put(self, record: Record) -> None:
        write_atomically(self.folder / f"{record.run['run_id']}.json", json.dumps(asdict(record)))

    def all(self) -> list[Record]:
        found = (self.get(path.stem) for path in self.folder.glob("*.json"))
        return [record for record in found if record is not None]

    def lock(self, name: str) -> FileLock:
        """The system releases it when its holder dies, so a killed command blocks nobody."""
        return FileLock(self.folder / ".locks" / name)

    @contextmanager
    def claim(self, run_id: str) -> Iterator[bool]:
        """Whether this process may do the run: not while another is doing it."""
        lock = self.lock(run_id)
        with suppress(Timeout):
            lock.acquire(blocking=False)
        try:
            yield lock.is_locked
        finally:
            lock.release()
