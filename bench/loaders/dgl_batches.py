"""A sample as DGL's blocks, and a batch's links as its pair graphs."""

from collections.abc import Mapping
from typing import Any

import dgl
import numpy as np
import torch
from torch import Tensor

from bench.loaders.sample import Sample
from bench.loaders.tables import RowReader
from bench.loaders.user_graph import EdgeType, NodeType, UserGraph

_FROM_PYG = {"x": "feat", "y": "label"}


class DglBatches:
    def __init__(self, graph: UserGraph, reader: RowReader) -> None:
        self._graph, self._reader = graph, reader
        is_dgl = graph.library == "dgl"
        self._default_relation = (
            graph.original.canonical_etypes[0] if is_dgl else ("_N", "_E", "_N")
        )

    def blocks(self, layers: list[Sample]) -> list[Any]:
        """A block for each layer. The rows of the input and output nodes are read at once."""
        blocks = [self._block(layer) for layer in layers]
        for node_type, nodes in layers[0].nodes.items():
            blocks[0].srcnodes[self._name(node_type)].data.update(
                self._node_rows("first", node_type, nodes)
            )
        for node_type, nodes in _targets(layers[-1]).items():
            data = blocks[-1].dstnodes[self._name(node_type)].data
            data.update(self._node_rows("last", node_type, nodes))
            if weights := layers[-1].loss_weights:
                data["loss_weight"] = torch.from_numpy(weights[node_type])
        return blocks

    def pair_graph(
        self, last: Sample, key: EdgeType, ends: np.ndarray, ids: np.ndarray | None = None
    ) -> Any:
        """A graph of links on the last layer's targets.

        If the links are edges of the user's graph, `ids` names them, and they get their data.
        """
        nodes, none = _targets(last), np.empty((2, 0), np.int64)
        edges = {
            each or self._default_relation: tuple(self._ids(ends if each == key else none))
            for each in {*self._graph.relations, key}
        }
        sizes = {self._name(node_type): len(members) for node_type, members in nodes.items()}
        pairs = dgl.heterograph(edges, sizes, self._graph.id_type)
        for node_type, members in nodes.items():
            pairs.nodes[self._name(node_type)].data[dgl.NID] = self._ids(members)
        if ids is not None:
            pairs.edges[key or self._default_relation].data.update(
                self._edge_rows("pairs", key, ids)
            )
        return pairs

    def _block(self, layer: Sample) -> Any:
        sources = {self._name(node_type): self._ids(ids) for node_type, ids in layer.nodes.items()}
        targets = {
            self._name(node_type): self._ids(ids) for node_type, ids in _targets(layer).items()
        }
        matrices = {}
        for key, (edges,) in layer.edges.items():
            count = layer.node_counts[self._graph.relations[key].target][0]
            starts = np.searchsorted(edges.ends[1], np.arange(count + 1, dtype=np.int32))
            parts = starts, edges.ends[0], np.arange(len(edges.positions))
            matrices[key or self._default_relation] = ("csc", tuple(map(self._ids, parts)))
        sizes = ({name: len(ids) for name, ids in side.items()} for side in (sources, targets))
        block = dgl.create_block(matrices, *sizes, self._graph.id_type)
        original = self._graph.original
        if self._graph.library == "dgl" and original.device.type == "cpu":
            # As in DGL's own blocks, every side has the graph's tables, read when first used.
            sides = [*((t, sources[t]) for t in block.srctypes)]
            sides += [(t, targets[t]) for t in block.dsttypes]
            frames = [
                original._node_frames[original.get_ntype_id(name)].subframe(ids)
                for name, ids in sides
            ]
            dgl.utils.set_new_frames(block, node_frames=frames)
        for side, nodes in ((block.srcnodes, sources), (block.dstnodes, targets)):
            for name, ids in nodes.items():
                side[name].data[dgl.NID] = ids
        for key, (edges,) in layer.edges.items():
            assert edges.correction is not None
            edge_ids = self._graph.relations[key].user_ids(edges.positions)
            data = block.edges[key or self._default_relation].data
            data.update(self._edge_rows("block", key, edge_ids))
            data["correction"] = torch.tensor(edges.correction)
        return block

    def _name(self, node_type: NodeType) -> str:
        return node_type or self._default_relation[0]

    def _ids(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, dtype=self._graph.id_type)

    def _node_rows(self, buffer: str, node_type: NodeType, ids: np.ndarray) -> dict[str, Tensor]:
        rows = self._rows((buffer, node_type), self._graph.node_tables(node_type), ids)
        if self._graph.library == "dgl":
            return rows
        return {_FROM_PYG.get(name, name): values for name, values in rows.items()}

    def _edge_rows(self, buffer: str, key: EdgeType, ids: np.ndarray) -> dict[str, Tensor]:
        rows = self._rows((buffer, key), self._graph.edge_tables(key), ids.astype(np.int64))
        return rows | {dgl.EID: self._ids(ids)}

    def _rows(self, buffer: Any, tables: Mapping[str, Any], ids: np.ndarray) -> dict[str, Tensor]:
        """The rows `ids` of each table, as DGL holds them: on the CPU, and along the first axis.

        Tables that do not give a tensor are left out. `buffer` names the memory to reuse.
        """
        found = {
            name: (self._reader.rows((buffer, name), table, ids, axis), axis)
            for name, table in tables.items()
            for axis in [self._graph.axis_of(name, table)]
        }
        return {
            name: rows.movedim(axis, 0).cpu()
            for name, (rows, axis) in found.items()
            if isinstance(rows, Tensor)
        }


def _targets(layer: Sample) -> dict[NodeType, np.ndarray]:
    return {
        node_type: nodes[: layer.node_counts[node_type][0]]
        for node_type, nodes in layer.nodes.items()
    }
