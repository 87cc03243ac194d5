"""A small directed, weighted and typed graph, and its matrices from the edge lists alone."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch

import bench
from bench.data.assemble import without_edges
from bench.data.dataset import NodeSplit
from bench.data.edge_lists import EdgeColumns
from bench.data.messages import graph_of
from bench.data.node_types import Relation, join_types, typed_features
from bench.models.spec import model_spec
from support.graphs import normalised

PAPERS, VENUES = 30, 6
NODES = PAPERS + VENUES
DIRECTIONS = ("directed", "both", "undirected")


@cache
def relations():
    """Some edges repeat, some have a reverse, and some pairs are joined in two relations."""
    rng = np.random.default_rng(0)
    sources = rng.integers(PAPERS - 2, size=80)
    cites = np.stack([sources, (sources + rng.integers(1, 9, size=80)) % (PAPERS - 2)])
    cites = np.hstack([cites, cites[::-1, :10]])
    appears = np.stack([np.arange(PAPERS - 1), np.arange(PAPERS - 1) % VENUES])
    lists = [
        ("cites", "paper", cites),
        ("likes", "paper", cites[:, 5:30]),
        ("in", "venue", appears),
    ]
    return [
        Relation(
            "paper",
            name,
            kind,
            *ends,
            EdgeColumns(rng.uniform(0.1, 3, ends.shape[1]).astype(np.float32)),
        )
        for name, kind, ends in lists
    ]


@cache
def tangled(venue_features=False):
    rng, papers = np.random.default_rng(1), np.arange(PAPERS)
    paper = replace(
        without_edges("papers", PAPERS),
        features=rng.standard_normal((PAPERS, 5), dtype=np.float32),
        labels=papers % 3,
        node_splits={"all": NodeSplit(papers, papers, papers)},
    )
    venue = without_edges("venues", VENUES)
    if venue_features:
        venue = replace(venue, features=rng.standard_normal((VENUES, 2), dtype=np.float32))
    dataset = join_types("the graph", {"paper": paper, "venue": venue}, relations())
    return replace(dataset, features=typed_features(dataset, bench.Settings(split="all")))


def tangled_graph(model, direction):
    settings = bench.Settings(model=model, direction=direction)
    return graph_of(tangled(), settings, model_spec(settings))


def adjacencies(direction):
    """One for each relation, with a row for each target."""
    matrices = np.zeros((3, NODES, NODES))
    for matrix, relation in zip(matrices, relations(), strict=True):
        targets = relation.targets + PAPERS * (relation.target == "venue")
        np.add.at(matrix, (targets, relation.sources), relation.columns.weights)
    turned = matrices.transpose(0, 2, 1)
    if direction == "undirected":
        return np.maximum(matrices, turned)
    return np.concatenate([matrices, turned]) if direction == "both" else matrices


def exact_parts(model, direction, nodes=slice(None)):
    """P of the subgraph on `nodes`: for `rgcn` a matrix for each relation, and else one."""
    matrices = adjacencies(direction)[:, nodes][:, :, nodes]
    if model in ("gcn", "gin"):
        return normalised(matrices.sum(axis=0), model)[None]
    matrices = matrices if model == "rgcn" else matrices.sum(axis=0, keepdims=True)
    sums = matrices.sum(axis=2, keepdims=True)
    return matrices / np.where(sums > 0, sums, 1)


def parts_of(block, count):
    """A DeviceBlock as a dense matrix for each of `count` relations."""
    parts = torch.zeros(count, block.num_targets, block.num_sources)
    types = block.edge_type if count > 1 else torch.zeros_like(block.edge_type)
    places = types, block.entry_rows(), block.indices.long()
    return parts.index_put_(places, block.weights.detach(), accumulate=True)


def dense_model(model, features, layers, ids=None):
    """The outputs of a two-layer GNN, from dense matrices. `ids` are each layer's sources."""
    ids = ids or [np.arange(NODES)] * 2
    h = features
    if hasattr(model, "_embeddings"):
        table = model._embeddings.weight
        added = torch.cat([table.new_zeros(PAPERS, table.shape[1]), table])[ids[0]]
        h = h + torch.nn.functional.pad(added, (h.shape[1] - table.shape[1], 0))
    for index, (layer, parts) in enumerate(zip(model.layers, layers, strict=True)):
        parts = torch.as_tensor(parts, dtype=torch.float32)
        own = h[: parts.shape[1]]
        weight = layer.weight if layer.weight.ndim == 3 else layer.weight[:, None]
        out = torch.einsum("rvu,ui,iro->vo", parts, h, weight) + layer.bias
        if layer.own_weight is not None and layer.own_weight.ndim == 3:
            types = (ids[index][: len(own)] >= PAPERS) * (len(layer.own_weight) > 1)
            out = out + torch.einsum("vi,vio->vo", own, layer.own_weight[types.astype(int)])
        elif layer.own_weight is not None:
            out = out + own @ layer.own_weight
        h = out.relu() if index == 0 else out
    return h
