"""Which settings a method can run under, and the sizes that it takes from the graph."""

from collections.abc import Sequence
from typing import Any

from bench.config.settings import Params, Settings
from bench.contract.capabilities import capabilities
from bench.contract.epoch import Workload
from bench.contract.method import Method, SeedMethod, SubgraphMethod, WholeGraphMethod
from bench.errors import BadInput
from bench.graph.graph import Graph
from bench.models.gnn import GNN
from bench.models.model import Model
from bench.models.spec import ModelSpec

_DENSE_EMBEDDINGS = 20_000
_LABELS_A_STEP = 4096


class Unsupported(BadInput):
    """A method and settings that cannot work together, or a method and a kind of graph."""

    def __init__(self, method: type[Method], cause: str, advice: str) -> None:
        super().__init__(f"{method.name} {cause}; {advice}, or leave it out of --methods")
        self.notice = f"{method.name} is left out: it {cause}"


def takes_sparse(method: type[Method], examples: Workload) -> bool:
    """Whether features can stay sparse."""
    # Rows on the device are gathered by one dense `index_select`.
    gathers = examples.settings.features == "host" or issubclass(method, WholeGraphMethod)
    return capabilities(method).takes_sparse and gathers and examples.model.kind is GNN


def learns_embeddings(method: type[Method]) -> bool:
    """Whether the method learns embeddings for the node types that have no features.

    One that must precompute does not, as PX would hold stale ones.
    """
    return capabilities(method).learns_embeddings and "off" in method.precompute


def supported_values(method: type[Method], settings: Settings) -> dict[str, Sequence[Any]]:
    """For each setting that the method restricts, the values that it takes."""
    values: dict[str, Sequence[Any]] = {"task": method.tasks}
    supports = capabilities(method)
    if not supports.trains_any_model:
        values["model"] = supports.models
        if supports.knows_its_model:
            values |= {"norm": ["none"], "residual": [False]}
    if issubclass(method, SubgraphMethod) and not method.follows_edges and settings.task == "link":
        values["link_targets"] = ["hidden"]  # or its entries would be taken for edges to predict
    if method.depths:
        values["depth"] = method.depths
    if "directed" not in method.graphs and settings.direction == "directed":
        values["direction"] = ["undirected"]
    if not supports.predicts_unseen:
        values["protocol"] = ["transductive"]
        if settings.task == "link":
            values["link_targets"] = ["kept"]
    if not (issubclass(method, WholeGraphMethod) or supports.samples_on_device):
        values["sampler"] = ["host"]
    if not supports.takes_disk:
        values["features"] = ["host", "device", "cache"]
    if settings.precompute != "auto":
        values["precompute"] = method.precompute
    return values


def check_support(
    method: type[Method], settings: Settings, model: ModelSpec, graph: Graph | None = None
) -> Settings:
    """The settings with `precompute` decided. Raises Unsupported if the method cannot run."""

    def spell(key: str, value: Any) -> str:
        return f"{key}={str(value).lower()}"

    for key, choices in supported_values(method, settings).items():
        if getattr(settings, key) not in choices:
            advice = f"use {' or '.join(spell(key, choice) for choice in choices)}"
            cause = f"does not support {spell(key, getattr(settings, key))}"
            raise Unsupported(method, cause, advice)
    if settings.world_size > 1 and not capabilities(method).takes_ranks:
        cause = "keeps a state beside its weights, of which each process would have its own"
        if issubclass(method, WholeGraphMethod):
            cause = "samples no batches that several processes could divide"
        raise Unsupported(method, cause, "use world_size=1")
    if method.by_layer and model.kind.forward not in (Model.forward, GNN.forward):
        cause = f"calls one layer at a time, and model={settings.model} has a `forward` of its own"
        raise Unsupported(method, cause, "use another model")
    choices = method.precompute if settings.precompute == "auto" else [settings.precompute]
    if graph and graph._tracks_edges and not method.follows_edges:
        cause = "joins nodes that have no edge, and so no weight or type"
        raise Unsupported(method, cause, "use a graph without weights, and a model without types")
    if graph and graph.weighted and "weighted" not in method.graphs:
        advice = "use another model" if graph._by_relation else "leave the weights out"
        raise Unsupported(method, "does not support a P with a weight for each edge", advice)
    if graph and graph._has_featureless_types and learns_embeddings(method):
        if "off" not in choices:
            cause = "cannot have precompute=on, as a type of node has learned embeddings"
            raise Unsupported(method, cause, "use precompute=off")
        if settings.world_size > 1:
            cause = "learns embeddings for a type of node, whose sparse gradient NCCL cannot add up"
            raise Unsupported(method, cause, "use world_size=1")
        choices = ["off"]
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


def fit_method(method: type[Method], params: Params, examples: Workload) -> tuple[Settings, Any]:
    """Refuse what the method does not support, and fill in every size that follows the graph."""
    settings = check_support(method, examples.settings, examples.model, examples.graph)
    if settings.embeddings and examples.graph.num_nodes > _DENSE_EMBEDDINGS:
        smooths = issubclass(method, WholeGraphMethod) and capabilities(method).own_predict
        if smooths or not takes_sparse(method, examples):
            cause = f"needs N × N numbers for embeddings=true, and N is over {_DENSE_EMBEDDINGS:,}"
            raise Unsupported(method, cause, "use a built-in model with features=host")
    if issubclass(method, SeedMethod):
        settings = settings.with_defaults(batch_size=default_batch_size(examples.num_examples))
    else:
        is_batched = issubclass(method, WholeGraphMethod) and capabilities(method).takes_batches
        size = _whole_graph_batch(settings, examples) if is_batched else None
        settings = settings.model_copy(update={"batch_size": size})
    return settings, method.fit_params(params, examples.graph, settings)


def default_batch_size(examples: int) -> int:
    """A power of two near an eighth of the examples, from 16 to 1,024."""
    return min(1024, max(16, 1 << (examples // 8).bit_length()))


def _whole_graph_batch(settings: Settings, examples: Workload) -> int | None:
    """A whole-graph method's batch size. None means every label, or `link_edges` edges."""
    if settings.task == "link":
        return settings.batch_size
    size = settings.batch_size or _LABELS_A_STEP
    return size if size < examples.num_examples else None
