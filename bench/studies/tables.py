"""The study's own CSVs: the rows that its file asks for now, gathered from its cells' folders."""

from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd

from bench.data.digests import hash_text
from bench.errors import BadInput
from bench.results.cells import with_unix_rows
from bench.runs.adoption import read_whole_rows
from bench.runs.files import backup_path, write_atomically
from bench.runs.records import Records


def check_folder(out: Path) -> None:
    if (out / "runs" / ".locks").is_dir():
        raise BadInput(f"{out} holds the results of a `run`; give the study another `out`")


def gather_tables(out: Path, run_ids: Mapping[Path, Collection[str]]) -> list[str]:
    """Returns a notice for each file that was backed up, as it is not what was last written."""
    parts: dict[str, list[pd.DataFrame]] = {"epochs.csv": [], "runs.csv": []}
    for folder, ids in run_ids.items():
        with Records(folder / "runs").lock("tables"):
            for name, tables in parts.items():
                cells = read_whole_rows(folder / name)
                tables.append(cells[cells["run_id"].isin(ids)])
    notices = []
    for name, tables in parts.items():
        path, seal = out / name, out / f".{name}.hash"
        text = with_unix_rows(pd.concat(tables).to_csv(index=False, lineterminator="\r\n"))
        if path.exists():
            content, written = path.read_bytes(), seal.exists() and seal.read_text(errors="replace")
            if content != text.encode() and hash_text(content) != written:
                write_atomically(backup := backup_path(out, path), content)
                notices.append(f"{path} is written anew; it is kept as it was in {backup}")
        write_atomically(path, text)
        write_atomically(seal, hash_text(text.encode()))
    return notices
