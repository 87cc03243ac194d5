from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse
import torch

from bench.data.load import load_dataset
from bench.errors import BadInput
from support.data import (
    ADJACENCY,
    EDGES,
    FEATURES,
    LABELS,
    ROLES,
    SPLIT,
    assert_is_the_graph,
    edges_of,
    load,
)

ARRAYS = {"features": FEATURES, "labels": LABELS, **SPLIT}
MASKS = {f"{p}_mask": torch.tensor(r == ROLES) for r, p in enumerate(("train", "val", "test"), 1)}


@pytest.mark.parametrize(
    "given",
    [
        {"edges": EDGES},
        {"edges": EDGES.T.tolist()},
        {"adjacency": ADJACENCY.tocsr(), "features": scipy.sparse.csr_array(FEATURES)},
        {"adjacency": np.triu(ADJACENCY.toarray()), "train": ROLES == 1},
        {"edges": EDGES, "labels": list("aabbcca"), "test": (ROLES == 3).astype(np.uint8)},
        {"edges": EDGES, "labels": LABELS[:, None] + 1.0},
    ],
)
def test_arrays(given):
    assert_is_the_graph(load(ARRAYS | given))


def test_an_object_shaped_like_pyg_data():
    x = torch.tensor(FEATURES, dtype=torch.bfloat16, requires_grad=True)
    data = SimpleNamespace(edge_index=torch.tensor(EDGES.T), x=x, y=torch.tensor(LABELS), **MASKS)
    assert_is_the_graph(load(data))


def test_a_dgl_graph(monkeypatch):
    monkeypatch.setenv("DGLBACKEND", "pytorch")
    graph = pytest.importorskip("dgl").graph(tuple(torch.tensor(EDGES.T)), num_nodes=7)
    graph.ndata.update({"feat": torch.tensor(FEATURES), "label": torch.tensor(LABELS), **MASKS})
    assert_is_the_graph(load(graph))


def test_a_stored_zero_is_no_edge():
    matrix = scipy.sparse.coo_array(([1.0, 0.0], ([0, 1], [1, 2])), (3, 3))
    assert edges_of(load(matrix)) == [[0, 1]]


def test_arrays_that_change_are_another_dataset_and_cannot_claim_a_cards_name():
    given = ARRAYS | {"edges": EDGES, "features": FEATURES.copy(), "name": "cora"}
    first = load_dataset(given)
    given["features"][0, 0] = 9
    assert load_dataset(given).fingerprint != first.fingerprint
    assert first.name == "cora-local"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"edges": EDGES + 2}, "`edges` names node 7"),
        ({"edges": EDGES - 1}, "`edges` names node -1"),
        ({"edges": EDGES / 2}, "integer node ids"),
        ({"edges": None}, "either `edges` or `adjacency`"),
        ({"features": FEATURES[1:]}, "6 rows"),
        ({"labels": LABELS / 4}, "fractions"),
        ({"valid": []}, "the valid split is empty"),
        ({"valid": None}, "lacks its `valid`"),
        ({"val": [1]}, "the nearest is 'valid'"),
        ({"name": "../up"}, "names a folder"),
    ],
)
def test_bad_arrays(change, message):
    with pytest.raises(BadInput, match=message):
        load(ARRAYS | {"edges": EDGES} | change)
