"""From a dataset's name or path to its converted copy in the cache."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from bench.data.cache import build_once, cache_root, read_fingerprint, write_dataset
from bench.data.cards import Card, all_cards
from bench.data.readers.planetoid import read_planetoid
from bench.errors import BadInput, unknown


@dataclass(frozen=True)
class StoredDataset:
    """A converted dataset; `open_dataset(folder)` maps its arrays."""

    name: str
    folder: Path
    fingerprint: str
    card: Card | None = None
    synthetic: bool = False


def load_dataset(
    source: str | Path, data_root: Path | None = None, offline: bool = False
) -> StoredDataset:
    cards = all_cards()
    if str(source) not in cards:
        raise unknown("dataset", str(source), cards)
    card = cards[str(source)]
    if card.generator:
        from bench.data.synthetic import generate

        spec = card.generator
        key = hashlib.sha256(f"1 {spec.model_dump_json()} {card.metric}".encode()).hexdigest()[:24]
        folder = build_once(
            cache_root() / key, lambda target: write_dataset(generate(spec, card.metric), target)
        )
        return StoredDataset(card.name, folder, read_fingerprint(folder), card, True)
    root = data_root or Path(os.environ.get("YOSO_BENCH_DATA") or "data")
    raw = root / card.name.replace("-", "_")
    if not raw.is_dir():
        raise BadInput(f"{card.name} is not in {raw}")
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(raw.iterdir())))
    folder = build_once(
        cache_root() / digest.hexdigest()[:24],
        lambda target: write_dataset(read_planetoid(raw), target),
    )
    return StoredDataset(card.name, folder, read_fingerprint(folder), card)
