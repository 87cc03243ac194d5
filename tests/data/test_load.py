import os

import numpy as np
import pytest

from bench.cli.tools import inspect
from bench.config.overrides import flatten
from bench.config.resolve import check_keys
from bench.data import digests, formats, load
from bench.data.cards import all_cards, read_card
from bench.data.load import load_dataset
from bench.errors import BadInput
from bench.plugins.registry import discover
from support.data import EDGES_CSV, write_card, write_ogb, write_reddit, write_tables


def test_a_second_load_reads_no_table(tmp_path, monkeypatch):
    first = load_dataset(write_tables(tmp_path / "a"))
    monkeypatch.setattr(formats.Files, "read", None)
    assert load_dataset(write_tables(tmp_path / "b")).folder == first.folder


@pytest.mark.parametrize("remembered", [False, True])
def test_an_edit_that_keeps_size_and_time_is_seen(tmp_path, monkeypatch, remembered):
    if remembered:
        monkeypatch.setattr(digests, "REMEMBER_FROM_BYTES", 0)
        monkeypatch.setattr(digests, "SETTLE_NS", -(10**9))
    first = load_dataset(write_tables(tmp_path))
    path = tmp_path / "edges.csv"
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_text(EDGES_CSV.replace("4,5", "4,6"))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert load_dataset(tmp_path).fingerprint != first.fingerprint


@pytest.mark.parametrize(("settle_ns", "hashes"), [(-(10**9), 1), (10**12, 2)])
def test_a_hash_is_remembered_only_for_a_settled_file(tmp_path, monkeypatch, settle_ns, hashes):
    hashed = []
    monkeypatch.setattr(digests, "REMEMBER_FROM_BYTES", 0)
    monkeypatch.setattr(digests, "SETTLE_NS", settle_ns)
    monkeypatch.setattr(digests, "hash_content", lambda path: hashed.append(path) or "0" * 24)
    path = write_tables(tmp_path) / "edges.csv"
    assert digests.file_digest(path) == digests.file_digest(path)
    assert len(hashed) == hashes


def test_every_piece_of_a_file_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "PIECE_BYTES", 4)
    hashes = set()
    for byte in np.eye(10, dtype=np.uint8):
        (tmp_path / "file").write_bytes(byte.tobytes())
        hashes.add(digests.hash_content(tmp_path / "file"))
    assert len(hashes) == 10


def test_the_fingerprint_ignores_the_format(tmp_path):
    folders = write_ogb(tmp_path / "a"), write_reddit(tmp_path / "b")
    assert len({load_dataset(folder).fingerprint for folder in folders}) == 1


def test_a_folder_takes_a_cards_name_by_content_alone(tmp_path, monkeypatch):
    folder = write_reddit(tmp_path / "reddit")
    stored = load_dataset(folder)
    assert (stored.name, stored.card) == ("reddit-local", None)
    counts = {"nodes": 7, "listed_edges": 12}
    card = read_card(write_card(tmp_path / "c.yaml", format="dgl-reddit", counts=counts))
    monkeypatch.setattr(load, "all_cards", lambda: {"small": card})
    assert load_dataset(folder).card == card


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("redit", "the nearest is 'reddit'"),
        ("no/such", "no/such does not exist"),
        ("reddit", "https://data.dgl.ai/dataset/reddit.zip in the folder .*reddit$"),
        ("amazon-computers", "amazon_electronics_computers.npz in the folder .*amazon_computers$"),
        ("wordnet", "put the files in .*wordnet$"),
    ],
)
def test_what_is_not_there(tmp_path, source, message):
    with pytest.raises(BadInput, match=message):
        load_dataset(source, tmp_path, offline=True)


def test_a_users_card_sets_the_metric_and_refuses_what_is_wrong(tmp_path):
    write_tables(tmp_path / "small")
    path = tmp_path / "small.yaml"
    stored = load_dataset(write_card(path, format="tables", metric="micro-f1"), tmp_path)
    assert stored.metric == "micro-f1"
    for fields, message in (({"metric": "mrr"}, "cannot be scored"), ({"conts": {}}, "conts")):
        with pytest.raises(BadInput, match=message):
            load_dataset(write_card(path, format="tables", **fields), tmp_path)


def test_every_recipe_holds_valid_settings():
    params = {name: entry.cls.Params for name, entry in discover([]).methods.items()}
    recipes = [recipe for card in all_cards().values() for recipe in card.recipes.values()]
    assert recipes
    for recipe in recipes:
        check_keys(flatten(recipe.settings), params)


def test_inspect_says_what_was_read_and_dropped(tmp_path, capsys):
    inspect(str(write_tables(tmp_path, EDGES_CSV + "2,2\n")))
    printed = capsys.readouterr().out
    for fact in ("7 (1 without", "6 pairs, from 7", "3 train, 2 valid", "dropped 1 self loop"):
        assert fact in printed
