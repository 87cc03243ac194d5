"""Files that could be taken for another graph: each gives the right one, or a refusal."""

import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from bench.data.cache import open_dataset, read_names
from bench.data.load import load_dataset
from bench.data.read_keys import ReadKeys
from bench.data.summary import summarise
from bench.errors import BadInput
from bench.graph.features import dense
from support.data import advice_in, edges_of, load

RNG = np.random.default_rng(0)
COUNT = 60
RING = np.array([(v, (v + step) % COUNT) for v in range(COUNT) for step in (1, 7)])
SHUFFLED = RNG.permutation(RING)
FEATURES = RNG.normal(size=(COUNT, 3)).round(3)
LABELS = np.arange(COUNT) // 20
NODES = pd.DataFrame(FEATURES, columns=list("abc")).assign(id=range(COUNT), label=LABELS)


def as_pairs(edges):
    return {frozenset(map(str, pair)) for pair in np.asarray(edges).tolist() if pair[0] != pair[1]}


def read(source, **keys):
    """The dataset, its nodes' ids, and its edges as pairs of those ids."""
    dataset = load(source, **keys)
    ids = np.array(read_names(load_dataset(source, keys=ReadKeys(**keys)).folder).nodes)
    return dataset, ids, as_pairs(ids[np.array(edges_of(dataset))])


def write(folder, **files):
    """Write each file, as a.csv for `a_csv`. An array gets no header, and a table no index."""
    for name, content in files.items():
        path = folder / ".".join(name.rsplit("_", 1))
        if isinstance(content, str):
            path.write_text(content)
        elif path.suffix == ".npy":
            np.save(path, content)
        else:
            has_header = isinstance(content, pd.DataFrame)
            pd.DataFrame(content).to_csv(path, index=False, header=has_header)
    return folder


def text(rows, sep=" "):
    return "".join(sep.join(map(str, row)) + "\n" for row in rows)


def with_nodes(folder, **columns):
    return write(folder, edges_csv=RING, nodes_csv=NODES.assign(**columns))


EDGE_WRITERS = {
    "pandas": lambda e, p: pd.DataFrame(e).to_csv(p),
    "no index": lambda e, p: pd.DataFrame(e).to_csv(p, index=False),
    "no header": lambda e, p: pd.DataFrame(e).to_csv(p, header=False),
    "filtered": lambda e, p: pd.DataFrame(e, 3 * np.arange(len(e)) + 5).to_csv(p, header=False),
    "a named index": lambda e, p: pd.DataFrame(e, columns=[*"uv"]).to_csv(p, index_label="X"),
    "weights": lambda e, p: pd.DataFrame(e).assign(**{"2": 0.5}).to_csv(p, index=False),
    "index, weights": lambda e, p: pd.DataFrame(e).assign(w=0.5).to_csv(p, header=False),
    "numpy": lambda e, p: np.savetxt(p, e),
    "2 by E": lambda e, p: np.savetxt(p, e.T, "%d", ","),
    "2 by E, as floats": lambda e, p: np.savetxt(p, e.T),
    "2 by E, pandas": lambda e, p: pd.DataFrame(e.T).to_csv(p),
    "2 by E, no index": lambda e, p: pd.DataFrame(e.T).to_csv(p, index=False),
    "2 by E, no header": lambda e, p: pd.DataFrame(e.T).to_csv(p, header=False),
    "edgelist": lambda e, p: nx.write_edgelist(nx.DiGraph(e.tolist()), p),
    "adjlist": lambda e, p: nx.write_adjlist(nx.DiGraph(e.tolist()), p),
    "matrix": lambda e, p: np.savetxt(p, adjacency(e)),
    "matrix, pandas": lambda e, p: adjacency(e).to_csv(p),
    "matrix, no index": lambda e, p: adjacency(e).to_csv(p, index=False),
    "matrix, no header": lambda e, p: adjacency(e).to_csv(p, header=False, sep=";"),
    "matrix, shuffled": lambda e, p: nx.to_pandas_adjacency(nx.DiGraph(e.tolist())).to_csv(p),
}
# These are ambiguous for some graphs: a first row of 0,1 may be an edge, and an index a node.
MAY_BE_REFUSED = {"no index", "2 by E, no header", "filtered"}
NODE_OPTIONS = [{}, {"index": False}, {"header": False}, {"index": False, "header": False}]


def adjacency(edges):
    matrix = np.zeros((edges.max() + 1,) * 2, int)
    matrix[tuple(edges.T)] = 1
    return pd.DataFrame(matrix)


@pytest.mark.parametrize("way", EDGE_WRITERS)
def test_a_random_graph_comes_back_or_is_refused(tmp_path, way):
    for seed in range(6):
        rng, folder = np.random.default_rng(seed), tmp_path / str(seed)
        count = int(rng.integers(35, 80))
        edges = rng.integers(count, size=(int(rng.integers(2, 5)) * count, 2))
        edges[-1] = 0, count - 1
        features = rng.normal(size=(count, rng.integers(1, 8))).round(3)
        features = features if seed % 3 else rng.integers(3, size=(count, 6))
        labels = rng.integers(3, size=count)
        folder.mkdir()
        EDGE_WRITERS[way](edges, folder / "edges.csv")
        for name, values in (("features", features), ("labels", labels)):
            pd.DataFrame(values).to_csv(folder / f"{name}.csv", **NODE_OPTIONS[rng.integers(4)])
        try:
            readings = [read(folder)]
        except BadInput as refusal:
            is_about_nodes = "pandas' header" in str(refusal) or "no ids" in str(refusal)
            assert way in MAY_BE_REFUSED or is_about_nodes, seed
            readings = [read(folder, **keys) for keys in advice_in(str(refusal))][:1]
        ((dataset, ids, pairs),) = readings
        assert pairs == as_pairs(edges), seed
        assert sorted(ids.astype(int)) == list(range(count)), seed
        np.testing.assert_allclose(dense(dataset.features), features[ids.astype(int)], rtol=1e-6)
        assert dataset.labels.tolist() == labels[ids.astype(int)].tolist(), seed


@pytest.mark.parametrize("name", ["edges.txt", "edges.adjlist"])
def test_the_command_line_that_networkx_writes_is_no_row(tmp_path, monkeypatch, name):
    monkeypatch.setattr("sys.argv", ["export", "7", "30"])
    graph = nx.gnm_random_graph(COUNT, 3 * COUNT, seed=0)
    nx.write_adjlist(graph, tmp_path / name)
    _, ids, pairs = read(tmp_path)
    assert len(ids) == COUNT and pairs == as_pairs(np.array(graph.edges))


def test_pandas_header_above_whole_numbers_is_told_by_the_counts(tmp_path):
    write(tmp_path, edges_csv=RING, labels_csv=pd.DataFrame(LABELS))
    with pytest.raises(BadInput, match=r"read\.header=labels\.csv"):
        load(tmp_path)
    assert load(tmp_path, header="labels.csv").labels.tolist() == LABELS.tolist()
    assert load(tmp_path, no_header="labels.csv").num_nodes == COUNT + 1
    dataset = load(write(tmp_path, features_csv=pd.DataFrame(FEATURES)))
    assert dataset.labels.tolist() == LABELS.tolist()
    assert any("line 1 of labels.csv" in note and "header" in note for note in dataset.notes)


@pytest.mark.parametrize(
    ("top", "end"),
    [("0,1,2,", ","), ("0.00,1.00,2.00", ""), ("Features,,\n\n0,1,2", ""), ("sep=,\n0,1,2", "")],
)
def test_pandas_header_as_a_spreadsheet_saves_it_again(tmp_path, top, end):
    rows = text(FEATURES, ",").replace("\n", f"{end}\n")
    write(tmp_path, edges_csv=RING, features_csv=f"{top}\n{rows}")
    np.testing.assert_allclose(load(tmp_path).features, FEATURES, rtol=1e-6)


@pytest.mark.parametrize("gap", ["", "NaN"])
def test_a_gap_in_the_first_cell_makes_no_header(tmp_path, gap):
    rows = [(gap, *FEATURES[0, 1:]), *FEATURES[1:]]
    features = load(write(tmp_path, edges_csv=RING, features_csv=text(rows, ","))).features
    np.testing.assert_allclose(features[:, 1:], FEATURES[:, 1:], rtol=1e-6)


def test_a_first_row_of_0_and_1_is_an_edge_where_the_order_explains_it(tmp_path):
    assert read(write(tmp_path, edges_csv=RING))[2] == as_pairs(RING)
    with pytest.raises(BadInput, match="pandas' header"):
        load(write(tmp_path, edges_csv=pd.DataFrame(SHUFFLED)))
    write(tmp_path, edges_csv=pd.DataFrame(SHUFFLED + 2), nodes_csv=NODES.assign(id=range(2, 62)))
    assert read(tmp_path)[2] == as_pairs(SHUFFLED + 2)


PATH = [(v, v + 1, 1 + v % 5) for v in range(COUNT)]
TREE = [(v, int(RNG.integers(v)), int(RNG.integers(1, 30))) for v in range(1, COUNT)]
NEAREST = [(v, *((v + step) % COUNT for step in (2, 5, 9))) for v in range(COUNT)]
TRIPLES = [(f"n{u}", "likes" if u % 2 else "knows", f"n{v}") for u, v in SHUFFLED]


@pytest.mark.parametrize(
    ("rows", "edges"),
    [
        (PATH, [row[:2] for row in PATH]),
        (NEAREST, [(v, u) for v, *others in NEAREST for u in others]),
        (TRIPLES, [row[::2] for row in TRIPLES]),
        ([(u, "->", v) for u, v in SHUFFLED], SHUFFLED),
        ([("e", u, v) for u, v in SHUFFLED], SHUFFLED),
        ([(u / 7, u, v) for u, v in SHUFFLED], SHUFFLED),
        ([(10**9 + n**3 * (-1) ** n, *edge) for n, edge in enumerate(SHUFFLED)], SHUFFLED),
        ([(COUNT, len(RING)), *((u, v, 0.5) for u, v in SHUFFLED)], SHUFFLED),
        ([('"from"', '"to"'), *((f'"{n}"', *edge) for n, edge in enumerate(RING, 1))], RING),
        (
            [(n, f"u{u}", f"i{v}") for n, (u, v) in enumerate(RING)],
            [(f"u{u}", f"i{v}") for u, v in RING],
        ),
    ],
)
def test_columns_without_a_header_are_told_by_their_ids(tmp_path, rows, edges):
    assert read(write(tmp_path, edges_txt=text(rows)))[2] == as_pairs(edges)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (TREE, "may count the rows"),
        ([row[:3] for row in NEAREST], r"\.adjlist"),
        (RNG.integers(COUNT, size=(COUNT, 6)), "hold ids.*adjacency list"),
        (RNG.integers(2, size=(COUNT, 25)), "matrix"),
        ([(f"({u},", f"{v})") for u, v in RING], "no single id"),
        ([("source\ttarget",), *((f"n{v}\tn{a};n{b}",) for v, a, b, _ in NEAREST)], "no single id"),
        ([(COUNT, 90), *(range(1, 3 + v % 3) for v in range(COUNT))], "METIS"),
        ([(f"day{u % 9}", u, v) for u, v in RING], "second and third"),
        ([*RING.T, RING[:, 0] % 5], "3 rows and 120 columns"),
        ([(u, u % 3, v) for u, v in RING], "third column"),
    ],
)
def test_columns_that_fit_several_readings_or_none(tmp_path, rows, cause):
    with pytest.raises(BadInput, match=cause):
        load(write(tmp_path, edges_txt=text(rows)))


def test_a_matrix_keeps_its_names_and_weights(tmp_path):
    names = [f"node{v}" for v in range(COUNT)]
    matrix = (2.5 * adjacency(RING)).set_axis(names).set_axis(names, axis=1)
    write(tmp_path, graph_csv=matrix[np.roll(names, 5)].to_csv(sep=";", decimal=","))
    dataset, _, pairs = read(tmp_path)
    assert pairs == as_pairs([(names[u], names[v]) for u, v in RING])
    assert set(dataset.edges.weights) == {2.5}
    with pytest.raises(BadInput, match=r"graph\.csv .*different nodes"):
        load(write(tmp_path, graph_csv=matrix.add_prefix("item").to_csv()))


@pytest.mark.parametrize("edges", [RING, RING.T])
def test_edges_as_an_array(tmp_path, edges):
    dataset, _, pairs = read(write(tmp_path, edge_index_npy=edges, features_npy=FEATURES))
    assert (pairs, dataset.features.shape) == (as_pairs(RING), FEATURES.shape)


def test_a_file_of_labels_is_never_advised_as_the_edges(tmp_path):
    departments = text(enumerate(LABELS))
    write(tmp_path, mail_txt=text(RING), **{"mail-department-labels_txt": departments})
    assert (load(tmp_path).num_edges, load(tmp_path).num_classes) == (120, 3)
    (tmp_path / "mail-department-labels.txt").rename(tmp_path / "dept.txt")
    with pytest.raises(BadInput) as refusal:
        load(tmp_path)
    (keys,) = advice_in(str(refusal.value))
    assert (load(tmp_path, **keys).num_edges, load(tmp_path, **keys).num_classes) == (120, 3)


def test_ends_that_the_header_does_not_name_are_found_by_the_nodes(tmp_path):
    edges = pd.DataFrame({"since": 2000 + RING[:, 0] % 9, "payer": RING[:, 0], "payee": RING[:, 1]})
    with pytest.raises(BadInput) as refusal:
        load(write(tmp_path, edges_csv=edges))
    assert {(keys["source"], keys["target"]) for keys in advice_in(str(refusal.value))} == {
        ("payer", "payee")
    }
    dataset, _, pairs = read(write(tmp_path, nodes_csv=NODES))
    assert pairs == as_pairs(RING)
    assert any("'payer' and 'payee'" in note for note in dataset.notes)


def test_advice_that_does_not_work_is_not_given(tmp_path):
    nodes = NODES.assign(a=["oops", *FEATURES[1:, 0]], b=[*FEATURES[1:, 1], "#DIV/0!"])
    with pytest.raises(BadInput) as refusal:
        load(write(tmp_path, edges_csv=RING, nodes_csv=nodes))
    assert advice_in(str(refusal.value)) == [{"ignore": ("a", "b")}]
    edges = pd.DataFrame(RING, columns=["source", "target"]).assign(weight=-1, split="tset")
    with pytest.raises(BadInput, match=r"another fault.*'tset'") as refusal:
        load(write(tmp_path, edges_csv=edges, nodes_csv=NODES))
    assert advice_in(str(refusal.value)) == []


@pytest.mark.parametrize("name", ["group-edges.csv", "clubs.csv"])
def test_labels_as_pairs_of_node_and_group(tmp_path, name):
    pairs = [*enumerate(LABELS), *((v, 3) for v in range(0, COUNT, 4))]
    write(tmp_path, edges_csv=RING, **{name.replace(".", "_"): np.array(pairs)})
    dataset, ids, _ = read(tmp_path, **({"nodes": name} if name == "clubs.csv" else {}))
    assert dataset.features is None
    assert {(int(ids[v]), c) for v, c in np.argwhere(dataset.labels)} == set(pairs)


def test_node2vecs_vectors_and_rows_of_several_labels(tmp_path):
    vectors = [FEATURES.shape, *((v, *FEATURES[v]) for v in reversed(range(COUNT)))]
    labels = [(v, LABELS[v], *[3] * (v % 2)) for v in range(COUNT)]
    write(tmp_path, edges_txt=text(RING), features_txt=text(vectors), labels_txt=text(labels))
    dataset, ids, _ = read(tmp_path)
    np.testing.assert_allclose(dataset.features, FEATURES[ids.astype(int)], rtol=1e-6)
    assert [
        (int(v), *np.flatnonzero(row)) for v, row in zip(ids, dataset.labels, strict=True)
    ] == labels[::-1]


def test_a_grids_nodes_are_pairs_of_numbers(tmp_path):
    nx.to_pandas_edgelist(nx.grid_2d_graph(6, 6)).to_csv(tmp_path / "edges.csv")
    assert (load(tmp_path).num_nodes, load(tmp_path).num_edges) == (36, 60)


def test_rows_that_far_outnumber_the_ids_are_refused(tmp_path):
    write(tmp_path, edges_csv=RING, features_npy=np.tile(FEATURES, (3, 1)))
    with pytest.raises(BadInput, match="180 rows"):
        load(tmp_path)


@pytest.mark.parametrize("mark", [-100, -999, -2, 255])
def test_a_number_far_from_the_classes_is_no_label(tmp_path, mark):
    labels = np.where(np.arange(COUNT) % 4, LABELS, mark)
    assert (
        load(with_nodes(tmp_path, label=labels)).labels.tolist()
        == np.where(labels == mark, -1, labels).tolist()
    )


LEAKS = {
    "dummies": pd.get_dummies(LABELS, prefix="is"),
    "dummies less one": pd.get_dummies(LABELS, prefix="is", drop_first=True, dtype=int),
    "codes with gaps": pd.DataFrame(
        {"code": np.where(np.arange(COUNT) % 20 < 15, 9 - LABELS, np.nan)}
    ),
    "row number": pd.DataFrame({"X": np.arange(1, COUNT + 1)}),
    "scaled row number": pd.DataFrame({"n": np.linspace(-1.7, 1.7, COUNT).round(4)}),
    "shuffled row number": pd.DataFrame({"n": RNG.permutation(COUNT)}),
    "row number of a filtered table": pd.DataFrame({"n": np.sort(RNG.choice(9000, COUNT, False))}),
}


@pytest.mark.parametrize("leak", LEAKS.values(), ids=LEAKS)
def test_a_feature_is_no_copy_of_the_label_and_no_counter(tmp_path, leak):
    np.testing.assert_allclose(load(with_nodes(tmp_path, **leak)).features, FEATURES, rtol=1e-6)
    assert any(leak.columns[0] in notice for notice in load_dataset(tmp_path).notices)
    assert load(tmp_path, features=[*"abc", *leak]).features.shape[1] == 3 + leak.shape[1]
    matrix = np.c_[leak.astype(float).ffill(), FEATURES]
    write(tmp_path, nodes_csv=NODES[["id", "label"]], features_npy=matrix)
    np.testing.assert_allclose(load(tmp_path).features, FEATURES, rtol=1e-6)
    assert load(tmp_path, features="features.npy").features.shape == matrix.shape


def test_one_of_several_labels_is_no_feature(tmp_path):
    flags = {f"label_{c}": RNG.integers(2, size=COUNT) | (c == 0) * (LABELS > 0) for c in range(3)}
    nodes = NODES.drop(columns="label").assign(**flags, copy=flags["label_1"])
    assert load(write(tmp_path, edges_csv=RING, nodes_csv=nodes)).features.shape == FEATURES.shape
    assert "label_0: " in dict(summarise(load_dataset(tmp_path)))["balance"]


@pytest.mark.parametrize("gap", ["", "NULL", "NaN", "\\N"])
def test_a_few_empty_cells_are_filled_and_reported(tmp_path, gap):
    ages = RNG.integers(20, 40, COUNT)
    dataset = load(with_nodes(tmp_path, age=[gap, gap, *ages[2:]], vip=["1", gap, gap] * 20))
    assert dataset.features[:, 3].tolist() == [np.median(ages[2:])] * 2 + ages[2:].tolist()
    assert dataset.features[:, 4].tolist() == [1, 0, 0] * 20
    assert any("2 empty cells" in note and "'age'" in note for note in dataset.notes)
    with pytest.raises(BadInput, match=r"'age'.*75%"):
        load(with_nodes(tmp_path, age=[gap] * 45 + list(ages[45:])))


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (pd.date_range("2024-01-01", periods=3).repeat(20), "dates"),
        (["31/01/2024", "01/02/2024"] * 30, "dates"),
        ([f"called about order {n}" for n in range(COUNT)], "60 different texts"),
    ],
)
def test_dates_and_free_text_are_never_one_hot(tmp_path, cells, cause):
    assert load(with_nodes(tmp_path, seen=cells)).features.shape == FEATURES.shape
    with pytest.raises(BadInput, match=cause):
        load(tmp_path, features="a,seen")


def test_neo4js_headers(tmp_path):
    nodes = pd.DataFrame(
        {
            "personId:ID": [f"p{v}" for v in range(COUNT)],
            "score:float": FEATURES[:, 0],
            "x:IGNORE": 1.5,
            ":LABEL": np.array([*"ABC"])[LABELS],
        }
    )
    edges = pd.DataFrame(
        [(f"p{u}", 2000, f"p{v}", "KNOWS") for u, v in RING],
        columns=[":START_ID", "since:int", ":END_ID", ":TYPE"],
    )
    whole = load_dataset(write(tmp_path, nodes_csv=nodes, relationships_csv=edges))
    dataset = open_dataset(whole.folder)
    assert (dataset.num_edges, dataset.features.shape[1], dataset.labels.tolist()) == (
        120,
        1,
        LABELS.tolist(),
    )
    for name, table in (("nodes", nodes), ("relationships", edges)):
        write(tmp_path, **{f"{name}_csv": table.to_numpy(), f"{name}_header_csv": table[:0]})
    apart = load_dataset(tmp_path)
    assert (apart.fingerprint, apart.unread) == (whole.fingerprint, ())


def test_neo4js_id_spaces_are_types(tmp_path):
    roles = pd.read_csv(io.StringIO(":START_ID(Actor),:END_ID(Movie)\n1,1\n1,2\n2,3\n"))
    types = load(write(tmp_path, roles_csv=roles)).node_types
    assert [kind[:2] for kind in types] == [("Actor", 2), ("Movie", 3)]
