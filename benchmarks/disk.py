"""What training from disk costs: python benchmarks/disk.py PART --work DIR

ranking  Six methods on 12 GB of features, within 3 GB and then from memory. It needs 65 GB of disk.
cache    GraphSAGE with a warm cache of half the rows, against memory and the disk's own rate.
papers   A synthetic graph in ogbn-papers100M's layout, at a fiftieth of its size.
"""

import argparse
import mmap
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice, repeat
from multiprocessing import Pool
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numba
import numpy as np
import pandas as pd

import bench
from bench.data.cards import Generator, all_cards
from bench.data.synthetic import generate
from bench.graph.graph import edge_list
from bench.kernels.row_file import RowFile, _pread

METHODS = "graphsage,labor,cluster-gcn,graphsaint-rw,sgc,yoso"
SHOWN = ["method", "status", "time_to_target_s", "prepare_s", "sampling_s", "mem2gpu_s"]
SHOWN += ["compute_s", "eval_s", "valid_score", "disk_bytes", "cache_hit_rate", "peak_rss_mb"]


def command(*words):
    """Prints its seconds and its own peak of memory, which is the conversion's."""
    started = time.monotonic()
    process = subprocess.Popen([sys.executable, "-m", "bench", *map(str, words)])
    peak = os.wait4(process.pid, 0)[2].ru_maxrss / 2**10
    print(f"{time.monotonic() - started:.0f} s, and a peak of {peak:,.0f} MB", flush=True)


def ranking(work, dataset):
    """A validation after every seven steps. Both sides have the same batches."""
    words = ["run", "--dataset", dataset or "synthetic-wide", "--methods", METHODS, "--seeds", 1]
    words += ["--set", "max_steps=7", "--set", "epochs=3", "--set", "target=0.88"]
    command(*words, "--memory-gb", 3, "--dry-run")
    for side, more in (("disk", ["--memory-gb", 3]), ("memory", ["--set", "features=host"])):
        command(*words, *more, "--out", work / side)
        runs = pd.read_csv(work / side / "runs.csv").sort_values("time_to_target_s")
        print(runs[SHOWN].round(3).to_string(index=False), flush=True)


def cache(work, dataset):
    dataset, steps, seconds = dataset or "synthetic-wide", 15, {}
    settings = {"epochs": 3, "max_steps": steps, "target": 0.5, "cache_share": 0.5}
    for place in ("host", "disk"):
        options = {"methods": ["graphsage"], "seeds": 1, "out": work / f"{dataset}-{place}"}
        bench.run(dataset, settings=settings | {"features": place}, quiet=True, **options)
        phases = pd.read_csv(options["out"] / "epochs.csv")[["total_s", "mem2gpu_s"]]
        seconds[place], reading = phases.diff().iloc[-1] / steps
        print(f"{place}: {seconds[place]:.4f} s for a warm step, {reading:.4f} of them reading")
    print(f"from disk it takes {seconds['disk'] / seconds['host']:.2f} times as long")
    file, missed, rows = _misses(dataset, 2 * steps, 5)
    print(f"a warm step misses {np.mean([*map(len, missed)]):,.0f} of {rows:,.0f} rows")
    for gap in (0, 3 << 12, 1 << 16):
        bare = np.mean([_bare_reads(file, places, gap) for places in missed])
        print(f"bare reads of them, joined over gaps of {gap:,} bytes: {bare:.4f} s")


def _misses(dataset, warming, kept):
    """The file, the rows that warm batches read from it, and the rows of such a batch."""
    loader, reads = bench.Loader(dataset, features="disk", cache_share=0.5, scaling="auto"), []
    transfer = RowFile.transfer
    RowFile.transfer = lambda *given: reads.append(given[:2]) or transfer(*given)
    batches = islice(chain.from_iterable(repeat(loader)), warming + kept)
    rows = np.mean([len(batch.features) for batch in batches][-kept:])
    RowFile.transfer = transfer
    return reads[-1][0], [np.sort(places).astype(np.int64) for _, places in reads[-kept:]], rows


def _bare_reads(file, places, gap):
    """The seconds that the disk takes for the blocks with these rows, with nothing done to them."""
    row, most, threads = 4 * file.width, 1 << 20, 32
    starts, ends = places * row // 4096 * 4096, -(-(places + 1) * row // 4096) * 4096
    cuts = np.flatnonzero((starts[1:] - ends[:-1] > gap) | (np.diff(starts // most) > 0)) + 1
    spans = np.stack([starts[np.append(0, cuts)], ends[np.append(cuts - 1, -1)]], axis=1)
    buffers = np.frombuffer(mmap.mmap(-1, 2 * most * threads), np.uint8).reshape(threads, -1)
    buffers[:] = 0
    shares = [spans[first::threads].copy() for first in range(threads)]
    _read_spans(file._file.fileno(), shares[0][:0], buffers[0])
    with ThreadPoolExecutor(threads) as pool:
        started = time.perf_counter()
        list(pool.map(_read_spans, repeat(file._file.fileno()), shares, buffers))
        return time.perf_counter() - started


@numba.njit(nogil=True)
def _read_spans(file, spans, buffer):
    for start, end in spans:
        size = end - start
        assert _pread(np.int32(file), np.intp(buffer.ctypes.data), size, start) == size


def papers(work, dataset):
    folder = work / "papers-stand-in"
    if not folder.exists():
        with Pool(1) as pool:  # or its memory would count below
            pool.apply(_write_papers, [folder])
    words = ["run", "--dataset", folder, "--methods", "graphsage", "--seeds", 1]
    words += ["--set", "features=disk", "--set", "epochs=2", "--set", "target=0.9"]
    command("fetch", folder)
    command(*words, "--dry-run")
    command(*words, "--out", work / "papers")
    runs = pd.read_csv(work / "papers" / "runs.csv")
    print(runs[[*SHOWN, "steps", "validations", "sampled_nodes", "train_rss_mb"]].T.to_string())


def _write_papers(folder):
    counts = all_cards()["ogbn-papers100m"].counts
    nodes, edges = counts.nodes // 50, counts.listed_edges // 50
    split = {"train": nodes * 11 // 1000, "valid": nodes // 900, "test": nodes // 500}
    dataset = generate(Generator(nodes=nodes, edges=edges, features=128, communities=172, **split))
    labels = np.full((nodes, 1), np.nan, np.float32)
    (folder / "split" / "time").mkdir(parents=True)
    for part, ids in dataset.node_splits["random"]._asdict().items():
        labels[ids, 0] = dataset.labels[ids]
        np.savetxt(folder / "split" / "time" / f"{part}.csv.gz", ids, "%d")
    (folder / "raw").mkdir()
    np.savez_compressed(folder / "raw" / "node-label.npz", node_label=labels)
    pairs = edge_list(dataset.indptr, dataset.indices).T.astype(np.int64, order="C")
    arrays = {"edge_index": pairs, "num_nodes_list": [nodes], "num_edges_list": [edges]}
    with ZipFile(folder / "raw" / "data.npz", "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in (arrays | {"node_feat": dataset.features}).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.save(stream, array)


def main():
    parts = {part.__name__: part for part in (ranking, cache, papers)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--dataset")
    given = parser.parse_args()
    parts[given.part](given.work, given.dataset)


if __name__ == "__main__":
    main()
