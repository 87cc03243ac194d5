from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bench
from support.expectations import assert_mean
from support.graphs import graph_of

Q = np.array([0.6, 0.3, 0.1])


def alias_probabilities(draws):
    keep = np.minimum(draws._keep, 1)
    return (keep + np.bincount(draws._alias, 1 - keep, len(keep))) / len(keep)


@given(st.lists(st.sampled_from([0, 1e-6, 0.5, 1, 3, 1e4]), min_size=1, max_size=30).filter(any))
def test_the_alias_table_holds_the_exact_distribution(weights):
    expected = np.array(weights) / sum(weights)
    np.testing.assert_allclose(
        alias_probabilities(bench.WeightedDraws(weights)), expected, atol=1e-12
    )


def test_small_weights_survive_beside_a_float32_limit():
    draws = bench.WeightedDraws(np.array([2**24, 1, 1], np.float32))
    np.testing.assert_allclose(alias_probabilities(draws)[1:], 1 / (2**24 + 2), 1e-9)


def test_there_is_no_limit_of_2_to_the_24_categories():
    weights = np.zeros(2**24 + 2, np.float32)
    weights[-1] = 1
    assert set(bench.WeightedDraws(weights).draw(50, np.random.default_rng(0))) == {2**24 + 1}


def test_importance_weights_are_unbiased_with_replacement():
    draws = bench.WeightedDraws(Q)
    assert_mean(lambda rng: np.bincount(draws.draw(2, rng), minlength=3) / (2 * Q), [1, 1, 1])


def test_inclusion_probabilities_without_replacement():
    included = [0.9238, 0.7833, 0.2929]
    assert_mean(lambda rng: np.isin(range(3), bench.draw_distinct(Q, 2, rng)), included, 10_000)


def test_distinct_draws_reach_weights_far_below_the_rest():
    weights = 1e-9 ** np.arange(20.0)
    assert bench.draw_distinct(weights, 15, np.random.default_rng(0)).tolist() == list(range(15))


def test_a_zero_weight_is_never_drawn():
    rng, weights = np.random.default_rng(0), np.array([0, 1, 0, 2, 5])
    assert bench.draw_distinct(weights, 4, rng).tolist() == [1, 3, 4]
    assert {int(i) for _ in range(200) for i in bench.draw_distinct(weights, 2, rng)} == {1, 3, 4}


def test_every_set_of_neighbours_is_equally_likely():
    star, sets = (
        graph_of([(0, leaf) for leaf in range(1, 6)], 6),
        list(combinations(range(1, 6), 2)),
    )

    def draw(rng):
        drawn = tuple(sorted(bench.sample_neighbours(star, np.array([0]), 2, rng).sources[1:]))
        return [drawn == option for option in sets]

    assert_mean(draw, 1 / len(sets), 6000)


def test_walks_follow_the_transition_matrix_and_stay_at_isolated_nodes():
    graph = graph_of([(0, 1), (0, 2), (0, 3), (2, 3)], 5)
    walks = bench.random_walks(graph, np.array([0] * 20_000 + [4]), 2, np.random.default_rng(0))
    assert walks[:, -1].tolist() == [4, 4, 4]
    shares = [np.bincount(step, minlength=4) / 20_000 for step in walks[1:, :-1]]
    expected = [[0, 1 / 3, 1 / 3, 1 / 3], [2 / 3, 0, 1 / 6, 1 / 6]]
    assert np.array(shares) == pytest.approx(np.array(expected), abs=0.012)
