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
from scipy.sparse import csr_array
from torch import Tensor

from bench.config.settings import Settings
from bench.data.cache import open_dataset, read_edge_details_hash, read_names
from bench.data.dataset import Dataset, Names
from bench.data.holdout import given_held_out, hold_out_edges, without_pairs
from bench.data.load import StoredDataset, load_dataset
from bench.data.matching import in_trained_order, places_among, with_trained_fills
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

# The read keys that describe the training graph's files, and those that ask for no labels.
_FILE_KEYS = {"edges", "nodes", "header", "no_header"}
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
        path = saved.verified(self._folder / name, self._facts)
        try:
            with path.open("rb") as stream:  # pyarrow takes only UTF-8 paths
                is_table = name == saved.PREDICTIONS
                return (
                    pd.read_parquet(stream) if is_table else torch.load(stream, weights_only=True)
                )
        except Exception as error:  # a damaged file can make a parser raise nearly anything
            raise saved.damaged(path) from error

    def _has(self, name: str) -> bool:
        """Whether the run saved a file of this name."""
        return name in self._facts.get("checksums", ())

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A table with a row for each node, under the dataset's own ids and names of classes."""
        return self._load(saved.PREDICTIONS)

    @cached_property
    def weights(self) -> dict[str, Tensor]:
        """The model's `state_dict`, on the host."""
        return self._load(saved.WEIGHTS)

    @cached_property
    def model(self) -> Model:
        """The trained model, in evaluation mode. Refused for a method with a model of its own."""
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
        """The decoder of link_decoder=mlp. `decoder(rows[u], rows[v])` gives links' logits."""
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
        same_graph = stored.fingerprint == facts["fingerprint"].partition("-")[0]
        same_columns = same_graph and names.features in (
            None,
            facts.get("features") or names.features,
        )
        if self._has(saved.OUTPUTS) and same_columns and self._has_same_details(stored):
            outputs = self._load(saved.OUTPUTS)
        else:
            outputs = self._outputs(stored, names, same_graph, same_columns)
        if self.settings.task == "link" and self.settings.link_loss == "cosine" and self.weights:
            return torch.nn.functional.normalize(outputs, dim=1)
        return for_all_classes(outputs, facts["classes"]) if facts.get("classes") else outputs

    def _read(self, graph: Any, data_root: Path | None) -> StoredDataset:
        """Load a graph, with the run's read keys if it is a user's files and they fit.

        Fewer keys are tried in turn, as the files may have other names, or no labels.
        """
        keys = self._facts.get("read") or {}
        path = Path(graph) if isinstance(graph, str | os.PathLike) else None
        if path and path.suffix not in (".yaml", ".yml") and path.expanduser().exists():
            columns = {key: keys[key] for key in keys.keys() - _FILE_KEYS}
            for attempt in (keys, columns, columns | _NO_TASK):
                with suppress(BadInput):
                    return load_dataset(graph, data_root, keys=ReadKeys(**attempt))
        return load_dataset(graph, data_root)

    def _has_same_details(self, stored: StoredDataset) -> bool:
        """Whether the edges' direction, attributes and held-out pairs are those of the run.

        True also if the run did not depend on them, and so did not record their hash.
        """
        details = self._facts["fingerprint"].partition("-")[2]
        return details in ("", read_edge_details_hash(stored.folder))

    def _outputs(
        self, stored: StoredDataset, names: Names, same_graph: bool, same_columns: bool
    ) -> Tensor:
        """Evaluate the model on every node.

        `same_graph` says that the fingerprint is the run's, and `same_columns` that the names of
        the features are too.
        """
        model, settings, dataset = self.model, self.settings, open_dataset(stored.folder)
        if settings.embeddings and not same_graph:
            raise BadInput(
                "the model has learned embeddings, so it predicts on its own graph alone"
            )
        if (self._facts.get("typed") or dataset.node_types) and not same_columns:
            raise BadInput("with types of node, a model predicts on its own graph alone")
        ids = names.nodes or range(dataset.num_nodes)
        if dataset.node_types:
            features = open_problem(stored.folder, settings).features
        else:
            features = self._features_of(dataset, names, None if same_graph else ids)
        if settings.task == "link":
            dataset = self._without_held_out(
                dataset, ids, same_graph and self._has_same_details(stored)
            )
        dataset = self._with_trained_edges(replace(dataset, features=features), names)
        whole = graph_of(dataset, settings, self._spec)
        if self._spec.reads_types and whole._sizes != settings._sizes:
            raise BadInput(
                "the graph's edges have other types or attributes than the model was trained on"
            )
        nodes = np.arange(whole.num_nodes)
        return evaluate(model, whole, nodes, lambda: whole._features, settings.depth)

    def _without_held_out(self, dataset: Dataset, ids: Sequence[Any], same_graph: bool) -> Dataset:
        """The graph without the pairs that the run was scored on, or that it holds out itself."""
        if same_graph:
            return hold_out_edges(dataset)
        pairs = given_held_out(dataset)
        if self._has(saved.HELD_OUT):
            run_pairs = places_among(self.predictions["id"], ids)[
                self._load(saved.HELD_OUT).numpy()
            ]
            pairs = np.concatenate([pairs, run_pairs[(run_pairs >= 0).all(axis=1)]])
        return without_pairs(dataset, pairs)

    def _with_trained_edges(self, dataset: Dataset, names: Names) -> Dataset:
        """The graph with the edge weights and attributes that the model was trained to read."""
        facts, edges = self._facts, dataset.edges
        if "relations" not in facts:  # an older format, whose runs saw unweighted pairs alone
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
        """The features, ordered, filled and scaled as in training. `ids` are None on its graph."""
        facts, raw = self._facts, dataset.features
        embedded = dataset.num_nodes if self.settings.embeddings else 0
        expected = 0 if facts["random_features"] else facts["width_in"] - embedded
        raw = in_trained_order(raw, names.features, facts.get("features"))
        if (width := 0 if raw is None else raw.shape[1]) != expected:
            raise BadInput(
                f"the graph has {width} features, and the model was trained on {expected}"
            )
        if names.gaps and names.fills and facts.get("fills"):
            shape = dataset.num_nodes, len(names.fills)
            gaps = csr_array((np.ones(len(names.gaps[0])), tuple(names.gaps)), shape)
            gaps = in_trained_order(gaps, names.features, facts.get("features"))
            raw = with_trained_fills(raw, gaps, facts["fills"])
        if raw is None and not embedded:
            raw = self._random_features(dataset.num_nodes, ids)
        if raw is not None:
            raw = scaled(raw, self.settings.scaling, np.array(facts["moments"]))
        return with_embeddings(raw, embedded) if embedded else raw

    def _random_features(self, count: int, ids: Sequence[Any] | None) -> Matrix:
        """Random features, in which a node has the row that it had in training, or a new one."""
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
        plugin = discover(self._plugins).model(self.settings.model)
        code = self._facts.get("model_code")
        if plugin and code not in (None, plugin.module_hash()):
            copy = self._folder / saved.MODEL
            advice = f"; pass the copy that was kept, {copy}" if self._has(saved.MODEL) else ""
            raise BadInput(
                f"the code of the model {self.settings.model} in {plugin.origin} is not the code "
                f"that was trained{advice}"
            )
        return model_spec(self.settings, plugin.cls if plugin else None)
