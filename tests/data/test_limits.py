"""What is past a limit is refused from a header or a count, before it is built."""

import gzip

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch

from bench.data import file_kinds, memory
from bench.errors import BadInput
from support.data import EDGES_CSV, load, write_ogb, write_reddit, write_tables

ZEROS = np.zeros(20_000_000, np.uint8)


@pytest.fixture(autouse=True)
def small_machine(monkeypatch):
    monkeypatch.setattr(memory, "machine_bytes", lambda: 20_000_000)


def gzipped(path, line):
    path.write_bytes(gzip.compress(line * (10_000_000 // len(line)), 1))


def big_split(folder):
    (write_ogb(folder, labelled=False) / "split/time").mkdir(parents=True)
    torch.save({"test": torch.from_numpy(ZEROS)}, folder / "split/time/split_dict.pt")


def mtx(size):
    return lambda f: (f / "g.mtx").write_text(
        f"%%MatrixMarket matrix coordinate pattern general\n{size}\n1 2\n"
    )


TOO_LARGE = {
    "gz": lambda f: gzipped(f / "edges.csv.gz", b"1,2\n"),
    "gz of one line": lambda f: gzipped(f / "edges.csv.gz", b"1"),
    "ogb split": lambda f: gzipped(write_ogb(f) / "split/time/test.csv.gz", b"1\n"),
    "torch file": big_split,
    "features": lambda f: np.savez_compressed(write_tables(f) / "features.npz", ZEROS),
    "whole graph": lambda f: np.savez_compressed(f / "g.npz", adj_indptr=ZEROS),
    "reddit": lambda f: np.savez_compressed(
        write_reddit(f) / "reddit_data.npz", feature=ZEROS[None, :7], label=ZEROS
    ),
    "parquet": lambda f: pd.DataFrame({"source": ZEROS[:2_000_000], "target": 1}).to_parquet(
        f / "edges.parquet"
    ),
    "json": lambda f: (write_tables(f) / "features.json").write_text(" " * 2_000_000),
    "nodes of a matrix": mtx("2000000000 2000000000 1"),
    "entries of a matrix": mtx("9 9 2000000000"),
}


@pytest.mark.parametrize("write", TOO_LARGE.values(), ids=TOO_LARGE)
def test_what_would_not_fit(tmp_path, write):
    write(tmp_path)
    with pytest.raises(memory.TooLarge, match="GB of memory"):
        load(tmp_path)


@pytest.mark.parametrize("header", [True, False])
def test_too_many_columns(tmp_path, header):
    width = file_kinds.MAX_COLUMNS + 1
    text = "0" + ",0" * (width - 1)
    if header:
        text = "id" + ",f" * (width - 1) + "\n" + text
    with pytest.raises(BadInput, match=r"100,001 columns.*100,000"):
        load(write_tables(tmp_path, nodes=text))


def test_too_many_features(tmp_path):
    (write_tables(tmp_path, EDGES_CSV, None) / "features.json").write_text('{"0": [1000000000000]}')
    with pytest.raises(BadInput, match=r"features.*2,000,000"):
        load(tmp_path)


def test_a_sparse_table_is_judged_by_its_entries():
    features = scipy.sparse.eye_array(5000, 1_000_000)
    dataset = load({"edges": [[0, 1], [1, 2], [2, 3]], "features": features})
    assert (dataset.features != features).nnz == 0


def test_too_long_a_line(tmp_path, monkeypatch):
    monkeypatch.setattr(file_kinds, "BLOCK_BYTES", 1 << 20)
    with pytest.raises(BadInput, match="a line of over 1 MB"):
        load(write_tables(tmp_path, EDGES_CSV + "1," + "2" * 2_500_000))
