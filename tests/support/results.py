"""Made-up result folders. No number in them was measured."""

import csv
import hashlib
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bench.results.files import protect
from bench.results.ranking import rank
from bench.results.read import read_results
from bench.results.schema import EPOCH_COLUMNS, PHASE_COLUMNS, RUN_COLUMNS

METHODS = {
    "graphsage": ("GraphSAGE", "baseline"),
    "vr-gcn": ("VR-GCN", "baseline"),
    "fastgcn": ("FastGCN", "baseline"),
    "as-gcn": ("AS-GCN", "baseline"),
    "ladies": ("LADIES", "baseline"),
    "cluster-gcn": ("Cluster-GCN", "baseline"),
    "graphsaint-edge": ("GraphSAINT-Edge", "baseline"),
    "graphsaint-rw": ("GraphSAINT-RW", "baseline"),
    "labor": ("LABOR", "baseline"),
    "graphsage-dgl": ("GraphSAGE (DGL)", "variant"),
    "cluster-gcn-dgl": ("Cluster-GCN (DGL)", "variant"),
    "graphsaint-rw-dgl": ("GraphSAINT-RW (DGL)", "variant"),
    "yoso": ("YOSO", "proposed"),
    "full-batch": ("Full batch", "control"),
    "sgc": ("SGC", "control"),
    "untrained": ("Untrained", "control"),
    "mlp": ("MLP", "control"),
}
GPU = {"device": "cuda:0", "hardware": "Some GPU + Some CPU", "peak_gpu_mb": 100.0}


def made_up_run(
    method="graphsage",
    seed=0,
    score=0.8,
    phases=(1, 2, 3, 4),
    settings=None,
    curve=None,
    **columns,
):
    """A run and its epochs, which are equally long and have the validation scores `curve`."""
    label, role = METHODS.get(method, (method, "baseline"))
    curve = curve or [score / 2, score * 0.9, score, score]
    run = {
        "format_version": 1,
        "dataset": "toy",
        "fingerprint": "abc123",
        "split": "full",
        "task": "node",
        "metric": "accuracy",
        "method": method,
        "label": label,
        "role": role,
        "order": list(METHODS).index(method) if method in METHODS else 50,
        "params": json.dumps({"epochs": 50, "lr": 0.01} | (settings or {}), sort_keys=True),
        "seed": seed,
        "status": "ok",
        "settings_source": "default",
        "device": "cpu",
        "threads": 2,
        "concurrent_runs": 1,
        "hardware": "Some CPU",
        "synthetic": False,
        "random_features": False,
        "sweep": "",
        "code": "0.1.0-aaaaaaaaaaaa-bbbbbbbbbbbb",
        "versions": json.dumps({"torch": "2.0"}),
        "command": "yoso-bench run --dataset toy",
        "finished_at": "2026-01-01T00:00:00.000+00:00",
    }
    named = json.dumps(run | columns | {"status": "", "error": "", "finished_at": ""})
    run["run_id"] = "r" + hashlib.sha256(named.encode()).hexdigest()[:15]
    epochs = []
    for epoch, valid in enumerate(curve, 1):
        times = [phases[0], *(time * epoch / len(curve) for time in phases[1:])]
        loss = None if method == "untrained" else 2 * (1 - valid)
        epochs.append(
            {"epoch": epoch, "loss": loss, "valid_score": valid, "total_s": sum(times)}
            | dict(zip(PHASE_COLUMNS, times, strict=True))
        )
    if columns.get("status", "ok") == "ok":
        best = max(epochs, key=lambda epoch: epoch["valid_score"])
        run |= epochs[-1] | {"valid_score": best["valid_score"], "test_score": score}
        run |= {"time_to_best_s": best["total_s"], "epochs": len(curve), "peak_rss_mb": 500.0}
    run |= columns
    return run, [run | epoch for epoch in epochs]


def seeds(method, scores=(0.8, 0.8, 0.8), times=None, **columns):
    """A run for each test score. With `times`, each is validated once, after that long."""
    records = []
    for seed, score in enumerate(scores):
        once = {"phases": (0, 0, 0, times[seed]), "curve": [score]} if times else {}
        records.append(made_up_run(method, seed, score, **once | columns))
    return records


def write_folder(folder, records):
    folder.mkdir(parents=True, exist_ok=True)
    runs = [run for run, _ in records]
    epochs = [epoch for _, history in records for epoch in history]
    for name, columns, rows in (("runs", RUN_COLUMNS, runs), ("epochs", EPOCH_COLUMNS, epochs)):
        with (folder / f"{name}.csv").open("w", encoding="utf-8", newline="") as stream:
            writer = csv.writer(stream)
            writer.writerow(columns)
            writer.writerows([protect(row.get(column)) for column in columns] for row in rows)
    return folder


def as_ranked(records, target=None):
    [ranking] = rank(as_read(records), target)
    return ranking


def as_read(records):
    with TemporaryDirectory() as folder:
        return read_results(write_folder(Path(folder), records))


def crowded_field(seeds=3, methods=tuple(METHODS), salt=0, **columns):
    """Close scores and times, but for two poor methods and one that takes 100 times as long."""
    rng, records = np.random.default_rng(salt), []
    for method in methods:
        score = {"fastgcn": 0.6, "mlp": 0.7}.get(method) or rng.uniform(0.85, 0.88)
        phases = rng.uniform(0.05, 0.6, 4) * {"as-gcn": 100, "sgc": 0.1}.get(method, 1)
        pace = rng.uniform(1.5, 5)
        for seed in range(seeds):
            final = score + rng.normal(0, 0.004)
            epochs = np.arange(1, rng.integers(20, 30))
            curve = final * (1 - np.exp(-epochs / pace)) + rng.normal(0, 0.004, len(epochs))
            curve = [final] if method == "untrained" else curve.tolist()
            times = (phases * rng.uniform(0.9, 1.1)).tolist()
            records.append(made_up_run(method, seed, final, times, curve=curve, **columns))
    return records


def size_sweep(scores, errors, modes=("compressed", "exact"), seeds=3, **columns):
    """YOSO with M = 64, 128, ..., one for each of `scores`, in each forward mode."""
    rng, records = np.random.default_rng(0), []
    for index, (score, error) in enumerate(zip(scores, errors, strict=True)):
        for cost, mode in enumerate(modes, 1):
            size = 64 << index
            settings = {"yoso.measurements": size, "yoso.rank": size // 2, "yoso.forward": mode}
            details = {"relative_error": error / cost, "condition_number": 30.0}
            details["difference"] = (error / cost * rng.random((10, 10))).tolist()
            swept = {"sweep": "yoso.measurements,yoso.forward", "details": json.dumps(details)}
            phases = (0.3, 0.01, 0.01, cost * (1 + index))
            records += [
                made_up_run("yoso", seed, score + seed / 1000, phases, settings, **swept | columns)
                for seed in range(seeds)
            ]
    return records
