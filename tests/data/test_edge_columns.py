"""Direction, weights, types, labels and a split on the edges of a graph with one set of nodes."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse

import bench
from bench.data.cache import open_dataset
from bench.data.holdout import hold_out_edges, link_metric, link_split_name
from bench.data.load import load_dataset
from bench.data.messages import messages_of
from bench.data.summary import summarise
from bench.runs.plan import plan_runs
from bench.runs.request import Request
from support.data import NODES_CSV, load, write_tables


def matrix_of(dataset, direction):
    """The weighted adjacency matrix, as lists with a row for each source."""
    indptr, indices, weights, _ = messages_of(dataset, dataset.direction_for(direction))
    values = np.ones(len(indices)) if weights is None else weights
    return (
        scipy.sparse.csr_array((values, indices, indptr), (dataset.num_nodes,) * 2)
        .toarray()
        .T.tolist()
    )


def table(folder, header, rows):
    return write_tables(
        folder, "\n".join([header, *(",".join(map(str, row)) for row in rows)]), None
    )


def random_pairs(count, nodes=200):
    pairs = np.stack(np.triu_indices(nodes, 1), axis=1)
    return np.random.default_rng(0).permutation(pairs)[:count].tolist()


def as_set(pairs):
    return {frozenset(pair) for pair in np.asarray(pairs).tolist()}


@pytest.mark.parametrize(
    ("direction", "expected"),
    [
        ("directed", [[0, 5, 0], [1, 0, 0.5], [0, 0, 0]]),
        ("undirected", [[0, 5, 0], [5, 0, 0.5], [0, 0.5, 0]]),
        (None, [[0, 5, 0], [5, 0, 0.5], [0, 0.5, 0]]),
        ("both", [[0, 6, 0], [6, 0, 0.5], [0, 0.5, 0]]),
    ],
)
def test_repeats_add_up_and_a_weight_of_zero_is_no_edge(tmp_path, direction, expected):
    rows = [(0, 1, 2), (0, 1, 3), (1, 0, 1), (1, 2, 0.5), (2, 0, 0)]
    assert matrix_of(load(table(tmp_path, "source,target,Weight", rows)), direction) == expected


@pytest.mark.parametrize(
    "text",
    [
        "0 1 2.5\n1 2 1\n",
        "0 1 {'weight': 2.5, 'kind': 'a b'}\n1 2 {'weight': 1}\n",
        "source;target;weight\n0;1;2,5\n1;2;1\n",
        "source,target,weight\n#0,2,9\n0,1,2.5\n1,2,1\n",
        "%%MatrixMarket matrix coordinate real general\n3 3 2\n1 2 2.5\n2 3 1\n",
    ],
)
def test_weights_as_programs_write_them(tmp_path, text):
    folder = write_tables(tmp_path, text, None)
    assert matrix_of(load(folder), "directed") == [[0, 2.5, 0], [0, 0, 1], [0, 0, 0]]
    assert matrix_of(load(folder, weight=()), "directed") == [[0, 1, 0], [0, 0, 1], [0, 0, 0]]


def test_whole_numbers_without_a_header_are_weights_only_if_named(tmp_path):
    folder = write_tables(tmp_path, "0 1 1700000000\n1 2 1700000050\n", None)
    assert load(folder).edges.weights is None
    assert load(folder, weight="3").edges.weights is not None


@pytest.mark.parametrize("cell", ["-1", "", "nan", "inf", "heavy"])
def test_a_weight_that_is_negative_or_missing_names_its_line(tmp_path, cell):
    folder = table(tmp_path, "source,target,weight", [(0, 1, 2), (1, 2, cell)])
    with pytest.raises(bench.BadInput, match=r"line 3: the weight is .*read\.weight=\[\]"):
        load(folder)
    assert load(folder, weight=()).num_edges == 2


def test_types_and_attributes_are_found_by_their_columns(tmp_path):
    rows = [("a", "pays", "b", 7.5, "x"), ("a", "knows", "b", 1, "y"), ("b", "Pays", "c", 2, "z")]
    dataset = load(table(tmp_path, "head,relation,tail,amount,memo", rows))
    assert dataset.relations == ("knows", "pays")
    assert dataset.edges.types.tolist() == [1, 0, 1]
    assert dataset.edges.attributes.tolist() == [[7.5], [1], [2]]


def test_gephis_type_is_the_direction(tmp_path):
    dataset = load(
        table(tmp_path, "Source,Target,Type,Id", [(0, 1, "Directed", 0), (1, 2, "Directed", 1)])
    )
    assert (dataset.direction, dataset.relations) == ("directed", ())


def test_an_edge_list_says_what_was_done_with_its_direction(tmp_path):
    folder = write_tables(tmp_path, "source,target\n0,1\n1,0\n1,2\n2,3\n", NODES_CSV)
    assert "2 of 4" in dict(summarise(load_dataset(folder)))["direction"]
    plan = plan_runs(Request.read(folder, "graphsage"))
    assert any("direction=undirected" in notice and "2 of 4" in notice for notice in plan.notices)


def test_rows_of_other_directions_and_weights_have_other_fingerprints(tmp_path):
    def fingerprint(name, edges, **settings):
        folder = write_tables(tmp_path / name, edges, NODES_CSV)
        return (
            plan_runs(Request.read(folder, "graphsage", settings=settings))
            .specs[0]
            .columns["fingerprint"]
        )

    along, against = "source,target\n0,1\n1,2\n", "source,target\n2,1\n1,0\n"
    assert (
        fingerprint("a", along)
        == fingerprint("b", against)
        == fingerprint("c", along + against[14:], direction="both")
    )
    others = {
        fingerprint("a", along),
        fingerprint("a", along, direction="directed"),
        fingerprint("b", against, direction="directed"),
        fingerprint("d", "source,target,weight\n0,1,1\n1,2,2\n"),
    }
    assert len(others) == 4


def test_an_object_is_taken_as_it_is():
    data = SimpleNamespace(
        edge_index=np.array([[0, 1, 3], [1, 2, 2]]),
        edge_weight=np.array([2.0, 3, 4]),
        edge_type=np.array([0, 1, 1]),
        edge_attr=np.eye(3),
        y=np.array([0, 1, 0, 1]),
        train_idx=np.array([0, 1]),
        val_idx=np.array([2]),
        test_idx=np.array([3]),
    )
    dataset = load(data)
    assert matrix_of(dataset, None) == [[0, 2, 0, 0], [0, 0, 3, 0], [0, 0, 0, 0], [0, 0, 4, 0]]
    assert (dataset.edges.types.tolist(), dataset.edges.attributes.shape) == ([0, 1, 1], (3, 3))
    assert dataset.node_splits["given"].train.tolist() == [0, 1]
    data.edge_weight = np.array([2.0, -3, 4])
    with pytest.raises(bench.BadInput, match=r"edge 1 .* -3"):
        load(data)


def test_the_users_split_is_held_out_in_both_directions(tmp_path):
    pairs = random_pairs(900)
    parts = ["train"] * 700 + ["valid"] * 80 + ["test"] * 120
    rows = [(*pair, part) for pair, part in zip(pairs, parts, strict=True)]
    rows += [(v, u, "train") for u, v in pairs[-50:]]
    dataset = load(table(tmp_path, "source,target,split", rows))
    held = hold_out_edges(dataset)
    assert link_split_name(dataset) == "given"
    assert (as_set(held.edge_split.valid), as_set(held.edge_split.test)) == (
        as_set(pairs[700:780]),
        as_set(pairs[780:]),
    )
    for direction in ("undirected", "directed", "both"):
        assert as_set(np.argwhere(matrix_of(held, direction))) == as_set(pairs[:700])


@pytest.mark.parametrize(("count", "metric"), [(2000, "hits@100"), (240, "hits@20")])
def test_pairs_labelled_zero_are_the_negatives_and_no_edges(tmp_path, count, metric):
    pairs = random_pairs(1500 + count)
    dataset = load(
        table(
            tmp_path,
            "source,target,label",
            [(*pair, int(i < 1500)) for i, pair in enumerate(pairs)],
        )
    )
    assert (dataset.num_edges, link_metric(dataset)) == (1500, metric)
    held = hold_out_edges(dataset)
    parts = [held.edge_split.valid_negatives, held.edge_split.test_negatives]
    parts += [] if held.train_negatives is None else [held.train_negatives]
    assert sum(map(len, parts)) == count
    assert as_set(np.concatenate(parts)) == as_set(pairs[1500:])


def test_an_edges_label_removes_no_edge_from_a_graph_with_labelled_nodes(tmp_path):
    assert load(write_tables(tmp_path, "source,target,label\n0,1,0\n1,2,1\n")).num_edges == 2


@pytest.mark.parametrize(("rare", "metric"), [(1, "average-precision"), (0, "macro-f1")])
def test_a_rare_class_gets_a_metric_that_shows_it(rare, metric):
    labels = np.where(np.arange(2000) % 50 == 0, rare, 1 - rare)
    graph = {"edges": np.array(random_pairs(900)), "labels": labels}
    stored = load_dataset(graph)
    assert stored.metric == metric
    assert f"{rare}: 2.0%" in dict(summarise(stored))["balance"]
    valid = open_dataset(stored.folder).node_splits["random"].valid
    few = np.count_nonzero(labels[valid] == rare)
    assert few <= plan_runs(Request.read(graph, "mlp")).specs[0].valid_size <= 4 * few


def test_a_labelled_non_edge_of_a_data_is_no_edge_and_no_loader_sees_its_pairs():
    data = SimpleNamespace(
        edge_index=np.array([[0, 1], [1, 2]]),
        edge_label_index=np.array([[0, 2, 3], [1, 3, 0]]),
        edge_label=np.array([1, 1, 0]),
        y=np.arange(12) % 2,
        num_nodes=12,
    )
    assert as_set(np.argwhere(matrix_of(load(data), None))) == as_set([(0, 1), (1, 2), (2, 3)])
    (batch,) = bench.Loader(data, nodes=[3], model="sage")
    assert len(batch.blocks[-1].indices) == 0
