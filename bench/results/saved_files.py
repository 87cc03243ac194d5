"""The files that `run --save` keeps for a run, in OUT/saved/RUN_ID."""

import json
from pathlib import Path

SAVED = "saved"
WEIGHTS, PREDICTIONS, FACTS = "weights.pt", "predictions.parquet", "run.json"
DECODER = "decoder.pt"  # under link_decoder=mlp


def is_saved(folder: Path, dataset_folder: Path) -> bool:
    """Whether all are there, and from these very files: a run's id does not cover node ids."""
    try:
        source = json.loads((folder / FACTS).read_bytes())["source"]
    except (OSError, ValueError, KeyError, TypeError):
        return False
    return source == dataset_folder.name and all(
        (folder / name).is_file() for name in (WEIGHTS, PREDICTIONS)
    )
