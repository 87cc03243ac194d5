"""Which files of a folder hold a user's edges and nodes: as the keys say, or by their names.

The files of one graph share a prefix, as `git_edges.csv` and `git_target.csv` do.
"""

import re
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from bench.config.yaml_text import read_yaml
from bench.data.read_keys import ReadKeys, flag
from bench.errors import BadInput, shorten

TEXT = r"\.(csv|tsv|txt)(\.gz)?|\.parquet"
ENDING = rf"({TEXT}|\.np[yz]|\.mtx(\.gz)?|\.json)"
_EDGES = (
    rf"(?P<prefix>(.*?[-_. ])??)(graph_)?(edges|edge_?list)({TEXT})"
    r"|(?P<stem>.*\.)(edges|edgelist|mtx)(\.gz)?"
)
_LABELS = "targets?|labels?|classes"
# In the order in which they are read. Geom-GCN calls its table node_feature_label.
_NODE_FILES = ("nodes|node_feature_label", "features", _LABELS)
_SPLIT_FILE = r".*split.*?(\d+)\.npz"


def members(path: Path) -> set[str]:
    """The arrays of an `.npz` file, or none if it is not an intact one."""
    try:
        with ZipFile(path) as archive:
            return {name.removesuffix(".npy") for name in archive.namelist()}
    except (BadZipFile, OSError):
        return set()


def is_label_file(path: Path) -> bool:
    name = path.name.lower().replace("feature_label", "")
    return bool(re.fullmatch(rf"(.*[-_. ])?({_LABELS})(\..*)?", name))


def is_split_file(path: Path) -> bool:
    return path.suffix.lower() == ".npz" and "train_mask" in members(path)


def prefix_of(name: str) -> str:
    found = re.fullmatch(_EDGES, name.lower())
    return f"{name.lower().partition('.')[0]}_" if not found else found["stem"] or found["prefix"]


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
        others = _node_files(present, prefix_of(edges.name) if edges else "", edges)
    else:
        others = [path for name in keys.nodes for path in _named(folder, name)]
    paths |= {"edges": edges} if edges else {}
    paths |= {f"nodes {number}": path for number, path in enumerate(dict.fromkeys(others))}
    missing = [shorten(path.name) for path in paths.values() if not path.is_file()]
    found = {role: path for role, path in paths.items() if path.is_file()}
    if edges is None:
        missing.append(f"edges.csv; name its file with {flag('edges', 'FILE')}")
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
        found = [path for path in present if re.fullmatch(_EDGES, path.name.lower())]
        found = [path for path in found if not _is_node_file(path.name.lower())]
        plain = [path for path in found if path.name.lower().startswith("edges.")]
        found = plain or found * any_prefix
    if len(found) > 1:
        raise BadInput(
            f"{folder} holds both {found[0].name} and {found[1].name}; "
            f"say which has the edges, as with {flag('edges', found[0].name)}"
        )
    return found[0] if found else None


def _is_node_file(name: str) -> bool:
    return bool(re.fullmatch(rf"(.*[-_. ])?({'|'.join(_NODE_FILES)}){ENDING}", name))


def _node_files(present: list[Path], prefix: str, edges: Path | None) -> list[Path]:
    names = {path: path.name.lower() for path in present if path != edges}
    start = re.escape(prefix[:-1]) + "[-_. ]" if prefix else ""
    # SNAP's copy of MUSAE has musae_DE.json beside musae_DE_edges.csv.
    bare = rf"|{re.escape(prefix[:-1])}\.json" if prefix else ""
    chosen: list[Path] = []
    for words in _NODE_FILES:
        pattern = rf"{start}(node[-_])?({words}){ENDING}" + bare * (words == "features")
        found = [path for path, name in names.items() if re.fullmatch(pattern, name)]
        # A matrix is often a quicker copy of a table beside it.
        found = [path for path in found if path.suffix.lower() in (".npy", ".npz")] * (
            words == "features"
        ) or found
        if len(found) > 1:
            example = flag("nodes", *(path.name for path in (*chosen, found[0])))
            raise BadInput(
                f"{found[0].parent} holds both {found[0].name} and {found[1].name}; list the "
                f"files of the nodes, as with {example}"
            )
        chosen += found
    numbered = {path: re.fullmatch(_SPLIT_FILE, name) for path, name in names.items()}
    splits = {
        path: int(found[1]) for path, found in numbered.items() if found and is_split_file(path)
    }
    if len(set(splits.values())) < len(splits):
        example = flag("nodes", *(path.name for path in chosen), "NAME_split_*.npz")
        raise BadInput(
            f"{present[0].parent} holds several sets of splits; choose, as with {example}"
        )
    return chosen + sorted(splits, key=splits.__getitem__)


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
            f"types are not read from it; "
            f"choose with {flag('edges', 'FILE')} {flag('nodes', 'FILE')}"
        ) from None
