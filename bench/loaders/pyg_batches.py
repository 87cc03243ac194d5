"""A sample as a batch of PyG's: a `Data` or a `HeteroData`."""

import copy
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler import HeteroSamplerOutput, SamplerOutput

from bench.loaders.sample import NO_EDGES, Edges, Sample, Seeds
from bench.loaders.tables import RowReader
from bench.loaders.user_graph import (
    ADJACENCIES,
    EdgeType,
    UserGraph,
    checked_ids,
    sparse_entries,
    store_of,
    to_numpy,
)

_FROM_DGL = {"feat": "x", "label": "y"}


def as_pyg(graph: UserGraph, sample: Sample, reader: RowReader, by_hop: bool = True) -> Any:
    """A sample as a `Data` or `HeteroData`, with its rows of the user's tables.

    Whatever else a PyG graph holds is passed on. `by_hop` adds each hop's numbers of nodes and
    edges.
    """
    empty = HeteroData if graph.has_types else Data
    batch = copy.copy(graph.original) if graph.library == "pyg" else empty()
    for node_type, nodes in sample.nodes.items():
        store, tables = store_of(batch, node_type), graph.node_tables(node_type)
        if graph.library == "dgl":
            tables = {_FROM_DGL.get(name, name): table for name, table in tables.items()}
        if "num_nodes" in store or graph.library != "pyg":
            store["num_nodes"] = len(nodes)
        _fill(store, graph, node_type, tables, nodes, reader)
        if "n_id" not in tables:
            store["n_id"] = torch.from_numpy(nodes).to(graph.id_type)
        _put(store, "batch", sample.examples and sample.examples[node_type], graph.id_type)
        if sample.loss_weights and len(weights := sample.loss_weights[node_type]):
            store["loss_weight"] = torch.from_numpy(weights)
        _put(store, "num_sampled_nodes", sample.node_counts[node_type] if by_hop else None)
    for key, hops in sample.edges.items():
        store = store_of(batch, key)
        _put(store, "num_sampled_edges", [hop.ends.shape[1] for hop in hops] if by_hop else None)
        _add_edges(store, graph, key, hops or [NO_EDGES], sample, reader)
    return batch


def _put(store: Any, name: str, value: Any, dtype: torch.dtype | None = None) -> None:
    """Set an attribute, with an array as a tensor. None deletes it."""
    store[name] = torch.from_numpy(value).to(dtype) if isinstance(value, np.ndarray) else value


def _fill(
    store: Any,
    graph: UserGraph,
    key: Any,
    tables: Mapping[str, Any],
    ids: np.ndarray,
    reader: RowReader,
) -> None:
    for name, table in tables.items():
        store[name] = reader.rows((key, name), table, ids, graph.axis_of(name, table))


def _add_edges(
    store: Any,
    graph: UserGraph,
    key: EdgeType,
    hops: list[Edges],
    sample: Sample,
    reader: RowReader,
) -> None:
    """Give `store` a relation's edges and tables, in each form of adjacency that the user has."""
    relation, tables = graph.relations[key], graph.edge_tables(key)
    is_corrected = all(hop.correction is not None for hop in hops)
    origin = store_of(graph.original, relation.origin) if graph.library == "pyg" else {}
    forms = {name: origin[name] for name in ADJACENCIES if name in origin}
    if graph.library == "dgl" and key is None:  # nodes and edges share one set of names
        tables = {f"edge_{name}" if name in store else name: t for name, t in tables.items()}
    if "adj_t" in forms:  # the edges' tables must be in the order of its entries
        hops = [hop.where(np.lexsort(hop.ends)) for hop in hops]
    ends = reader.concatenate((key, "ends"), [hop.ends for hop in hops], graph.id_type)
    ids = None
    if hops[0].positions is None:  # PyG's `to_bidirectional` drops a typed graph's edge ids
        for name in tables:
            store[name] = None
    else:
        ids = reader.concatenate(
            (key, "ids"), [relation.user_ids(h.positions) for h in hops], torch.long
        )
        _fill(store, graph, key, tables, ids.numpy(), reader)
    if "e_id" not in tables:
        store["e_id"] = ids
    if is_corrected:
        parts: Any = [hop.correction for hop in hops]
        store["correction"] = reader.concatenate((key, "correction"), parts, torch.float32)
    if "num_edges" in store:
        store["num_edges"] = ends.shape[1]
    if graph.library != "pyg" or "edge_index" in forms:
        store["edge_index"] = ends.to(getattr(forms.pop("edge_index", None), "device", "cpu"))
    shape = len(sample.nodes[relation.source]), len(sample.nodes[relation.target])
    for name, like in forms.items():
        index, size = (ends.flip(0), shape[::-1]) if name == "adj_t" else (ends, shape)
        # The ids are those of `edge_index` if there is one, and then do not index the matrix.
        store[name] = _matrix_like(like, index, None if "edge_index" in origin else ids, size)


def _matrix_like(like: Any, index: Tensor, ids: Tensor | None, shape: tuple[int, int]) -> Any:
    """A matrix with entries at `index`, of the class, layout and device of `like`.

    Its values are the entries `ids` of `like`. Without `ids`, it is unweighted.
    """
    is_tensor = isinstance(like, Tensor)
    values = like.values() if is_tensor and like.layout == torch.sparse_csr else None
    values = sparse_entries(like)[2] if values is None else values
    device = like.device if is_tensor else like.device()
    values = None if ids is None or values is None else values[ids.to(device)]
    rows, columns = index.long().to(device)
    if not is_tensor:
        return type(like)(row=rows, col=columns, value=values, sparse_sizes=shape)
    values = torch.ones(len(rows), dtype=like.dtype, device=device) if values is None else values
    order = (rows * shape[1] + columns).argsort(stable=True)
    rows, columns, values = rows[order], columns[order], values[order]
    if like.layout == torch.sparse_csr:  # built directly, as coalescing would merge repeats
        starts = torch.searchsorted(rows, torch.arange(shape[0] + 1, device=device))
        return torch.sparse_csr_tensor(starts, columns, values, shape, check_invariants=False)
    matrix = torch.sparse_coo_tensor(
        torch.stack([rows, columns]), values, shape, check_invariants=False
    ).coalesce()
    return (
        matrix.to_dense() if like.layout == torch.strided else matrix.to_sparse(layout=like.layout)
    )


def label_nodes(batch: Any, graph: UserGraph, seeds: Seeds, input_ids: Tensor) -> None:
    """Set `input_id` and `batch_size` for each type of node that has seeds."""
    for node_type, index in graph.by_type(seeds.nodes).items():
        if len(ids := input_ids[index]):
            store = store_of(batch, node_type)
            store["input_id"], store["batch_size"] = ids, len(ids)


def label_links(
    batch: Any, key: EdgeType, input_ids: Tensor, ends: Any, labels: Any, times: Any
) -> None:
    store = store_of(batch, key)
    store["input_id"], store["edge_label_index"] = input_ids, ends
    store["edge_label"], store["edge_label_time"] = labels, times


def as_output(graph: UserGraph, sample: Sample, metadata: Any, by_hop: bool) -> Any:
    """A sample as PyG's `SamplerOutput` or `HeteroSamplerOutput`."""
    fields: dict[str, Any] = {"row": {}, "col": {}, "edge": {}}
    for key, hops in sample.edges.items():
        ends = np.concatenate([hop.ends for hop in (NO_EDGES, *hops)], axis=1)
        fields["row"][key], fields["col"][key] = torch.from_numpy(ends).long()
        positions = np.concatenate([hop.positions for hop in (NO_EDGES, *hops)])
        fields["edge"][key] = torch.from_numpy(positions)
    for name, values in (("node", sample.nodes), ("batch", sample.examples)):
        fields[name] = {k: torch.from_numpy(ids) for k, ids in values.items()} if values else None
    if by_hop:
        sizes = {key: [len(hop.positions) for hop in hops] for key, hops in sample.edges.items()}
        fields |= {"num_sampled_nodes": sample.node_counts, "num_sampled_edges": sizes}
    if graph.has_types:
        return HeteroSamplerOutput(**fields, metadata=metadata)
    return SamplerOutput(**{k: v and v[None] for k, v in fields.items()}, metadata=metadata)


def from_output(graph: UserGraph, out: Any, sample: Sample) -> tuple[Sample, bool]:
    """The inverse of `as_output`: `out` as a sample, and whether it is still numbered by hop.

    The user may have changed `out`, so its ids are checked. `sample` gives the loss weights.
    """

    def field(name: str) -> Any:
        value = getattr(out, name)
        return value if graph.has_types or value is None else {None: value}

    nodes, sizes, edges = field("node"), field("num_sampled_edges"), {}
    nodes = {node_type: nodes.get(node_type, NO_EDGES.positions) for node_type in graph.sizes}
    nodes = {
        node_type: checked_ids("`node`", ids, graph.sizes[node_type])
        for node_type, ids in nodes.items()
    }
    for key in graph.relations:
        sides = (field(name).get(key, NO_EDGES.positions) for name in ("row", "col"))
        ends, ids = np.stack([*map(to_numpy, sides)]), (field("edge") or {}).get(key)
        ids = None if ids is None else checked_ids("`edge`", ids, graph.num_edges[key], "edge")
        bounds = [0, *np.cumsum(sizes[key][:-1] if sizes else [], dtype=int), None]
        edges[key] = [
            Edges(ends[:, start:end], None if ids is None else ids[start:end])  # type: ignore[arg-type]
            for start, end in pairwise(bounds)
        ]
    examples = field("batch") and {
        node_type: to_numpy(ids) for node_type, ids in field("batch").items()
    }
    nodes = {node_type: ids.astype(np.int64) for node_type, ids in nodes.items()}
    counts = field("num_sampled_nodes")
    return Sample(nodes, counts, edges, examples, sample.loss_weights), bool(sizes and counts)
