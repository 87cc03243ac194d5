"""Which files of a folder hold a user's edges and nodes: as the keys say, or by their names.

The files of one graph share a prefix, as `git_edges.csv` and `git_target.csv` do. In a typed graph,
each relation's header names the types of its ends, as `paper_id,author_id` does.
"""

import re
from contextlib import suppress
from itertools import chain, islice, product
from pathlib import Path
from typing import NamedTuple

from bench.config.yaml_text import read_yaml
from bench.data.advice import Doubt, option
from bench.data.file_kinds import first_lines, members
from bench.data.read_keys import ReadKeys
from bench.errors import BadInput, shorten

TEXT = r"\.(csv|tsv|txt)(\.gz)?|\.parquet"
ENDING = rf"({TEXT}|\.np[yz]|\.mtx(\.gz)?|\.json)"
# A later kind of file holds the edges only where there is none of an earlier kind.
_EDGES = (
    rf"(?P<prefix>(.*?[-_. ])??)(graph_)?(edges|edge_?list)({TEXT})"
    r"|(?P<stem>.*\.)(edges|edgelist|mtx)(\.gz)?",
    rf"(?P<prefix>(.*?[-_. ])??)(edges|edge_?list|edge_index|relationships)({TEXT}|\.npy)"
    r"|(?P<stem>.*\.)(adjlist|graphml|gml|gexf|net)(\.gz)?",
)
_LABELS = "targets?|labels?|classes"
_GROUPS = "group[-_]edges|node[-_]groups|memberships"
_NO_DATA = r"(?i)(readme|licen[cs]e|notes?|requirements|changelog|citation)\b.*|.*[-_]header\..*"
# In the order in which they are read. Geom-GCN calls its table node_feature_label.
_NODE_FILES = ("nodes|node_feature_label", "features", _LABELS, _GROUPS)
_SPLIT_FILE = r"(.*split.*?)(\d+)\.npz"

_AGENTS = "user|customer|client|member|author|reviewer|student|patient|buyer|person|actor|visitor"
_THINGS = (
    "item|product|movie|film|book|song|track|artist|album|article|paper|business|merchant|store|"
    "shop|video|game|course|ad|sku|tag|venue|recipe|news|post|drug|disease|gene|job|location|poi"
)
# These say which end a node is, and not what it is.
_ROLES = (
    r"id|\d+|[a-z]|source|src|from|target|dst|dest|destination|to|start|end|head|tail|parent|child|"
    r"follower|followee|following|followed|friend|sender|receiver|recipient|cited|citing|other|"
    r"neighbou?r|referrer|manager|node"
)
_OF_A_TYPE = ("nodes?", "features?|feats?", "labels?|classes|targets?")


def is_label_file(path: Path) -> bool:
    name = path.name.lower().replace("feature_label", "")
    return bool(re.fullmatch(rf"(.*[-_. ])?({_LABELS}|{_GROUPS})(\..*)?", name))


def is_split_file(path: Path) -> bool:
    return path.suffix.lower() == ".npz" and "train_mask" in members(path)


def header_file(path: Path) -> Path | None:
    """Neo4j's importer may have a table's header in a file of its own."""
    stem = path.name.partition(".")[0]
    return next(filter(Path.is_file, (path.with_name(f"{stem}{c}header.csv") for c in "_-")), None)


def _as_edges(name: str) -> re.Match[str] | None:
    return next(filter(None, (re.fullmatch(pattern, name.lower()) for pattern in _EDGES)), None)


def is_edge_file(path: Path) -> bool:
    return _as_edges(path.name) is not None


def prefix_of(name: str) -> str:
    found = _as_edges(name)
    return f"{name.lower().partition('.')[0]}_" if not found else found["stem"] or found["prefix"]


def unnamed_tables(folder: Path) -> tuple[list[str], list[str]]:
    """The files that may hold the edges whatever their name, and those named as the nodes' are."""
    paths = sorted(path for path in folder.glob("[!.]*") if path.is_file())
    names = [path.name for path in paths if not re.fullmatch(_NO_DATA, path.name)]
    nodes = [path.name for path in _node_files(paths, ".*", None)]
    tables = (n for n in names if re.fullmatch(rf".*({TEXT}|\.(cites|content|dat))", n.lower()))
    return [name for name in tables if not _is_node_file(name.lower())], nodes


def table_files(
    folder: Path, keys: ReadKeys, any_prefix: bool
) -> tuple[dict[str, Path], list[str], ReadKeys]:
    """The files to read, the names of those that are missing, and the keys to read them by."""
    present = sorted(path for path in folder.glob("[!.]*") if path.is_file())
    paths = {}
    if (meta := folder / "meta.yaml") in present and not keys.edges and (said := _dgl_keys(meta)):
        paths["meta"], keys = meta, said.model_copy(update=keys.given)
    edges = _edge_file(folder, present, keys, any_prefix)
    if keys.nodes is None:
        prefix = prefix_of(edges.name) if edges else ""
        start = re.escape(prefix[:-1]) + "[-_. ]" if prefix else ""
        others = _node_files(present, start, edges)
        if edges and not is_edge_file(edges):  # as email.txt has email-department-labels.txt
            others = others or _node_files(present, f"{start}.*", edges)
    else:
        others = [path for name in keys.nodes for path in _named(folder, name)]
    paths |= {"edges": edges} if edges else {}
    paths |= {f"nodes {number}": path for number, path in enumerate(dict.fromkeys(others))}
    missing = [shorten(path.name) for path in paths.values() if not path.is_file()]
    found = {role: path for role, path in paths.items() if path.is_file()}
    if edges is None:
        missing.append("edges.csv")
    return found, missing, keys


def _named(folder: Path, name: str) -> list[Path]:
    """A name may be a pattern."""
    path = folder / name
    found = [] if path.exists() else list(path.parent.glob(path.name))
    return sorted(found, key=lambda path: (len(path.name), path.name)) or [path]


def _edge_file(folder: Path, present: list[Path], keys: ReadKeys, any_prefix: bool) -> Path | None:
    if keys.edges:
        found = _named(folder, keys.edges)
    else:
        named = [path for path in present if not _is_node_file(path.name.lower())]
        kinds = ([p for p in named if re.fullmatch(pattern, p.name.lower())] for pattern in _EDGES)
        found = next(filter(None, kinds), [])
        plain = [path for path in found if path.name.lower().startswith("edges.")]
        found = plain or found * any_prefix
    if len(found) > 1:
        raise Doubt(
            f"{folder} holds both {found[0].name} and {found[1].name}",
            *(option(f"{path.name} has the edges", edges=path.name) for path in found),
        )
    return found[0] if found else None


def _is_node_file(name: str) -> bool:
    return bool(re.fullmatch(rf"(.*[-_. ])?({'|'.join(_NODE_FILES)}){ENDING}", name))


def _node_files(present: list[Path], start: str, edges: Path | None) -> list[Path]:
    """Those whose name begins with the pattern `start`."""
    names = {path: path.name.lower() for path in present if path != edges}
    # SNAP's copy of MUSAE has musae_DE.json beside musae_DE_edges.csv.
    bare = rf"|{start.removesuffix('[-_. ]')}\.json" * start.endswith("]")
    kinds = []
    for words in _NODE_FILES:
        pattern = rf"{start}(node[-_])?({words}){ENDING}" + bare * (words == "features")
        found = [path for path, name in names.items() if re.fullmatch(pattern, name)]
        # A matrix is often a quicker copy of a table beside it.
        arrays = [path for path in found if path.suffix.lower() in (".npy", ".npz")]
        kinds.append([[path] for path in arrays * (words == "features") or found])
    splits: dict[str, dict[int, Path]] = {}
    for path, name in names.items():
        if (numbered := re.fullmatch(_SPLIT_FILE, name)) and is_split_file(path):
            splits.setdefault(numbered[1], {})[int(numbered[2])] = path
    kinds.append([[files[number] for number in sorted(files)] for files in splits.values()])
    choices = [list(chain(*choice)) for choice in islice(product(*filter(None, kinds)), 4)]
    for (first, *_), (second, *_), *_ in (kind for kind in kinds if len(kind) > 1):
        lists = ([path.name for path in choice] for choice in choices)
        raise Doubt(
            f"{first.parent} holds both {first.name} and {second.name}",
            *(option("these are the files of the nodes", nodes=files) for files in lists),
        )
    return choices[0]


def _dgl_keys(path: Path) -> ReadKeys | None:
    """What the meta.yaml of DGL's CSV layout says, if it is one."""
    if b"edge_data" not in path.read_bytes():
        return None
    meta = read_yaml(path)
    try:
        (nodes,), (edges,) = meta["node_data"], meta["edge_data"]
        return ReadKeys(
            edges=edges["file_name"],
            nodes=[nodes["file_name"]],  # type: ignore[arg-type]
            source=edges.get("src_id_field"),
            target=edges.get("dst_id_field"),
            id=nodes.get("node_id_field"),
        )
    except (KeyError, TypeError, ValueError, AttributeError):
        raise BadInput(
            f"{path} should name one file_name under node_data and one under edge_data, as several "
            "types are not read from it; the keys read.edges and read.nodes can choose the files"
        ) from None


class RelationFile(NamedTuple):
    """`columns` name the ends as the `read` keys would. None leaves that to the usual names."""

    path: Path
    types: tuple[str, str]
    columns: tuple[str | None, str | None]
    is_sure: bool = True  # or two types may be two names for one, as `payer_id,payee_id` are
    is_declared: bool = False  # by the file, which then cannot be read as having one set of ids


def relation_file(path: Path, keys: ReadKeys) -> RelationFile | None:
    """None if nothing says of what types its ends are."""
    names = _header(path)
    if keys.node_types is not None:
        if not keys.node_types:
            return None
        ends = keys.source, keys.target
        if ends == (None, None) and len(ids := [n for n in names if _is_id(n)]) == 2:
            ends = ids[0], ids[1]
        return RelationFile(path, (keys.node_types[0], keys.node_types[-1]), ends)
    spaces = dict(re.findall(r":(START|END)_ID\((\w+)\)", " ".join(names)))  # Neo4j's
    if len(set(spaces.values())) == 2:
        return RelationFile(path, (spaces["START"], spaces["END"]), (None, None), True, True)
    if spaces or ":START_ID" in "".join(names):
        return None
    if names[:2] == ["%", "bip"]:
        return RelationFile(path, ("left", "right"), (keys.source, keys.target), True, True)
    if keys.source and keys.target:
        ids = [
            names[int(k) - 1] if k.isdigit() and int(k) <= len(names) else k
            for k in (keys.source, keys.target)
        ]
    else:
        # A table's own id, as in orders.csv, is no end.
        ids = [n for n in names if _is_id(n) and not _node_rank(path.name, _kind(n))]
        ids = ids or [n for n in names if re.fullmatch(f"{_AGENTS}|{_THINGS}", n.lower())]
    if len(ids) != 2 or not any(kinds := [_kind(name) for name in ids]):
        return None
    source, target = kinds[0] or kinds[1], kinds[1] or kinds[0]
    is_known = all(re.fullmatch(f"{_AGENTS}|{_THINGS}", kind) for kind in (source, target))
    is_sure = is_known and source != target and any(re.fullmatch(_THINGS, kind) for kind in kinds)
    return RelationFile(path, (source, target), (ids[0], ids[1]), is_sure)


def typed_files(folder: Path, keys: ReadKeys, edges: Path | None) -> dict[str, Path]:
    """The files by their roles, `edges N` and `N TYPE`, or none if the graph has one type.

    With `edges` that is the one relation, and otherwise each table that names two types is one.
    """
    present = sorted(path for path in folder.glob("[!.]*") if path.is_file())
    tables = (
        [edges]
        if edges
        else [p for p in present if re.fullmatch(f"(?!.*[-_]header\\.).*({TEXT})", p.name.lower())]
    )
    if edges is None and (keys.source or keys.target or keys.node_types is not None):
        return {}
    relations = [found for path in tables if (found := relation_file(path, keys))]
    types = dict.fromkeys(kind for relation in relations for kind in relation.types)
    paths = {f"edges {number}": relation.path for number, relation in enumerate(relations)}
    described = set()
    for kind in types:
        ranked = sorted(
            (_node_rank(path.name, kind), path) for path in present if path not in paths.values()
        )
        for path in (
            p
            for rank, p in ranked
            if rank and (keys.nodes is None or any(map(p.match, keys.nodes)))
        ):
            paths[f"{len(paths)} {kind}"] = path
            described.add(kind)
    is_typed = len(relations) > 1 or len(described) > 1 or any(r.is_sure for r in relations)
    return paths if is_typed else {}


def _node_rank(name: str, kind: str) -> int:
    """From 1, where a file of that name is read among those of the type; 0 if it is not."""
    kind = kind.lower()
    stem = rf"({re.escape(kind)}(e?s)?|{re.escape(kind[:-1])}ies)"
    patterns = [
        rf"(nodes?[-_. ])?{stem}",
        *(rf"{stem}[-_. ](node[-_])?({words})" for words in _OF_A_TYPE),
    ]
    found = (rank for rank, p in enumerate(patterns, 1) if re.fullmatch(p + ENDING, name.lower()))
    return next(found, 0) if kind else 0


def _words(name: str) -> list[str]:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)
    text = re.sub(rf"^({_AGENTS}|{_THINGS})id\b", r"\1 id", " ".join(words).lower())
    return text.split()


def _is_id(name: str) -> bool:
    words = _words(name)
    return "id" in words[1:] and words[0] not in ("edge", "row")


def _kind(name: str) -> str:
    """`cited_paper_id` is a paper, and `source_id` says nothing."""
    return "_".join(word for word in _words(name) if not re.fullmatch(_ROLES, word))


def _header(path: Path) -> list[str]:
    """A file that cannot be read has none, and its reader will say why."""
    with suppress(OSError, ValueError, EOFError):
        if path.suffix.lower() == ".parquet":
            from pyarrow import parquet

            with path.open("rb") as stream:
                return parquet.read_schema(stream).names
        rows = [_cells(line[:4096]) for line in first_lines(header_file(path) or path, 20)]
        # A title may stand above it.
        return next((row for row in rows if sum(map(_is_id, row)) > 1), rows[0] if rows else [])
    return []


def _cells(line: str) -> list[str]:
    cells = re.split(r"[,\t;|]", line) if re.search(r"[,\t;|]", line) else line.split()
    return [cell.strip(' "#\n') for cell in cells if cell != "#"]
