"""The names in a result folder: its files, and their columns. What was not measured is empty."""

from typing import Any

FORMAT_VERSION = 1
# The folder, inside a result folder, for the rows of an earlier graph, code or library.
SUPERSEDED = "superseded"
# The folder for runs that only set the target: the exact model, and a control nobody asked for.
TARGET_FOLDER = "target"
# The folder for what `--save` writes.
SAVED = "saved"

PHASE_COLUMNS = ("prepare_s", "sampling_s", "mem2gpu_s", "compute_s")
# `comm_s` is the exchange between ranks, and is empty for a run of one process.
ALL_PHASE_COLUMNS = (*PHASE_COLUMNS, "comm_s")
MEMORY_COLUMNS = ("train_rss_mb", "eval_rss_mb", "train_gpu_mb", "eval_gpu_mb")
STATUSES = ("ok", "diverged", "oom", "timeout", "failed")

RUN_COLUMNS = (
    *("format_version", "dataset", "fingerprint", "split", "task", "protocol", "pipeline"),
    *("method", "params", "seed", "status", "error", "warnings"),
    *("metric", "valid_score", "test_score"),
    *(*ALL_PHASE_COLUMNS, "total_s", "wall_s", "wait_s", "other_s", "eval_s", "time_to_best_s"),
    *("target", "target_source", "time_to_target_s", "time_to_target_low_s"),
    *("allowed_s", "stop_reason", "settings_source", "tuned"),
    *("epochs", "best_epoch", "steps", "passes", "validations"),
    *("sampled_nodes", "sampled_edges", "empty_row_share", "bytes_moved", "cache_hit_rate"),
    *("disk_bytes", "smoothed_on", "graph_nodes", "mean_degree", "feature_width"),
    *("peak_rss_mb", "peak_gpu_mb", *MEMORY_COLUMNS, "energy_j", "cpu_wait_share"),
    *("device", "threads", "world_size", "concurrent_runs", "hardware"),
    *("label", "role", "order", "synthetic", "random_features", "sweep", "details"),
    *("code", "versions", "command", "finished_at", "run_id"),
)

# Columns and settings that older files lack, with the value that their runs had.
ADDED_COLUMNS = {"protocol": "transductive", "pipeline": "serial"}
ADDED_SETTINGS = {
    **{"norm": "none", "residual": False, "heads": 4, "embeddings": False},
    **{"stopping": "patience", "patience_scale": 1.0, "budget": None, "validations": 20},
    **{"link_decoder": "dot", "link_negatives": "corrupted"},
    **{"link_targets": "kept", "link_target_share": 0.3},
    **{"pipeline": "serial", "workers": None, "sampler": "host"},
    **{"cache_share": 0.2, "precision": "fp32", "direction": "undirected", "world_size": 1},
}

# A row for each validation. Times are running totals, preparation included.
EPOCH_COLUMNS = (
    *("format_version", "run_id", "dataset", "task", "method", "seed"),
    *("epoch", "steps", "loss", "valid_score", *PHASE_COLUMNS, "total_s", "eval_s"),
    *("pipeline", "wall_s", "wait_s", "passes", "comm_s", "valid_loss"),
)

SCORE_COLUMNS = ("valid_score", "test_score")
FLAG_COLUMNS = ("synthetic", "random_features")
JSON_COLUMNS = ("params", "details", "versions")
# What every run that ended well has measured.
MEASURED_COLUMNS = (*SCORE_COLUMNS, *PHASE_COLUMNS, "total_s", "time_to_best_s")
_TEXT_COLUMNS = (
    *("dataset", "fingerprint", "split", "task", "protocol", "pipeline", "method", "metric"),
    *("status", "error", "warnings", "target_source", "stop_reason", "settings_source", "tuned"),
    *("device", "hardware", "label", "role", "sweep", "code", "command", "finished_at", "run_id"),
    "smoothed_on",
)
NUMBER_COLUMNS = {*RUN_COLUMNS, *EPOCH_COLUMNS} - {*_TEXT_COLUMNS, *FLAG_COLUMNS, *JSON_COLUMNS}

# Rows are averaged together only if they agree in all of these, and in their libraries.
# A device's index does not count, so cuda:0 and cuda:1 agree.
PROBLEM_COLUMNS = (
    *("dataset", "fingerprint", "task", "split", "protocol", "metric", "pipeline"),
    *FLAG_COLUMNS,
)
MACHINE_COLUMNS = ("hardware", "device", "threads", "concurrent_runs")
VARIANT_COLUMNS = ("method", "params", "code", "sweep")

# The columns that a file must have.
NEEDED_IN_RUNS = (
    *(column for column in PROBLEM_COLUMNS if column not in ADDED_COLUMNS),
    *MACHINE_COLUMNS,
    *VARIANT_COLUMNS,
    *MEASURED_COLUMNS,
    *("seed", "status", "role", "settings_source", "run_id"),
)
NEEDED_IN_EPOCHS = ("run_id", "epoch", "loss", "valid_score", "total_s")


def clock_of(row: Any) -> str:
    """The name of the time column that a run or a validation is compared by.

    An overlapped run is compared by its wall time, as its phases do not add up to that.
    """
    return "wall_s" if row.get("pipeline") == "overlap" else "total_s"
