"""From a dataset's name, path or arrays to its converted copy in the cache."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bench.code_hash import hash_modules
from bench.data.advice import Doubt, with_advice
from bench.data.assemble import with_metric_for_imbalance
from bench.data.cache import (
    cache_root,
    edge_details_hash,
    fingerprint_of,
    open_dataset,
    read_fingerprint,
    write_dataset,
)
from bench.data.cards import Card, Counts, Generator, all_cards, read_card
from bench.data.checksums import build_once
from bench.data.dataset import Dataset, supports_metric
from bench.data.digests import file_digest, hash_text
from bench.data.formats import Files, recognise
from bench.data.memory import TooLarge, require_memory, require_table
from bench.data.needs import Needs, needs_of, needs_of_card
from bench.data.obtain import home_of, obtain
from bench.data.read_keys import ReadKeys
from bench.data.tables.files import prefix_of
from bench.errors import BadInput, shorten, unknown

# What is in the cache was made by this code, and is made again if the code changes.
_DATA_CODE = ("data/**/*.py", "graph/features.py", "kernels/edges.py")
# Formats of large benchmarks. Their `listed` rows would double the cache, and no user needs them.
_PUBLISHED = ("ogb", "ogb-binary", "dgl-reddit", "graphsaint")
_FREELY_NAMED = ("tables", "typed-tables", "packed-npz", "heterophilous", "saved-graphs")
_UNREAD_IN_NOTICE = 5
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
    unread: tuple[str, ...] = ()  # the other files in its folder

    @property
    def metric(self) -> str:
        """The default score of the task that the dataset was published for."""
        return (self.card and self.card.metric) or open_dataset(self.folder).metric

    @property
    def direction(self) -> str | None:
        """The direction that the files or the card state. A card with counts implies undirected."""
        stated = open_dataset(self.folder).direction
        if stated or self.card is None:
            return stated
        return self.card.direction or ("undirected" if self.card.counts.nodes else None)

    @property
    def notices(self) -> list[str]:
        """What a run prints about the reading: the reader's notes, and unused files and columns.

        For a known dataset, whose card has counts, nothing is missing, so only the notes are given.
        """
        dataset = open_dataset(self.folder)
        has_own_metric = self.card and self.card.metric
        notices = [
            note for note in dataset.notes if not (has_own_metric and "so the metric is" in note)
        ]
        if self.card and self.card.counts.nodes:
            return notices
        names = [name for name in self.unread if not name.startswith(".")]
        if names:
            rest = len(names) - _UNREAD_IN_NOTICE
            more = f" and {rest:,} more" if rest > 0 else ""
            notices.append(f"did not read {', '.join(names[:_UNREAD_IN_NOTICE])}{more}")
        for file, role, columns in dataset.roles:
            # SciPy's `data` holds an adjacency's values, which are nearly always ones.
            is_expected = columns in ("data", "label", "labels")
            if role.startswith(("ignored", "label", "edge attribute")) and not is_expected:
                notices.append(f"{file}: {role}: {shorten(columns, 200)}")
        return notices


def load_dataset(
    source: Any,
    data_root: Path | None = None,
    offline: bool = False,
    *,
    must_fit: bool = True,
    keys: ReadKeys = ReadKeys(),  # noqa: B008
) -> StoredDataset:
    """Find a dataset, download and convert it if need be, and return its copy in the cache.

    `source` is a card's name or file, a folder, a file of a graph, or a graph in memory. Without
    `must_fit` a graph is downloaded even if this machine is too small to convert it.
    """
    try:
        if not isinstance(source, str | os.PathLike):
            if keys.given:
                raise BadInput(
                    "the `read` keys name files and columns, and this graph is in memory"
                )
            return _load_object(source)
        card, place = _resolve(source, data_root, keys)
        try:
            if card:
                keys = card.read.model_copy(update=keys.given)
                card = card.model_copy(update={"read": keys})
                stored = _load_card(card, place, offline, must_fit, os.fspath(source))
            else:
                files = recognise(place, keys)
                stored = _identify(_convert(files), _name_of(files, place), files)
        except Doubt as doubt:
            raise with_advice(doubt, lambda keys: recognise(place, keys).read(), keys) from None
        return replace(stored, unread=_unread(stored.files, place))
    except OSError as error:
        raise BadInput(f"cannot load the dataset: {error}") from None
    except MemoryError:
        raise TooLarge("the dataset needs more memory to load than this machine allows") from None


def needs_of_dataset(source: Any, data_root: Path | None, keys: ReadKeys) -> Needs:
    """The memory and disk that a dataset needs. If its card has counts, nothing is loaded."""
    card = _resolve(source, data_root, keys)[0] if isinstance(source, str | os.PathLike) else None
    if card and (card.generator or card.counts.nodes):
        return needs_of_card(card)
    stored = load_dataset(source, data_root, offline=True, keys=keys)
    dataset = open_dataset(stored.folder)
    return needs_of(_counts_of(dataset), entries=getattr(dataset.features, "nnz", None))


def _resolve(
    source: str | os.PathLike[str], data_root: Path | None, keys: ReadKeys
) -> tuple[Card | None, Path]:
    """The card that `source` names, if any, and the place of its files."""
    cards, text = all_cards(), os.fspath(source)
    path = Path(text).expanduser()
    if text in cards and (isinstance(source, str) or not path.is_dir()):
        # With `read` keys the files may give another graph, so `_identify` decides on the card.
        keeps_card = not keys.given or cards[text].generator
        return cards[text] if keeps_card else None, home_of(text, data_root)
    is_layout = path.name in ("meta.yaml", "metadata.yaml")  # DGL's and GraphBolt's
    if path.is_file() and path.suffix.lower() in (".yaml", ".yml") and not is_layout:
        card = read_card(path)
        return card, _home_of_card(card, path.absolute().parent, data_root)
    if text and path.exists():
        return None, path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    if text != path.name or path.suffix.lower() in (".csv", ".txt", ".npz", ".mtx", ".yaml"):
        raise BadInput(f"the dataset {text} does not exist")
    if text and (home := home_of(text, data_root)).is_dir():
        return None, home
    raise unknown("dataset", text, cards)


def _home_of_card(card: Card, beside: Path, data_root: Path | None) -> Path:
    """The folder of the files of a user's card, which lies in `beside`.

    It is the card's `folder`, or else under the data root, or else beside the card if the files are
    there.
    """
    if card.folder:
        return (beside / Path(card.folder).expanduser()).resolve()
    home, nearby = home_of(card.name, data_root), home_of(card.name, beside)
    if home.is_dir() or card.downloads:
        return home
    if nearby.is_dir():
        return nearby
    if not card.read.given:
        return home
    named = (card.read.edges,) if card.read.edges else card.read.nodes or ("edges.*",)
    return beside if any(path for name in named for path in beside.glob(name)) else home


def _name_of(files: Files, place: Path) -> str:
    """The dataset's name: that of its single file, or else that of its folder.

    A file's name that only says what it is for, such as edges.csv, is not used.
    """
    roles = ["graph", "edges"]
    if "edges 1" not in files.paths:
        roles.append("edges 0")
    is_alone = place.is_file() and place in map(files.paths.get, roles)
    if is_alone and files.format != "planetoid" and (prefix := prefix_of(place.name)):
        return place.name[: len(prefix) - 1]
    return (files.folder.parent if files.folder.name == "raw" else files.folder).name


def _unread(files: Files | None, place: Path) -> tuple[str, ...]:
    """The files beside the dataset's that were not read.

    A file that was given alone may lie among anything, so only those that share its prefix count.
    """
    if files is None:
        return ()
    if not place.is_file():
        return tuple(files.unread(place if place in files.folder.parents else files.folder))
    prefix = prefix_of(place.name)[:-1] if files.format in _FREELY_NAMED else ""
    return tuple(name for name in files.unread(files.folder) if name.lower().startswith(prefix))


def _store(key: tuple[object, ...], make: Callable[[], Dataset]) -> Path:
    """The cache's folder for `key`, which is filled from `make` the first time."""
    folder = cache_root() / hash_text(hash_modules(*_DATA_CODE), *key)
    return build_once(folder, lambda to: write_dataset(with_metric_for_imbalance(make()), to))


def _announce(text: str, size: int) -> None:
    if size >= _ANNOUNCE_BYTES:
        print(f"{text}; this is done once", file=sys.stderr)


def _convert(files: Files) -> Path:
    """Convert the files into the cache, keyed by their content, and return the folder."""

    def content() -> list[tuple[str, str]]:
        return [(files.name(path), file_digest(path)) for path in files.paths.values()]

    def read() -> Dataset:
        size = sum(path.stat().st_size for path in files.paths.values())
        _announce(f"converting {size / 1e6:,.0f} MB of {files.format} files", size)
        dataset = files.read()
        if content() != before:
            raise BadInput(f"the files in {files.folder} changed while they were read")
        return replace(dataset, listed=None) if files.format in _PUBLISHED else dataset

    before = content()
    return _store((files.format, before, files.keys.given), read)


def _generate(card: Card, spec: Generator) -> Path:
    def generate() -> Dataset:
        from bench.data import synthetic

        per_negative = 8 * spec.held_out_edges if card.metric == "mrr" else 32
        edges = spec.edges + spec.held_out_edges
        require_memory(card.name, spec.nodes, edges, extra=spec.negatives * per_negative)
        require_table(card.name, spec.nodes, spec.features)
        _announce(f"generating {card.name}", 8 * edges)
        return synthetic.generate(spec, card.metric)

    return _store((spec.model_dump_json(), card.metric), generate)


def _load_card(card: Card, home: Path, offline: bool, must_fit: bool, source: str) -> StoredDataset:
    def convert_and_count(files: Files) -> Path:
        folder = _convert(files)
        if wrong := _count_mismatches(card, open_dataset(folder)):
            raise BadInput(f"{files.folder} does not hold {card.name}: {', '.join(wrong)}")
        return folder

    if card.generator:
        if card.read.given:
            raise BadInput(f"the `read` keys name files and columns, and {card.name} is generated")
        return _with_card(card, _generate(card, card.generator), None)
    files = obtain(card, home, offline, convert_and_count, must_fit, source)
    return _with_card(card, convert_and_count(files), files)


def _with_card(card: Card, folder: Path, files: Files | None) -> StoredDataset:
    dataset = open_dataset(folder)
    if card.metric and not supports_metric(card.metric, dataset):
        raise BadInput(f"{card.name} cannot be scored by {card.metric}; it suits {dataset.metric}")
    return StoredDataset(card.name, folder, read_fingerprint(folder), card, card.synthetic, files)


def _identify(folder: Path, name: str, files: Files | None) -> StoredDataset:
    """Give a converted graph the name and settings of the card that its content matches, if any.

    A graph that merely has a card's name gets `-local` added to it.
    """
    dataset, fingerprint, cards = open_dataset(folder), read_fingerprint(folder), all_cards()
    for card in cards.values():
        if _matches_card(card, dataset, fingerprint, files.format if files else None):
            return _with_card(card, folder, files)
    if name.lower().replace("_", "-") in cards:
        name += "-local"
    return StoredDataset(name, folder, fingerprint, files=files)


def _load_object(source: Any) -> StoredDataset:
    from bench.data.readers.objects import read_object

    name, dataset = read_object(source)
    key = (
        fingerprint_of(dataset),
        dataset.notes,
        dataset.listed_edges,
        dataset.names,
        edge_details_hash(dataset),
        dataset.direction,
        dataset.relations,
        dataset.node_types,
    )
    return _identify(_store(key, lambda: replace(dataset, listed=None)), name, None)


def _counts_of(dataset: Dataset) -> Counts:
    sizes = {}
    if dataset.node_splits:
        split = next(iter(dataset.node_splits.values()))
        sizes = {part: len(nodes) for part, nodes in split._asdict().items()}
    elif dataset.edge_split:
        sizes = {"valid": len(dataset.edge_split.valid), "test": len(dataset.edge_split.test)}
    return Counts(
        nodes=dataset.num_nodes,
        edges=dataset.num_edges,
        listed_edges=dataset.listed_edges,
        features=0 if dataset.features is None else dataset.features.shape[1],
        classes=dataset.num_classes,
        **sizes,
    )


def _count_mismatches(card: Card, dataset: Dataset) -> list[str]:
    """A phrase for each of the card's counts that the dataset does not have."""
    found = _counts_of(dataset).model_dump()
    return [
        f"{key.replace('_', ' ')} {found[key] or 0:,} instead of {expected:,}"
        for key, expected in card.counts.model_dump(exclude_none=True).items()
        if found[key] != expected
    ]


def _matches_card(card: Card, dataset: Dataset, fingerprint: str, format: str | None) -> bool:
    """Whether this is the card's dataset: by its fingerprint, or by its format and every count.

    Counts do not suffice for the format whose fingerprint the card gives.
    """
    if card.fingerprint == fingerprint:
        return True
    by_counts = card.formats[1:] if card.fingerprint else card.formats
    return format in by_counts and bool(card.counts.nodes) and not _count_mismatches(card, dataset)
