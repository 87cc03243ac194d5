"""A user's edges: a table with a column for each end, or an adjacency matrix."""

import re
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from bench.data.assemble import counted
from bench.data.dataset import Role
from bench.data.edge_lists import edges_of_matrix
from bench.data.memory import require_memory
from bench.data.read_keys import ReadKeys, flag
from bench.data.readers import ids as node_ids
from bench.data.readers.columns import (
    NOTHING,
    SPREADSHEET_ERROR,
    Cells,
    Column,
    Table,
    encode,
    header_names,
    matches,
    plain_name,
    select,
    skipped,
)
from bench.data.readers.matrix_files import is_matrix, is_matrix_market, read_matrix
from bench.data.readers.text_tables import read_table
from bench.errors import BadInput, quote

_ENDS = (
    r"(source|src|from|head|subject)(node)?(id)?",
    r"(target|dst|dest|destination|to|tail|object)(node)?(id)?",
)
# node_1,node_2 or txId1,txId2. But user_id,item_id may be two kinds that share their numbers.
_TWINS = r"(\D*(?:node|id)),\1|(\D{2,})1,(?:\2)2"
_NO_ID = f"#N/A|{SPREADSHEET_ERROR}"
WEIGHT_NAMES = ("weight", "weights", "edgeweight", "w")
_ID_COST = 160  # bytes, as text in Arrow and in Python


@dataclass(frozen=True)
class Edges:
    """`ends` has a row of sources and one of targets, as places in `ids`.

    A matrix has `weights` and `roles` in place of a `table` and its `end_columns`. It lists its
    nodes in their order, those without an edge too.
    """

    path: Path
    ids: Cells
    ends: np.ndarray
    notes: tuple[str, ...]
    table: Table | None = None
    end_columns: tuple[int, ...] = ()
    is_matrix: bool = False
    weights: np.ndarray | None = None
    roles: list[Role] = field(default_factory=list)

    def fault(self, wrong: np.ndarray, cause: str) -> BadInput:
        """For the first row that has an id of the mask `wrong`, which takes the place of {id}."""
        if self.table is None:
            node, place = int(wrong.argmax()), str(self.path)
        else:
            row = int(wrong[self.ends].any(axis=0).argmax())
            node = next(end for end in self.ends[:, row] if wrong[end])
            place = f"{self.path}, {self.table.locate(row)}"
        return BadInput(f"{place}: {cause.replace('{id}', quote(self.ids[node].as_py()), 1)}")


def read_edges(path: Path, keys: ReadKeys) -> Edges:
    if is_matrix(path):
        matrix = read_matrix(path)
        require_memory(path, extra=_ID_COST * matrix.shape[0])
        sources, targets, weights = edges_of_matrix(path, matrix)
        first = int(is_matrix_market(path))
        ids = node_ids.numbered(first, first + matrix.shape[0])
        role = Role(path.name, "edges", f"a matrix of the nodes from {first}")
        return Edges(
            path,
            ids,
            np.stack([sources, targets]),
            (),
            is_matrix=True,
            weights=weights,
            roles=[role],
        )

    named = header_names(keys.source, keys.target)

    def is_header(names: list[str]) -> bool:
        return named <= set(map(plain_name, names)) if named else bool(_usual_ends(names))

    table = read_table(path, is_header)
    source, target = _end_columns(table, keys)
    ids, codes = encode(source.text(), target.text())
    require_memory(path, len(ids), len(table), extra=_ID_COST * len(ids))
    edges = Edges(path, ids, codes.reshape(2, -1), table.notes, table, (source.index, target.index))
    for end, places in zip(("source", "target"), edges.ends, strict=True):
        for row in np.flatnonzero(matches(ids, "")[places])[:1]:
            raise table.fault(row, f"the {end} is empty")
    faults = {
        _NO_ID: "{id} is a spreadsheet's error, and no node",
        node_ids.ROUNDED: "a spreadsheet has rounded the id {id}; save the ids as text",
    }
    for pattern, cause in faults.items():
        if (wrong := matches(ids, pattern)).any():
            raise edges.fault(wrong, cause)
    return edges


def _usual_ends(names: list[str]) -> list[int]:
    plain = list(map(plain_name, names))
    if plain.count("source") == plain.count("target") == 1:
        return [plain.index("source"), plain.index("target")]
    found = [[i for i, name in enumerate(plain) if re.fullmatch(end, name)] for end in _ENDS]
    if all(len(places) == 1 for places in found):
        return [found[0][0], found[1][0]]
    pairs = (f"{a},{b}" for a, b in pairwise(plain))
    twins = [i for i, pair in enumerate(pairs) if re.fullmatch(_TWINS, pair)]
    return [twins[0], twins[0] + 1] if len(twins) == 1 else []


def _end_columns(table: Table, keys: ReadKeys) -> list[Column]:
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
        return columns[:2]
    if places := _usual_ends(table.header):
        return [columns[place] for place in places]
    named = [column for column in columns if column.name] or columns
    # u,v or V1,V2 or 0,1: names that say nothing of what the nodes are.
    ends = named[:2] if plain_name(named[-1].name) in WEIGHT_NAMES and len(named) == 3 else named
    if len(ends) == 2 and all(re.fullmatch(r"[a-zA-Z]?\d?", column.name) for column in ends):
        return ends
    first, second = [*named, *columns][:2]
    raise BadInput(
        f"{table.path} does not say which columns are the ends of an edge; if {first} and {second} "
        f"are, add {flag('source', first.key)} {flag('target', second.key)}, and if each has ids "
        f"of its own, also {flag('node_types', 'A', 'B')}"
    )


def without_commented_rows(edges: Edges, known: Cells | None) -> Edges:
    """`#6,0` is a comment if there is a node 6 and no node #6. Hashtags are nodes."""
    marked = matches(edges.ids, r"[#%].*")
    if edges.table is None or not edges.table.delimiter or not marked.any():
        return edges
    if known is None:
        numbers = matches(edges.ids, rf"[#%]?({node_ids.INTEGER}|{node_ids.AS_FLOAT})")
        comments = marked & numbers & numbers[~marked].all() & ~marked[edges.ends[1]].any()
    else:
        bare = pc.utf8_slice_codeunits(edges.ids, 1)
        is_node, names_node = (node_ids.positions(ids, known) >= 0 for ids in (edges.ids, bare))
        comments = marked & ~is_node & names_node
    rows = comments[edges.ends[0]]
    if not rows.any():
        note = f"took {counted(int(marked.sum()), 'id')} of {edges.path.name} with # or % for nodes"
        return replace(edges, notes=(*edges.notes, note))
    used, ends = np.unique(edges.ends[:, ~rows], return_inverse=True)
    return replace(
        edges,
        ids=edges.ids.take(used),
        ends=ends.reshape(2, -1),
        notes=(*edges.notes, skipped(edges.path, edges.table.lines[rows], "a commented-out edge")),
        table=edges.table.without(rows, "a commented-out edge"),
    )


def own_nodes(edges: Edges, keys: ReadKeys) -> tuple[Cells, list[str]]:
    """The nodes that the edges name, where no table of nodes can show up a stray id. And notes."""
    table, ids = edges.table, edges.ids
    if table is None:
        return ids, []
    if len(table) == 0:
        raise BadInput(f"{edges.path} lists no edges")
    numbers = matches(ids, f"{node_ids.INTEGER}|{node_ids.AS_FLOAT}")
    if table.header is None and not (keys.source or keys.target):
        _check_first_row(edges, table, numbers)
    notes = []
    if 0 < np.count_nonzero(~numbers) <= np.count_nonzero(numbers) / 2:
        words = "|".join(map(re.escape, NOTHING - {""}))
        if (wrong := matches(ids, rf"(?i:{words})|{node_ids.TOTAL}|[#%].*\s.*")).any():
            raise edges.fault(wrong, "the other ids are numbers, and {id} is no node; remove it")
        example = edges.fault(~numbers, "{id}")
        notes.append(
            f"{counted(int((~numbers).sum()), 'id')} among numbers is text, and taken for a node, "
            f"as in {str(example).removeprefix(f'{edges.path.parent}/')}"
        )
    nodes = node_ids.in_order(pc.unique(node_ids.usual_spelling(ids, not notes)))
    if not numbers.all() and (pair := node_ids.look_alikes(nodes)):
        notes.append(
            f"ids are taken as they are spelt, so {' and '.join(map(quote, pair))} are two"
        )
    return nodes, notes


def _check_first_row(edges: Edges, table: Table, numbers: np.ndarray) -> None:
    first = [edges.ids[end].as_py() for end in edges.ends[:, 0]]
    as_edge = f"if it is an edge, add {flag('source', '1')} {flag('target', '2')}"
    if not numbers[edges.ends[:, 0]].all():
        as_header = f"{flag('source', first[0])} {flag('target', first[1])}"
        raise table.fault(0, f"this may be a header or an edge; {as_edge}, and else {as_header}")
    if len(table) > 20 and first[1] == str(len(table) - 1):
        nodes = len(np.unique(edges.ends[:, 1:]))
        if first[0].isdigit() and nodes <= int(first[0]) <= 2 * nodes:
            cause = "this may count the nodes and the edges; if so, start it with '# '"
            raise table.fault(0, f"{cause}, and {as_edge}")
