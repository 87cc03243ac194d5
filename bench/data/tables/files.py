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
from bench.data.file_kinds import array_names, first_lines
from bench.data.read_keys import ReadKeys
from bench.errors import BadInput, shorten

TEXT = r"\.(csv|tsv|txt)(\.gz)?|\.parquet"
ENDING = rf"({TEXT}|\.np[yz]|\.mtx(\.gz)?|\.json)"
# Names of edge files. The second pattern counts only where no file matches the first.
_EDGES = (
    rf"(?P<prefix>(.*?[-_. ])??)(graph_)?(edges|edge_?list)({TEXT})"
    r"|(?P<stem>.*\.)(edges|edgelist|mtx)(\.gz)?",
    rf"(?P<prefix>(.*?[-_. ])??)(edges|edge_?list|edge_index|relationships)({TEXT}|\.npy)"
    r"|(?P<stem>.*\.)(adjlist|graphml|gml|gexf|net)(\.gz)?",
)
_LABELS = "targets?|labels?|classes"
_GROUPS = "group[-_]edges|node[-_]groups|memberships"
_NO_DATA = r"(?i)(readme|licen[cs]e|notes?|requirements|changelog|citation)\b.*|.*[-_]header\..*"
# Names of node files, in the order of reading. Geom-GCN calls its table node_feature_label.
_NODE_FILES = ("nodes|node_feature_label", "features", _LABELS, _GROUPS)
_SPLIT_FILE = r"(.*split.*?)(\d+)\.npz"

# Common node types. A header that pairs a thing with another of these surely names two types.
_AGENTS = "user|customer|client|member|author|reviewer|student|patient|buyer|person|actor|visitor"
_THINGS = (
    "item|product|movie|film|book|song|track|artist|album|article|paper|business|merchant|store|"
    "shop|video|game|course|ad|sku|tag|venue|recipe|news|post|drug|disease|gene|job|location|poi"
)
# Words of a header that say which end of the edge a node is, and not its type.
_END_WORDS = (
    r"id|\d+|[a-z]|source|src|from|target|dst|dest|destination|to|start|end|head|tail|parent|child|"
    r"follower|followee|following|followed|friend|sender|receiver|recipient|cited|citing|other|"
    r"neighbou?r|referrer|manager|node"
)
_TYPE_FILE_SUFFIXES = ("nodes?", "features?|feats?", "labels?|classes|targets?")


def is_label_file(path: Path) -> bool:
    name = path.name.lower().replace("feature_label", "")
    return bool(re.fullmatch(rf"(.*[-_. ])?({_LABELS}|{_GROUPS})(\..*)?", name))


def is_split_file(path: Path) -> bool:
    """Whether the file is an .npz of masks."""
    return path.suffix.lower() == ".npz" and "train_mask" in array_names(path)


def header_file(path: Path) -> Path | None:
    """The separate file with the table's header, as Neo4j's importer allows, or None."""
    stem = path.name.partition(".")[0]
    return next(filter(Path.is_file, (path.with_name(f"{stem}{c}header.csv") for c in "_-")), None)


def _match_edge_name(name: str) -> re.Match[str] | None:
    return next(filter(None, (re.fullmatch(pattern, name.lower()) for pattern in _EDGES)), None)


def is_edge_file(path: Path) -> bool:
    return _match_edge_name(path.name) is not None


def prefix_of(name: str) -> str:
    """The lower-case prefix that a graph's files share: `git_` for `git_edges.csv` or `git.txt`."""
    found = _match_edge_name(name)
    return f"{name.lower().partition('.')[0]}_" if not found else found["stem"] or found["prefix"]


def unnamed_tables(folder: Path) -> tuple[list[str], list[str]]:
    """The names of the tables that could hold the edges, and those of the node files."""
    paths = sorted(path for path in folder.glob("[!.]*") if path.is_file())
    names = [path.name for path in paths if not re.fullmatch(_NO_DATA, path.name)]
    nodes = [path.name for path in _node_files(paths, ".*", None)]
    tables = (n for n in names if re.fullmatch(rf".*({TEXT}|\.(cites|content|dat))", n.lower()))
    return [name for name in tables if not _is_node_file(name.lower())], nodes


def table_files(
    folder: Path, keys: ReadKeys, any_prefix: bool
) -> tuple[dict[str, Path], list[str], ReadKeys]:
    """The files to read by role, the names of those that are missing, and the keys to read with.

    Without `any_prefix`, an edge file that no key names must be called `edges.*`.
    """
    present = sorted(path for path in folder.glob("[!.]*") if path.is_file())
    paths = {}
    meta = folder / "meta.yaml"
    if meta in present and not keys.edges and (dgl_keys := _dgl_keys(meta)):
        paths["meta"], keys = meta, dgl_keys.model_copy(update=keys.given)
    edges = _edge_file(folder, present, keys, any_prefix)
    if keys.nodes is None:
        prefix = prefix_of(edges.name) if edges else ""
        start = re.escape(prefix[:-1]) + "[-_. ]" if prefix else ""
        others = _node_files(present, start, edges)
        if edges and not is_edge_file(edges):  # as email.txt has email-department-labels.txt
            others = others or _node_files(present, f"{start}.*", edges)
    else:
        others = [path for name in keys.nodes for path in _matching_files(folder, name)]
    if edges:
        paths["edges"] = edges
    paths |= {f"nodes {number}": path for number, path in enumerate(dict.fromkeys(others))}
    missing = [shorten(path.name) for path in paths.values() if not path.is_file()]
    found = {role: path for role, path in paths.items() if path.is_file()}
    if edges is None:
        missing.append("edges.csv")
    return found, missing, keys


def _matching_files(folder: Path, name: str) -> list[Path]:
    """The files that a name or pattern stands for, or else the missing path itself."""
    path = folder / name
    found = [] if path.exists() else list(path.parent.glob(path.name))
    return sorted(found, key=lambda path: (len(path.name), path.name)) or [path]


def _edge_file(folder: Path, present: list[Path], keys: ReadKeys, any_prefix: bool) -> Path | None:
    """The one edge file, or None. Several candidates raise a `Doubt`."""
    if keys.edges:
        found = _matching_files(folder, keys.edges)
    else:
        named = [path for path in present if not _is_node_file(path.name.lower())]
        groups = ([p for p in named if re.fullmatch(pattern, p.name.lower())] for pattern in _EDGES)
        found = next(filter(None, groups), [])
        plain = [path for path in found if path.name.lower().startswith("edges.")]
        if plain or not any_prefix:
            found = plain
    if len(found) > 1:
        raise Doubt(
            f"{folder} holds both {found[0].name} and {found[1].name}",
            *(option(f"{path.name} has the edges", edges=path.name) for path in found),
        )
    return found[0] if found else None


def _is_node_file(name: str) -> bool:
    return bool(re.fullmatch(rf"(.*[-_. ])?({'|'.join(_NODE_FILES)}){ENDING}", name))


def _node_files(present: list[Path], start: str, edges: Path | None) -> list[Path]:
    """The node files whose names begin with the pattern `start`, and any numbered split files.

    Two candidates for one purpose raise a `Doubt`.
    """
    names = {path: path.name.lower() for path in present if path != edges}
    groups = []  # for each kind of node file, the alternatives, each a list of files
    for words in _NODE_FILES:
        pattern = rf"{start}(node[-_])?({words}){ENDING}"
        # SNAP's copy of MUSAE has musae_DE.json beside musae_DE_edges.csv.
        if words == "features" and start.endswith("]"):
            pattern += rf"|{start.removesuffix('[-_. ]')}\.json"
        found = [path for path, name in names.items() if re.fullmatch(pattern, name)]
        if words == "features":  # a matrix is often a quicker copy of a table beside it
            found = [path for path in found if path.suffix.lower() in (".npy", ".npz")] or found
        groups.append([[path] for path in found])
    splits: dict[str, dict[int, Path]] = {}
    for path, name in names.items():
        if (numbered := re.fullmatch(_SPLIT_FILE, name)) and is_split_file(path):
            splits.setdefault(numbered[1], {})[int(numbered[2])] = path
    groups.append([[files[number] for number in sorted(files)] for files in splits.values()])
    choices = [list(chain(*choice)) for choice in islice(product(*filter(None, groups)), 4)]
    if ambiguous := next((group for group in groups if len(group) > 1), None):
        first, second = ambiguous[0][0], ambiguous[1][0]
        lists = ([path.name for path in choice] for choice in choices)
        raise Doubt(
            f"{first.parent} holds both {first.name} and {second.name}",
            *(option("these are the files of the nodes", nodes=files) for files in lists),
        )
    return choices[0]


def _dgl_keys(path: Path) -> ReadKeys | None:
    """The `read` keys that a meta.yaml of DGL's CSV layout implies, or None for another file."""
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
    """An edge file with the node types of its two ends.

    `columns` name the ends as `read.source` and `read.target` would. None means the usual names.
    """

    path: Path
    types: tuple[str, str]
    columns: tuple[str | None, str | None]
    is_sure: bool = True  # False if the types may be one, as in `payer_id,payee_id`
    is_declared: bool = False  # whether the file itself says that its ends differ in type


def relation_file(path: Path, keys: ReadKeys) -> RelationFile | None:
    """The file as a relation, or None if neither the keys nor its header give its ends' types."""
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
        # The id of the table's own rows, as order_id in orders.csv, is not an end.
        ids = [n for n in names if _is_id(n) and not _node_rank(path.name, _type_in(n))]
        ids = ids or [n for n in names if re.fullmatch(f"{_AGENTS}|{_THINGS}", n.lower())]
    if len(ids) != 2 or not any(types := [_type_in(name) for name in ids]):
        return None
    source, target = types[0] or types[1], types[1] or types[0]
    is_known = all(re.fullmatch(f"{_AGENTS}|{_THINGS}", name) for name in (source, target))
    is_sure = is_known and source != target and any(re.fullmatch(_THINGS, name) for name in types)
    return RelationFile(path, (source, target), (ids[0], ids[1]), is_sure)


def typed_files(folder: Path, keys: ReadKeys, edges: Path | None) -> dict[str, Path]:
    """A typed graph's files by role, `edges N` or `N TYPE`. Empty if the graph has one type.

    If `edges` is given it is the only relation. Otherwise each table that names two types is one.
    """
    present = sorted(path for path in folder.glob("[!.]*") if path.is_file())
    pattern = rf"(?!.*[-_]header\.).*({TEXT})"
    tables = [edges] if edges else [p for p in present if re.fullmatch(pattern, p.name.lower())]
    if edges is None and (keys.source or keys.target or keys.node_types is not None):
        return {}
    relations = [found for path in tables if (found := relation_file(path, keys))]
    types = dict.fromkeys(name for relation in relations for name in relation.types)
    paths = {f"edges {number}": relation.path for number, relation in enumerate(relations)}
    described = set()
    for node_type in types:
        unused = [path for path in present if path not in paths.values()]
        for rank, path in sorted((_node_rank(p.name, node_type), p) for p in unused):
            if rank and (keys.nodes is None or any(map(path.match, keys.nodes))):
                paths[f"{len(paths)} {node_type}"] = path
                described.add(node_type)
    is_typed = len(relations) > 1 or len(described) > 1 or any(r.is_sure for r in relations)
    return paths if is_typed else {}


def _node_rank(name: str, node_type: str) -> int:
    """The file's rank, from 1, in the order of reading a type's files, or 0 if it is not one."""
    word = node_type.lower()
    stem = rf"({re.escape(word)}(e?s)?|{re.escape(word[:-1])}ies)"
    patterns = [
        rf"(nodes?[-_. ])?{stem}",
        *(rf"{stem}[-_. ](node[-_])?({words})" for words in _TYPE_FILE_SUFFIXES),
    ]
    found = (rank for rank, p in enumerate(patterns, 1) if re.fullmatch(p + ENDING, name.lower()))
    return next(found, 0) if word else 0


def _words(name: str) -> list[str]:
    """The lower-case words of a column's name: user and id for `userId` or `userid`."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)
    text = re.sub(rf"^({_AGENTS}|{_THINGS})id\b", r"\1 id", " ".join(words).lower())
    return text.split()


def _is_id(name: str) -> bool:
    words = _words(name)
    return "id" in words[1:] and words[0] not in ("edge", "row")


def _type_in(name: str) -> str:
    """The node type in a column's name: paper for `cited_paper_id`, and "" for `source_id`."""
    return "_".join(word for word in _words(name) if not re.fullmatch(_END_WORDS, word))


def _header(path: Path) -> list[str]:
    """The names in a file's header. An unreadable file has none, and its reader will say why."""
    with suppress(OSError, ValueError, EOFError):
        if path.suffix.lower() == ".parquet":
            from pyarrow import parquet

            with path.open("rb") as stream:
                return parquet.read_schema(stream).names
        rows = [_cells(line[:4096]) for line in first_lines(header_file(path) or path, 20)]
        # A title may stand above the header.
        return next((row for row in rows if sum(map(_is_id, row)) > 1), rows[0] if rows else [])
    return []


def _cells(line: str) -> list[str]:
    cells = re.split(r"[,\t;|]", line) if re.search(r"[,\t;|]", line) else line.split()
    return [cell.strip(' "#\n') for cell in cells if cell != "#"]
