"""Folders of the cache, each with a list of its files' hashes, so that damage is noticed."""

import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from bench.data.digests import file_digest

_SEAL = "seal.json"


def build_once(folder: Path, build: Callable[[Path], object]) -> Path:
    """Have `build` fill `folder` unless that is intact. It appears whole or not at all."""
    if is_intact(folder):
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if is_intact(folder):  # another command has built it meanwhile
            return folder
        if folder.exists():
            print(f"note: the cache in {folder} is damaged, and is made again", file=sys.stderr)
            shutil.rmtree(folder)
        partial = Path(f"{folder}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        try:
            build(partial)
            (partial / _SEAL).write_text(json.dumps(_digests(partial)))
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return folder


def is_intact(folder: Path) -> bool:
    try:
        return json.loads((folder / _SEAL).read_bytes()) == _digests(folder)
    except (OSError, ValueError):
        return False


def _digests(folder: Path) -> dict[str, str]:
    """The hashes of a folder's files. Its subfolders hold derived data, and their own seals."""
    paths = (path for pattern in ("*.npy", "*.json", "*.rows") for path in folder.glob(pattern))
    return {path.name: file_digest(path) for path in paths if path.name != _SEAL}
