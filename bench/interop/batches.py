"""A batch as DGL's and PyG's loaders give it. Neither is imported until it is asked for.

Both take a batch whose targets are their blocks' first sources, so a position means the same node
in every layer. `rows` are the positions of the outputs that the user asked for.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from bench.graph.batch import Batch, Block
from bench.graph.graph import Graph
from bench.kernels.neighbours import number_nodes


def as_dgl(
    batch: Batch, rows: np.ndarray, graph: Graph, node_data: Mapping[str, Tensor]
) -> tuple[Tensor, Tensor, list[Any]]:
    """The input nodes, the output nodes and the blocks."""
    import dgl

    blocks: list[Any] = []
    wanted, local = rows, _unnumbered(batch)
    for block in reversed(batch.blocks):
        part = _corrections(block, graph)[wanted]
        columns = part.indices.astype(np.int32)
        sources = number_nodes(wanted, columns, local)
        csc = (_ids(part.indptr), _ids(columns), torch.arange(len(columns)))
        layer = dgl.create_block(("csc", csc), len(sources), len(wanted))
        layer.srcdata[dgl.NID] = _ids(block.sources[sources])
        layer.dstdata[dgl.NID] = _ids(block.targets[wanted])
        layer.edata["correction"] = torch.from_numpy(part.data)
        blocks.insert(0, layer)
        wanted = sources
    first, last = blocks[0].srcdata, blocks[-1].dstdata
    for side in (first, last):
        side.update(_rows_of(node_data, side[dgl.NID]))
    last.update(_loss_weights(batch, rows))
    return first[dgl.NID], last[dgl.NID], blocks


def as_pyg(
    batch: Batch, rows: np.ndarray, graph: Graph, node_data: Mapping[str, Tensor], whole: bool
) -> Any:
    """One graph for all layers, numbered hop by hop from the outputs.

    A node has the neighbours that it drew in the layer where it was first reached. With `whole`,
    the batch is one subgraph, and what the outputs do not reach follows as a last hop.
    """
    from torch_geometric.data import Data

    nodes, done, local = rows, 0, _unnumbered(batch)
    edges, corrections, node_counts = [], [], [len(rows)]
    for hop, block in enumerate([*reversed(batch.blocks), *batch.blocks[:whole]]):
        known = len(nodes)
        if hop == len(batch.blocks):
            nodes = np.concatenate([nodes, np.setdiff1d(np.arange(len(block.targets)), nodes)])
        part = _corrections(block, graph)[nodes[done:]]
        targets = np.repeat(np.arange(done, len(nodes)), np.diff(part.indptr))
        columns, done = part.indices.astype(np.int32), len(nodes)
        nodes = number_nodes(nodes, columns, local)
        edges.append(np.stack([columns, targets]))
        corrections.append(part.data)
        node_counts.append(len(nodes) - known)
    ids = _ids(batch.blocks[0].sources[nodes])
    return Data(
        **_rows_of(node_data, ids) | _loss_weights(batch, rows) | {"n_id": ids},
        edge_index=_ids(np.concatenate(edges, axis=1)),
        correction=torch.from_numpy(np.concatenate(corrections)),
        batch_size=len(rows),
        num_nodes=len(nodes),
        num_sampled_nodes=node_counts,
        num_sampled_edges=[part.shape[1] for part in edges],
    )


def _unnumbered(batch: Batch) -> np.ndarray:
    return np.full(len(batch.blocks[0].sources), -1, np.int32)


def _corrections(block: Block, graph: Graph) -> csr_array:
    shape = len(block.targets), len(block.sources)
    return csr_array((block.correction(graph), block.indices, block.indptr), shape)


def _ids(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array.astype(np.int64))


def _rows_of(node_data: Mapping[str, Tensor], ids: Tensor) -> dict[str, Tensor]:
    return {name: table.index_select(0, ids.to(table.device)) for name, table in node_data.items()}


def _loss_weights(batch: Batch, rows: np.ndarray) -> dict[str, Tensor]:
    if batch.node_weights is None:
        return {}
    return {"loss_weight": torch.from_numpy(batch.node_weights[rows].astype(np.float32))}
