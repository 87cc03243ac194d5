"""Recognising a dataset's format by the files in its folder."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from glob import escape
from importlib import import_module
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from bench.data.dataset import Dataset
from bench.errors import BadInput

# Raise this with any change to what a reader returns, so that old conversions are not reused.
READER_VERSION = 2
_SEARCH_DEPTH = 2  # PyG's ROOT/Cora/raw
_TABLE_ENDINGS = ("csv", "tsv", "txt", "csv.gz", "tsv.gz", "txt.gz", "parquet")


@dataclass(frozen=True)
class Files:
    """The files that a reader will open, by their role, and the names of those that it lacks."""

    format: str
    folder: Path
    paths: dict[str, Path]
    missing: list[str]

    def read(self) -> Dataset:
        # Imported late: a dataset that is converted already needs neither numba nor pyarrow.
        reader = import_module(f"bench.data.readers.{self.format.replace('-', '_')}")
        return reader.read(self.paths)


# The files of each role, as patterns of which one may match, and the roles that are optional.
Layout = tuple[dict[str, tuple[str, ...]], set[str]]


def _planetoid(folder: Path) -> Layout:
    parts = ("graph", "allx", "ally", "tx", "ty", "y", "test.index")
    stems = {path.stem for part in parts[:-1] for path in folder.glob(f"ind.*.{part}")}
    stem = stems.pop() if len(stems) == 1 else "ind.*"
    return {part: (f"{stem}.{part}",) for part in parts}, set()


def _dgl_reddit(folder: Path) -> Layout:
    graph = "reddit_self_loop_graph.npz"
    if (folder / "reddit_graph.npz").exists() or not (folder / graph).exists():
        graph = "reddit_graph.npz"
    return {"graph": (graph,), "data": ("reddit_data.npz",)}, set()


def _graphsaint(folder: Path) -> Layout:
    names = ("adj_full.npz", "class_map.json", "role.json", "feats.npy", "adj_train.npz")
    return {name.partition(".")[0]: (name,) for name in names}, {"feats", "adj_train"}


def _heterophilous(folder: Path) -> Layout:
    """The file may have any name, so it is known by an array that it holds."""

    def has_masks(path: Path) -> bool:
        try:
            with ZipFile(path) as archive:
                return "train_masks.npy" in archive.namelist()
        except (BadZipFile, OSError):
            return False

    names = [escape(path.name) for path in _matches(folder, "*.npz") if has_masks(path)]
    return {"graph": tuple(names) or ("an intact .npz with train_masks",)}, set()


def _ogb(folder: Path) -> Layout:
    tables = ("edge", "num-node-list", "num-edge-list", "node-feat", "node-label")
    roles: dict[str, tuple[str, ...]] = {name: (f"raw/{name}.csv.gz",) for name in tables}
    optional = {"node-feat", "node-label"}
    if any(folder.glob("split/*/split_dict.pt")):
        return roles | {"split_dict": ("split/*/split_dict.pt",)}, optional
    has_labels = (folder / "raw/node-label.csv.gz").exists()
    if any(folder.glob("split/*/*.csv.gz")) or (
        has_labels and not any(folder.glob("split/*/*.pt"))
    ):
        parts = {part: (f"split/*/{part}.csv.gz",) for part in ("train", "valid", "test")}
        return roles | parts, {"node-feat"}
    # A link set's train.pt repeats raw/edge.csv.gz.
    return roles | {part: (f"split/*/{part}.pt",) for part in ("valid", "test")}, optional


def _tables(folder: Path) -> Layout:
    roles = {
        role: tuple(f"{role}.{ending}" for ending in _TABLE_ENDINGS) for role in ("edges", "nodes")
    }
    return roles | {"features": ("features.npy", "features.npz")}, {"nodes", "features"}


_LAYOUTS: dict[str, Callable[[Path], Layout]] = {
    "ogb": _ogb,
    "dgl-reddit": _dgl_reddit,
    "graphsaint": _graphsaint,
    "planetoid": _planetoid,
    "tables": _tables,
    "heterophilous": _heterophilous,
}


def _matches(folder: Path, pattern: str) -> list[Path]:
    """Like glob, but a file's name may be in any case."""
    parent, _, name = pattern.rpartition("/")
    paths = folder.glob(f"{parent}/*" if parent else "*")
    return [path for path in paths if fnmatchcase(path.name.lower(), name.lower())]


def _files_in(folder: Path, format: str, with_features: bool) -> Files:
    roles, optional = _LAYOUTS[format](folder)
    if with_features:
        optional -= {"feats", "node-feat"}  # tables may hold theirs in columns
    paths, missing = {}, []
    for role, patterns in roles.items():
        found = sorted(path for pattern in patterns for path in _matches(folder, pattern))
        if len(found) > 1:
            first, second = (path.relative_to(folder) for path in found[:2])
            raise BadInput(f"{folder} holds both {first} and {second}; keep one of them there")
        if found:
            paths[role] = found[0]
        elif role not in optional:
            missing.append(patterns[0])
    return Files(format, folder, paths, missing)


def _levels(folder: Path) -> Iterator[list[Path]]:
    level = [folder]
    for _ in range(_SEARCH_DEPTH + 1):
        yield level
        inner = sorted(path for parent in level for path in parent.glob("[!.]*") if path.is_dir())
        level = [path for path in inner if path.name != "__MACOSX"]


def find_files(
    folder: Path, format: str | None = None, with_features: bool = False
) -> Files | None:
    """The one dataset in `folder` or just below it; failing that, the most nearly whole one."""
    partial = []
    # A publisher's .npz often lies beside the tables that were made from it, which then come first.
    others = [name for name in _LAYOUTS if name != "heterophilous"]
    rounds = [[format]] if format else [others, ["heterophilous"]]
    for names, level in ((names, level) for names in rounds for level in _levels(folder)):
        candidates = [_files_in(place, name, with_features) for place in level for name in names]
        whole = [files for files in candidates if not files.missing]
        if len(whole) > 1:
            first, second = (f"{files.folder} ({files.format})" for files in whole[:2])
            raise BadInput(f"{folder} holds several datasets, such as {first} and {second}")
        if whole:
            return whole[0]
        partial += [files for files in candidates if files.paths]
    return max(partial, key=lambda files: len(files.paths), default=None)


def recognise(folder: Path) -> Files:
    if folder.name == "raw" and (folder / "edge.csv.gz").exists():
        folder = folder.parent
    files = find_files(folder)
    if files is None:
        raise BadInput(
            f"{folder} holds no dataset: it needs edges.csv and nodes.csv, "
            "or the files of OGB, GraphSAINT, Planetoid, DGL's Reddit or a heterophilous graph"
        )
    if files.missing:
        raise BadInput(f"{files.folder} ({files.format} format) lacks {', '.join(files.missing)}")
    return files
