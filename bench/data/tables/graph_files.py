"""GraphML, GEXF, GML, Pajek and adjacency lists, which networkx reads, as tables."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import pyarrow as pa

from bench.data.file_kinds import GEXF, GML, GRAPHML, PAJEK, open_bytes, read_text, require_room
from bench.data.tables.columns import Table
from bench.errors import BadInput, reading

# What these formats and their editors store for a drawing, or for their own bookkeeping.
_NO_DATA = {"id", "source", "target", "key", "networkx_key", "viz", "graphics", "LabelGraphics"}
_PAJEK_DRAWING = {"x", "y", "shape", "ic", "bc", "x_fact", "y_fact", "c", "w", "l"}


class GraphFile(NamedTuple):
    """A graph as two tables. `nodes` starts with the ids. An adjacency list has no `direction`."""

    edges: Table
    nodes: Table
    direction: str | None


def read_graph_file(path: Path, kind: str) -> GraphFile:
    with reading(f"{path} as {kind}"):
        graph = _parse(path, kind)
    unused = _NO_DATA | (_PAJEK_DRAWING if kind == PAJEK else set())
    # These formats use `label` for a node's caption, so it is no class if most nodes differ in it.
    labels = [str(label) for _, label in graph.nodes(data="label") if label is not None]
    if 2 * len(set(labels)) > max(len(labels), 20) or len(set(labels)) == len(graph):
        unused = unused | {"label"}
        if kind == GML and len(set(labels)) == len(graph):  # GML's ids only count the nodes
            graph = nx.relabel_nodes(graph, dict(zip(graph, labels, strict=True)))
    return _as_tables(path, graph, unused, "directed" if graph.is_directed() else "undirected")


def _parse(path: Path, kind: str) -> Any:
    """The file as a networkx graph."""
    if kind in (GRAPHML, GEXF):  # XML declares its own encoding
        require_room(path)
        with open_bytes(path) as stream:
            return (nx.read_graphml if kind == GRAPHML else nx.read_gexf)(BytesIO(stream.read()))
    text = read_text(path)
    if kind == GML:  # unless it is a multigraph, networkx refuses a repeated edge
        text = re.sub(r"(?m)^\s*multigraph\s+\d", "", text)
        return nx.parse_gml(
            re.sub(r"(?m)^\s*graph\s*\[", "graph [ multigraph 1", text, count=1), None
        )
    lines = [line.strip() for line in text.splitlines() if line.strip()[:1] not in ("", "%")]
    sections = [line.lower().split() for line in lines if line.startswith("*")]
    names = [name for name, *_ in sections if name != "*network"]
    if len(names) != 2 or names[1] not in ("*edges", "*arcs", "*matrix"):
        lines = _one_section(path, lines, names)
    count = int(next(section[1] for section in sections if section[0] == "*vertices"))
    start = next(i for i, line in enumerate(lines) if line.lower().startswith("*vertices")) + 1
    if lines[start].startswith("*"):  # nodes without names need not be listed
        lines[start:start] = (f"{node} {node}" for node in range(1, count + 1))
    graph = nx.parse_pajek(lines)
    if len(graph) != count:
        raise BadInput(
            f"{path} has {count:,} vertices, and {len(graph):,} different names for them"
        )
    return graph


def _one_section(path: Path, lines: list[str], names: list[str]) -> list[str]:
    """Pajek's lines without an empty *Arcs or *Edges section, which networkx would misread.

    A file that is not left with exactly one of the two is refused.
    """
    ends = zip(lines, [*lines[1:], "*"], strict=True)
    kept = [a for a, b in ends if not (re.match(r"(?i)\*(arcs|edges)", a) and b.startswith("*"))]
    filled = [line.lower().split()[0] for line in kept if line.startswith("*")]
    if filled[filled.index("*vertices") + 1 :] not in (["*arcs"], ["*edges"]):
        raise BadInput(f"{path} has Pajek's {', '.join(names)}; only one *Arcs or *Edges is read")
    return kept


def is_metis(path: Path) -> bool:
    """Whether the file is METIS's: a line of counts, then each node's neighbours on a line."""
    top, *rows = (row.split() for row in read_text(path).splitlines() if not row.startswith("%"))
    return len(top) in (2, 3) and top[1] == str(sum(map(len, rows)) // 2)


def is_adjacency_list(path: Path) -> bool:
    """Whether each node begins one row, and the rows vary more than an edge list's could."""
    heads, others, lengths = set(), set(), Counter[int]()
    for head, *rest in map(str.split, _listed_lines(path)):
        if head in heads:
            return False
        heads.add(head)
        others.update(rest)
        lengths[len(rest)] += 1
    return others <= heads and (len(lengths) > 2 or lengths.most_common(1)[0][0] > 2)


def read_adjacency_list(path: Path) -> GraphFile:
    lines = _listed_lines(path)
    has_data = any("{" in line for line in lines)
    parse = nx.parse_multiline_adjlist if has_data else nx.parse_adjlist
    with reading(f"{path} as an adjacency list"):
        graph = parse(iter(lines), comments="\n", create_using=nx.MultiDiGraph)
    return _as_tables(path, graph, _NO_DATA, None)


def _listed_lines(path: Path) -> list[str]:
    """The lines of an adjacency list, without comments and with spaces between the nodes."""
    # networkx starts with its program's command line, which may look like a row.
    text = re.sub(r"\A#.*\n(?=# GMT )", "", read_text(path))
    lines = (line.strip() for line in text.splitlines())
    rows = (line if "{" in line else re.sub(r"[,;]|(?<=\S):(?=\s|$)", " ", line) for line in lines)
    return [row for row in rows if row.strip() and not re.match(r"[#%](\s|$|\S*[-/.])", row)]


def _as_tables(path: Path, graph: Any, unused: set[str], direction: str | None) -> GraphFile:
    """A networkx graph as tables, without the attributes in `unused`."""
    edges, defaults = list(graph.edges(data=True)), graph.graph.get("edge_default", {})
    if any("weight" in data for *_, data in edges):
        defaults = {"weight": 1} | defaults  # networkx's default
    ends = {"source": [edge[0] for edge in edges], "target": [edge[1] for edge in edges]}
    of_edges = _columns([data for *_, data in edges], defaults, unused - {"label"})
    of_nodes = _columns(graph.nodes.values(), graph.graph.get("node_default", {}), unused)
    return GraphFile(
        _table(path, ends | of_edges), _table(path, {"id": list(graph)} | of_nodes), direction
    )


def _columns(rows: Iterable[Any], defaults: Mapping[str, Any], unused: set[str]) -> dict[str, Any]:
    names = dict.fromkeys(name for row in (*rows, defaults) for name in row if name not in unused)
    return {name: [row.get(name, defaults.get(name, "")) for row in rows] for name in names}


def _table(path: Path, columns: Mapping[str, Any]) -> Table:
    cells = (pa.array(map(str, values), pa.string()) for values in columns.values())
    return Table.of(path, list(map(str, columns)), cells)
