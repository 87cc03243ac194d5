"""Recognising a dataset's format by the files in its folder."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from glob import escape
from importlib import import_module
from itertools import islice
from pathlib import Path

from bench.config.yaml_text import read_yaml
from bench.data.advice import Doubt, option, read_settling_doubts
from bench.data.dataset import Dataset
from bench.data.file_kinds import DGL, TORCH, array_names, kind_of, not_a_table
from bench.data.read_keys import ReadKeys
from bench.data.tables.files import header_file, table_files, typed_files, unnamed_tables
from bench.errors import BadInput, shorten

_SEARCH_DEPTH = 2  # PyG's ROOT/Cora/raw
_LISTED_IN_FOLDER = 20
_TABLE_READERS = {"tables": "graph", "typed-tables": "typed"}


@dataclass(frozen=True)
class Files:
    """The files that a reader will open, by their role, and the names of those that it lacks."""

    format: str
    folder: Path
    paths: dict[str, Path]
    missing: list[str]
    keys: ReadKeys = ReadKeys()  # noqa: RUF009

    def read(self) -> Dataset:
        # Imported late: a dataset that is converted already needs neither numba nor pyarrow.
        if self.format not in _TABLE_READERS:
            reader = import_module(f"bench.data.readers.{self.format.replace('-', '_')}")
            return reader.read(self.paths)
        reader = import_module(f"bench.data.tables.{_TABLE_READERS[self.format]}")
        dataset = read_settling_doubts(partial(reader.read, self.paths), self.keys)
        return replace(dataset, names=dataset.names._replace(keys=self.keys.given))

    def name(self, path: Path) -> str:
        return (path.relative_to(self.folder) if self.folder in path.parents else path).as_posix()

    def unread(self, place: Path) -> list[str]:
        """The paths in `place` that are not read. A large or nested folder is listed by name."""
        used = set(self.paths.values())
        entered = {parent for path in used for parent in path.parents}

        def walk(folder: Path) -> Iterator[str]:
            for path in sorted(set(folder.iterdir()) - used):
                name = path.relative_to(place).as_posix()
                if path in entered or _is_small_folder(path):
                    yield from walk(path)
                else:
                    yield f"{name}/" if path.is_dir() else name

        return list(walk(place))


def _is_small_folder(path: Path) -> bool:
    inside = list(islice(path.glob("*"), _LISTED_IN_FOLDER + 1))
    return 0 < len(inside) <= _LISTED_IN_FOLDER and not any(item.is_dir() for item in inside)


# A format's files: the patterns for each role, of which one file may match, and the optional roles.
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


def _ogb_binary(folder: Path) -> Layout:
    """The layout of OGB's NumPy archives.

    The split's files are those of `_ogb` too, so they count only once an archive is there.
    """
    roles: dict[str, tuple[str, ...]] = {n: (f"raw/{n}.npz",) for n in ("data", "node-label")}
    if not any(_matches(folder, name) for (name,) in roles.values()):
        return roles, set()
    return roles | {part: (f"split/*/{part}.csv.gz",) for part in ("train", "valid", "test")}, set()


def _ogb_typed(folder: Path) -> Layout:
    """The layout of OGB's typed sets. A role is a file's job and then its type or relation."""
    roles: dict[str, tuple[str, ...]] = {
        name: (f"raw/{name}.csv.gz",) for name in ("num-node-dict", "triplet-type-list")
    }
    jobs = {
        "raw/relations/*": ("edge", "num-edge-list"),
        "raw/node-feat/*": ("node-feat",),
        "raw/node-label/*": ("node-label",),
        "split/*/*": ("train", "valid", "test"),
    }
    for place, names in jobs.items() if (folder / "raw/relations").is_dir() else ():
        for job in names:
            for owner in (path.parent.name for path in folder.glob(f"{place}/{job}.csv.gz")):
                roles[f"{job} {owner}"] = (f"{place[:-1]}{escape(owner)}/{job}.csv.gz",)
    return dict(sorted(roles.items())), set()


def npz_format(path: Path) -> str | None:
    """The format of a whole graph in one `.npz`, if any, by its arrays. It may have any name."""
    arrays = array_names(path)
    if {"adj_indptr", "adj_matrix.indptr"} & arrays:
        return "packed-npz"
    return "heterophilous" if {"train_masks", "node_features"} & arrays else None


def _one_npz(format: str) -> Callable[[Path], Layout]:
    def layout(folder: Path) -> Layout:
        found = [path for path in _matches(folder, "*.npz") if npz_format(path) == format]
        return {"graph": tuple(escape(path.name) for path in found) or ("an intact .npz",)}, set()

    return layout


def _graphbolt(folder: Path) -> Layout:
    """The layout of GraphBolt's datasets: metadata.yaml and every file that it names."""

    def paths_in(item: object) -> Iterator[str]:
        if isinstance(item, dict) and isinstance(item.get("path"), str):
            yield item["path"]
        for inner in (
            item.values() if isinstance(item, dict) else item if isinstance(item, list) else ()
        ):
            yield from paths_in(inner)

    path = folder / "metadata.yaml"
    if not (path.is_file() and re.search(rb"(?m)^graph(_topology)?:", path.read_bytes())):
        return {"metadata": ("GraphBolt's metadata.yaml",)}, set()
    names = (path.name, *paths_in(read_yaml(path)))
    return {name.removesuffix(".yaml"): (escape(name),) for name in names}, set()


def _saved_graphs(folder: Path) -> Layout:
    """The layout of a graph that PyG or DGL saved. PyG's `pre_*` files hold its transforms."""
    paths = (p for ending in ("pt", "pth", "bin", "dgl") for p in _matches(folder, f"*.{ending}"))
    found = [
        p
        for p in paths
        if not p.name.startswith("pre_") and p.is_file() and kind_of(p) in (TORCH, DGL)
    ]
    return {
        "graph": tuple(escape(path.name) for path in found) or ("an intact .pt or .bin",)
    }, set()


_LAYOUTS: dict[str, Callable[[Path], Layout]] = {
    "graphbolt": _graphbolt,
    "saved-graphs": _saved_graphs,
    "ogb": _ogb,
    "ogb-binary": _ogb_binary,
    "ogb-typed": _ogb_typed,
    "dgl-reddit": _dgl_reddit,
    "graphsaint": _graphsaint,
    "planetoid": _planetoid,
    "heterophilous": _one_npz("heterophilous"),
    "packed-npz": _one_npz("packed-npz"),
}
# The formats in order of preference. A round is searched only if those before it have no complete
# dataset, as a publisher's single file often lies beside the tables that were made from it.
# "edges" is "tables" whose file of edges has no prefix to its name.
_ROUNDS = (
    ("graphbolt",),
    ("ogb", "ogb-binary", "ogb-typed", "dgl-reddit", "graphsaint", "planetoid", "edges"),
    ("heterophilous", "packed-npz"),
    ("tables",),
    ("saved-graphs",),
)


def _matches(folder: Path, pattern: str) -> list[Path]:
    """Like glob, but a file's name may be in any case."""
    parent, _, name = pattern.rpartition("/")
    paths = folder.glob(f"{parent}/*" if parent else "*")
    return [path for path in paths if fnmatchcase(path.name.lower(), name.lower())]


def _tables_in(folder: Path, keys: ReadKeys, any_prefix: bool) -> Files:
    """A folder's tables, as one type of node or as several.

    A table of all nodes shows that they share one set of ids, whatever the edges' header says.
    """
    files = Files("tables", folder, *table_files(folder, keys, any_prefix))
    edges = files.paths.get("edges")
    if "meta" in files.paths or (edges is None and (keys.edges or not any_prefix)):
        return files
    typed = typed_files(folder, keys, edges)
    if typed and (keys.node_types or set(files.paths.values()) <= set(typed.values())):
        files = Files("typed-tables", folder, typed, [], keys)
    headers = filter(None, map(header_file, files.paths.values()))
    return replace(files, paths=files.paths | {f"header {path.name}": path for path in headers})


def _files_in(folder: Path, format: str, with_features: bool, keys: ReadKeys) -> Files:
    if format in ("edges", "tables"):
        return _tables_in(folder, keys, any_prefix=format == "tables")
    roles, optional = _LAYOUTS[format](folder)
    if with_features:
        optional -= {"feats", "node-feat"}
    paths, missing = {}, []
    for role, patterns in roles.items():
        found = sorted(path for pattern in patterns for path in _matches(folder, pattern))
        if len(found) > 1:
            first, second = (path.relative_to(folder) for path in found[:2])
            advice = (
                "give the file itself"
                if role == "graph" and len(roles) == 1
                else "keep one of them there"
            )
            raise BadInput(f"{folder} holds both {first} and {second}; {advice}")
        if found:
            paths[role] = found[0]
        elif role not in optional:
            missing.append(patterns[0])
    return Files(format, folder, paths, missing)


def _levels(folder: Path) -> Iterator[list[Path]]:
    """Yield `folder`, then its subfolders, then theirs, leaving out the hidden ones."""
    level = [folder]
    for _ in range(_SEARCH_DEPTH + 1):
        yield level
        inner = sorted(path for parent in level for path in parent.glob("[!.]*") if path.is_dir())
        level = [path for path in inner if path.name != "__MACOSX"]


def find_files(
    folder: Path,
    formats: Sequence[str] = (),
    with_features: bool = False,
    keys: ReadKeys = ReadKeys(),  # noqa: B008
) -> Files | None:
    """The one dataset in `folder` or just below it; failing that, the most nearly complete one."""
    partly = []
    if keys.given:
        if formats and "tables" not in formats:
            raise BadInput(f"the `read` keys name tables, and the format is {formats[0]}")
        formats = ["tables"]
    rounds = [[format] for format in formats] or _ROUNDS
    for names, level in ((names, level) for names in rounds for level in _levels(folder)):
        found = [_files_in(place, name, with_features, keys) for place in level for name in names]
        whole = [files for files in found if not files.missing]
        if len(whole) > 1:
            first, second = (f"{files.folder} ({files.format})" for files in whole[:2])
            raise BadInput(f"{folder} holds several datasets, such as {first} and {second}")
        if whole:
            return whole[0]
        partly += [files for files in found if files.paths]
        if names == ("graphbolt",) and partly:  # or its edges.csv would be read as a table
            return partly[0]
    return max(partly, key=lambda files: len(files.paths), default=None)


def recognise(path: Path, keys: ReadKeys) -> Files:
    """The dataset in a folder, or the one that a file is or belongs to."""
    if path.is_file():
        files: Files | None = _of_one_file(path, keys)
    else:
        in_ogb = path.name == "raw" and any(
            (path / name).exists() for name in ("edge.csv.gz", "relations", "node-label.npz")
        )
        files = find_files(path.parent if in_ogb else path, keys=keys)
    if path.is_dir() and not keys.edges and (files is None or files.missing == ["edges.csv"]):
        files = _with_unnamed_edges(files.folder if files else path, keys)
    if files is None:
        raise BadInput(f"{path} holds no dataset with a file {shorten(keys.edges)}")
    if files.missing:
        raise BadInput(f"{files.folder} ({files.format} format) lacks {', '.join(files.missing)}")
    return files


def _with_unnamed_edges(folder: Path, keys: ReadKeys) -> Files:
    """Find the edges in a folder where no file's name says that it holds them.

    If only one table could, that is taken. Otherwise a Doubt offers the largest tables.
    """
    tables, nodes = unnamed_tables(folder)
    if len(tables) == 1:
        named = {"edges": tables[0], "nodes": tuple(nodes) if keys.nodes is None else keys.nodes}
        return _tables_in(folder, keys.model_copy(update=named), any_prefix=True)
    for path in sorted(folder.glob("[!.]*")) if not (tables or keys.given) else ():
        if path.is_file() and (kind := kind_of(path)):
            raise not_a_table(path, kind)
    tables.sort(key=lambda name: -(folder / name).stat().st_size)
    options = (
        option(
            f"{name} has the edges", edges=name, nodes=[*(n for n in tables if n != name), *nodes]
        )
        for name in tables[:4]
    )
    alone = (option(f"{name} alone is the graph", edges=name, nodes=nodes) for name in tables[:4])
    what = "dataset as tables" if keys.given else "dataset"
    cause = f"{folder} holds no {what}: it needs edges.csv or a publisher's files"
    raise Doubt(cause, *options, otherwise=tuple(alone))


def _of_one_file(path: Path, keys: ReadKeys) -> Files:
    """The dataset that a file holds or belongs to. Failing that, it is read as a list of edges."""
    kind = kind_of(path)
    if format := "saved-graphs" if kind in (TORCH, DGL) else npz_format(path):
        if keys.given:
            raise BadInput(f"the `read` keys name tables, and {path} is in the {format} format")
        return Files(format, path.parent, {"graph": path}, [])
    for format in ("tables",) if keys.given else (*_ROUNDS[0], *_ROUNDS[1], "tables"):
        with suppress(BadInput):  # a doubt about the other files does not concern this one
            files = _files_in(path.parent, format, False, keys)
            if path in files.paths.values() and (
                format not in ("edges", "tables") or not files.missing
            ):
                return files
    return _files_in(path.parent, "tables", False, keys.model_copy(update={"edges": path.name}))
