"""One typed graph in every form that it may come in."""

import gzip

import numpy as np
import pytest
import torch

import bench
from bench.data.cache import open_dataset, read_names
from bench.data.cards import all_cards
from bench.data.load import load_dataset
from bench.data.node_types import typed_features, unreached_types
from bench.graph.features import dense
from support.data import load, write_card, write_gzipped, write_tables

PAPERS = np.arange(12).reshape(6, 2) / 4
AUTHORS = np.eye(3)
LABELS = np.array([0, 1, 0, 1, 0, 1])
SPLIT = {"train": [0, 1], "valid": [2, 3], "test": [4, 5]}
RELATIONS = {
    ("paper", "appears_in", "venue"): np.array([(0, 0), (1, 1), (5, 1)]),
    ("paper", "cites", "paper"): np.array([(0, 1), (2, 1), (3, 4)]),
    ("author", "writes", "paper"): np.array([(0, 0), (1, 0), (2, 5)]),
}


def assert_is_the_graph(dataset):
    assert dataset.node_types == (("paper", 6, 2), ("venue", 2, 0), ("author", 3, 3))
    assert dataset.relations == tuple(map(" ".join, RELATIONS))
    starts = {"paper": 0, "venue": 6, "author": 8}
    edges = [
        (u + starts[a], v + starts[b], r)
        for r, ((a, _, b), ends) in enumerate(RELATIONS.items())
        for u, v in ends
    ]
    assert (
        list(zip(dataset.edges.sources, dataset.edges.targets, dataset.edges.types, strict=True))
        == edges
    )
    features = np.zeros((11, 5))
    features[:6, :2], features[8:, 2:] = PAPERS, AUTHORS
    assert dense(dataset.features).tolist() == features.tolist()
    assert dataset.labels.tolist() == [*LABELS, *[-1] * 5]
    (split,) = dataset.node_splits.values()
    assert {part: nodes.tolist() for part, nodes in split._asdict().items()} == SPLIT


def write_typed_tables(folder):
    headers = "paper_id,venue_id", "citing_paper_id,cited_paper_id", "authorId,paperId"
    for ((_, name, _), ends), header in zip(RELATIONS.items(), headers, strict=True):
        np.savetxt(folder / f"{name}.csv", ends, "%d", ",", header=header, comments="")
    parts = np.repeat(list(SPLIT), 2)
    rows = (f"{i},{LABELS[i]},{parts[i]},{a},{b}\n" for i, (a, b) in enumerate(PAPERS))
    (folder / "papers.csv").write_text("paper_id,label,split,f0,f1\n" + "".join(rows))
    np.save(folder / "author_features.npy", AUTHORS)
    return folder


def test_typed_tables(tmp_path):
    stored = load_dataset(write_typed_tables(tmp_path))
    assert_is_the_graph(open_dataset(stored.folder))
    assert (stored.direction, stored.unread) == ("both", ())
    assert read_names(stored.folder).nodes[5:9] == ["paper:5", "venue:0", "venue:1", "author:0"]


def test_a_key_holds_for_the_tables_that_have_its_column(tmp_path):
    folder = write_typed_tables(tmp_path)
    assert load(folder, ignore="f1").node_types[0] == ("paper", 6, 1)
    with pytest.raises(bench.BadInput, match="f9"):
        load(folder, ignore="f9")


def test_an_edge_to_a_node_that_its_type_lacks_is_refused(tmp_path):
    (write_typed_tables(tmp_path) / "writes.csv").write_text("author_id,paper_id\n0,9\n")
    with pytest.raises(bench.BadInput, match=r"writes\.csv.*'9' is not in papers\.csv"):
        load(tmp_path)


def with_papers(store):
    store["x"], store["y"] = torch.tensor(PAPERS), torch.tensor(LABELS)
    for part, nodes in SPLIT.items():
        store[f"{part}_mask"] = torch.isin(torch.arange(6), torch.tensor(nodes))


def test_a_pyg_hetero_data():
    data = pytest.importorskip("torch_geometric.data").HeteroData()
    with_papers(data["paper"])
    data["venue"].num_nodes = 2
    data["author"].x = torch.tensor(AUTHORS)
    for triple, ends in RELATIONS.items():
        data[triple].edge_index = torch.tensor(ends.T)
    assert_is_the_graph(load(data))
    assert load(data).direction == "directed"
    assert unreached_types(load(data)) == ["author"]


def test_a_dgl_heterograph():
    graph = pytest.importorskip("dgl").heterograph(
        {triple: tuple(torch.tensor(ends.T)) for triple, ends in RELATIONS.items()}
    )
    with_papers(graph.nodes["paper"].data)
    graph.nodes["author"].data["feat"] = torch.tensor(AUTHORS)
    graph.edges["cites"].data["weight"] = torch.tensor([1.0, 2, 3])
    dataset = load(graph)
    assert dataset.node_types == (("author", 3, 3), ("paper", 6, 2), ("venue", 2, 0))
    cites = dataset.edges.where(dataset.edges.types == dataset.relations.index("paper cites paper"))
    assert [part.tolist() for part in cites[:3]] == [[3, 5, 6], [4, 4, 7], [1, 2, 3]]
    assert dataset.node_splits["given"].train.tolist() == [3, 4]


def write_mag(folder):
    def write(name, text):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(gzip.compress(text.encode()))

    write("raw/num-node-dict.csv.gz", "paper,venue,author\n6,2,3\n")
    write("raw/triplet-type-list.csv.gz", "".join(f"{','.join(triple)}\n" for triple in RELATIONS))
    for name in ("raw/nodetype-has-label.csv.gz", "split/time/nodetype-has-split.csv.gz"):
        write(name, "paper,venue,author\nTrue,False,False\n")
    tables = {"node-feat/paper/node-feat": PAPERS, "node-feat/paper/node_year": [2010] * 6}
    tables |= {"node-feat/author/node-feat": AUTHORS, "node-label/paper/node-label": LABELS}
    for number, (triple, ends) in enumerate(RELATIONS.items()):
        place = f"relations/{'___'.join(triple)}"
        tables |= {
            f"{place}/edge": ends,
            f"{place}/num-edge-list": [3],
            f"{place}/edge_reltype": [number] * 3,
        }
    for name, rows in tables.items():
        write_gzipped(folder / f"raw/{name}.csv.gz", rows)
    for part, nodes in SPLIT.items():
        write_gzipped(folder / f"split/time/paper/{part}.csv.gz", nodes)
    return folder


def test_ogbs_typed_layout(tmp_path):
    assert_is_the_graph(load(write_mag(tmp_path / "mag").parent))
    (tmp_path / "mag/raw/relations/paper___cites___paper/edge.csv.gz").unlink()
    with pytest.raises(bench.BadInput, match="lacks raw/relations/paper___cites___paper"):
        load(tmp_path)


def test_the_card_of_ogbn_mag_trains_and_saves_on_a_stand_in(tmp_path):
    write_mag(tmp_path / "small/mag")
    card = write_card(
        tmp_path / "card.yaml", format=all_cards()["ogbn-mag"].format, recipes_of="ogbn-mag"
    )
    runs = bench.run(
        card,
        methods=["graphsage"],
        seeds=1,
        settings={"epochs": 3, "target": 0.5},
        out=tmp_path / "out",
        save=True,
    )
    saved = bench.SavedRun(tmp_path / "out/saved" / runs.run_id[0])
    assert (saved.settings.model, saved.settings.direction, saved.settings.num_relations) == (
        "rgcn",
        "both",
        6,
    )
    np.testing.assert_allclose(
        saved.predict(card).softmax(1), saved.predictions[["p_0", "p_1"]], atol=1e-5
    )


def test_each_type_is_scaled_apart_and_a_featureless_one_gets_unit_rows(tmp_path):
    features = typed_features(load(write_typed_tables(tmp_path)), bench.Settings(split="given"))
    assert features.shape == (11, 5 + 128)
    np.testing.assert_allclose(
        np.linalg.norm(dense(features)[[0, 1, *range(6, 11)]], axis=1), 1, rtol=1e-5
    )


RATINGS = "1,1\n1,2\n2,1\n2,3\n"


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("user_id,item_id\n" + RATINGS, {}),
        ("userId,movieId\n" + RATINGS, {}),
        ("Ratings\n\nuser_id,item_id\n" + RATINGS, {}),
        ("user_id,item_id\n" + RATINGS, {"source": "user_id", "target": "item_id"}),
        ("gene_id,pathway_id\n" + RATINGS, {"node_types": "gene,pathway"}),
        (RATINGS, {"node_types": "a,b"}),
        ("% bip unweighted\n" + RATINGS.replace(",", " "), {}),
    ],
)
def test_two_kinds_of_id_are_two_types(tmp_path, text, keys):
    dataset = load(write_tables(tmp_path, text, None), **keys)
    assert ([kind.size for kind in dataset.node_types], dataset.num_edges) == ([2, 3], 4)


@pytest.mark.parametrize(
    "header", ["follower_id,followee_id", "user_id,friend_id", "payer_id,payee_id"]
)
def test_two_names_for_one_kind_are_not_taken_for_two_types(tmp_path, header):
    folder = write_tables(tmp_path, f"{header}\n{RATINGS}", None)
    with pytest.raises(bench.BadInput, match=r"read\.source"):
        load(folder)
    assert load(folder, source="1", target="2").num_nodes == 3


@pytest.mark.parametrize("name", ["dblp", "arxiv-year", "chameleon"])
def test_a_card_keeps_its_published_form(real_data, name):
    stored = load_dataset(real_data / name.replace("-", "_"))
    assert (stored.name, stored.direction) == (name, "both" if name == "dblp" else "directed")
    assert not open_dataset(stored.folder).symmetric
