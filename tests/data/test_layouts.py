"""Graphs as they are published: a random one in each layout, and which files are read."""

import json
import sys

import numpy as np
import pytest
import scipy.sparse

import bench
from bench.cli.tools import inspect
from bench.data.cache import open_dataset, read_names
from bench.data.cards import all_cards
from bench.data.load import load_dataset
from bench.data.read_keys import ReadKeys
from bench.errors import BadInput
from bench.graph.features import dense
from support import layouts
from support.data import (
    EDGES_CSV,
    assert_is_the_graph,
    edges_of,
    load,
    write_card,
    write_graphsaint,
    write_tables,
)

GRAPH = layouts.random_graph(0)
LAYOUTS = (*layouts.WITH_SPLIT, *layouts.WITHOUT_SPLIT)


def assert_reads_back(stored, given, with_split=False, first_id=0):
    dataset, names = open_dataset(stored.folder), read_names(stored.folder).nodes
    ids = np.array(names, int) - first_id if names else np.arange(dataset.num_nodes)
    assert sorted(ids) == list(range(len(given.labels)))
    pairs = {frozenset(pair) for pair in given.edges.tolist() if pair[0] != pair[1]}
    assert {frozenset(ids[pair].tolist()) for pair in edges_of(dataset)} == pairs
    np.testing.assert_array_equal(dense(dataset.features), given.features[ids])
    np.testing.assert_array_equal(dataset.labels, given.labels[ids])
    assert scipy.sparse.issparse(dataset.features) == (given.features.shape[1] > 300)
    for split in dataset.node_splits.values() if with_split else ():
        assert [sorted(ids[part]) for part in split] == [
            np.flatnonzero(mask).tolist() for mask in given.masks.values()
        ]
    assert ("random" in dataset.node_splits) != with_split


@pytest.mark.parametrize("write", LAYOUTS)
def test_a_random_graph_reads_back(tmp_path, write):
    for seed in range(8):
        given, folder = layouts.random_graph(seed), tmp_path / str(seed)
        folder.mkdir()
        write(folder, given)
        stored = load_dataset(folder)
        assert_reads_back(
            stored, given, write in layouts.WITH_SPLIT, write is layouts.matrix_market
        )
        assert stored.unread == ()


@pytest.mark.parametrize("write", LAYOUTS)
def test_inspect_names_every_file(tmp_path, capsys, write):
    write(tmp_path, GRAPH)
    (tmp_path / "more").mkdir()
    for name in ("README", "extra.csv", "more/weights.npy"):
        (tmp_path / name).write_text("x")
    inspect(str(tmp_path))
    printed = capsys.readouterr().out
    assert "not read     README, extra.csv, more/weights.npy\n" in printed
    assert all(path.name in printed for path in tmp_path.rglob("*") if path.is_file())
    assert "did not read README, extra.csv, more/weights.npy" in load_dataset(tmp_path).notices


@pytest.mark.parametrize(
    ("write", "file", "name"),
    [
        (layouts.packed_npz, "g.npz", "g"),
        (layouts.heterophilous, "g.npz", "g"),
        (layouts.bare_arrays, "g.edgelist", "g"),
        (layouts.musae, "musae_git_edges.csv", "musae_git"),
        (layouts.tables, "nodes.csv", "folder"),
        (layouts.dgl_csv, "meta.yaml", "folder"),
        (layouts.graphsaint, "adj_full.npz", "folder"),
    ],
)
def test_a_single_file_stands_for_its_graph(tmp_path, write, file, name):
    (folder := tmp_path / "folder").mkdir()
    write(folder, GRAPH)
    (folder / "other_edges.csv").write_text(EDGES_CSV)
    stored = load_dataset(folder / file)
    assert_reads_back(stored, GRAPH, write in layouts.WITH_SPLIT)
    assert stored.name == name


@pytest.mark.parametrize(
    "text",
    [
        "%%MatrixMarket matrix coordinate pattern symmetric\n% a path\n4 4 3\n2 1\n3 2\n4 3\n",
        "\ufeff%%MatrixMarket matrix coordinate real general\r\n"
        "4 4 4\r\n1 2 .5\r\n2 3 1\r\n3 4 1\r\n1 4 0\r\n",
        "1 2\n2 3\n3 4\n",
    ],
)
def test_a_file_of_any_name_is_a_graph_by_its_content(tmp_path, text):
    (tmp_path / "roads.v2.txt").write_bytes(text.encode())
    write_tables(tmp_path)
    stored = load_dataset(tmp_path / "roads.v2.txt")
    assert (stored.name, edges_of(open_dataset(stored.folder))) == (
        "roads",
        [[0, 1], [1, 2], [2, 3]],
    )


def test_the_arrays_that_an_archive_is_not_asked_for_are_named(tmp_path):
    layouts.packed_npz(tmp_path, GRAPH)
    assert ("g.npz", "ignored", "metadata") in load(tmp_path).roles


def test_amazon_computers_is_the_same_from_its_npz_as_from_tables(real_data, tmp_path):
    tables = load("amazon-computers", real_data)
    given = layouts.Given(np.array(edges_of(tables)), tables.features, tables.labels, None, None)
    (home := tmp_path / "amazon_computers").mkdir()
    layouts.packed_npz(home, given)
    (home / "g.npz").rename(home / all_cards()["amazon-computers"].downloads[0].file)
    (split,) = load("amazon-computers", tmp_path).node_splits.values()
    assert all(map(np.array_equal, split, tables.node_splits["given"]))
    assert load_dataset(home).name == "amazon-computers"


def write_citations(folder):
    """As the first release of Cora: no header, and the label last."""
    rows = np.c_[100 + GRAPH.order, GRAPH.features[GRAPH.order]].astype(str)
    np.savetxt(
        folder / "g.content",
        np.c_[rows, np.array(list("abcd"))[GRAPH.labels[GRAPH.order]]],
        "%s",
        "\t",
    )
    np.savetxt(folder / "g.cites", 100 + GRAPH.edges, "%d", "\t")


def test_a_card_and_the_command_line_take_the_same_keys(tmp_path, capsys):
    write_citations(tmp_path)
    with pytest.raises(BadInput, match=r"holds no dataset.*read\.edges=g\.cites"):
        load(tmp_path)
    keys = {"edges": "g.cites", "nodes": "g.content", "label": -1}
    stored = load_dataset(write_card(tmp_path / "g.yaml", read=keys), tmp_path / "none")
    assert_reads_back(stored, GRAPH, first_id=100)
    inspect(str(tmp_path), assignments=[f"read.{k}={v}" for k, v in keys.items()])
    assert stored.fingerprint in capsys.readouterr().out
    options = {"methods": ["sgc"], "seeds": 1, "threads": 1, "out": tmp_path / "out"}
    settings = {"read": keys, "epochs": 1, "target": 1.0}  # with a target, no exact model is run
    (run,) = bench.run(tmp_path, settings=settings, **options).to_dict("records")
    assert (run["status"], run["fingerprint"]) == ("ok", stored.fingerprint)
    assert "--set read.label=-1" in run["command"]


def test_a_card_says_where_its_folder_is(tmp_path):
    write_tables(tmp_path / "files")
    (tmp_path / "cards").mkdir()
    assert_is_the_graph(load(write_card(tmp_path / "cards" / "c.yaml", folder="../files")))


def test_labels_for_some_nodes_leave_the_rest_unlabelled(tmp_path):
    write_tables(tmp_path, nodes=None)
    (tmp_path / "labels.txt").write_text("5 a\n1 b\n2 a\n0 b\n")
    stored = load_dataset(tmp_path)
    labels = zip(read_names(stored.folder).nodes, open_dataset(stored.folder).labels, strict=True)
    assert dict(labels) == {"0": 1, "1": 1, "2": 0, "3": -1, "4": -1, "5": 0}


def test_a_list_of_class_names_beside_labelled_nodes_is_passed_over(tmp_path):
    (write_tables(tmp_path) / "classes.txt").write_text("cat\ndog\nfox\n")
    assert_is_the_graph(load(tmp_path))
    assert "classes.txt: ignored, as nodes.csv has labels: all" in load_dataset(tmp_path).notices


def test_json_may_hold_vectors(tmp_path):
    vectors = {str(node): [node / 2, 1] for node in range(7)}
    (write_tables(tmp_path) / "features.json").write_text(json.dumps(vectors))
    assert load(tmp_path).features.tolist() == list(vectors.values())


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a_edges.csv": EDGES_CSV, "b_edges.csv": EDGES_CSV}, "read.edges=a_edges.csv"),
        (
            {
                "edges.csv": EDGES_CSV,
                "target.csv": "id,days,mature\n"
                + "".join(f"{n},{n // 2},{n < 3}\n" for n in range(6)),
            },
            "read.label=mature",
        ),
        (
            {
                "edges.csv": EDGES_CSV,
                "labels.csv": "id,label\n" + "".join(f"{n},{n % 2}\n" for n in range(1, 7)),
            },
            "'0' is not in labels.csv",
        ),
        (
            {
                "edges.csv": EDGES_CSV,
                "nodes.csv": "id\n0\n1\n2\n3\n4\n5\n",
                "features.csv": "id,f\n0,1.5\n",
            },
            "features.*node '1'.*read.nodes=nodes.csv",
        ),
        ({"edges.csv": EDGES_CSV, "features.json": '{"0": [1], "0": [2]}'}, "the id '0' twice"),
        ({"edges.csv": EDGES_CSV, "features.json": '{"0": {"a": 1}}'}, "map each id to a list"),
        ({"g.mtx": "%%MatrixMarket matrix coordinate pattern general\n2 3 1\n1 3\n"}, "square"),
        (
            {"g.mtx": "%%MatrixMarket matrix coordinate pattern general\n3 3 2\n1 3\n"},
            "cannot read",
        ),
        (
            {"meta.yaml": "node_data: [{file_name: a}, {file_name: b}]\nedge_data: []"},
            "several types",
        ),
    ],
)
def test_what_is_in_doubt_is_refused(tmp_path, files, message):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(BadInput, match=message):
        load(tmp_path)


def test_keys_are_never_passed_over(tmp_path):
    for source in (write_graphsaint(tmp_path), "demo", {"edges": GRAPH.edges}):
        with pytest.raises(BadInput, match=r"`read` keys|as tables"):
            load(source, label="x")


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("aaaaaaa", "one class"),
        ("abacada", "one class"),  # among the training nodes
        ("abcdefg", "7 nodes have 7 distinct labels"),
    ],
)
def test_labels_that_make_no_task_are_not_trained_on(tmp_path, capsys, labels, message):
    parts = ["train", "valid", "train", "test", "train", "test", "valid"]
    rows = (f"{node},{labels[node]},{parts[node]}\n" for node in range(7))
    write_tables(tmp_path, nodes="id,label,split\n" + "".join(rows))
    with pytest.raises(BadInput, match=message):
        bench.run(tmp_path, methods=["sgc"], out=tmp_path / "out")
    with pytest.raises(BadInput, match=message):
        inspect(str(tmp_path))
    assert "label: label" in capsys.readouterr().out


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
@pytest.mark.parametrize("write", LAYOUTS)
def test_a_folder_whose_name_is_not_utf_8(tmp_path, capsys, write):
    (plain := tmp_path / "plain").mkdir()
    write(plain, GRAPH)
    expected = load_dataset(plain).fingerprint
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("YOSO_BENCH_CACHE", str(tmp_path / "cache"))
        inspect(str(plain.rename(tmp_path / "caf\udce9")))
    assert expected in capsys.readouterr().out


@pytest.mark.parametrize(("rows", "order"), [("by-id", slice(None)), ("as-listed", GRAPH.order)])
@pytest.mark.parametrize("file", ["features.npy", "features.csv"])
def test_rows_without_ids_beside_shuffled_ones_need_a_word(tmp_path, rows, order, file):
    GRAPH.save_edges(tmp_path / "edges.csv")
    GRAPH.save_nodes(tmp_path / "target.csv", id=range(len(GRAPH.order)), target=GRAPH.labels)
    (np.save if file.endswith("npy") else np.savetxt)(tmp_path / file, GRAPH.features[order])
    with pytest.raises(BadInput, match=f"read.rows={rows}"):
        load(tmp_path)
    assert_reads_back(load_dataset(tmp_path, keys=ReadKeys(rows=rows)), GRAPH)
