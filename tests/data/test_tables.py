"""Tables as people and programs write them: what is read, what is noted and what is refused."""

import gzip
import io
import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from bench.data.cache import open_dataset, read_names
from bench.data.load import load_dataset
from bench.errors import BadInput
from support.data import (
    EDGES,
    EDGES_CSV,
    FEATURES,
    NODES_CSV,
    assert_is_the_graph,
    edges_of,
    load,
    write_tables,
)

BARE_NODES = re.sub(r"(,[^,\n]*){2}\n", "\n", NODES_CSV)


def each_line(change):
    return lambda text: "".join(f"{change(line)}\n" for line in text.splitlines())


def renamed(names):
    """Both tables with other ids."""
    edges = "source,target\n" + "".join(f"{names[u]},{names[v]}\n" for u, v in EDGES)
    return edges, re.sub(r"(?m)^\d", lambda node: names[int(node[0])], NODES_CSV)


def assert_notes(notes, *patterns):
    """Assert that there is one note for each pattern, and no other."""
    assert len(notes) == len(patterns), notes
    for pattern in patterns:
        assert any(re.search(pattern, note) for note in notes), (pattern, notes)


def relabelled(*labels):
    return re.sub(r"(?m)^(\d),\d", lambda row: f"{row[1]},{labels[int(row[1])]}", NODES_CSV)


SPELLINGS = {
    "clean": lambda text: text,
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "no last newline": str.rstrip,
    "tabs": lambda text: text.replace(",", "\t"),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "aligned with spaces": each_line(lambda line: f" {line.replace(',', '   ')} "),
    "padded": lambda text: text.replace(",", " , "),
    "quoted": each_line(lambda line: ", ".join(f'"{cell}"' for cell in line.split(","))),
    "upper case": str.upper,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n  \n") + ",\n,,,,\n",
    "comments": lambda text: '# From "a, b\n#\n' + text.replace("\n", "\n# id, source\n#x\n"),
    "header in a comment": lambda text: "# " + text,
    "title": lambda text: "Exported from the node list\n\n" + text,
    "trailing delimiter": each_line(lambda line: line + ","),
    "pandas index": lambda text: pd.read_csv(io.StringIO(text)).to_csv(),
    "reversed columns": lambda text: text.replace("source,target", "target,source"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "pipes": lambda text: text.replace(",", "|"),
    "percent comments": lambda text: "% made by hand\n%\n" + text + "% the end\n",
    "joined": lambda text: text.replace("\n3,", f"\n\ufeff{text.splitlines()[0]}\n3,"),
    "excel's separator line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "title in a row of cells": lambda text: "Exported today,\n,\n" + text,
    "ids as floats": lambda text: re.sub(r"(?m)^(\d),", r"\1.0,", text),
    "ids as numpy writes them": lambda text: re.sub(r"(?m)^(\d),", r"\1.000000e+00,", text),
    "ids in a scientific format": lambda text: re.sub(r"(?m)^(\d),", r"\1.00E+00,", text),
    "dgl's names": lambda t: t.replace("source,target", "src_id,dst_id").replace(
        "id,l", "node_id,l"
    ),
    "twin names": lambda text: text.replace("source,target", "txId1,txId2").replace(
        "id,l", "txId,l"
    ),
    "remarks": each_line(
        lambda line: (
            f'{line},"seen, and\nsaid ""fine"" here"' if line[0].isdigit() else f"{line},remarks"
        )
    ),
    "val": lambda text: text.replace("valid", "Val", 1).replace("valid", "validation"),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_tables_as_people_save_them(tmp_path, spell):
    assert_is_the_graph(load(write_tables(tmp_path, spell(EDGES_CSV), spell(NODES_CSV))))


@pytest.mark.parametrize(
    "names",
    [
        ["007", "7", "NA", "nan", "7.0", "null", "1e3"],
        ["900", "12", "5000000000000", "3", "-4", "77", "0"],
        ["Zoë", '"Smith, J"', "a b", "C#", "東京", "id", "source"],
        ["#ml", "#ai", "#gnn", "#a", "#b", "#c", "#d"],
    ],
)
def test_ids_stay_text(tmp_path, names):
    assert_is_the_graph(load(write_tables(tmp_path, *renamed(names))))


def test_repeats_and_loops_are_dropped_and_counted(tmp_path):
    dataset = load(write_tables(tmp_path, EDGES_CSV + "1,0\n0,1\n3,3\n#6,0\n"))
    assert_is_the_graph(dataset)
    assert_notes(dataset.notes, "line 11 of edges.csv.*comment", "1 self loop", "1 repeated edge")


def test_a_snap_edge_list_alone_is_a_graph_without_labels(tmp_path):
    rows = "".join(f"{5 * u}\t{5 * v}\n" for u, v in EDGES[::-1])
    (tmp_path / "edges.txt.gz").write_bytes(
        gzip.compress(f"# Nodes: 6 Edges: 6\n# FromNodeId\tToNodeId\n{rows}".encode())
    )
    dataset = load(tmp_path)
    assert edges_of(dataset) == EDGES.tolist()
    assert dataset.labels is None


def test_edges_without_a_header_keep_their_first_row(tmp_path):
    assert_is_the_graph(load(write_tables(tmp_path, EDGES_CSV.partition("\n")[2])))


def test_parquet(tmp_path):
    for name, text in (("edges", EDGES_CSV), ("nodes", NODES_CSV)):
        pd.read_csv(io.StringIO(text)).to_parquet(tmp_path / f"{name}.parquet", index=True)
    assert_is_the_graph(load(tmp_path))


@pytest.mark.parametrize("sparse", [False, True])
def test_features_from_a_matrix(tmp_path, sparse):
    write_tables(tmp_path, nodes=BARE_NODES)
    if sparse:
        scipy.sparse.save_npz(tmp_path / "features.npz", scipy.sparse.csr_array(FEATURES))
    else:
        np.save(tmp_path / "features.npy", np.asfortranarray(FEATURES))
    assert_is_the_graph(load(tmp_path))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (("EU", "EU", "NA", "NA", "SA", "SA", ""), [0, 0, 1, 1, 2, 2, -1]),
        (("2.0", "2", "10.0", "10", "30", "30", "NaN"), [0, 0, 1, 1, 2, 2, -1]),
        ((-1, -1, 0, 0, 1, 1, 0), [0, 0, 1, 1, 2, 2, 1]),
    ],
)
def test_labels(tmp_path, labels, expected):
    dataset = load(write_tables(tmp_path, nodes=relabelled(*labels)))
    assert dataset.labels.tolist() == expected
    assert (dataset.labels[dataset.node_splits["given"].valid] >= 0).all()


def test_without_a_split_a_seeded_one_covers_the_labelled_nodes(tmp_path):
    nodes = "id,label\n" + "".join(f"{node},{node % 2 if node else -1}\n" for node in range(11))
    (split,) = load(write_tables(tmp_path, nodes=nodes)).node_splits.values()
    assert [len(part) for part in split] == [6, 2, 2]
    assert sorted(np.concatenate(split)) == list(range(1, 11))


@pytest.mark.parametrize(
    ("edges", "nodes", "message"),
    [
        ("# a\n\n" + EDGES_CSV + "\n# b\n,\n5,9\n", NODES_CSV, "edges.csv, line 13: the node '9'"),
        (EDGES_CSV + "5,\n", NODES_CSV, "edges.csv, line 8: the target is empty"),
        (EDGES_CSV + "1,2,3\n", NODES_CSV, "edges.csv, line 8: expected 2 fields"),
        ("u1,other\n0,1\n", None, "add --set read.source=u1 --set read.target=other"),
        ("x,y\na,b\n", None, "line 1: .* a header, add --set read.source=x "),
        (EDGES_CSV + "#N/A,3\n", None, "line 8: '#N/A' .*spreadsheet"),
        (EDGES_CSV + "3,#REF!\n", NODES_CSV, "line 8: '#REF!' .*spreadsheet"),
        (EDGES_CSV + "#9,3\n", NODES_CSV, "line 8: the node '#9' is not in"),
        (EDGES_CSV + "NA,3\n", None, "line 8: .*'NA' is no node"),
        (EDGES_CSV + "Total,3\n", None, "line 8: .*'Total' is no node"),
        (EDGES_CSV + "1.23457E+11,3\n", None, "line 8: .*rounded"),
        (EDGES_CSV.replace("1,2", '1,"2'), None, "line 4: a quote opens"),
        (EDGES_CSV.replace("1,2", '1,"2').replace("3,4", '3,"4'), None, "line 4: a quote opens"),
        (EDGES_CSV.replace("1,2", '1,"2').replace("3,4", '3,4"'), None, "line 4: a quote opens"),
        (EDGES_CSV.replace("1,2", '1,"2,x').replace("3,4", '3,4"'), None, "line 4: a quote opens"),
        ("% bip unweighted\n1 1\n1 2\n", NODES_CSV, "bipartite"),
        ("30 30\n" + "".join(f"{n} {(n + 1) % 30}\n" for n in range(30)), None, "line 1: .* count"),
        (EDGES_CSV, NODES_CSV.replace("2,1,train", "2,#DIV/0!,train"), "line 4: the label is"),
        ("a,b\nb,c\n", None, "edges.csv, line 1: .*header"),
        ("", NODES_CSV, "edges.csv is empty"),
        (EDGES_CSV, "id,label\n", "nodes.csv lists no nodes"),
        (EDGES_CSV, NODES_CSV + "3,0,test,1,1\n", "line 9: .*'3'.*line 5"),
        (EDGES_CSV, NODES_CSV + "#7,0,test,1,1\n", "line 9: '#7' .*comment"),
        (EDGES_CSV, NODES_CSV.replace("1.25", "inf"), "line 4: the feature 'f1' is 'inf'"),
        (EDGES_CSV, NODES_CSV.replace("1.25", "1.2x"), "line 4: the feature 'f1' is '1.2x'"),
        (EDGES_CSV, NODES_CSV.replace("1.25", "1e99"), "line 4: the feature 'f1' is '1e99'"),
        (EDGES_CSV, NODES_CSV.replace("test", "tset"), "line 5: the split 'tset'"),
        (EDGES_CSV, NODES_CSV.replace("valid", "test"), "nodes.csv: the valid split is empty"),
        (EDGES_CSV, "id;f\n" + "".join(f"{n};1,234\n" for n in range(7)), "line 2: the comma"),
    ],
)
def test_faults_name_the_file_the_line_and_the_cause(tmp_path, edges, nodes, message):
    with pytest.raises(BadInput, match=message):
        load(write_tables(tmp_path, edges, nodes))


@pytest.mark.parametrize(
    ("features", "message"),
    [(FEATURES[1:], "6 rows .* 7 nodes"), (np.where(FEATURES == 1, np.nan, 0), "nan in row 2")],
)
def test_a_bad_feature_matrix_is_refused(tmp_path, features, message):
    np.save(write_tables(tmp_path, nodes=BARE_NODES) / "features.npy", features)
    with pytest.raises(BadInput, match=f"features.npy .*{message}"):
        load(tmp_path)


def test_other_encodings_are_refused_by_line(tmp_path):
    nodes = relabelled(*"aabbééa").encode("cp1252")
    (write_tables(tmp_path) / "nodes.csv").write_bytes(nodes)
    with pytest.raises(BadInput, match=r"nodes\.csv, line 6: .*UTF-8"):
        load(tmp_path)


def test_two_edge_tables_are_ambiguous(tmp_path):
    (write_tables(tmp_path) / "edges.tsv").write_text("")
    with pytest.raises(BadInput, match=r"both edges\.csv and edges\.tsv"):
        load(tmp_path)


def test_every_skipped_line_is_named(tmp_path):
    edges = "Exported\n" + EDGES_CSV.replace("2,3\n", "# a remark\n2,3\nsource,target\n")
    dataset = load(write_tables(tmp_path, edges, NODES_CSV + "6,0,valid,3.0,3.25\nTotal,,,9,9\n"))
    assert_is_the_graph(dataset)
    assert_notes(
        dataset.notes,
        "line 1 of edges.csv.*above",
        "line 6 of edges.csv.*comment",
        "line 8 of edges.csv.*header",
        "line 9 of nodes.csv.*already",
        "line 10 of nodes.csv.*totals",
    )


def test_lines_are_counted_past_a_cell_with_line_breaks(tmp_path):
    edges = 'source,target,note\n0,1,"a\n\n# b\nc"\n1,9,d\n'
    with pytest.raises(BadInput, match="line 6: the node '9'"):
        load(write_tables(tmp_path, edges))


@pytest.mark.parametrize(
    ("rows", "nodes"),
    [
        ("#ai,bob\n#ml,bob\n#ml,carol\nbob,carol\n", ["#ai", "#ml", "bob", "carol"]),
        ("0,1.0\n1,2.0\n2,1e+05\n100000,0\n", ["0", "1", "2", "100000"]),
        ("1.10,1.1\n1.1,2.0\n2.0,2\n2,1.10\n", ["2", "1.1", "2.0", "1.10"]),
        ("Zo\u00eb,a\na,b\nb,c\nc,Zoe\u0308\n", ["a", "b", "c", "Zoë"]),
    ],
)
def test_the_nodes_of_an_edge_list_alone(tmp_path, rows, nodes):
    stored = load_dataset(write_tables(tmp_path, f"source,target\n{rows}", None))
    assert read_names(stored.folder).nodes == nodes
    assert open_dataset(stored.folder).num_edges == 4


@pytest.mark.parametrize(
    "text",
    [
        "% sym unweighted\n% 6 6 6\n" + "".join(f"{u} {v}\t1 {u}\n" for u, v in EDGES),
        "".join(f"{u} {v} {{'weight': {u + 1}{', 1: 2' * (u % 2)}}}\n" for u, v in EDGES),
        pd.DataFrame(EDGES).to_csv(),
        '"","V1","V2"\n' + "".join(f'"{n}",{u},{v}\n' for n, (u, v) in enumerate(EDGES)),
    ],
    ids=["konect", "networkx", "pandas", "r"],
)
def test_edge_lists_as_programs_write_them(tmp_path, text):
    assert edges_of(load(write_tables(tmp_path, text, None))) == EDGES.tolist()


@pytest.mark.parametrize(
    ("edges", "nodes"),
    [
        (EDGES_CSV + "1,LONG\n", NODES_CSV),
        ("aLONG,bLONG\nb,c\n", None),
        (EDGES_CSV, NODES_CSV.replace("1.25", "LONG")),
        (EDGES_CSV, NODES_CSV.replace("1.25", "LONG").replace("f1", "LONG")),
        (EDGES_CSV, NODES_CSV.replace("test", "LONG")),
        (EDGES_CSV, NODES_CSV + "LONG,0,test,1,1\nLONG,1,test,1,1\n"),
        ("%%MatrixMarket matrix LONG\n", None),
    ],
)
def test_an_error_quotes_little_of_a_cell(tmp_path, edges, nodes):
    texts = (text and text.replace("LONG", "w" * 200_000) for text in (edges, nodes))
    with pytest.raises(BadInput) as error:
        load(write_tables(tmp_path, *texts))
    assert "w" * 60 not in str(error.value)


def test_what_may_be_a_slip_of_the_pen_is_noted(tmp_path):
    notes = load(write_tables(tmp_path / "a", "source,target\nBob,Ann\nbob,Kim\n", None)).notes
    assert_notes(notes, "'Bob' and 'bob'")
    notes = load(write_tables(tmp_path / "b", EDGES_CSV + "5,about 1\n", None)).notes
    assert notes[0].endswith("edges.csv, line 8: 'about 1'")
    nodes = relabelled("cat", "cat", "cat", "dog", "dog", "dog", "dgo")
    assert any("'dgo'" in note for note in load(write_tables(tmp_path, nodes=nodes)).notes)


def test_a_text_with_a_comma_after_its_line_break_is_one_cell(tmp_path):
    nodes = "id,abstract\n" + "".join(f'{n},"We show that\nthis holds, too"\n' for n in range(7))
    dataset = load(write_tables(tmp_path, nodes=nodes))
    assert dataset.num_nodes == 7
    assert any(re.search("nodes.csv .*3, 5, 7, 9, 11 and 2 more", note) for note in dataset.notes)
