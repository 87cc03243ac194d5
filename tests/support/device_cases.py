"""Every method, model, task and mode, as runs of a few steps."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from bench.config.settings import Settings
from bench.contract.capabilities import capabilities
from bench.contract.support import Unsupported, check_support
from bench.models.spec import model_spec
from bench.plugins.origins import why_unavailable
from bench.plugins.registry import discover
from support.graphs import bags_of_words, communities, trainer_for
from support.tangled import tangled

METHODS = {n: f.cls for n, f in discover().methods.items() if not why_unavailable(f.cls)}
FOR_EVERY_METHOD = [
    {},
    {"task": "link"},
    {"sparse": True},
    {"protocol": "inductive"},
    {"pipeline": "overlap"},
    {"features": "device"},
    {"features": "cache"},
    {"features": "disk"},
    {"precision": "bf16"},
    {"sampler": "device"},
    {"sampler": "device", "features": "device", "workers": 2, "model": "sage", "precompute": "off"},
    {"sampler": "device", "task": "link", "link_decoder": "mlp", "features": "cache"},
    {"direction": "directed"},
    {"direction": "both", "model": "rgcn"},
    {"direction": "both", "model": "rgcn", "sampler": "device", "features": "device"},
]
FOR_EACH_KIND = [
    *({"model": model, "precision": "bf16"} for model in ("gat", "gin")),
    *(
        {"model": model, "norm": "batch", "residual": True, "depth": 3}
        for model in ("gcn", "sage", "gat", "gin")
    ),
    {"task": "link", "link_targets": "hidden", "embeddings": True, "pipeline": "overlap"},
    {"task": "link", "link_loss": "cosine"},
    {"direction": "both", "model": "rgcn", "precision": "bf16", "pipeline": "overlap"},
    {"direction": "directed", "model": "rgcn", "sparse": True},
]


def _cases():
    kinds = ("graphsage", "graphsaint-rw", "gas", "full-batch")
    for name, kind in METHODS.items():
        for changes in FOR_EVERY_METHOD + FOR_EACH_KIND * (name in kinds):
            settings = Settings(**{key: v for key, v in changes.items() if key != "sparse"})
            try:
                check_support(kind, settings, model_spec(settings))
            except Unsupported:
                continue
            if "direction" in changes and not kind.follows_edges:  # that graph has weights
                continue
            if changes.get("sampler") != "device" or capabilities(kind).samples_on_device:
                spelled = ",".join(f"{key}={value}" for key, value in changes.items())
                yield pytest.param(name, changes, id=f"{name}:{spelled}")


CASES = list(_cases())


def start(name, device, sparse=False, params=None, featureless=False, **changes):
    settings = {"dropout": 0, "max_steps": 2, "epochs": 3} | changes
    if changes.get("task") == "link":
        settings["metric"] = "hits@20"
    dataset = bags_of_words(400) if sparse else communities()
    if "direction" in changes:
        typed = tangled(venue_features=not featureless)
        dataset = replace(typed, features=dataset.features[: typed.num_nodes]) if sparse else typed
    return trainer_for(METHODS[name], dataset, params, device=device, **settings)


def train(trainer, weights=None):
    """Three epochs, so that a whole-graph method ends a round. Their losses, and the outputs."""
    is_trained = bool(trainer._optimisers)
    losses = [trainer.train_epoch() for _ in range(3 * is_trained)]
    trainer._feed.close()
    if weights:
        trainer.method.model.load_state_dict(weights)
    trainer.method.model.eval()
    with torch.no_grad():
        predict = trainer.task.predictor(trainer.method)
        outputs = predict(np.arange(trainer.task.whole_graph.num_nodes))
        assert np.isfinite(trainer.task.scorer(predict, is_trained)("loss"))
    return losses, outputs
