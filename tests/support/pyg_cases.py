"""Seeded random graphs and loaders of every kind, with all neighbours taken.

Run by a Python that has pyg-lib and torch-sparse, it stores the batches of PyG's own loaders.
"""

import pickle
import sys
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData

SIZES = {"user": 23, "item": 31, "tag": 7, "alone": 3}
RELATIONS = {
    ("user", "buys", "item"): 70,
    ("item", "rev_buys", "user"): 60,
    ("user", "follows", "user"): 50,
    ("tag", "marks", "item"): 40,
    ("item", "rev_marks", "tag"): 0,
}
SAMPLING = {
    "directional": {},
    "bidirectional": {"subgraph_type": "bidirectional"},
    "induced": {"subgraph_type": "induced"},
    "disjoint": {"disjoint": True},
    "both ways, disjoint": {"disjoint": True, "subgraph_type": "bidirectional"},
    "replace": {"replace": True},
    "weighted": {"weight_attr": "edge_weight"},
    "node time": {"time_attr": "time"},
    "edge time": {"time_attr": "edge_time"},
    "last nodes": {"time_attr": "time", "temporal_strategy": "last", "num_neighbors": [2, 3]},
    "last edges": {"time_attr": "edge_time", "temporal_strategy": "last", "num_neighbors": [3, 1]},
}
CASES = list(product(("nodes", "links"), ("plain", "typed"), SAMPLING, range(4)))


def _ints(rng, high, *shape):
    return torch.from_numpy(rng.integers(high, size=shape))


def _nodes(rng, count):
    x = torch.from_numpy(rng.standard_normal((count, 3)))
    return {"x": x, "y": _ints(rng, 4, count).short(), "time": _ints(rng, 12, count)}


def _edges(rng, sources, targets, count):
    """With self loops and repeats, as there are few nodes to draw from."""
    index = torch.stack([_ints(rng, sources, count), _ints(rng, targets, count)])
    index[:, : count // 8] = index[:, count - count // 8 :]
    return {
        "edge_index": index,
        "edge_attr": torch.from_numpy(rng.random((count, 2))).half(),
        "edge_weight": _ints(rng, 4, count).float(),
        "edge_time": _ints(rng, 12, count),
    }


def plain_graph(seed=0, nodes=40, edges=110):
    rng = np.random.default_rng(seed)
    tables = _nodes(rng, nodes) | _edges(rng, nodes, nodes, edges)
    return Data(**tables, name="graph", age=rng.random(nodes), pair_index=_ints(rng, 9, 2, nodes))


def typed_graph(seed=0):
    rng, data = np.random.default_rng(seed), HeteroData()
    for kind, count in SIZES.items():
        data[kind].update(_nodes(rng, count))
    del data["tag"].time, data["alone"].x
    data["alone"].num_nodes = SIZES["alone"]
    for key, count in RELATIONS.items():
        data[key].update(_edges(rng, SIZES[key[0]], SIZES[key[2]], count))
    del data["marks"].edge_time
    return data


def batches(module, inputs, graph, sampling, seed):
    """Those of `module`'s loader, as plain values."""
    rng, is_typed = np.random.default_rng([seed, 1]), graph == "typed"
    data = typed_graph(seed) if is_typed else plain_graph(seed)
    options = {"num_neighbors": [-1] * (1 + seed % 3), "batch_size": 7} | SAMPLING[sampling]
    options |= {"shuffle": seed == 1, "drop_last": seed == 2}
    if is_typed and "last" in sampling:  # a relation without times would draw at random
        hops = dict.fromkeys(RELATIONS, options["num_neighbors"])
        options["num_neighbors"] = hops | {("tag", "marks", "item"): [-1, -1]}
    elif is_typed and seed == 3:
        hops = ([-1, 0], [0, -1], [-1, -1], [-1, -1], [0, 0])
        options["num_neighbors"] = dict(zip(RELATIONS, hops, strict=True))
    if seed == 3 and not is_typed and sampling != "induced" and "time_attr" not in options:
        data.edge_index = data.edge_index.int()
    if inputs == "nodes":
        count = SIZES["user"] if is_typed else data.num_nodes
        chosen = [None, _ints(rng, 2, count).bool(), torch.from_numpy(rng.permutation(count)[:17])]
        chosen = chosen[min(seed, 2)]
        options["input_nodes"] = ("user", chosen) if is_typed else chosen
        if options.get("time_attr") == "edge_time" or ("time_attr" in options and seed % 2):
            number = count if chosen is None else int(chosen.sum()) if seed == 1 else 17
            options["input_time"] = _ints(rng, 14, number)
        make = module.NeighborLoader
    else:
        key = list(RELATIONS)[2 * (seed % 2)]
        sizes = (SIZES[key[0]], SIZES[key[2]]) if is_typed else (data.num_nodes,) * 2
        pairs = torch.stack([_ints(rng, size, 18) for size in sizes]) if seed else None
        count = 18 if seed else (data[key] if is_typed else data).num_edges
        options["edge_label_index"] = (key, pairs) if is_typed else pairs
        options["edge_label"] = _ints(rng, 3, count) if seed in (1, 2) else None
        if "time_attr" in options:
            options["edge_label_time"] = _ints(rng, 14, count)
        elif seed > 1:  # all the weight is on one node, so that the negatives are known too
            weights = [torch.eye(size)[5 - side] for side, size in enumerate(sizes)]
            draws = {"mode": ("binary", "triplet")[seed - 2], "amount": 2}
            options["neg_sampling"] = draws | {"src_weight": weights[0], "dst_weight": weights[1]}
        make = module.LinkNeighborLoader
    torch.manual_seed(seed)
    loader = make(data, **options)
    return [len(loader), *(_plain(batch.to_dict()) for batch in loader)]


def _plain(value):
    if isinstance(value, dict):
        return {key: _plain(part) for key, part in value.items()}
    return (str(value.dtype), value.shape[:], value.tolist()) if torch.is_tensor(value) else value


if __name__ == "__main__":
    import torch_geometric.loader
    import torch_geometric.typing

    assert torch_geometric.typing.WITH_PYG_LIB and torch_geometric.typing.WITH_TORCH_SPARSE
    warnings.simplefilter("ignore")
    # PyG leaves the order of a node's edges to a sort that is stable on large graphs alone.
    torch_geometric.sampler.utils.index_sort = lambda values: values.sort(stable=True)
    found = {case: batches(torch_geometric.loader, *case) for case in CASES}
    Path(sys.argv[1]).write_bytes(pickle.dumps(found))
