"""Which settings a method can run under, and the sizes that it takes from the graph."""

from collections.abc import Sequence
from typing import Any

from bench.config.settings import Params, Settings
from bench.contract.epoch import Examples
from bench.contract.method import Method, SeedMethod, WholeGraphMethod, declares, overrides
from bench.errors import BadInput
from bench.models.gnn import BUILT_IN_MODELS, GNN
from bench.models.model import Model
from bench.models.spec import ModelSpec

# A method with one of these hooks knows something of its model.
_MODEL_HOOKS = ("build_model", "forward", "predict")
_DENSE_EMBEDDINGS = 20_000
_LABELS_A_STEP = 4096


class Unsupported(BadInput):
    """A method and settings that cannot work together, on any graph."""

    def __init__(self, method: type[Method], cause: str, advice: str) -> None:
        super().__init__(f"{method.name} {cause}; {advice}, or leave it out of --methods")
        self.notice = f"{method.name} is left out: it {cause}"


def _owner(method: type[Method], attribute: str) -> int:
    """How far up its base classes the attribute is set."""
    return next(place for place, kind in enumerate(method.__mro__) if attribute in vars(kind))


def _declares_models(method: type[Method]) -> bool:
    """Whether `models` is set by the class that overrides the model's hooks, or by a subclass."""
    own = [hook for hook in _MODEL_HOOKS if overrides(method, hook)]
    return all(_owner(method, "models") <= _owner(method, hook) for hook in own)


def takes_sparse(method: type[Method], examples: Examples) -> bool:
    """Whether features can stay sparse. A subclass that overrides a hook must declare it again."""
    hooks = ("build_model", "forward")
    declared = all(_owner(method, "takes_sparse") <= _owner(method, hook) for hook in hooks)
    # Rows on the device are gathered by one dense `index_select`.
    gathers = examples.settings.features == "host" or issubclass(method, WholeGraphMethod)
    return method.takes_sparse and declared and gathers and examples.model.kind is GNN


def supported_models(method: type[Method]) -> Sequence[str]:
    if _declares_models(method):
        return method.models
    return [name for name in method.models if name not in ("gat", "gin")] or method.models


def trains_any_model(method: type[Method]) -> bool:
    return set(BUILT_IN_MODELS) <= set(supported_models(method))


def supported_values(method: type[Method], settings: Settings) -> dict[str, Sequence[Any]]:
    """For each setting that the method restricts, the values that it takes."""
    values: dict[str, Sequence[Any]] = {"task": method.tasks}
    if not trains_any_model(method):
        values["model"] = supported_models(method)
        if any(overrides(method, hook) for hook in _MODEL_HOOKS):
            values |= {"norm": ["none"], "residual": [False]}
    if method.depths:
        values["depth"] = method.depths
    if _owner(method, "predict") < _owner(method, "predict_unseen"):
        values["protocol"] = ["transductive"]
        if settings.task == "link":
            values["link_targets"] = ["kept"]
    if not (issubclass(method, WholeGraphMethod) or declares(method, "samples_on_device")):
        values["sampler"] = ["host"]
    if settings.precompute != "auto":
        values["precompute"] = method.precompute
    return values


def check_support(method: type[Method], settings: Settings, model: ModelSpec) -> Settings:
    """The settings with `precompute` decided. Raises Unsupported."""

    def spell(key: str, value: Any) -> str:
        return f"{key}={str(value).lower()}"

    for key, choices in supported_values(method, settings).items():
        if getattr(settings, key) not in choices:
            advice = f"use {' or '.join(spell(key, choice) for choice in choices)}"
            cause = f"does not support {spell(key, getattr(settings, key))}"
            raise Unsupported(method, cause, advice)
    if method.by_layer and model.kind.forward not in (Model.forward, GNN.forward):
        cause = f"calls one layer at a time, and model={settings.model} has a `forward` of its own"
        raise Unsupported(method, cause, "use another model")
    choices = method.precompute if settings.precompute == "auto" else [settings.precompute]
    for choice in choices:
        if choice == "off" or (model.can_precompute and settings.depth > 1):
            return settings.model_copy(update={"precompute": choice})
    if settings.depth == 1:
        cause = "has nothing to sample with depth=1 and precompute=on"
        raise Unsupported(method, cause, "use more layers")
    key = "residual" if settings.residual else "model"
    cause = f"cannot have precompute=on with {spell(key, getattr(settings, key))}"
    advice = "use precompute=off" if "off" in method.precompute else f"change {key}"
    raise Unsupported(method, cause, advice)


def fit_method(method: type[Method], params: Params, examples: Examples) -> tuple[Settings, Any]:
    """Refuse what the method does not support, and fill in every size that follows the graph."""
    settings = check_support(method, examples.settings, examples.model)
    if settings.embeddings and examples.graph.num_nodes > _DENSE_EMBEDDINGS:
        smooths = issubclass(method, WholeGraphMethod) and overrides(method, "predict")
        if smooths or not takes_sparse(method, examples):
            cause = f"needs N × N numbers for embeddings=true, and N is over {_DENSE_EMBEDDINGS:,}"
            raise Unsupported(method, cause, "use a built-in model with features=host")
    if issubclass(method, SeedMethod):
        about_an_eighth = 1 << (examples.num_examples // 8).bit_length()
        settings = settings.with_defaults(batch_size=min(1024, max(16, about_an_eighth)))
    else:
        size = _whole_graph_batch(settings, examples) if _takes_batches(method) else None
        settings = settings.model_copy(update={"batch_size": size})
    return settings, method.fit_params(params, examples.graph, settings)


def _takes_batches(method: type[Method]) -> bool:
    """A subclass that overrides `forward` must declare `takes_batches` again."""
    if not (issubclass(method, WholeGraphMethod) and method.takes_batches):
        return False
    return _owner(method, "takes_batches") <= _owner(method, "forward")


def _whole_graph_batch(settings: Settings, examples: Examples) -> int | None:
    """None stands for every label, or for `link_edges` edges."""
    if settings.task == "link":
        return settings.batch_size
    size = settings.batch_size or _LABELS_A_STEP
    return size if size < examples.num_examples else None
