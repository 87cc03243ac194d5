from itertools import combinations, pairwise, product

import numba
import numpy as np
import pytest
from scipy.special import ndtri
from scipy.stats import multivariate_normal

import bench
from bench.kernels.device_graph import host_block
from bench.methods.labor import _normal
from support.graphs import communities, dataset_of, dense_block, dense_p, graph_of, trainer_for
from support.plugins import BUILT_IN
from support.samplers import layer_of

# Targets 0, 1 and 2 have the first 8, 4 and 2 of the nodes from 3 on as neighbours.
DEGREES = np.array([8, 4, 2])
EDGES = [(v, 3 + j) for v, degree in enumerate(DEGREES) for j in range(degree)]
TARGETS, FANOUT, DRAWS = np.arange(3), 2, 4000


def labor_on(graph, fanout):
    kind = BUILT_IN["labor"]
    return kind(graph, kind.Params(fanouts=(fanout,)), None)


def within_noise(events, probability):
    return abs(events.mean() - probability) <= 4.5 * np.sqrt(
        probability * (1 - probability) / DRAWS
    )


@pytest.fixture(scope="module", params=product(["gcn", "sage"], ["host", "device"]), ids="-".join)
def drawn(request):
    settings = dict(zip(("model", "sampler"), request.param, strict=True), depth=1)
    params, rng = {"fanouts": (FANOUT,)}, np.random.default_rng(0)
    labor = trainer_for(BUILT_IN["labor"], dataset_of(EDGES, 11), params, **settings).method
    graph, blocks = labor.graph, [layer_of(labor, TARGETS, 0, rng) for _ in range(DRAWS)]
    return graph, np.stack([dense_block(block, 11) for block in blocks])


def test_a_neighbour_is_kept_with_probability_k_over_d(drawn):
    kept = drawn[1] > 0
    for v, u in EDGES:
        assert within_noise(kept[:, v, u], [1 / 4, 1 / 2, 1][v])


def test_a_kept_neighbour_weighs_the_inverse_and_the_own_term_is_exact(drawn):
    graph, blocks = drawn
    expected = dense_p(graph)[TARGETS]
    expected[:, 3:] *= np.array([[4], [2], [1]])
    assert np.allclose(blocks, np.where(blocks > 0, expected, 0))
    assert np.allclose(blocks[:, :, :3], expected[:, :3])


def test_targets_share_each_sources_number(drawn):
    kept = drawn[1][:, :, 3:7] > 0
    # r_u ≤ 1/4 implies r_u ≤ 1/2. With a number for each edge, half of these would be missing.
    assert np.all(kept[:, 1][kept[:, 0]])


def test_sources_and_successive_draws_are_independent(drawn):
    kept = drawn[1][:, 0, 3:] > 0
    for a, b in combinations(range(8), 2):
        assert within_noise(kept[:, a] & kept[:, b], 1 / 16)
    assert within_noise(~kept.any(axis=1), 0.75**8)
    assert within_noise(kept[:, 0] & np.roll(kept[:, 0], 1), 1 / 16)


def test_a_fanout_above_every_degree_gives_p():
    graph = graph_of(EDGES, 12)
    block = labor_on(graph, 8).sample_layer(np.arange(12), 0, np.random.default_rng(0))
    assert np.allclose(dense_block(block, 12), dense_p(graph))


def test_it_gathers_fewer_sources_than_graphsage_for_as_many_edges():
    sizes = {}
    for name in ("labor", "graphsage"):
        method = trainer_for(BUILT_IN[name], communities(degree=60), {"fanouts": (5, 5)}).method
        rng = np.random.default_rng(0)
        blocks = [method.sample_layer(np.arange(60), 0, rng) for _ in range(200)]
        sizes[name] = np.mean([(len(b.sources) - 60, len(b.indices)) for b in blocks], axis=0)
    assert sizes["labor"][0] < 0.5 * sizes["graphsage"][0]
    assert sizes["labor"][1] == pytest.approx(sizes["graphsage"][1], rel=0.06)


@pytest.mark.parametrize("threads", [2, 7, 500])
def test_the_block_does_not_depend_on_how_the_rows_are_shared_out(monkeypatch, threads):
    dataset = communities()
    labor = labor_on(bench.Graph(dataset.indptr, dataset.indices, dataset.features), 3)

    def draw():
        return dense_block(labor.sample_layer(np.arange(240), 0, np.random.default_rng(0)), 240)

    usual = draw()
    monkeypatch.setattr(numba, "get_num_threads", lambda: threads)
    assert np.array_equal(draw(), usual)


def test_fanouts_must_match_the_depth():
    with pytest.raises(bench.BadInput, match="3 values"):
        trainer_for(BUILT_IN["labor"], communities(), {"fanouts": (5, 5)}, depth=3)


KAPPA, HUBS = 4, 1000


@pytest.fixture(scope="module", params=["host", "device"])
def drifting(request):
    """For each batch of an epoch, whether each of a hub's 8 own neighbours is kept."""
    edges = [(v, HUBS + 8 * v + j) for v in range(HUBS) for j in range(8)]
    params = {"fanouts": (FANOUT,), "batch_dependency": KAPPA}
    dataset = dataset_of(edges, 9 * HUBS)
    labor = trainer_for(BUILT_IN["labor"], dataset, params, depth=1, sampler=request.param).method

    def epoch(number):
        rngs = np.random.default_rng([0, number]).spawn(2 * KAPPA + 1)
        blocks = (host_block(labor.sample(np.arange(HUBS), rng).blocks[0]) for rng in rngs)
        return np.stack([np.isin(np.arange(HUBS, 9 * HUBS), block.sources) for block in blocks])

    return epoch


def near(events, probability):
    return abs(events.mean() - probability) <= 4.5 * np.sqrt(probability / events.size)


def test_a_drifting_number_keeps_a_neighbour_with_probability_k_over_d(drifting):
    assert all(near(kept, 1 / 4) for kept in drifting(1))


@pytest.mark.parametrize(
    ("one", "other", "correlation"),
    [
        (0, 1, np.cos(np.pi / 8)),
        (1, 3, np.cos(np.pi / 4)),
        (3, 4, np.cos(np.pi / 8)),  # no jump where a period ends
        (0, 4, 0),
        (2, 6, 0.5),
        (3, 8, 0),
    ],
)
def test_two_batches_agree_as_normal_numbers_at_their_angle_do(drifting, one, other, correlation):
    kept, normal = drifting(1), multivariate_normal(cov=[[1, correlation], [correlation, 1]])
    assert near(kept[one] & kept[other], normal.cdf([ndtri(1 / 4)] * 2))


def test_an_epoch_repeats_and_the_next_starts_afresh(drifting):
    assert np.array_equal(drifting(1), drifting(1))
    assert near(drifting(1) & drifting(2), 1 / 16)


def test_the_tabled_quantile_is_the_normal_one_to_the_last_bin():
    numbers = np.unique(np.geomspace(1, 2**31, 3000).astype(np.uint64) - np.uint64(1))
    for each in (numbers, np.uint64(2**32 - 1) - numbers):
        np.testing.assert_allclose([*map(_normal, each)], ndtri((each + 0.5) / 2**32), atol=2e-5)


def test_a_runs_batches_drift_whatever_the_workers():
    def shared_sources(**changes):
        params = {"fanouts": (2, 2), "batch_dependency": changes.pop("kappa")}
        dataset = communities(3000, degree=60)
        trainer = trainer_for(BUILT_IN["labor"], dataset, params, batch_size=64, **changes)
        trainer._feed.start(1)
        sources = [trainer._feed.next().batch.blocks[0].sources for _ in range(6)]
        trainer._feed.close()
        return sum(len(np.intersect1d(a, b)) for a, b in pairwise(sources))

    assert shared_sources(kappa=64) == shared_sources(kappa=64, workers=2)
    assert shared_sources(kappa=64) > 1.5 * shared_sources(kappa=1)
