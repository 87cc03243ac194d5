"""What a method supports and which hooks are its own, by the rules of the manual."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

# Declaring all of these stands for any model.
ANY_MODEL = ("gcn", "sage", "gat", "gin")
# A method with one of these hooks knows something of its model.
_MODEL_HOOKS = ("build_model", "forward", "predict")


@dataclass(frozen=True)
class Capabilities:
    """What the harness may ask of a method. `own_X` means that it overrides the hook X."""

    own_build_model: bool
    own_forward: bool
    own_predict: bool
    own_predict_unseen: bool
    own_evaluation_batch: bool
    own_sample: bool
    own_subgraphs: bool
    models: Sequence[str]
    predicts_unseen: bool
    takes_sparse: bool
    takes_batches: bool
    takes_disk: bool
    takes_ranks: bool
    samples_ahead: bool
    samples_on_device: bool

    @property
    def trains_any_model(self) -> bool:
        return set(ANY_MODEL) <= set(self.models)

    @property
    def knows_its_model(self) -> bool:
        """Whether it overrides a hook that depends on the model's architecture."""
        return self.own_build_model or self.own_forward or self.own_predict

    @property
    def trains_shared_model(self) -> bool:
        """Whether the harness builds its model and evaluates it on whole neighbourhoods."""
        return self.learns_embeddings and not self.own_evaluation_batch

    @property
    def learns_embeddings(self) -> bool:
        """Whether the harness may put embeddings before the first layer of its model."""
        return not (self.own_build_model or self.own_predict or self.own_predict_unseen)

    @property
    def builds_in_parallel(self) -> bool:
        """Whether the harness calls a subgraph method's `node_sets` and `subgraph_on` itself."""
        return self.samples_ahead and not self.own_subgraphs


def capabilities(method: type) -> Capabilities:
    """The capabilities of a method's class, worked out at the first call."""
    return _work_out(method)


@cache
def _work_out(method: Any) -> Capabilities:
    def depth(attribute: str) -> int:
        """How far up its base classes the attribute is set."""
        return next(place for place, base in enumerate(method.__mro__) if attribute in vars(base))

    def is_own(hook: str) -> bool:
        base = next(each for each in method.__mro__ if each.__module__ == "bench.contract.method")
        return getattr(method, hook, None) is not getattr(base, hook, None)

    def covers(attribute: str, *hooks: str) -> bool:
        """Whether the attribute is set by the class that overrides these hooks, or below it."""
        return all(depth(attribute) <= depth(hook) for hook in hooks if is_own(hook))

    models = method.models
    if not covers("models", *_MODEL_HOOKS):
        models = [name for name in models if name not in ("gat", "gin", "rgcn")] or models
    hooks = (*_MODEL_HOOKS, "predict_unseen", "evaluation_batch", "sample", "subgraphs")
    return Capabilities(
        **{f"own_{hook}": is_own(hook) for hook in hooks},
        models=models,
        predicts_unseen=covers("predict_unseen", "predict"),
        takes_sparse=method.takes_sparse and covers("takes_sparse", "build_model", "forward"),
        takes_batches=getattr(method, "takes_batches", False)
        and covers("takes_batches", "forward"),
        takes_disk=not hasattr(method, "takes_disk")
        or (method.takes_disk and covers("takes_disk", "prepare", "keep_on_device", "forward")),
        takes_ranks=method.takes_ranks and covers("takes_ranks", "forward", "after_step"),
        # Neither of these is inherited.
        samples_ahead=vars(method).get("samples_ahead") is True,
        samples_on_device=vars(method).get("samples_on_device") is True,
    )
