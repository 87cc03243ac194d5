import numpy as np
import pytest
import scipy.sparse

import bench
from bench.data.scaling import default_scaling, fit_scaling, scaled
from bench.graph.features import compact, dense
from support.data import load
from support.graphs import bags_of_words

RNG = np.random.default_rng(0)
ONE_HOT = np.eye(6)[RNG.integers(6, size=300)]
YEAR = RNG.integers(2000, 2025, size=300)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    ("scaling", "expected"),
    [
        ("l2", [[0.6, 0.8, 0], [0, 0, 0], [1, 0, 0]]),
        ("l1", [[3 / 7, 4 / 7, 0], [0, 0, 0], [1, 0, 0]]),
        ("standard", [[1, 1, 0], [-1, -1, 0], [5, -1, 0]]),  # from the first two rows alone
    ],
)
def test_scaling(scaling, expected, form):
    features = form(np.array([[3, 4, 0], [0, 0, 0], [9, 0, 0]], np.float32))
    out = scaled(features, scaling, fit_scaling(features, scaling, np.arange(2)))
    np.testing.assert_allclose(dense(out), expected)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ([ONE_HOT], "l2"),
        ([RNG.poisson(0.3, (300, 50))], "l2"),
        ([ONE_HOT - 1], "standard"),
        ([YEAR], "standard"),
        ([YEAR, RNG.random((300, 3))], "standard"),
        ([ONE_HOT, YEAR], "mixed"),
        ([ONE_HOT, 1e-4 * RNG.random(300)], "mixed"),
        ([ONE_HOT, YEAR * (RNG.random(300) < 0.1)], "mixed"),
        ([RNG.random((300, 900)) < 0.01, YEAR], "mixed"),
    ],
)
def test_the_default_suits_the_columns(columns, expected):
    features = compact(np.column_stack(columns))
    assert default_scaling(features) == expected
    out = dense(scaled(features, expected, fit_scaling(features, expected, np.arange(200))))
    sizes = np.abs(out).max(axis=0)
    assert 0.1 < sizes[sizes > 0].min() <= sizes.max() < 5


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_mixed_standardises_the_measurements_and_keeps_the_zeros(form):
    words = bags_of_words().features.toarray()
    features = form(np.c_[words, YEAR[:240]].astype(np.float32))
    out = scaled(features, "mixed", fit_scaling(features, "mixed", np.arange(100)))
    assert type(out) is type(features)
    np.testing.assert_allclose(dense(out)[:, :-1], scaled(words, "l2", None), atol=1e-6)
    standard = (YEAR[:240] - YEAR[:100].mean()) / YEAR[:100].std()
    np.testing.assert_allclose(dense(out)[:, -1], standard, atol=1e-4)


def test_a_year_beside_one_hot_columns_is_learnt_from_by_default(tmp_path, capfd):
    no_edges = np.empty((0, 2), int)
    labels = ONE_HOT.argmax(axis=1) + 6 * (YEAR >= 2012) * (ONE_HOT[:, 0] > 0)
    graph = {"edges": no_edges, "features": np.c_[ONE_HOT, YEAR], "labels": labels}
    settings = {"target": 1.0}  # so that no exact model is trained to set one
    runs = bench.run(
        graph, methods=["graphsage"], seeds=1, settings=settings, threads=1, out=tmp_path
    )
    assert runs["test_score"][0] > 0.95
    assert "note: scaling=mixed: " in capfd.readouterr().err


@pytest.mark.parametrize("name", ["cora", "citeseer", "pubmed", "amazon-computers", "minesweeper"])
def test_bags_of_words_keep_unit_rows(real_data, name):
    assert default_scaling(load(name, real_data).features) == "l2"
