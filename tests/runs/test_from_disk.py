"""Whole runs with the features on disk, and graphs that are converted in chunks."""

import json

import numpy as np
import pytest
import torch

import bench
from bench.data.cache import open_dataset
from bench.data.cards import all_cards
from bench.data.load import load_dataset
from bench.graph import features
from bench.loading.disk import DiskFeatures
from support.campaigns import QUICK, read_rows, yoso_bench
from support.data import file_server, write_card, write_gzipped, zipped
from support.graphs import communities


def losses_and_rows(out, **settings):
    options = {"seeds": 1, "threads": 1, "device": "cpu", "out": out, "quiet": True}
    methods = ["graphsage", "fastgcn", "yoso"]
    runs = bench.run(methods=methods, settings=QUICK | {"max_steps": 3} | settings, **options)
    assert set(runs["status"]) == {"ok"}
    return [float(row["loss"]) for row in read_rows(out / "epochs.csv")], runs


@pytest.mark.parametrize("settings", [{}, {"protocol": "inductive", "scaling": "l2"}], ids=str)
@pytest.mark.slow
def test_a_run_from_disk_has_the_losses_of_one_from_memory(tmp_path, settings):
    due, in_memory = losses_and_rows(tmp_path / "memory", **settings)
    losses, runs = losses_and_rows(tmp_path / "disk", features="disk", **settings)
    assert losses[:2] == due[:2] and losses == pytest.approx(due, rel=1e-4)
    assert runs["valid_score"].tolist() == pytest.approx(in_memory["valid_score"], abs=0.003)
    assert in_memory["disk_bytes"].isna().all() and (runs["disk_bytes"] > 0).all()
    assert 0 < runs["cache_hit_rate"][0] < 1


def test_a_full_cache_reads_each_row_once_and_evaluation_is_not_counted(tmp_path):
    settings = QUICK | {"features": "disk", "cache_share": 1, "max_steps": None}
    options = {"methods": ["mlp"], "seeds": 1, "quiet": True, "out": tmp_path}
    once, thrice = bench.run(settings=settings, sweep={"epochs": [1, 3]}, **options).itertuples()
    assert once.disk_bytes == thrice.disk_bytes > 0
    assert (once.cache_hit_rate, thrice.cache_hit_rate) == (0, pytest.approx(2 / 3))


@pytest.mark.parametrize(
    ("words", "due"),
    [
        (["--memory-gb", "1"], None),
        (["--memory-gb", "0.0002"], "features=disk cache_share="),
        (["--memory-gb", "0.0002", "--set", "features=host"], None),
    ],
)
def test_the_disk_is_chosen_with_a_note_when_the_features_do_not_fit(capsys, tmp_path, words, due):
    assert yoso_bench("run", "--dry-run", "--out", tmp_path, *words) == 0
    text = capsys.readouterr().out
    assert (f"stay on disk: {due or ''}" in text) == ("full-batch is left out" in text) == bool(due)


@pytest.mark.parametrize(
    "options",
    [{}, {"scaling": "standard", "precompute": "on"}, {"format": "pyg", "workers": 2}],
    ids=str,
)
def test_a_loaders_batches_from_disk_are_those_from_memory(monkeypatch, options):
    def rows(**more):
        batches = bench.Loader("demo", batch_size=400, **options, **more)
        return [batch.x if "format" in options else batch.features for batch in batches]

    due, fetched, fetch = rows(), [], DiskFeatures.fetch
    monkeypatch.setattr(DiskFeatures, "dense", None)
    monkeypatch.setattr(DiskFeatures, "fetch", lambda *a: fetched.append(1) or fetch(*a))
    torch.testing.assert_close(rows(features="disk", cache_share=0.5), due)
    assert len(fetched) == len(due)


def test_tables_too_large_for_memory_are_converted_to_the_same_graph(tmp_path, monkeypatch):
    dataset = communities()
    np.save(tmp_path / "features.npy", np.asfortranarray(dataset.features.astype(np.float16)))
    np.savetxt(
        tmp_path / "edges.csv", bench.Graph(*list(vars(dataset).values())[:3]).edges(), "%d", ","
    )
    due = [load_dataset(source).fingerprint for source in (tmp_path, "demo")]
    monkeypatch.setenv("YOSO_BENCH_CACHE", str(tmp_path / ".cache"))
    monkeypatch.setattr(features, "LARGE_TABLE", 1)
    monkeypatch.setattr(features, "_CHUNK_VALUES", 500)
    assert [load_dataset(source).fingerprint for source in (tmp_path, "demo")] == due


def write_papers(folder, **changes):
    """The layout of ogbn-papers100M: few labels, NaN for the rest, and edges one way."""
    dataset, raw = communities(), folder / "papers100M-bin" / "raw"
    edges = bench.Graph(dataset.indptr, dataset.indices, dataset.features).edges().astype(np.int64)
    raw.mkdir(parents=True)
    arrays = {"edge_index": edges.T, "num_nodes_list": [240], "num_edges_list": [len(edges)]}
    arrays |= {"node_feat": dataset.features, "node_year": np.full((240, 1), 2019)}
    np.savez_compressed(raw / "data.npz", **arrays | changes)
    labels = np.full((240, 1), np.nan, np.float32)
    labels[:150, 0] = dataset.labels[:150]
    np.savez_compressed(raw / "node-label.npz", node_label=labels)
    for part, nodes in zip(
        ("train", "valid", "test"), np.split(np.arange(150), [90, 120]), strict=True
    ):
        write_gzipped(raw.with_name("split") / "time" / f"{part}.csv.gz", nodes)
    return dataset, len(edges)


def test_a_stand_in_for_papers100m_is_fetched_and_trained_from_disk(tmp_path):
    due, edges = write_papers(tmp_path / "files")
    card = json.loads(all_cards()["ogbn-papers100m"].model_dump_json(exclude_defaults=True))
    card["counts"] = {"nodes": 240, "listed_edges": edges, "features": 12, "classes": 3}
    with file_server() as server:
        (download,) = card["downloads"]
        server.files[download["file"]] = zipped(tmp_path / "files")
        download["url"] = f"{server.url}/{download['file']}"
        path = write_card(tmp_path / "card.yaml", **card)
        settings = {"features": "disk", "epochs": 20, "target": 0.5}
        options = {"seeds": 1, "data_root": tmp_path / "data", "out": tmp_path / "out"}
        (row,) = bench.run(path, methods=["labor"], settings=settings, **options).itertuples()
    assert row.test_score > 0.8 and json.loads(row.params)["direction"] == "undirected"
    found = open_dataset(load_dataset(path, tmp_path / "data").folder)
    for name in ("indptr", "indices", "features"):
        assert np.array_equal(getattr(found, name), getattr(due, name))
    assert found.labels.tolist() == [*due.labels[:150], *[-1] * 90]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"num_nodes_list": [120, 120]}, "one graph"),
        ({"num_edges_list": [5]}, "shape"),
        ({"edge_index": [[2**32 + 1], [0]], "num_edges_list": [1]}, "names node 4294967297"),
        ({"edge_index": [[0.5], [1]], "num_edges_list": [1]}, "integer"),
        ({"node_feat": np.ones((239, 2))}, "239 rows"),
        ({"node_feat": np.full((240, 2), 1e99)}, "finite"),
        ({"node_feat": np.full((240, 2), None)}, "numbers"),
    ],
)
def test_a_faulty_archive_of_ogbs_is_refused(tmp_path, changes, cause):
    write_papers(tmp_path, **changes)
    with pytest.raises(bench.BadInput, match=cause):
        load_dataset(tmp_path)


def test_a_flipped_bit_in_ogbs_archive_is_noticed(tmp_path):
    dataset, _ = write_papers(tmp_path)
    path = tmp_path / "papers100M-bin/raw/data.npz"
    np.savez(path, **dict(np.load(path)))
    content = bytearray(path.read_bytes())
    content[content.index(dataset.features.tobytes()) + 40] ^= 1
    path.write_bytes(content)
    with pytest.raises(bench.BadInput, match="CRC"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    "words", [["doctor"], ["run", "--dataset", "ogbn-papers100m", "--dry-run"]]
)
def test_what_papers100m_needs_is_said_without_its_files(capsys, words):
    yoso_bench(*words)
    text = capsys.readouterr().out
    assert "GB to convert" in text and "GB in the cache" in text and "features=disk" in text
