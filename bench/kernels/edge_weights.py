"""What a graph's weights and types add to a block that a kernel has weighed by two factors."""

import numpy as np

from bench.graph.batch import Block, BlockDetails
from bench.graph.edge_table import NodeTypes, sums_of
from bench.graph.graph import Graph, scales
from bench.kernels.edges import find_edges, transpose


def find_entries(graph: Graph, block: Block) -> np.ndarray:
    """Each entry's position in `graph.indices`, or -1 for a self loop."""
    targets, sources = block.per_entry(block.targets), block.sources[block.indices]
    return find_edges(graph.indptr, graph.indices, targets, sources)


def with_edge_weights(graph: Graph, block: Block) -> Block:
    """Give the block its edge ids and multiply its entries by the edges' weights, in place."""
    if graph._tracks_edges and block.edge_ids is None:
        block.edge_ids = find_entries(graph, block)
    if graph.weighted:
        block.weights *= graph._values[block.edge_ids]
        graph._weights_were_read = True
    return block


def renormalised(graph: Graph, block: Block) -> Block:
    """Weigh a subgraph's block by the weighted degrees inside it, in place.

    It must hold whole rows of the subgraph, and under `gcn` its targets must be its sources.
    """
    block.renormalised = True
    if not graph._tracks_edges:
        return block
    graph._weights_were_read = True
    if block.edge_ids is None:
        block.edge_ids = find_entries(graph, block)
    if graph._by_relation:
        assert graph._edges is not None
        edges, offsets = graph._edges.behind(block.edge_ids)
        means = graph._edges.means(edges, offsets[block.indptr])
        block.weights = sums_of(means, offsets).astype(np.float32)
    elif graph.weighted:
        values = graph._values[block.edge_ids]
        row, column = scales(sums_of(values * (block.edge_ids >= 0), block.indptr), graph.model)
        block.weights = block.per_entry(row) * values
        if graph.P.loops:
            block.weights *= column[block.indices]
    return block


def with_details(graph: Graph, block: Block) -> Block:
    """The block as a model of types takes it, with an entry for each of the user's edges.

    The edges of one pair share its weight as they share P, so every estimator carries over.
    """
    if not graph._has_details:
        return block
    details, parts = BlockDetails(), (block.indptr, block.indices, block.weights)
    if graph._node_types is not None:
        details = _of_nodes(graph._node_types, block.sources)
    if (table := graph._edges) is not None:
        entries = find_entries(graph, block) if block.edge_ids is None else block.edge_ids
        edges, offsets = table.behind(entries)
        is_loop = edges < 0
        if len(edges) > len(entries):
            indptr, counts = offsets[block.indptr], np.diff(offsets)
            is_inside = block.renormalised and graph._by_relation
            shares = table.means(edges, indptr) if is_inside else graph._edge_parts[edges]
            weights = shares * np.repeat(block.weights / sums_of(shares, offsets), counts)
            parts = indptr, np.repeat(block.indices, counts), weights.astype(np.float32)
        types = np.full(len(edges), -1, np.int64)
        types[~is_loop] = table.types[edges[~is_loop]]
        details = details._replace(edge_type=types)
        if width := table.attributes.shape[1]:
            attributes = np.zeros((len(edges), width), np.float32)
            attributes[~is_loop] = table.attributes[table.rows[edges[~is_loop]]]
            details = details._replace(edge_attr=attributes)
    detailed = Block(block.targets, block.sources, *parts, None, block.learned, block.symmetric)
    detailed._details = _grouped(graph, detailed, details) if graph.model == "rgcn" else details
    return detailed


def _of_nodes(types: NodeTypes, nodes: np.ndarray) -> BlockDetails:
    node_type = types.of(nodes)
    if not types.featureless:
        return BlockDetails(node_type)
    firsts = types.embedding_starts
    places = np.flatnonzero((np.diff(firsts) > 0)[node_type])
    rows = nodes[places] + (firsts - types.starts)[node_type[places]]
    return BlockDetails(node_type, embedded=places, embedding_rows=rows)


def _grouped(graph: Graph, block: Block, details: BlockDetails) -> BlockDetails:
    """`details` with the order of the targets by type, and of the entries by relation."""
    (relations, node_types, _), count = graph._sizes, len(block.targets)
    if details.node_type is not None:
        own = details.node_type[:count]
        counts = tuple(np.bincount(own, minlength=node_types).tolist())
        details = details._replace(type_order=np.argsort(own, kind="stable"), type_counts=counts)
    places = np.arange(len(block.indices))
    types = np.zeros_like(places) if details.edge_type is None else details.edge_type.clip(min=0)
    indptr = np.array(block.indptr, np.int64)
    starts, targets, order = transpose(indptr, types.astype(np.int32), places, relations)
    is_first = np.diff(targets, prepend=-1) != 0
    is_first[starts[starts < len(places)]] = True
    firsts = np.flatnonzero(is_first)
    return details._replace(
        group_order=order,
        group_indptr=np.append(firsts, len(places)),
        group_targets=targets[firsts].astype(np.int64),
        group_counts=tuple(np.diff(np.searchsorted(firsts, starts)).tolist()),
    )
