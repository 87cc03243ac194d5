"""The sizes that follow the graph, and the parameters that came with them."""

from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest

import bench
from bench.data.cards import Generator
from bench.data.synthetic import generate
from bench.methods.cluster_gcn import ClusterGcn
from bench.methods.graphsaint import GraphSaintEdge, GraphSaintWalk
from bench.methods.ladies import Ladies
from support.graphs import PATH, communities, dataset_of, dense_block, dense_p, trainer_for

SAINTS = (GraphSaintEdge, GraphSaintWalk)


def fit(kind, nodes, degree, task="node", budget=None, **params):
    counts = SimpleNamespace(
        num_nodes=nodes, num_edges=nodes * degree // 2, indices=range(nodes * degree)
    )
    return kind.fit_params(
        kind.Params(**params), counts, bench.Settings(batch_size=1024, task=task, budget=budget)
    )


def batch_nodes(kind, nodes, degree):
    params = fit(kind, nodes, degree)
    if kind is ClusterGcn:
        return nodes * params.parts_per_batch / params.parts
    return 2 * params.edges if kind is GraphSaintEdge else 5 * params.roots


@pytest.mark.parametrize("kind", [*SAINTS, ClusterGcn])
@pytest.mark.parametrize(
    ("nodes", "degree"), [(2708, 4), (117_659, 3), (232_965, 492), (870_000, 77), (10**8, 30)]
)
def test_a_default_batch_is_a_small_part_of_the_graph(kind, nodes, degree):
    assert batch_nodes(kind, nodes, degree) <= min(nodes / 4, 120_000)


@pytest.mark.parametrize("kind", SAINTS)
def test_graphsaint_keeps_a_few_neighbours_on_a_large_dense_graph(kind):
    assert 77 * batch_nodes(kind, 870_000, 77) / 870_000 == pytest.approx(4, rel=0.01)


def test_few_walks_make_a_batch_on_a_sparse_graph():
    assert [fit(GraphSaintWalk, nodes, 4).roots for nodes in (50_000, 10**6)] == [500, 5000]
    assert fit(GraphSaintWalk, 100_000, 4, task="link").roots > 1000


def test_graphsaint_draws_less_on_a_larger_graph_or_under_a_shorter_budget():
    assert [fit(GraphSaintWalk, n, 77).coverage for n in (20_000, 100_000, 870_000)] == [50, 20, 10]
    assert fit(GraphSaintWalk, 20_000, 77, budget=2).coverage == 20
    assert fit(GraphSaintWalk, 20_000, 77, budget=2, coverage=70).coverage == 70
    roots = [fit(GraphSaintWalk, 870_000, 77, budget=each).roots for each in (0.1, 4, 1000, None)]
    assert roots[0] < roots[1] < roots[2] == roots[3]


@pytest.mark.parametrize("nodes", [13_752, 117_659, 870_000, 2_449_029])
def test_a_cluster_batch_mixes_many_parts_and_stays_small(nodes):
    assert fit(ClusterGcn, nodes, 50).parts_per_batch == 32
    assert batch_nodes(ClusterGcn, nodes, 50) < 10_000


@pytest.mark.parametrize("kind", [*SAINTS, ClusterGcn, Ladies])
@pytest.mark.parametrize("edges", [PATH[:1], PATH], ids=["one edge", "path"])
def test_the_defaults_train_on_a_tiny_graph(kind, edges):
    assert np.isfinite(trainer_for(kind, dataset_of(edges, 4)).train_epoch())


@pytest.mark.parametrize("given", [{}, {"roots": 9}, {"task": "link"}])
def test_graphsaints_messages_are_the_papers_by_default(given):
    assert fit(GraphSaintWalk, 1000, 8, **given).messages == "counts"


@pytest.mark.parametrize("kind", SAINTS)
@pytest.mark.parametrize(("model", "task"), [("gcn", "node"), ("sage", "node"), ("gin", "link")])
def test_rescaled_messages_change_the_rows_and_nothing_else(kind, model, task):
    rescaled, counted = (
        trainer_for(kind, communities(), {"messages": messages}, model=model, task=task).method
        for messages in ("rescaled", "counts")
    )
    p = dense_p(rescaled.graph)
    batches = (method.subgraphs(np.random.default_rng(0)) for method in (rescaled, counted))
    for ours, papers in islice(zip(*batches, strict=True), 5):
        nodes = papers.outputs
        inside = p[nodes] * np.isin(np.arange(240), nodes)
        expected = inside * (p[nodes].sum(1) / np.maximum(inside.sum(1), 1e-30))[:, None]
        np.testing.assert_allclose(dense_block(ours.blocks[0], 240), expected, 1e-5)
        np.testing.assert_array_equal(ours.node_weights, papers.node_weights)
        np.testing.assert_array_equal(ours.edge_weights, papers.edge_weights)


def test_ladies_draws_each_layers_own_budget():
    params = {"samples": 5, "lower_samples": 20}
    method = trainer_for(Ladies, communities(), params, depth=3).method
    seeds = np.arange(8)
    blocks = method.sample(seeds, np.random.default_rng(0)).blocks
    for block, budget in zip(blocks, (20, 20, 5), strict=True):
        assert budget <= len(block.sources) <= budget + len(seeds)
    assert fit(Ladies, 1000, 8, samples=7).lower_samples == 7


def test_ladies_leaves_few_rows_short_on_a_dense_graph():
    spec = Generator(
        nodes=8000, edges=240_000, features=4, communities=4, valid=1, test=1, train=64
    )
    method = trainer_for(Ladies, generate(spec), split="random", batch_size=64).method
    lower, top = method.sample(method.setup.train_nodes, np.random.default_rng(0)).blocks
    assert np.median(np.diff(top.indptr)) >= 7 and np.median(np.diff(lower.indptr)) >= 15


class OwnWalk(GraphSaintWalk):
    class Params(bench.Params):
        roots: int | None = None
        walk_length: int = 2
        coverage: int = 5


class OwnSizes(GraphSaintWalk):
    @classmethod
    def fit_params(cls, params, graph, settings):
        return params.with_defaults(roots=9)


class OwnBatches(GraphSaintEdge):
    def subgraphs(self, rng):
        for _ in range(3):
            yield self.subgraph_on(self.draw_nodes(rng))


class OwnLadies(Ladies):
    class Params(bench.Params):
        samples: int | None = None

    def draw(self, nodes, rng):
        return super().draw(nodes, rng)[: self.params.samples // 2]


@pytest.mark.parametrize("kind", [OwnWalk, OwnSizes, OwnBatches, OwnLadies])
def test_a_subclass_need_not_know_the_newer_parameters(kind):
    trainer = trainer_for(kind, communities())
    assert np.isfinite(trainer.train_epoch())
    assert set(kind.search_space(trainer.method.params, None)) <= set(kind.Params.model_fields)
