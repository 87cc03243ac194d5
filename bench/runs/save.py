"""Writing a run's best weights and its predictions."""

import shutil
from pathlib import Path

import numpy as np
import torch

from bench.data.cache import open_dataset, read_names
from bench.data.messages import relation_names
from bench.data.problem import fitted_scaling
from bench.models.embeddings import embeddings_of
from bench.plugins.origins import PluginEntry
from bench.results.saved import DECODER, HELD_OUT, MODEL, OUTPUTS, PREDICTIONS, WEIGHTS, write_facts
from bench.results.schema import FORMAT_VERSION
from bench.runs.spec import Row, RunSpec
from bench.training.trainer import Trainer


def save_run(spec: RunSpec, trainer: Trainer, outcome: Row, model: PluginEntry | None) -> None:
    """Write the run's best weights, predictions and facts to a temporary folder.

    The run may yet fail, so `commit_saved` moves the folder into place. `model` is None unless it
    is a plug-in's.
    """
    assert spec.save_in is not None and trainer.best is not None
    partial = _hidden_sibling(spec.save_in / spec.columns["run_id"], "partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)

    import pyarrow as pa
    from pyarrow import parquet

    best, held = trainer.best, trainer.task.dataset.edge_split
    contents = {WEIGHTS: best.weights, DECODER: best.decoder, OUTPUTS: best.outputs}
    if (
        spec.settings.task == "link"
        and held
        and not open_dataset(spec.dataset_folder).split_by_date
    ):
        contents[HELD_OUT] = torch.from_numpy(np.concatenate([held.valid, held.test]))
    # Neither library can open a path that is not UTF-8.
    for name in (name for name, content in contents.items() if content is not None):
        with (partial / name).open("wb") as stream:
            torch.save(contents[name], stream)
    with (partial / PREDICTIONS).open("wb") as stream:
        parquet.write_table(pa.table(_prediction_columns(spec, trainer)), stream)
    if model and model.origin.endswith(".py"):
        shutil.copyfile(model.origin, partial / MODEL)
    facts = _facts(spec, trainer, outcome) | {"model_code": model and model.module_hash()}
    write_facts(partial, facts)


def commit_saved(folder: Path, finished: bool) -> None:
    """Move what `save_run` wrote to `folder` if the run finished, or else delete it.

    The folder appears whole or not at all.
    """
    partial, earlier = _hidden_sibling(folder, "partial"), _hidden_sibling(folder, "earlier")
    if finished:
        if folder.exists():
            shutil.rmtree(earlier, ignore_errors=True)
            folder.rename(earlier)
        partial.rename(folder)
    shutil.rmtree(earlier if finished else partial, ignore_errors=True)


def _hidden_sibling(folder: Path, suffix: str) -> Path:
    return folder.with_name(f".{folder.name}.{suffix}")


def _prediction_columns(spec: RunSpec, trainer: Trainer) -> dict[str, object]:
    """The table of predictions by column: each node's id, and its embedding or probabilities."""
    assert trainer.best is not None
    values, dataset = trainer.best.predictions, trainer.task.dataset
    nodes, classes, *_ = read_names(spec.dataset_folder)
    columns: dict[str, object] = {"id": nodes or np.arange(dataset.num_nodes)}
    if spec.settings.task == "link":
        return columns | {f"embedding_{j}": column for j, column in enumerate(values.T)}

    parts = np.full(dataset.num_nodes, "", object)
    for part, members in dataset.node_splits[str(spec.settings.split)]._asdict().items():
        parts[members] = part
    columns["split"] = parts
    classes = classes or list(range(values.shape[1]))
    if dataset.labels is not None and dataset.labels.ndim == 1:
        columns["prediction"] = [classes[number] for number in values.argmax(axis=1)]
    return columns | {f"p_{name}": column for name, column in zip(classes, values.T, strict=True)}


def _facts(spec: RunSpec, trainer: Trainer, outcome: Row) -> Row:
    """What `SavedRun` needs to know to rebuild the model and to check a new graph against it."""
    task = trainer.task
    dataset, names = open_dataset(spec.dataset_folder), read_names(spec.dataset_folder)
    standard = fitted_scaling(dataset, spec.settings)
    return {
        "format_version": FORMAT_VERSION,
        **{
            key: spec.columns[key] for key in ("run_id", "dataset", "fingerprint", "method", "seed")
        },
        **{key: outcome[key] for key in ("best_epoch", "valid_score", "test_score")},
        "settings": spec.settings.model_dump(),
        "params": spec.params,
        "width_in": task.graph.compact_features.shape[1],
        "width_out": task.output_width,
        "classes": task.output_classes,
        "random_features": spec.columns["random_features"],
        "own_model": not trainer.method._capabilities.trains_shared_model,
        "relations": relation_names(task.dataset, spec.settings.direction),
        "weighted": dataset.edges is not None and dataset.edges.weights is not None,
        "features": names.features,
        "fills": names.fills,
        "edge_features": names.edge_features,
        "read": names.keys,
        "sizes": task.graph._sizes,
        "typed": bool(task.dataset.node_types),
        "embedded": task.graph._node_types if embeddings_of(trainer.method.model) else None,
        "moments": None if standard is None else standard.tolist(),
        "source": spec.dataset_folder.name,
    }
