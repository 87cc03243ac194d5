import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bench
from bench.kernels.neighbours import with_targets_first
from support.graphs import KITE, dense_block, graph_of
from support.strategies import graphs, subsets

PATH = {"indptr": [0, 1, 3, 4], "indices": [1, 0, 2, 1], "features": np.zeros((3, 2))}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"indices": [1, 0, 3, 1]}, "row 1 .* outside the graph"),
        ({"indices": [-1, 0, 2, 1]}, "row 0 .* outside the graph"),
        ({"indices": [1 + 2**32, 0, 2, 1]}, "outside the graph"),
        ({"indices": [1, 2, 0, 1]}, "not sorted"),
        ({"indices": [1, 0, 0, 1]}, "twice"),
        ({"indices": [1, 0, 1, 1]}, "self loop"),
        ({"indices": [1, 0, 2, 0]}, "both directions"),
        ({"indices": [1.0, 0, 2, 1]}, "integers, not float64"),
        ({"indptr": [0, 1, 3, 5]}, "end at 4"),
        ({"indptr": [0, 3, 1, 4]}, "never fall"),
        ({"indptr": [1, 1, 3, 4]}, "start at 0"),
        ({"indptr": []}, "start at 0"),
        ({"features": np.zeros((2, 2))}, "each of its 3 nodes"),
        ({"features": np.zeros(3)}, "each of its 3 nodes"),
        ({"model": "gnc"}, "the nearest is 'gcn'"),
    ],
)
def test_wrong_arrays_are_refused(change, message):
    assert bench.Graph(**PATH).num_edges == 2
    with pytest.raises(bench.BadInput, match=message):
        bench.Graph(**PATH | change)


@pytest.mark.parametrize("neighbours", [[2**32 + 1], [[1]], [True]])
def test_ids_are_checked_before_they_are_converted(neighbours):
    with pytest.raises(IndexError):
        bench.make_block(graph_of(KITE, 6), [0], [0, 1], np.array(neighbours), [1.0])


@pytest.mark.parametrize("model", ["gcn", "sage", "gin"])
def test_the_correction_is_the_same_under_every_model(model):
    graph = graph_of(KITE, 6, model)
    block = bench.sample_neighbours(graph, np.arange(6), 2, np.random.default_rng(0))
    v, u = block.per_entry(block.targets), block.sources[block.indices]
    expected = np.where(u == v, 1, np.maximum(graph.degree[v] / 2, 1))
    np.testing.assert_allclose(block.correction(graph), expected, 1e-6)


@given(graphs(), st.data())
def test_putting_the_targets_first_changes_no_entry(graph, data):
    targets, sources = data.draw(subsets(graph)), data.draw(subsets(graph))
    block = bench.restricted_block(graph, targets, sources, np.ones(len(sources)))
    moved = with_targets_first(graph, block)
    assert moved.sources[: len(targets)].tolist() == targets.tolist()
    assert sorted(moved.sources) == sorted({*targets, *block.sources})
    np.testing.assert_array_equal(*(dense_block(b, graph.num_nodes) for b in (moved, block)))
