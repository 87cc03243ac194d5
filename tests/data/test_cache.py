"""The cache holds what today's code would make, or is made again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import bench
from bench import code_hash
from bench.data import cache, digests
from bench.data.cache import fingerprint_of, open_dataset, read_names
from bench.data.load import load_dataset
from bench.data.problem import fit_to_dataset, open_problem
from bench.errors import BadInput
from bench.graph.graph import edge_list
from support.graphs import bags_of_words

GRAPH = bags_of_words()
ARRAYS = {
    "edges": edge_list(GRAPH.indptr, GRAPH.indices),
    "features": GRAPH.features,
    "labels": GRAPH.labels,
}
DAMAGE = {
    "deleted": Path.unlink,
    "emptied": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-4]),
    "zeroed": lambda path: path.write_bytes(
        path.read_bytes()[:128].ljust(path.stat().st_size + (path.stat().st_size <= 128), b"\0")
    ),
}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("YOSO_BENCH_CACHE", str(tmp_path / "cache"))


def everything(stored):
    """What runs of each kind would train on."""
    dataset, found = open_dataset(stored.folder), [read_names(stored.folder)]
    for values in ({"task": "link"}, {"protocol": "inductive"}):
        problem = open_problem(stored.folder, fit_to_dataset(bench.Settings(**values), dataset))
        found += [fingerprint_of(part) for part in (problem, problem.training) if part]
    return found


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_any_damaged_file_is_made_again(damage, capsys):
    stored = load_dataset(ARRAYS)
    expected = everything(stored)
    paths = [path for path in stored.folder.rglob("*.*") if path.suffix != ".lock"]
    assert len({path.parent for path in paths}) == 4
    for path in paths:
        damage(path)
        assert everything(load_dataset(ARRAYS)) == expected, path
        assert "is damaged" in capsys.readouterr().err


def test_damage_to_a_file_whose_hash_is_remembered_is_seen(monkeypatch):
    monkeypatch.setattr(digests, "REMEMBER_FROM_BYTES", 0)
    monkeypatch.setattr(digests, "SETTLE_NS", -(10**9))
    path = load_dataset(ARRAYS).folder / "labels.npy"
    before = load_dataset(ARRAYS) and path.stat().st_ctime_ns
    while path.stat().st_ctime_ns == before:
        DAMAGE["zeroed"](path)
    assert open_dataset(load_dataset(ARRAYS).folder).labels.tolist() == GRAPH.labels.tolist()


def test_a_run_refuses_a_cache_that_is_damaged_after_planning():
    folder = load_dataset(ARRAYS).folder
    (folder / "sparse-shape.npy").unlink()
    with pytest.raises(BadInput, match="damaged"):
        open_problem(folder, bench.Settings(split="random", scaling="l2"))


@pytest.mark.parametrize("file", ["holdout.py", "scaling.py", "tables/graph.py"])
def test_other_code_converts_again_and_a_comment_does_not(tmp_path, monkeypatch, file):
    copy = shutil.copytree(Path(bench.__file__).parent / "data", tmp_path / "bench" / "data")
    monkeypatch.setattr(code_hash, "__file__", str(copy.parent / "code_hash.py"))
    monkeypatch.setattr("bench.data.load.hash_modules", code_hash.hash_modules.__wrapped__)
    folders = []
    for line in ("", "# a comment\n", "CORRECTED = True\n"):
        (copy / file).write_text((copy / file).read_text() + line)
        folders.append(load_dataset(ARRAYS).folder)
    assert folders[0] == folders[1] != folders[2]


def test_sparse_features_stay_small_whichever_form_they_came_in(monkeypatch):
    stored = load_dataset(ARRAYS)
    everything(stored)
    size = sum(path.stat().st_size for path in stored.folder.rglob("*.npy"))
    assert size < 4 * np.prod(GRAPH.features.shape) / 10
    as_dense = ARRAYS | {"features": GRAPH.features.toarray()}
    assert load_dataset(as_dense).fingerprint == stored.fingerprint
    monkeypatch.setattr(cache, "_HASHED_AS_DENSE", 0)
    forms = (ARRAYS, as_dense, ARRAYS | {"features": 2 * GRAPH.features})
    first, second, other = (load_dataset(form).fingerprint for form in forms)
    assert first == second != other
