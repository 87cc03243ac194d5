"""What each column of a node table is taken for, and the keys that say otherwise."""

import shlex

import numpy as np
import pandas as pd
import pytest

from bench.config.overrides import parse_assignments
from bench.data.cache import read_names
from bench.data.load import load_dataset
from bench.data.read_keys import take_read_keys
from bench.data.tables.roles import COPY
from bench.errors import BadInput
from support.data import EDGES_CSV, FEATURES, LABELS, ROLES, assert_is_the_graph, load

PARTS = np.array(["", "train", "valid", "test"])[ROLES]
COLUMNS = {
    "id": range(7),
    "label": LABELS,
    "split": PARTS,
    "f0": FEATURES[:, 0],
    "f1": FEATURES[:, 1],
}
MASKS = {f"{part}_mask": number == ROLES for number, part in enumerate(("train", "val", "test"), 1)}
VECTORS = {"f0": None, "f1": None}


def write(folder, changes, sep=","):
    """Write the usual graph with these columns changed. One that is None is left out."""
    (folder / "edges.csv").write_text(EDGES_CSV)
    columns = {
        name: list(cells) for name, cells in (COLUMNS | changes).items() if cells is not None
    }
    pd.DataFrame(columns).to_csv(folder / "nodes.csv", index=False, sep=sep)
    return folder


def roles_of(dataset):
    return {name: line.role for line in dataset.roles for name in line.names.split(", ")}


@pytest.mark.parametrize(
    "changes",
    [
        {"split": None, **MASKS},
        {"split": None, **{f"is{name[:-5].title()}": 1 * mask for name, mask in MASKS.items()}},
        MASKS,
        {"split": None, "role": PARTS},
        {"label": None, "target": LABELS},
        {"label": None, "y": LABELS},
        {"label": None, **{f"label_{c}": 1 * (c == LABELS) for c in range(3)}},
        {"label": [",".join(map(str, row)) for row in np.eye(3, dtype=int)[LABELS]]},
        {"label": [f"[{label}]" for label in LABELS]},
        VECTORS | {"feat": [f"{a},{b}" for a, b in FEATURES]},
        VECTORS | {"embedding": map(str, FEATURES)},
        VECTORS | {"x": map(str, FEATURES.tolist()), "label": None, "y": LABELS},
        {"f0": None, "f1": None, "x": FEATURES[:, 0], "y": FEATURES[:, 1]},
        {"id": range(100, 107), "new_id": range(7)},
        {"id": None, "paper": range(7)},
        {"id": None},
    ],
)
def test_other_ways_to_write_the_same_table(tmp_path, changes):
    assert_is_the_graph(load(write(tmp_path, changes)))


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("class_id", LABELS + 5, "a label"),
        ("predictedLabel", LABELS, "a label"),
        ("y_true", LABELS, "a label"),
        ("train_mask", ROLES == 1, "a split"),
        ("fold", ROLES, "a split"),
        ("facebook_id", range(50, 57), "an id"),
        ("userid", range(50, 57), "an id"),
        ("Unnamed: 0", range(7), "an id"),
        ("remarks", ["", "2 of them", "", "see below", "", "", ""], "text"),
        ("X", range(1, 8), "an id"),
    ],
)
def test_what_looks_like_no_feature_is_named_and_is_one_only_on_request(
    tmp_path, name, cells, reason
):
    write(tmp_path, {name: cells})
    for keys in ({}, {"features": "*"}):
        dataset = load(tmp_path, **keys)
        assert_is_the_graph(dataset)
        assert roles_of(dataset)[name].endswith(reason)
    assert any(name in notice for notice in load_dataset(tmp_path).notices)
    assert load(tmp_path, features=["f*", name]).features.shape[1] > 2


@pytest.mark.parametrize("name", ["h_index", "test_score", "paid", "grid", "classic", "val"])
def test_names_that_only_sound_alike_are_features(tmp_path, name):
    assert load(write(tmp_path, {name: [1.5, 2, 2, 3, 4, 5, 6]})).features.shape == (7, 3)


def test_a_column_that_repeats_the_label_in_other_numbers_is_no_feature(tmp_path):
    labels = np.arange(60) % 3
    table = {"id": range(60), "label": labels, "split": None, "f0": 7 - labels, "f1": labels == 0}
    dataset = load(write(tmp_path, table))
    assert dataset.features[:, 0].tolist() == (labels == 0).tolist()
    assert roles_of(dataset)["f0"] == COPY
    assert [load(tmp_path, features=names).features.shape[1] for names in ("f*", "f0,f1")] == [1, 2]


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"class": LABELS}, "'label' or 'class'"),
        ({"label": None, "node_label": LABELS}, "'node_label'"),
        ({"label": None, "page, type": np.array(list("abc"))[LABELS]}, "'page, type'"),
        ({"split": ROLES - 1}, "the split '0'"),
        ({**MASKS, "train_mask": ROLES == 2, "val_mask": ROLES == 1}, "'split'.* masks"),
    ],
)
def test_the_line_that_an_error_shows_settles_it(tmp_path, changes, named):
    with pytest.raises(BadInput, match=named) as error:
        load(write(tmp_path, changes))
    words = shlex.split("--set" + str(error.value).partition("--set")[2].partition(", or ")[0])
    keys = take_read_keys(parse_assignments([words[1]]))
    assert_is_the_graph(load(tmp_path, **keys.given))


def test_keys_name_every_column(tmp_path):
    table = {"id": range(9, 2, -1), "n": range(7), "label": range(7), "kind": LABELS, "split": None}
    write(tmp_path, table | dict(zip("cab", MASKS.values(), strict=True)) | {"f2": ROLES})
    keys = {"id": "n", "label": "Kind", "masks": "c,a,b", "ignore": "f2"}
    assert_is_the_graph(load(tmp_path, **keys))
    with pytest.raises(BadInput, match=r"read\.label .*'knid'.*'kind'"):
        load(tmp_path, **keys | {"label": "knid"})
    assert load(tmp_path, **keys | {"label": []}).labels is None


def test_words_that_are_named_as_features_are_one_hot(tmp_path):
    dataset = load(write(tmp_path, {"land": [*"bab", "", *"cca"]}), features="f0,land")
    assert dataset.features[:4, 1:].tolist() == [[0, 1, 0], [1, 0, 0], [0, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    "changes",
    [
        {"split_0": PARTS, "split_1": PARTS[::-1]},
        {f"{name}_{k}": mask[:: 1 - 2 * k] for k in (1, 0) for name, mask in MASKS.items()},
        {
            name: map(list, 1 * np.c_[mask, mask[::-1]].astype(object))
            for name, mask in MASKS.items()
        },
    ],
)
def test_several_splits(tmp_path, changes):
    splits = load(write(tmp_path, {"split": None, **changes})).node_splits
    assert {name: split.train.tolist() for name, split in splits.items()} == {
        "0": [0, 2, 4],
        "1": [2, 4, 6],
    }


@pytest.mark.parametrize(
    ("cells", "keys", "classes", "labels"),
    [
        ("1 2 1 2 1 2 unknown", {}, ["1", "2"], [0, 1, 0, 1, 0, 1, -1]),
        (
            "licit fraud licit fraud ? fraud Unknown",
            {},
            ["fraud", "licit"],
            [1, 0, 1, 0, -1, 0, -1],
        ),
        ("cat dog cat dog cat dog NA", {}, ["cat", "dog"], [0, 1, 0, 1, 0, 1, -1]),
        ("low none low none low none low", {}, ["low", "none"], [0, 1, 0, 1, 0, 1, 0]),
        ("-1 +1 -1 1 -1 1 -1", {}, ["-1", "1"], [0, 1, 0, 1, 0, 1, 0]),
        ("a unknown a unknown a a a", {"no_label": []}, ["a", "unknown"], [0, 1, 0, 1, 0, 0, 0]),
        ("1 2 1 2 1 2 3.0", {"no_label": 3}, ["1", "2"], [0, 1, 0, 1, 0, 1, -1]),
        ("Ab ab Ab c C c AB", {}, ["Ab", "c"], [0, 0, 0, 1, 1, 1, 0]),
        ("A a A a A a a", {"label_case": True}, ["A", "a"], [0, 1, 0, 1, 0, 1, 1]),
        ("é e\u0301 é b b b b", {}, ["b", "é"], [1, 1, 1, 0, 0, 0, 0]),
        ("a|b c a|b c a|b c c", {"label_separator": []}, ["a|b", "c"], [0, 1, 0, 1, 0, 1, 1]),
    ],
)
def test_labels(tmp_path, cells, keys, classes, labels):
    write(tmp_path, {"label": cells.split()})
    stored = load_dataset(tmp_path, keys=take_read_keys({f"read.{k}": v for k, v in keys.items()}))
    assert read_names(stored.folder).classes == classes
    assert load(tmp_path, **keys).labels.tolist() == labels


@pytest.mark.parametrize(
    "spell",
    [
        "|".join,
        "; ".join,
        ",".join,
        " ".join,
        str,
        lambda names: " ".join(str(ord(name)) for name in names),
        lambda names: str([int(name in names) for name in "abc"]),
    ],
)
def test_several_labels_in_a_cell(tmp_path, spell):
    lists = [list(names) for names in ("ab", "a", "bc", "c", "abc", "b")]
    dataset = load(write(tmp_path, {"label": [*map(spell, lists), ""]}))
    assert dataset.labels[:6].tolist() == [[int(c in names) for c in "abc"] for names in lists]
    assert (dataset.metric, dataset.node_splits["given"].valid.tolist()) == ("micro-f1", [1])


@pytest.mark.parametrize(
    "names", [("Arts, crafts", "Law", "Food, drink"), ("Big data", "Data bases", "Theory")]
)
def test_a_name_of_several_words_is_one_label(tmp_path, names):
    assert load(write(tmp_path, {"label": np.array(names)[LABELS]})).labels.shape == (7,)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"split": None, **MASKS, "test_mask": ROLES > 1}, "line 3: .* two parts"),
        ({"split": None, **MASKS, "val_mask": None}, r"'train_mask', 'test_mask'.*read\.masks"),
        ({"label": None}, r"no labels.*read\.label"),
        ({"f0": ["1,234"] * 7}, "line 2: the comma"),
        ({"f0": ["1 234 567"] * 7}, "line 2: the comma or gap"),
        ({"f0": ["0,5"] * 6 + ["1.5"]}, "line 2: the comma"),
        ({"feat": ["1,2,3"] * 6 + ["1,2"]}, "line 8: .*read.feature_numbers=feat"),
        ({"feat": ["1,2,3"] * 6 + ["1,x,2"]}, "line 8: the feature 'feat' is 'x'"),
    ],
)
def test_faults(tmp_path, changes, message):
    with pytest.raises(BadInput, match=message):
        load(write(tmp_path, changes))


def test_lists_in_parquet(tmp_path):
    (tmp_path / "edges.csv").write_text(EDGES_CSV)
    table = {"id": range(7), "feat": list(FEATURES), "label": list(np.eye(3)[LABELS]), **MASKS}
    pd.DataFrame(table).to_parquet(tmp_path / "nodes.parquet")
    assert_is_the_graph(load(tmp_path))
