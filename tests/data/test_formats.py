import gzip
import os
import pickle
import shutil

import numpy as np
import pytest
import scipy.sparse
import torch

from bench.data import memory
from bench.data.holdout import hold_out_edges
from bench.data.load import load_dataset
from bench.errors import BadInput
from support.data import (
    ADJACENCY,
    EDGES,
    LABELS,
    assert_is_the_graph,
    edges_of,
    load,
    write_graphsaint,
    write_gzipped,
    write_ogb,
    write_reddit,
    write_tables,
)

WRITERS = [write_reddit, write_graphsaint, write_ogb, write_tables]
HELD = np.array([[0, 3], [1, 4]])
SHARED = {"edge": HELD, "edge_neg": np.array([[0, 5], [1, 6], [2, 6]])}
RANKED = {
    "source_node": HELD[:, 0],
    "target_node": HELD[:, 1],
    "target_node_neg": np.array([[4, 5, 6], [3, 5, 6]]),
}


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def write_links(folder, split, held, **options):
    (write_ogb(folder, labelled=False) / "split" / split).mkdir(parents=True)
    for part in ("valid", "test"):
        torch.save(held, folder / "split" / split / f"{part}.pt", **options)
    return folder


@pytest.mark.parametrize("place", ["", "raw", "Name/raw", "reddit_69f818f5"])
@pytest.mark.parametrize("write", WRITERS)
def test_each_format_is_found_where_it_lies_and_left_alone(tmp_path, write, place):
    def snapshot():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    write(tmp_path / place)
    before = snapshot()
    assert_is_the_graph(load(tmp_path))
    assert snapshot() == before


@pytest.mark.parametrize("write", WRITERS[:3])
def test_any_damaged_file_is_named(tmp_path, write):
    for path in sorted(write(tmp_path).rglob("*.*")):
        whole = path.read_bytes()
        path.write_bytes(whole[: len(whole) - 12])
        with pytest.raises(BadInput, match=path.name):
            load(tmp_path)
        path.write_bytes(whole)


def test_a_missing_file_is_named(tmp_path):
    (write_graphsaint(tmp_path) / "role.json").unlink()
    with pytest.raises(BadInput, match=r"graphsaint format\) lacks role.json"):
        load(tmp_path)


def test_a_folder_of_several_datasets_is_ambiguous(tmp_path):
    write_ogb(tmp_path / "a")
    write_reddit(tmp_path / "b")
    with pytest.raises(BadInput, match="several datasets"):
        load(tmp_path)


def test_reddit_with_self_loops_is_the_same_graph(tmp_path):
    (write_reddit(tmp_path) / "reddit_graph.npz").unlink()
    looped = (ADJACENCY + scipy.sparse.eye(7)).tocoo()
    scipy.sparse.save_npz(tmp_path / "reddit_self_loop_graph.npz", looped)
    dataset = load(tmp_path)
    assert_is_the_graph(dataset)
    assert (dataset.listed_edges, dataset.metric) == (12, "micro-f1")


def test_several_labels_a_node(tmp_path):
    labels = np.eye(3, dtype=int)[LABELS] | [0, 0, 1]
    dataset = load(write_graphsaint(tmp_path, labels))
    assert dataset.labels.tolist() == labels.tolist()
    assert (dataset.num_classes, dataset.metric) == (3, "micro-f1")


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        ("raw/edge", EDGES[1:], "has 5 rows, and should have 6"),
        ("raw/edge", EDGES + 2, "names node 7"),
        ("raw/node-feat", np.ones((8, 2)), "has 8 rows"),
        ("raw/node-feat", np.full((7, 2), np.nan), "holds nan in row 0"),
        ("split/time/test", [0, 3], "node 0 in two parts"),
        ("split/time/valid", [], "the valid split is empty"),
    ],
)
def test_ogb_files_that_disagree(tmp_path, name, rows, message):
    write_gzipped(write_ogb(tmp_path) / f"{name}.csv.gz", rows)
    with pytest.raises(BadInput, match=message):
        load(tmp_path)


@pytest.mark.parametrize("as_zip", [False, True])
@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize(
    ("split", "held", "metric"), [("throughput", SHARED, "hits@100"), ("time", RANKED, "mrr")]
)
def test_ogb_link_splits(tmp_path, as_zip, wrap, split, held, metric):
    saved = {key: wrap(ids) for key, ids in held.items()}
    dataset = load(write_links(tmp_path, split, saved, _use_new_zipfile_serialization=as_zip))
    assert (edges_of(dataset), dataset.metric) == (EDGES.tolist(), metric)
    assert dataset.edge_split.test.tolist() == HELD.tolist()
    assert dataset.edge_split.valid_negatives.tolist() == list(held.values())[-1].tolist()


@pytest.mark.parametrize(("split", "edges"), [("time", 6), ("throughput", 5)])
def test_a_dated_split_keeps_the_earlier_edges_of_a_held_out_pair(tmp_path, split, edges):
    dataset = load(write_links(tmp_path, split, SHARED | {"edge": np.array([[1, 0], [0, 3]])}))
    assert hold_out_edges(dataset).num_edges == edges
    assert "2 held-out pairs" in dataset.notes[-1]


def test_ogb_scores_several_labels_by_roc_auc(tmp_path):
    write_gzipped(
        write_ogb(tmp_path) / "raw/node-label.csv.gz", np.eye(3, dtype=int)[LABELS] | [0, 0, 1]
    )
    write_gzipped(tmp_path / "raw/edge-feat.csv.gz", EDGES)
    stored = load_dataset(tmp_path)
    assert (stored.metric, stored.unread) == ("roc-auc", ("raw/edge-feat.csv.gz",))


def test_split_dict_is_preferred(tmp_path):
    write_links(tmp_path, "time", SHARED)
    torch.save({"valid": RANKED, "test": RANKED}, tmp_path / "split/time/split_dict.pt")
    assert load(tmp_path).metric == "mrr"


def test_a_negative_outside_the_graph_is_refused(tmp_path):
    with pytest.raises(BadInput, match="names node 70"):
        load(write_links(tmp_path, "time", SHARED | {"edge_neg": np.array([[0, 70]])}))


@pytest.mark.parametrize("as_zip", [False, True])
def test_a_split_file_cannot_run_code(tmp_path, as_zip):
    trap = MakesFolder(tmp_path / "ran")
    write_links(tmp_path, "time", {"edge": trap}, _use_new_zipfile_serialization=as_zip)
    with pytest.raises(BadInput, match="mkdir, which is not plain data"):
        load(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_numpy_file_cannot_run_code(tmp_path):
    np.save(write_graphsaint(tmp_path) / "feats.npy", np.array([MakesFolder(tmp_path / "ran")]))
    with pytest.raises(BadInput, match=r"feats\.npy"):
        load(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_graph_beyond_the_machine_is_refused_from_its_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "machine_bytes", lambda: 16 * 10**9)
    (write_ogb(tmp_path) / "raw/num-edge-list.csv.gz").write_bytes(gzip.compress(b"2000000000\n"))
    with pytest.raises(BadInput, match=r"about 48\.0 GB .* allows 16\.0 GB"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("folder", "name", "nodes", "edges", "classes"),
    [
        ("cora", "cora", 2708, 5278, 7),
        ("citeseer", "citeseer", 3327, 4552, 6),
        ("pubmed", "pubmed", 19717, 44324, 3),
        ("amazon_computers", "amazon-computers", 13752, 245861, 10),
        ("ogbl_ddi", "ogbl-ddi", 4267, 1067911, 0),
        ("arxiv_structure", "arxiv_structure", 169343, 1157799, 40),
        ("flickr_structure", "flickr_structure", 89250, 449878, 7),
    ],
)
def test_real_graphs_by_path_and_by_name(real_data, folder, name, nodes, edges, classes):
    stored, dataset = load_dataset(real_data / folder), load(name, real_data)
    assert (stored.name, stored.card is None) == (name, name.endswith("_structure"))
    assert (dataset.num_nodes, dataset.num_edges, dataset.num_classes) == (nodes, edges, classes)


@pytest.mark.parametrize(
    ("folder", "name"), [("arxiv_structure", "ogbn-arxiv"), ("flickr_structure", "flickr")]
)
def test_a_graph_without_its_features_never_takes_the_real_name(real_data, tmp_path, folder, name):
    (tmp_path / name.replace("-", "_")).symlink_to(real_data / folder)
    with pytest.raises(BadInput, match=r"lacks (raw/node-feat|feats)"):
        load(name, tmp_path)


def test_planetoid_rows_land_on_their_nodes(real_data):
    cora = load("cora", real_data)
    assert [[len(part) for part in split] for split in cora.node_splits.values()] == [
        [1208, 500, 1000],
        [140, 500, 1000],
    ]
    # Cora's published edge homophily; misplaced test rows would halve it.
    ends = np.array(edges_of(cora)).T
    assert np.mean(cora.labels[ends[0]] == cora.labels[ends[1]]) == pytest.approx(0.81, abs=0.005)


def test_planetoid_files_that_are_hostile_damaged_or_missing(real_data, tmp_path):
    for path in (real_data / "cora").iterdir():
        shutil.copyfile(path, tmp_path / path.name)
    target = tmp_path / "ind.cora.tx"
    for content in (pickle.dumps(MakesFolder(tmp_path / "ran")), pickle.dumps([1]), b"\x80\x02"):
        target.write_bytes(content)
        with pytest.raises(BadInput, match=r"cannot read .*ind\.cora\.tx"):
            load(tmp_path)
    assert not (tmp_path / "ran").exists()
    target.unlink()
    with pytest.raises(BadInput, match=r"lacks ind\.cora\.tx"):
        load(tmp_path)
