"""Sparse features train as their dense copy does, and are not made dense on the way."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import bench
from bench.graph.features import Features
from bench.kernels.products import propagate_compact
from bench.kernels.tensors import as_tensor
from bench.methods.full_batch import FullBatch
from bench.methods.graphsage import GraphSage
from bench.methods.vr_gcn import VrGcn
from bench.models.sparse_rows import SparseRows
from bench.plugins.origins import why_unavailable
from bench.plugins.registry import discover
from support.graphs import bags_of_words, dense_p, trainer_for

SPARSE = bags_of_words()
DENSE = replace(SPARSE, features=SPARSE.features.toarray())
METHODS = {
    name: found.cls
    for name, found in discover().methods.items()
    if found.cls.by_default and "node" in found.cls.tasks and not why_unavailable(found.cls)
}


def assert_trains_alike(kind, params=None, **settings):
    """Returns the trainer of the sparse features."""
    results = []
    for dataset in (DENSE, SPARSE):
        trainer = trainer_for(kind, dataset, params, max_steps=3, **settings)
        loss = trainer.train_epoch()
        with torch.no_grad():
            trainer.method.model.eval()
            results.append((loss, trainer.task.predictor(trainer.method)(np.arange(0, 240, 2))))
    torch.testing.assert_close(*results, rtol=1e-2, atol=1e-3)
    return trainer


@pytest.mark.parametrize("name", METHODS)
def test_every_method(name):
    # YOSO's basis would otherwise end among directions that only rounding tells apart.
    trainer = assert_trains_alike(METHODS[name], {"rank": 8} if name == "yoso" else None)
    assert "features" not in vars(trainer.task.graph)
    assert trainer.loader.features.is_sparse


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "sage"},
        {"model": "sage", "precompute": "on"},
        {"model": "gin", "precompute": "on"},
        {"model": "gin"},
        {"model": "gat"},
        {"residual": True},
        {"depth": 1},
        {"task": "link"},
        {"protocol": "inductive"},
    ],
    ids=str,
)
def test_every_model_and_task(settings):
    assert "features" not in vars(assert_trains_alike(GraphSage, **settings).task.graph)


@pytest.mark.parametrize(
    "settings", [{}, {"depth": 3}, {"task": "link"}, {"protocol": "inductive"}]
)
def test_sgc_smooths_its_outputs_instead_of_the_features(settings):
    assert not hasattr(assert_trains_alike(METHODS["sgc"], **settings).method, "smoothed")


def test_features_on_the_device():
    assert_trains_alike(GraphSage, features="device")


class ReadsTheBatch(VrGcn):
    def forward(self, batch):
        assert batch.features.abs().max() > 0
        return super().forward(batch)


class ReadsWhatItKept(FullBatch):
    def forward(self, batch):
        assert self.kept["features"].abs().max() > 0
        return super().forward(batch)


class ReadsTheTables(GraphSage):
    def prepare(self, rng):
        for table in (self.graph.features, self.setup.inputs):
            assert type(table) is np.ndarray and not table.flags.writeable


@pytest.mark.parametrize("kind", [ReadsTheBatch, ReadsWhatItKept, ReadsTheTables])
def test_code_that_knows_nothing_of_sparse_rows_gets_dense_ones(kind):
    assert_trains_alike(kind)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["kernel", "device route"])
@pytest.mark.parametrize("count", [0, 100, 240])
def test_the_product_and_its_gradient(dtype, count):
    weight = torch.randn(1500, 5, dtype=dtype, generator=torch.manual_seed(0), requires_grad=True)
    results = []
    for rows in (
        SparseRows.of(Features.of(SPARSE.features), as_tensor),
        torch.tensor(DENSE.features).to(dtype),
    ):
        product = rows[:count] @ weight
        results.append((product, torch.autograd.grad(product.square().sum(), weight)))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("model", ["gcn", "sage", "gin"])
def test_propagation(model):
    graph = bench.Graph(SPARSE.indptr, SPARSE.indices, SPARSE.features.tocoo(), model)
    expected, table = dense_p(graph) @ DENSE.features, graph.compact_features
    np.testing.assert_allclose(bench.propagate(graph, table), expected, atol=1e-6)
    np.testing.assert_allclose(propagate_compact(graph, table).toarray(), expected, atol=1e-6)
    vector = np.arange(1500, dtype=np.float32)
    dots = bench.row_dots(graph, np.array([5, 0, 5]), vector)
    np.testing.assert_allclose(dots, DENSE.features[[5, 0, 5]] @ vector, rtol=1e-5)
