"""`bench.SavedRun`: what `run --save` kept, loaded again."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bench.config.settings import Settings
from bench.data.cache import open_dataset, read_details, read_names
from bench.data.dataset import Dataset, Names
from bench.data.holdout import given_held_out, hold_out_edges, without_pairs
from bench.data.load import StoredDataset, load_dataset
from bench.data.matching import in_trained_order, places_among
from bench.data.messages import graph_of, relation_names
from bench.data.problem import open_problem
from bench.data.read_keys import ReadKeys
from bench.data.scaling import random_features, scaled, with_embeddings
from bench.errors import BadInput, shorten
from bench.graph.edge_table import NodeTypes
from bench.graph.features import Matrix
from bench.models.decoder import MlpDecoder
from bench.models.embeddings import add_embeddings
from bench.models.inference import evaluate
from bench.models.model import Model
from bench.models.spec import ModelSpec, model_spec
from bench.plugins.registry import discover
from bench.results import saved
from bench.results.schema import FORMAT_VERSION
from bench.tasks.node import for_all_classes

_OF_FILES = {"edges", "nodes", "header", "no_header"}
_NO_TASK = {"label": (), "split": (), "masks": ()}


class SavedRun:
    """The best validation epoch of a run that had `--save`.

    Args:
        folder: `OUT/saved/RUN_ID`, where `run_id` is the column of runs.csv.
        plugins: The file that defines its model, if that is a plug-in.

    Attributes:
        settings: The run's shared settings.
    """

    def __init__(self, folder: str | Path, plugins: Sequence[str | Path] = ()) -> None:
        self._folder, self._plugins = Path(folder), plugins
        self._facts = saved.read_facts(self._folder)
        if self._facts["format_version"] > FORMAT_VERSION:
            raise BadInput(f"{folder} is from a newer yoso-bench; upgrade to read it")
        settings = Settings.model_validate({"direction": "undirected"} | self._facts["settings"])
        self.settings = settings._with_sizes(tuple(self._facts.get("sizes", settings._sizes)))

    def _load(self, name: str) -> Any:
        path = saved.intact(self._folder / name, self._facts)
        try:
            with path.open("rb") as stream:  # pyarrow takes only UTF-8 paths
                is_table = name == saved.PREDICTIONS
                return (
                    pd.read_parquet(stream) if is_table else torch.load(stream, weights_only=True)
                )
        except Exception as error:  # a damaged file can make a parser raise nearly anything
            raise saved.damaged(path) from error

    def _has(self, name: str) -> bool:
        return name in self._facts.get("checksums", ())

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row for each node, under the dataset's own ids and names of classes."""
        return self._load(saved.PREDICTIONS)

    @cached_property
    def weights(self) -> dict[str, Tensor]:
        """The model's `state_dict`, on the host."""
        return self._load(saved.WEIGHTS)

    @cached_property
    def model(self) -> Model:
        """With those weights, in evaluation mode. Not for a method with a model of its own."""
        facts = self._facts
        if facts["own_model"]:
            raise BadInput(
                f"{facts['method']} builds a model or predicts in its own way, so it has outputs "
                "for its own graph alone; use `predictions`, or load `weights` into its module"
            )
        model = self._spec.kind(facts["width_in"], facts["width_out"], self.settings)
        if facts.get("embedded"):
            add_embeddings(model, NodeTypes(*facts["embedded"]))
        try:
            model.load_state_dict(self.weights)
        except RuntimeError as error:
            cause = shorten(" ".join(str(error).split()), 200)
            raise BadInput(f"the weights do not fit {self.settings.model}: {cause}") from None
        return model.eval()

    @cached_property
    def decoder(self) -> torch.nn.Module:
        """Under link_decoder=mlp, `decoder(rows[u], rows[v])` gives the logits of links."""
        if not (self._has(saved.DECODER) or (self._folder / saved.DECODER).exists()):
            raise BadInput("the run has no decoder; a link's score is the dot product of two rows")
        decoder = MlpDecoder(self._facts["width_out"])
        decoder.load_state_dict(self._load(saved.DECODER))
        return decoder.eval()

    def predict(self, graph: Any, data_root: str | Path | None = None) -> Tensor:
        """The model's output rows for every node: logits, or embeddings for links.

        A class that no training node had has no output in `model`, and the logit -inf here.

        Args:
            graph: Anything that `bench.run` takes, with the features of the training graph. They
                are found by name and scaled, and its edges are taken, as they were in training.
            data_root: The folder that holds named datasets.
        """
        facts, stored = self._facts, self._read(graph, Path(data_root) if data_root else None)
        names = read_names(stored.folder)
        is_own = stored.fingerprint == facts["fingerprint"].partition("-")[0]
        is_same = is_own and names.features in (None, facts.get("features") or names.features)
        if self._has(saved.OUTPUTS) and is_same and self._has_own_details(stored):
            outputs = self._load(saved.OUTPUTS)
        else:
            outputs = self._outputs(stored, names, is_own, is_same)
        if self.settings.task == "link" and self.settings.link_loss == "cosine" and self.weights:
            return torch.nn.functional.normalize(outputs, dim=1)
        return for_all_classes(outputs, facts["classes"]) if facts.get("classes") else outputs

    def _read(self, graph: Any, data_root: Path | None) -> StoredDataset:
        """Files are read by the run's keys where those fit, as new nodes may have no labels."""
        keys = self._facts.get("read") or {}
        if isinstance(graph, str | os.PathLike) and Path(graph).suffix not in (".yaml", ".yml"):
            columns = {key: keys[key] for key in keys.keys() - _OF_FILES}
            for attempt in (keys, columns, columns | _NO_TASK) * Path(graph).expanduser().exists():
                with suppress(BadInput):
                    return load_dataset(graph, data_root, keys=ReadKeys(**attempt))
        return load_dataset(graph, data_root)

    def _has_own_details(self, stored: StoredDataset) -> bool:
        details = self._facts["fingerprint"].partition("-")[2]
        return details in ("", read_details(stored.folder))

    def _outputs(self, stored: StoredDataset, names: Names, is_own: bool, is_same: bool) -> Tensor:
        model, settings, dataset = self.model, self.settings, open_dataset(stored.folder)
        if settings.embeddings and not is_own:
            raise BadInput(
                "the model has learned embeddings, so it predicts on its own graph alone"
            )
        if (self._facts.get("typed") or dataset.node_types) and not is_same:
            raise BadInput("with types of node, a model predicts on its own graph alone")
        ids = names.nodes or range(dataset.num_nodes)
        if dataset.node_types:
            features = open_problem(stored.folder, settings).features
        else:
            features = self._features_of(dataset, names, None if is_own else ids)
        if settings.task == "link":
            dataset = self._without_held_out(dataset, ids, is_own and self._has_own_details(stored))
        dataset = self._with_trained_edges(replace(dataset, features=features), names)
        whole = graph_of(dataset, settings, self._spec)
        if self._spec.reads_types and whole._sizes != settings._sizes:
            raise BadInput(
                "the graph's edges have other types or attributes than the model was trained on"
            )
        nodes = np.arange(whole.num_nodes)
        return evaluate(model, whole, nodes, lambda: whole._features, settings.depth)

    def _without_held_out(self, dataset: Dataset, ids: Sequence[Any], is_own: bool) -> Dataset:
        """Less the pairs that the run was scored on, and any that this graph holds out itself."""
        if is_own:
            return hold_out_edges(dataset)
        pairs = given_held_out(dataset)
        if self._has(saved.HELD_OUT):
            ours = places_among(self.predictions["id"], ids)[self._load(saved.HELD_OUT).numpy()]
            pairs = np.concatenate([pairs, ours[(ours >= 0).all(axis=1)]])
        return without_pairs(dataset, pairs)

    def _with_trained_edges(self, dataset: Dataset, names: Names) -> Dataset:
        facts, edges = self._facts, dataset.edges
        if "relations" not in facts:  # a run from before graphs had weights saw the pairs alone
            return replace(dataset, edges=None, relations=(), symmetric=True)
        if facts["weighted"] and (edges is None or edges.weights is None):
            raise BadInput("the graph's edges have no weights, and the model was trained with them")
        if edges and not facts["weighted"]:
            dataset = replace(dataset, edges=(edges := edges._replace(weights=None)))
        if not self._spec.reads_types:
            return dataset
        relations = relation_names(dataset, dataset.direction_for(self.settings.direction))
        if relations != facts["relations"]:
            raise BadInput(
                f"the graph's relations are {shorten(', '.join(relations), 120)}, and the model "
                f"was trained on {shorten(', '.join(facts['relations']), 120)}"
            )
        if edges and names.edge_features and facts["edge_features"]:
            values = in_trained_order(edges.attributes, names.edge_features, facts["edge_features"])
            dataset = replace(dataset, edges=edges._replace(attributes=values))
        return dataset

    def _features_of(self, dataset: Dataset, names: Names, ids: Sequence[Any] | None) -> Any:
        """`ids` are None for the run's own graph."""
        facts, raw = self._facts, dataset.features
        own = dataset.num_nodes * self.settings.embeddings
        due = 0 if facts["random_features"] else facts["width_in"] - own
        if names.features and facts.get("features"):
            raw = in_trained_order(raw, names.features, facts["features"])
        if (width := 0 if raw is None else raw.shape[1]) != due:
            raise BadInput(f"the graph has {width} features, and the model was trained on {due}")
        if raw is None and not own:
            raw = self._random_features(dataset.num_nodes, ids)
        if raw is not None:
            raw = scaled(raw, self.settings.scaling, np.array(facts["moments"]))
        return with_embeddings(raw, own) if own else raw

    def _random_features(self, count: int, ids: Sequence[Any] | None) -> Matrix:
        """A node has the row that it had in training, and a new node a new one."""
        if ids is None:
            return random_features(count, self.settings.random_features)
        rows, known = places_among(ids, self.predictions["id"]), len(self.predictions)
        if 2 * (new := int(np.sum(rows < 0))) > count:
            raise BadInput(
                f"the model was trained without features, so it knows nodes by their ids, and "
                f"{new:,} of this graph's {count:,} are new"
            )
        rows[rows < 0] = known + np.arange(new)
        return random_features(known + new, self.settings.random_features)[rows]

    @cached_property
    def _spec(self) -> ModelSpec:
        plugin, code = (
            discover(self._plugins).model(self.settings.model),
            self._facts.get("model_code"),
        )
        if plugin and code not in (None, plugin.own_hash()):
            kept = f"; pass the copy that was kept, {self._folder / saved.MODEL}"
            raise BadInput(
                f"the code of the model {self.settings.model} in {plugin.origin} is not the code "
                f"that was trained{kept * self._has(saved.MODEL)}"
            )
        return model_spec(self.settings, plugin.kind if plugin else None)
