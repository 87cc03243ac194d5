"""A user's edges: two columns of a table, two long rows, a matrix or a file of a whole graph."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.data.advice import flag
from bench.data.assemble import counted
from bench.data.dataset import Role
from bench.data.edge_lists import edges_of_matrix
from bench.data.file_kinds import (
    GRAPH_FILES,
    MATRIX_MARKET,
    first_lines,
    kind_of,
    not_a_table,
    read_text,
)
from bench.data.memory import require_memory
from bench.data.read_keys import ReadKeys
from bench.data.readers.matrix_files import is_matrix, read_matrix
from bench.data.tables import checks, graph_files
from bench.data.tables.columns import (
    AS_FLOAT,
    INTEGER,
    MISSING_WORDS,
    NO_ID,
    ROUNDED,
    TOTAL,
    Cells,
    Column,
    Table,
    canonical_ids,
    encode,
    first_true,
    header_names,
    look_alikes,
    matches,
    numbered,
    plain_name,
    positions,
    select,
    skipped_note,
    sorted_ids,
    to_numbers,
)
from bench.data.tables.files import is_edge_file
from bench.data.tables.text import RaggedRows, apply_header_keys, is_number, read_table, split_line
from bench.errors import BadInput, quote, reading

_ENDS = (
    r"(source|src|from|head|subject)(node)?(id)?",
    r"(target|dst|dest|destination|to|tail|object)(node)?(id)?",
)
# Headers such as node_1,node_2 or txId1,txId2. Not user_id,item_id, which may be two node types
# that share their numbers.
_TWINS = r"(\D*(?:node|id)),\1|(\D{2,})1,(?:\2)2"
WEIGHT_NAMES = ("weight", "weights", "edgeweight", "w")
_ID_COST = 160  # bytes for an id, held as text in both Arrow and Python
_WIDEST_EDGE = 4  # the most columns of an edge list without a header, as in KONECT


@dataclass(frozen=True)
class Edges:
    """The edges of one file. `ends` has a row of sources and one of targets, as indices into `ids`.

    A matrix has `weights` in place of a `table` and its `end_columns`, and its `ids` are in the
    order of its rows. A file of a whole graph may have a table of its `nodes`, and a `direction`.
    """

    path: Path
    ids: Cells
    ends: np.ndarray
    notes: tuple[str, ...] = ()
    table: Table | None = None
    end_columns: tuple[int, ...] = ()
    is_matrix: bool = False
    weights: np.ndarray | None = None
    roles: tuple[Role, ...] = ()
    nodes: Table | None = None
    direction: str | None = None

    def fault(self, wrong: np.ndarray, cause: str) -> BadInput:
        """An error at the first row with an id of the mask `wrong`, which fills {id} in `cause`."""
        node, place = int(wrong.argmax()), str(self.path)
        if self.table and (row := first_true(wrong[self.ends].any(axis=0))) is not None:
            node = next(end for end in self.ends[:, row] if wrong[end])
            place = f"{self.path}, {self.table.locate(row)}"
        return BadInput(f"{place}: {cause.replace('{id}', quote(self.ids[node].as_py()), 1)}")


def read_edges(path: Path, keys: ReadKeys, has_nodes: bool) -> Edges:
    """Read an edge file of any kind. `has_nodes` says whether other files describe the nodes."""
    if (kind := kind_of(path)) in GRAPH_FILES:
        return _of_graph(graph_files.read_graph_file(path, str(kind)), str(kind))
    if is_matrix(path):
        matrix = read_matrix(path)
        if (
            isinstance(matrix, np.ndarray)
            and matrix.ndim == 2
            and min(matrix.shape) == 2 < max(matrix.shape)
        ):
            pairs = Table.of(path, ["source", "target"], matrix if len(matrix) == 2 else matrix.T)
            return _of_table(pairs, pairs.columns)
        return _of_matrix(path, matrix, first=int(kind == MATRIX_MARKET))

    if ".adjlist" in path.name.lower():
        return _of_adjacency_list(path)
    return _of_rows(path, kind, keys, has_nodes)


def _of_rows(path: Path, kind: str | None, keys: ReadKeys, has_nodes: bool) -> Edges:
    """Read a table with an edge in each row, unless it proves a matrix or an adjacency list."""
    named = header_names(keys.source, keys.target)
    keys_name_ends = bool(keys.source or keys.target)

    def is_header(names: list[str]) -> bool:
        return named <= set(map(plain_name, names)) if named else bool(_ends_by_name(names))

    try:
        table = _two_long_rows(path, kind, keys) or read_table(path, is_header, keys)
    except RaggedRows:
        if graph_files.is_metis(path):
            raise not_a_table(path, "a METIS graph") from None
        if keys_name_ends or not graph_files.is_adjacency_list(path):
            raise
        return _of_adjacency_list(path)
    # In a wide table, the names node1 and node2 may be two nodes of a matrix, and not the ends.
    is_named = len(table) and table.header and is_header(table.header)
    if not (is_named and (keys_name_ends or len(table.cells) <= 2 * _WIDEST_EDGE)):
        if matrix := _as_matrix(table):
            return replace(_of_matrix(path, *matrix), notes=table.notes)
        is_wide = table.header is None and len(table.cells) > 3
        if is_wide and not keys_name_ends and checks.are_neighbours(table):
            return _of_adjacency_list(path)
        if not keys_name_ends and (not is_named or abs(len(table) - len(table.cells)) < 3):
            checks.check_shape(table)
    table = checks.without_numbered_header(table)
    ends = _end_columns(table, keys, has_nodes)
    checks.check_single_ids(*ends)
    edges = _of_table(table, ends)
    checks.check_several_nodes(table, edges.ids[:3].to_pylist())
    if table.may_have_header and not keys_name_ends and len(table):
        edges = _check_first_row(edges, table, has_nodes, keys)
    return edges


def _of_table(table: Table, ends: list[Column], *others: Cells) -> Edges:
    """The edges between two columns. `others` are further nodes, which may have no edge."""
    path, (source, target) = table.path, ends
    ids, codes = encode(source.text(), target.text(), *others)
    require_memory(path, len(ids), len(table), extra=_ID_COST * len(ids))
    codes = codes[: 2 * len(table)].reshape(2, -1)
    edges = Edges(path, ids, codes, table.notes, table, (source.index, target.index))
    for end, places in zip(("source", "target"), edges.ends, strict=True):
        if (row := first_true(matches(ids, "")[places])) is not None:
            raise table.fault(row, f"the {end} is empty")
    faults = {
        NO_ID: "{id} is a spreadsheet's error, and no node",
        ROUNDED: "a spreadsheet has rounded the id {id}; save the ids as text",
    }
    for pattern, cause in faults.items():
        if (wrong := matches(ids, pattern)).any():
            raise edges.fault(wrong, cause)
    return edges


def _check_first_row(edges: Edges, table: Table, has_nodes: bool, keys: ReadKeys) -> Edges:
    """Check that the first row is an edge. Returns the edges, with a note if it may be a header."""
    numbers = to_numbers(edges.ids, np.float64)
    # Given a file of nodes, list_nodes tells whether a first row of words is a header.
    if not has_nodes or not np.isnan(numbers[edges.ends[:, 0]]).any():
        checks.check_first_edge(table, edges.ends, numbers)
    if not checks.starts_numbered(table) or len(table) <= 20:
        return edges
    note = f"took {table.locate(0)} of {table.path.name} for an edge; if it is pandas' header, add"
    line = flag("header", *keys.header or (), table.path.name)
    return replace(edges, notes=(*edges.notes, f"{note} {line}"))


def _of_graph(file: graph_files.GraphFile, kind: str) -> Edges:
    edges = _of_table(file.edges, file.edges.columns[:2], file.nodes.cells[0])
    nodes = file.nodes if len(file.nodes.cells) > 1 else None
    role = Role(edges.path.name, "read as", kind)
    return replace(edges, nodes=nodes, direction=file.direction, roles=(role,))


def _of_adjacency_list(path: Path) -> Edges:
    return _of_graph(graph_files.read_adjacency_list(path), "an adjacency list")


def _of_matrix(path: Path, matrix: Any, ids: Cells | None = None, first: int = 0) -> Edges:
    """The edges of an adjacency matrix. Without `ids`, its nodes are numbered from `first`."""
    require_memory(path, extra=_ID_COST * matrix.shape[0] if matrix.ndim else 0)
    *ends, weights = edges_of_matrix(path, matrix)
    which = "it names" if ids else f"from {first}"
    role = Role(path.name, "edges", f"a matrix of the nodes {which}")
    ids = ids or numbered(first, first + matrix.shape[0])
    return Edges(path, ids, np.stack(ends), is_matrix=True, weights=weights, roles=(role,))


def _as_matrix(table: Table) -> tuple[np.ndarray, Cells | None] | None:
    """The table as a square matrix, with any node names above it or at its left, or None."""
    top, columns = table.header, [column.text() for column in table.columns]
    if top is None and len(table) == len(columns) + 1:
        top, columns = table.row(0), [cells[1:] for cells in columns]
    size = len(columns[0]) if columns else 0
    if size < 3 or len(columns) - size not in (0, 1):
        return None
    left = columns[0].to_pylist() if len(columns) > size else None
    top = top and top[-size:]
    blank_is_zero = (pc.if_else(matches(cells, ""), "0", cells) for cells in columns[-size:])
    matrix = np.stack(
        [to_numbers(pc.replace_substring(c, ",", ".")) for c in blank_is_zero], axis=1
    )
    names = left or top
    is_small = (
        len(columns) <= _WIDEST_EDGE
        and not np.isin(matrix, (0, 1)).all()
        and (not top or top != left)
    )
    if np.isnan(matrix).any() or is_small or (names and len(set(names)) < size):
        return None
    # R calls columns without names V1, V2, ..., and puts an X before a number.
    if top and left and not all(re.fullmatch(r"[VX]\d+", name) for name in set(top) - set(left)):
        raise BadInput(f"{table.path} is a matrix whose rows and columns name different nodes")
    if top and left and set(top) == set(left):
        matrix = matrix[:, positions(pa.array(left), pa.array(top))]
    return matrix, names and canonical_ids(pa.array(names))


def _two_long_rows(path: Path, kind: str | None, keys: ReadKeys) -> Table | None:
    """A file that holds PyG's `edge_index` as two rows, turned to a row for each edge, or None."""
    if kind or path.suffix.lower() == ".parquet":
        return None
    with reading(path):
        if len(first_lines(path, 8)) == 8:
            return None
        lines = [line for line in read_text(path).split("\n") if line.strip()[:1] not in "#%"]
    rows = [split_line(line.rstrip(",;| \t")).cells for line in lines if line.strip(",;| \t")]
    names = list(filter(None, rows[0])) if rows else []
    if len(rows) == 3 and names == [str(n) for n in range(len(names))]:  # pandas' header
        has_index = rows[0][0] == ""
        rows = [row[1:] if has_index else row for row in rows[1:]]
    if len(rows) != 2 or len(rows[0]) != len(rows[1]) or len(rows[0]) <= _WIDEST_EDGE:
        return None
    if _ends_by_name([rows[0][0], rows[1][0]]) == [0, 1]:
        rows = [row[1:] for row in rows]
    if _ends_by_name(rows[0][:100]) or is_number(rows[0][-1]) != is_number(rows[1][-1]):
        return None
    note = f"took the two long rows of {path.name} for the sources and the targets"
    table = replace(Table.of(path, None, rows), notes=(note,))
    return apply_header_keys(table, keys) if is_number(rows[0][0]) else table


def _ends_by_name(names: list[str]) -> list[int]:
    """The indices of the source and the target, if the header has usual names for them, or []."""
    plain = list(map(plain_name, names))
    if plain.count("source") == plain.count("target") == 1:
        return [plain.index("source"), plain.index("target")]
    found = [[i for i, name in enumerate(plain) if re.fullmatch(end, name)] for end in _ENDS]
    if all(len(places) == 1 for places in found):
        return [found[0][0], found[1][0]]
    pairs = (f"{a},{b}" for a, b in pairwise(plain))
    twins = [i for i, pair in enumerate(pairs) if re.fullmatch(_TWINS, pair)]
    return [twins[0], twins[0] + 1] if len(twins) == 1 else []


def _end_columns(table: Table, keys: ReadKeys, has_nodes: bool) -> list[Column]:
    """The source and target columns: as the keys say, or else by the header or the cells."""
    columns = table.columns
    if len(columns) < 2:
        raise BadInput(f"{table.path} needs two columns, with the header source,target")
    if keys.source or keys.target:
        given = {"source": keys.source or "1", "target": keys.target or "2"}
        ends = [column for key, name in given.items() for column in select(columns, [name], key)]
        if len(ends) != 2 or ends[0] is ends[1]:
            raise BadInput(f"read.source and read.target should name two columns of {table.path}")
        return ends
    if table.header is None:
        if not is_edge_file(table.path) and checks.are_classes(*columns[:2]):
            raise BadInput(
                f"{table.path} gives each node one of a few values, as labels do and edges do not"
            )
        checks.check_first_columns(table)
        return columns[:2]
    if places := _ends_by_name(table.header):
        return [columns[place] for place in places]
    named = [column for column in columns if column.name] or columns
    if len(named) > 2 and checks.counts_rows(named[0]) and checks.share_ids(*named[1:3]):
        named = named[1:]
    # Two neutral names, such as u,v or V1,V2 or 0,1, are the ends.
    is_weighted = len(named) == 3 and plain_name(named[2].name) in (*WEIGHT_NAMES, "2", "v3")
    ends = named[:2] if is_weighted else named
    if len(ends) == 2 and all(re.fullmatch(r"[a-zA-Z]?\d?", column.name) for column in ends):
        return ends
    raise checks.doubt_of_ends(named, has_nodes)


def without_commented_rows(edges: Edges, known: Cells | None) -> Edges:
    """The edges without rows that are commented out, as `#6,0` is.

    Such a row is a comment if the `known` nodes have a 6 and no #6, or, without those, if the other
    ids are numbers. Otherwise an id such as a hashtag is a node.
    """
    marked = matches(edges.ids, r"[#%].*")
    if edges.table is None or not edges.table.delimiter or not marked.any():
        return edges
    if known is None:
        numbers = matches(edges.ids, rf"[#%]?({INTEGER}|{AS_FLOAT})")
        comments = marked & numbers & numbers[~marked].all() & ~marked[edges.ends[1]].any()
    else:
        bare = pc.utf8_slice_codeunits(edges.ids, 1)
        is_node, names_node = (positions(ids, known) >= 0 for ids in (edges.ids, bare))
        comments = marked & ~is_node & names_node
    rows = comments[edges.ends[0]]
    if not rows.any():
        note = f"took {counted(int(marked.sum()), 'id')} of {edges.path.name} with # or % for nodes"
        return replace(edges, notes=(*edges.notes, note))
    used, ends = np.unique(edges.ends[:, ~rows], return_inverse=True)
    what = "a commented-out edge"
    return replace(
        edges,
        ids=edges.ids.take(used),
        ends=ends.reshape(2, -1),
        notes=(*edges.notes, skipped_note(edges.path, edges.table.lines[rows], what)),
        table=edges.table.without(rows, what),
    )


def nodes_of_edges(edges: Edges) -> tuple[Cells, list[str]]:
    """The nodes that the edges name, and notes on ids that look like mistakes.

    It is for edges without a table of nodes, which would otherwise show up a stray id.
    """
    table, ids = edges.table, edges.ids
    if table is None:
        return ids, []
    if len(table) == 0:
        raise BadInput(f"{edges.path} lists no edges")
    numbers = matches(ids, f"{INTEGER}|{AS_FLOAT}")
    notes = []
    if 0 < np.count_nonzero(~numbers) <= np.count_nonzero(numbers) / 2:
        words = "|".join(map(re.escape, MISSING_WORDS - {""}))
        if (wrong := matches(ids, rf"(?i:{words})|{TOTAL}|[#%].*\s.*")).any():
            raise edges.fault(wrong, "the other ids are numbers, and {id} is no node; remove it")
        example = edges.fault(~numbers, "{id}")
        notes.append(
            f"{counted(int((~numbers).sum()), 'id')} among numbers is text, and taken for a node, "
            f"as in {str(example).removeprefix(f'{edges.path.parent}/')}"
        )
    nodes = sorted_ids(pc.unique(canonical_ids(ids, not notes)))
    if not numbers.all() and (pair := look_alikes(nodes)):
        notes.append(
            f"ids are taken as they are spelt, so {' and '.join(map(quote, pair))} are two"
        )
    return nodes, notes
