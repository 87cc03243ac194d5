"""Which tables of a folder hold a typed graph: a file for each relation, and files for each type.

A relation's header names the types of its ends, as `paper_id,author_id` does.
"""

import gzip
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from bench.data.read_keys import ReadKeys
from bench.data.table_layout import ENDING, TEXT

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
_NODE_FILES = ("nodes?", "features?|feats?", "labels?|classes|targets?")
KONECT_SIDES = ("left", "right")
_HEADER_BYTES = 4096


class RelationFile(NamedTuple):
    """`columns` name the ends as the `read` keys would. None leaves that to the usual names."""

    path: Path
    types: tuple[str, str]
    columns: tuple[str | None, str | None]
    is_sure: bool = True  # or two types may be two names for one, as `payer_id,payee_id` are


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
    if names[:2] == ["%", "bip"]:
        return RelationFile(path, KONECT_SIDES, (keys.source, keys.target))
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
        [edges] if edges else [p for p in present if re.fullmatch(f".*({TEXT})", p.name.lower())]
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
        *(rf"{stem}[-_. ](node[-_])?({words})" for words in _NODE_FILES),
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
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as stream:
            text = stream.read(_HEADER_BYTES).decode("utf-8-sig", "replace")
        rows = [_cells(line) for line in text.splitlines() if line.strip()]
        # A title may stand above it.
        return next((row for row in rows if sum(map(_is_id, row)) > 1), rows[0] if rows else [])
    return []


def _cells(line: str) -> list[str]:
    cells = re.split(r"[,\t;|]", line) if re.search(r"[,\t;|]", line) else line.split()
    return [cell.strip(' "#') for cell in cells if cell != "#"]
