"""The names in a result folder: its files, and their columns. What was not measured is empty."""

from typing import Any

FORMAT_VERSION = 1
# The folder, inside a result folder, for the rows of an earlier graph, code or library.
SUPERSEDED_FOLDER = "superseded"
# The folder for runs that only set the target: the exact model, and a control nobody asked for.
TARGET_FOLDER = "target"
# The folder for what `--save` writes.
SAVED_FOLDER = "saved"

PHASE_COLUMNS = ("prepare_s", "sampling_s", "mem2gpu_s", "compute_s")
# `comm_s` is the exchange between ranks, and is empty for a run of one process.
ALL_PHASE_COLUMNS = (*PHASE_COLUMNS, "comm_s")
MEMORY_COLUMNS = ("train_rss_mb", "eval_rss_mb", "train_gpu_mb", "eval_gpu_mb")
STATUSES = ("ok", "diverged", "oom", "timeout", "failed")

RUN_MEANINGS = {
    "format_version": "1. A file with a higher number is refused.",
    "dataset": "The graph's name.",
    "fingerprint": "A hash of its content, and a second one if the run read more of its edges.",
    "split": "The split's name, or `all` if each seed took its own.",
    "task": "`node` or `link`.",
    "protocol": "`transductive` or `inductive`.",
    "pipeline": "`serial` or `overlap`.",
    "method": "The method's name.",
    "params": "Every resolved setting as JSON, with the keys of `--set`.",
    "seed": "The run's seed.",
    "status": "`ok`, `diverged`, `oom`, `timeout` or `failed`.",
    "error": "The cause, unless it is `ok`.",
    "warnings": "What is doubtful about it, joined by `; `.",
    "metric": "What the scores are.",
    "valid_score": "The best validation score. A `timeout` or `oom` row has it too.",
    "test_score": "The test score at that validation.",
    "prepare_s": "The method's one-time work.",
    "sampling_s": "Choosing nodes and building batches.",
    "mem2gpu_s": "Gathering rows, and copying them to the device and back.",
    "compute_s": "Forward, loss, backward and update.",
    "comm_s": "Exchanging gradients between ranks, and waiting for the slowest.",
    "total_s": "The sum of those phases.",
    "wall_s": "The trainer's wall time, without evaluation.",
    "wait_s": "Its wait for batches.",
    "other_s": "Training wall time that no phase claimed.",
    "eval_s": "Evaluation, which is not in `total_s`.",
    "time_to_best_s": "The clock at the best validation: `total_s`, or with overlap `wall_s`.",
    "target": "The validation score that the run is timed to.",
    "target_source": "Who set it: `user`, `card` or `full-graph`.",
    "time_to_target_s": "The clock at the first validation that reaches it.",
    "time_to_target_low_s": "The clock at the validation before, or `prepare_s`.",
    "allowed_s": "The seconds at which the run would be cut off.",
    "stop_reason": "`converged`, `budget`, `patience`, `epochs` or `untrained`.",
    "settings_source": "`tuned`, `published`, `default` or `user`.",
    "tuned": "`yes` if a search chose any of the method's values, or `no`.",
    "epochs": "The epochs begun.",
    "best_epoch": "That of the best validation, counted from 1.",
    "steps": "The optimiser's steps.",
    "passes": "The epochs run, with the fraction of the last.",
    "validations": "How often the run was validated.",
    "sampled_nodes": "Input nodes, summed over the batches.",
    "sampled_edges": "Edges of all layers, summed over the batches.",
    "empty_row_share": "The share of the batches' adjacency rows without an entry.",
    "bytes_moved": "Bytes gathered or copied for the device and back.",
    "cache_hit_rate": "The share of the rows read that were in the cache.",
    "disk_bytes": "Under features=disk, the bytes read and written on the clock.",
    "smoothed_on": "`host` or `device`: where preparation multiplied a dense table by P.",
    "graph_nodes": "The graph's nodes.",
    "mean_degree": "Its mean degree.",
    "feature_width": "The width of a node's input.",
    "peak_rss_mb": "The run's peak host memory in MiB, with libraries and the mapped dataset.",
    "peak_gpu_mb": "Its peak GPU memory, from NVML.",
    "train_rss_mb": "The host's peak in preparation and training. Linux only.",
    "eval_rss_mb": "The host's peak in evaluation. Linux only.",
    "train_gpu_mb": "The peak of torch's tensors in preparation and training.",
    "eval_gpu_mb": "Their peak in evaluation.",
    "energy_j": "The whole GPU's energy in training, unless too brief for its counter.",
    "cpu_wait_share": "Its threads' wait for cores that others held, over the time of training.",
    "device": "Such as `cuda:0`.",
    "threads": "The CPU threads of each of its processes.",
    "world_size": "The processes that trained it.",
    "concurrent_runs": "The runs that shared the machine; empty if a scheduler may add others.",
    "hardware": "The names of the GPU and the CPU.",
    "label": "The method's name in figures.",
    "role": "`baseline`, `proposed`, `control`, or `variant` of a baseline.",
    "order": "Its place in figures.",
    "synthetic": "Whether the graph was generated.",
    "random_features": "Whether seeded random features stand in for missing ones.",
    "sweep": "The keys that `--sweep` varied, joined by commas.",
    "details": "JSON that the method reports about its final weights.",
    "code": "The version, and hashes of the harness, the method and any plug-in's model.",
    "versions": "The versions of the libraries that the run uses, as JSON.",
    "command": "The command that made the row.",
    "finished_at": "When the run ended, in UTC.",
    "run_id": "A hash of all that could change its result.",
}
RUN_COLUMNS = tuple(RUN_MEANINGS)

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
EPOCH_MEANINGS = {  # of those that runs.csv lacks
    "epoch": "The epoch in progress, counted from 1. It may repeat or skip.",
    "loss": "The mean task loss since the last validation, without a method's penalties.",
    "valid_loss": "The loss on the validation set.",
}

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
