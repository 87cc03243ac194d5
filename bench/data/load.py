"""From a dataset's name, path or arrays to its converted copy in the cache."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.data.cache import (
    build_once,
    cache_root,
    fingerprint_of,
    open_dataset,
    read_fingerprint,
    write_dataset,
)
from bench.data.cards import Card, Generator, all_cards, read_card
from bench.data.counts import differences, matches
from bench.data.dataset import Dataset, is_suitable
from bench.data.digests import file_digest, hash_text
from bench.data.formats import READER_VERSION, Files, recognise
from bench.data.memory import require_memory
from bench.data.obtain import home_of, obtain
from bench.errors import BadInput, unknown

# Raise this with any change to what `generate` returns.
_GENERATOR_VERSION = 1
_ANNOUNCE_BYTES = 50_000_000


@dataclass(frozen=True)
class StoredDataset:
    """A converted dataset; `open_dataset(folder)` maps its arrays."""

    name: str
    folder: Path
    fingerprint: str
    card: Card | None = None
    synthetic: bool = False
    files: Files | None = None

    @property
    def metric(self) -> str:
        """The default score of the task that the dataset was published for."""
        return (self.card and self.card.metric) or open_dataset(self.folder).metric


def load_dataset(
    source: Any, data_root: Path | None = None, offline: bool = False, *, must_fit: bool = True
) -> StoredDataset:
    """`source` is a card's name or file, a folder, or a graph in memory.

    Without `must_fit` a graph is downloaded even if this machine is too small to convert it.
    """
    try:
        if not isinstance(source, str | os.PathLike):
            return _load_object(source)
        found = _resolve(source, data_root)
        if isinstance(found, Card):
            return _load_card(found, data_root, offline, must_fit)
        files = recognise(found)
        folder = files.folder.parent if files.folder.name == "raw" else files.folder
        return _identify(_convert(files), folder.name, files)
    except OSError as error:
        raise BadInput(f"cannot load the dataset: {error}") from None


def _resolve(source: str | os.PathLike[str], data_root: Path | None) -> Card | Path:
    """A card, or the folder that `source` names."""
    cards, text = all_cards(), os.fspath(source)
    path = Path(text).expanduser()
    if text in cards and (isinstance(source, str) or not path.is_dir()):
        return cards[text]
    if path.is_file():
        if path.suffix not in (".yaml", ".yml"):
            raise BadInput(f"{path} is a file; a dataset is a name, a folder or a YAML card")
        return read_card(path)
    if text and path.is_dir():
        return path.resolve()
    if text != path.name:
        raise BadInput(f"the dataset folder {text} does not exist")
    if text and (home := home_of(text, data_root)).is_dir():
        return home
    raise unknown("dataset", text, cards)


def _store(key: tuple[object, ...], make: Callable[[], Dataset]) -> Path:
    return build_once(cache_root() / hash_text(*key), lambda folder: write_dataset(make(), folder))


def _announce(text: str, size: int) -> None:
    if size >= _ANNOUNCE_BYTES:
        print(f"{text}; this is done once", file=sys.stderr)


def _convert(files: Files) -> Path:
    def content() -> list[tuple[str, str]]:
        paths = sorted(files.paths.values())
        return [(path.relative_to(files.folder).as_posix(), file_digest(path)) for path in paths]

    def read() -> Dataset:
        size = sum(path.stat().st_size for path in files.paths.values())
        _announce(f"converting {size / 1e6:,.0f} MB of {files.format} files", size)
        dataset = files.read()
        if content() != before:
            raise BadInput(f"the files in {files.folder} changed while they were read")
        return dataset

    before = content()
    return _store((READER_VERSION, files.format, before), read)


def _generate(card: Card, spec: Generator) -> Path:
    def generate() -> Dataset:
        from bench.data import synthetic

        per_negative = 8 * spec.held_out_edges if card.metric == "mrr" else 32
        edges = spec.edges + spec.held_out_edges
        require_memory(card.name, spec.nodes, edges, spec.features, spec.negatives * per_negative)
        _announce(f"generating {card.name}", 8 * edges)
        return synthetic.generate(spec, card.metric)

    return _store(
        (_GENERATOR_VERSION, READER_VERSION, spec.model_dump_json(), card.metric), generate
    )


def _load_card(card: Card, data_root: Path | None, offline: bool, must_fit: bool) -> StoredDataset:
    def convert_and_count(files: Files) -> Path:
        folder = _convert(files)
        if wrong := differences(card, open_dataset(folder)):
            raise BadInput(f"{files.folder} does not hold {card.name}: {', '.join(wrong)}")
        return folder

    if card.generator:
        return _under_card(card, _generate(card, card.generator), None)
    files = obtain(card, home_of(card.name, data_root), offline, convert_and_count, must_fit)
    return _under_card(card, convert_and_count(files), files)


def _under_card(card: Card, folder: Path, files: Files | None) -> StoredDataset:
    dataset = open_dataset(folder)
    if card.metric and not is_suitable(card.metric, dataset):
        raise BadInput(f"{card.name} cannot be scored by {card.metric}; it suits {dataset.metric}")
    return StoredDataset(card.name, folder, read_fingerprint(folder), card, card.synthetic, files)


def _identify(folder: Path, name: str, files: Files | None) -> StoredDataset:
    """A graph takes a card's name and settings if its content matches, and never otherwise."""
    dataset, fingerprint, cards = open_dataset(folder), read_fingerprint(folder), all_cards()
    for card in cards.values():
        if matches(card, dataset, fingerprint, files.format if files else None):
            return _under_card(card, folder, files)
    if name.lower().replace("_", "-") in cards:
        name += "-local"
    return StoredDataset(name, folder, fingerprint, files=files)


def _load_object(source: Any) -> StoredDataset:
    from bench.data.readers.objects import read_object

    name, dataset = read_object(source)
    key = (
        READER_VERSION,
        fingerprint_of(dataset),
        dataset.notes,
        dataset.listed_edges,
        dataset.names,
    )
    return _identify(_store(key, lambda: dataset), name, None)
