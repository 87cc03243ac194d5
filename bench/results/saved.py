"""The files of a run that had `--save`, and the checksums that show if one is damaged."""

import hashlib
import json
from pathlib import Path
from typing import Any

from bench.errors import BadInput

WEIGHTS, PREDICTIONS, FACTS = "weights.pt", "predictions.parquet", "run.json"
DECODER = "decoder.pt"  # under link_decoder=mlp
HELD_OUT = "held_out.pt"  # of a link task
OUTPUTS = "outputs.pt"  # of a method that predicts in its own way
MODEL = "model.py"  # a plug-in's file


def write_facts(folder: Path, facts: dict[str, Any]) -> None:
    """Write run.json, with a checksum of each file in `folder` and of the facts themselves.

    Call it after every other file is written.
    """
    facts = json.loads(json.dumps(facts))
    checksums = {path.name: _checksum(path) for path in sorted(folder.iterdir())}
    checksums[FACTS] = _checksum_of(facts)
    (folder / FACTS).write_text(json.dumps(facts | {"checksums": checksums}, indent=1))


def read_facts(folder: Path) -> dict[str, Any]:
    """The contents of a saved run's run.json. Raises `BadInput` if it is missing or damaged."""
    try:
        facts = json.loads((folder / FACTS).read_bytes())
    except OSError as error:
        raise BadInput(
            f"{folder} is not a saved run ({error}); `run --save` writes OUT/saved/RUN_ID"
        ) from None
    except ValueError:
        raise damaged(folder / FACTS) from None
    if not isinstance(facts, dict) or "settings" not in facts:
        raise damaged(folder / FACTS)
    if facts.get("checksums", {}).get(FACTS) not in (None, _checksum_of(facts)):
        raise damaged(folder / FACTS)
    return facts


def verified(path: Path, facts: dict[str, Any]) -> Path:
    """Return `path` if the file matches its checksum, and raise `BadInput` if not.

    The first releases kept no checksums, so their files only have to exist.
    """
    kept = facts.get("checksums", {}).get(path.name)
    if not path.is_file() or (kept is not None and kept != _checksum(path)):
        raise damaged(path)
    return path


def damaged(path: Path) -> BadInput:
    return BadInput(f"{path} is damaged or missing; the same `run --save` makes it again")


def is_saved(folder: Path, dataset_folder: Path) -> bool:
    """Whether `folder` holds an undamaged saved run that was trained on `dataset_folder`.

    The dataset is checked because a run's id does not cover the ids of the nodes.
    """
    try:
        facts = read_facts(folder)
        if facts.get("source") != dataset_folder.name:
            return False
        for name in {WEIGHTS, PREDICTIONS, *facts.get("checksums", ())} - {FACTS}:
            verified(folder / name, facts)
    except BadInput:
        return False
    return True


def _checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _checksum_of(facts: dict[str, Any]) -> str:
    rest = {key: value for key, value in facts.items() if key != "checksums"}
    return hashlib.sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()
