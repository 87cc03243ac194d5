"""`bench.SavedRun`: what `run --save` kept, loaded again."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bench.config.settings import Settings
from bench.data.cache import open_dataset
from bench.data.dataset import Dataset
from bench.data.load import load_dataset
from bench.data.messages import graph_of, relation_names
from bench.data.problem import open_problem, raw_features
from bench.data.scaling import scaled, with_embeddings
from bench.errors import BadInput, shorten
from bench.graph.edge_table import NodeTypes
from bench.models.decoder import MlpDecoder
from bench.models.embeddings import add_embeddings
from bench.models.inference import evaluate
from bench.models.model import Model
from bench.models.spec import ModelSpec, model_spec
from bench.plugins.registry import discover
from bench.results.schema import DECODER, FACTS, FORMAT_VERSION, PREDICTIONS, WEIGHTS
from bench.tasks.node import for_all_classes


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
        try:
            self._facts = json.loads((self._folder / FACTS).read_bytes())
        except (OSError, ValueError) as error:
            raise BadInput(
                f"{folder} is not a saved run ({error}); `run --save` writes OUT/saved/RUN_ID"
            ) from None
        if self._facts["format_version"] > FORMAT_VERSION:
            raise BadInput(f"{folder} is from a newer yoso-bench; upgrade to read it")
        settings = Settings.model_validate({"direction": "undirected"} | self._facts["settings"])
        self.settings = settings._with_sizes(tuple(self._facts.get("sizes", settings._sizes)))

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row for each node, under the dataset's own ids and names of classes."""
        with (self._folder / PREDICTIONS).open("rb") as stream:  # pyarrow takes only UTF-8 paths
            return pd.read_parquet(stream)

    @cached_property
    def weights(self) -> dict[str, Tensor]:
        """The model's `state_dict`, on the host."""
        return torch.load(self._folder / WEIGHTS, weights_only=True)

    @cached_property
    def model(self) -> Model:
        """With those weights, in evaluation mode. Not for a method with a model of its own."""
        facts = self._facts
        if facts["own_model"]:
            raise BadInput(
                f"{facts['method']} builds a model or predicts in its own way; use `predictions`, "
                "or load `weights` into the module that it builds"
            )
        model = self._spec.kind(facts["width_in"], facts["width_out"], self.settings)
        if facts.get("embedded"):
            add_embeddings(model, NodeTypes(*facts["embedded"]))
        model.load_state_dict(self.weights)
        return model.eval()

    @cached_property
    def decoder(self) -> torch.nn.Module:
        """Under link_decoder=mlp, `decoder(rows[u], rows[v])` gives the logits of links."""
        if not (self._folder / DECODER).exists():
            raise BadInput("the run has no decoder; a link's score is the dot product of two rows")
        decoder = MlpDecoder(self._facts["width_out"])
        decoder.load_state_dict(torch.load(self._folder / DECODER, weights_only=True))
        return decoder.eval()

    def predict(self, graph: Any, data_root: str | Path | None = None) -> Tensor:
        """The model's output rows for every node: logits, or embeddings for links.

        A class that no training node had has no output in `model`, and the logit -inf here.

        Args:
            graph: Anything that `bench.run` takes, with features like those of the training graph.
                They are scaled, and its edges are taken, as they were in training.
            data_root: The folder that holds named datasets.
        """
        model, facts = self.model, self._facts
        stored = load_dataset(graph, Path(data_root) if data_root else None)
        dataset = open_dataset(stored.folder)
        if (facts.get("typed") or dataset.node_types or self.settings.embeddings) and (
            stored.fingerprint != facts["fingerprint"].partition("-")[0]
        ):
            cause = (
                "has learned embeddings"
                if self.settings.embeddings
                else "or the graph has types of node"
            )
            raise BadInput(f"the model {cause}, so it predicts on its own graph alone")
        if dataset.node_types:
            features = open_problem(stored.folder, self.settings).features
        else:
            features = self._features_of(dataset)
        whole = graph_of(
            self._as_trained(replace(dataset, features=features)), self.settings, self._spec
        )
        if self._spec.reads_types and whole._sizes != self.settings._sizes:
            raise BadInput(
                "the graph's edges have other types or attributes than the model was trained on"
            )
        nodes = np.arange(whole.num_nodes)
        outputs = evaluate(model, whole, nodes, lambda: whole._features, self.settings.depth)
        return for_all_classes(outputs, facts["classes"]) if facts.get("classes") else outputs

    def _as_trained(self, dataset: Dataset) -> Dataset:
        """A run from before graphs had weights and types saw the pairs alone."""
        if "relations" not in self._facts:
            return replace(dataset, edges=None, relations=(), symmetric=True)
        names = relation_names(dataset, dataset.direction_for(self.settings.direction))
        if self._spec.reads_types and names != self._facts["relations"]:
            raise BadInput(
                f"the graph's relations are {shorten(', '.join(names), 120)}, and the model was "
                f"trained on {shorten(', '.join(self._facts['relations']), 120)}"
            )
        return dataset

    def _features_of(self, dataset: Dataset) -> Any:
        facts, features = self._facts, None
        width = 0 if dataset.features is None else dataset.features.shape[1]
        own = dataset.num_nodes * self.settings.embeddings
        due = 0 if facts["random_features"] else facts["width_in"] - own
        if width != due:
            raise BadInput(f"the graph has {width} features, and the model was trained on {due}")
        if width or not own:
            raw = raw_features(dataset, self.settings)
            features = scaled(raw, self.settings.scaling, np.array(facts["moments"]))
        return with_embeddings(features, own) if own else features

    @cached_property
    def _spec(self) -> ModelSpec:
        plugin = discover(self._plugins).model(self.settings.model)
        return model_spec(self.settings, plugin.kind if plugin else None)
