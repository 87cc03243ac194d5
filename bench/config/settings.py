"""The settings that all methods share, and the base class of a method's own."""

import re
from collections.abc import Mapping
from numbers import Integral
from typing import Any, ClassVar, Literal, Self, get_args, get_origin

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from bench.errors import BadInput, nearest, shorten, unknown

Direction = Literal["undirected", "directed", "both"]
NODE_METRICS = ("accuracy", "micro-f1", "macro-f1", "roc-auc", "average-precision")
METRIC_PATTERN = rf"^({'|'.join(NODE_METRICS)}|hits@[1-9]\d{{0,8}}|mrr)$"
# The limits that choose a stopping rule, the strongest first.
STOPPING_KEYS = ("patience", "epochs", "budget")
_NONE = ("none", "null", "~")
_SWITCH = {"true": "on", "yes": "on", "on": "on", "false": "off", "no": "off", "off": "off"}


class Params(BaseModel):
    """Typed, frozen parameters. Leave a size as None to fill it in `fit_params`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    # For a parameter, another that sets it too. Giving that other drops a card's value for it.
    _set_by: ClassVar[dict[str, str]] = {}

    @field_validator("*", mode="before")
    @classmethod
    def _read_text(cls, value: Any, info: ValidationInfo) -> Any:
        """Accept `none` and `25,10`, as they are typed on a command line."""
        if not isinstance(value, str) or info.field_name is None:
            return value
        annotation = cls.model_fields[info.field_name].annotation
        options = (annotation, *get_args(annotation))
        if type(None) in options and value.lower() in _NONE:
            return None
        if any(get_origin(option) is tuple for option in options):
            return value.strip("[]()").split(",")
        return value

    def with_defaults(self, **defaults: Any) -> Self:
        """A copy in which those of the given fields that are None take the given values."""
        unset = {key: value for key, value in defaults.items() if getattr(self, key) is None}
        return self.model_copy(update=unset)


class Settings(Params):
    """The task, the model and the stopping rule, which all methods of a comparison share.

    The fields are the keys of `--set`. A model also finds the graph's `num_relations`,
    `num_node_types` and `edge_width` here.

    Attributes:
        task: Classify nodes, or predict links. A graph without labels has `link`.
        split: By default the dataset's first. Planetoid graphs have `full` and `public`, and a
            graph with several has `0`, `1`, ... Under `all`, seed i takes split i.
        protocol: Under `inductive`, a method prepares and trains on the training nodes alone.
        metric: `accuracy`, `micro-f1`, `macro-f1`, `roc-auc`, `average-precision`, `hits@K` or
            `mrr`. By default the card's, or the format's.
        direction: Which way messages go. By default as the graph came.
        scaling: How the features are scaled. `auto` chooses by the columns.
        random_features: The width of the seeded features of a graph, or a type of node, that has
            none.
        embeddings: Learn a row for each node, as a one-hot column of the features.
        model: `gcn`, `sage`, `gat`, `gin`, `rgcn`, or the name of your own.
        depth: The number of layers.
        hidden: Their width, which `gat` shares among its heads.
        dropout: The rate after each hidden layer's ReLU.
        norm: The normalisation before that ReLU.
        residual: Add a layer's input to its output. All `depth` layers are then hidden ones, and a
            linear layer gives the outputs.
        heads: The attention heads of `gat`.
        stopping: The rule that ends a run. Giving `patience`, `epochs` or `budget` chooses it.
        patience_scale: Multiplies the default rule's waits, and divides the rise of its bars.
        epochs: The most epochs, under stopping=epochs or patience.
        patience: The epochs without a higher score that end a run, under stopping=patience.
        budget: The seconds of training, preparation included. It also cuts off any other rule.
        validations: How often a run with a budget is validated, at equal times.
        target: The validation score that runs are timed to. By default the card's, or the exact
            model's.
        max_steps: The most batches in an epoch.
        pipeline: `serial` shows where the time goes, and `overlap` how long you will wait.
        workers: Threads that make batches; by default as many as `--threads`, up to 4. Giving it
            chooses `overlap`.
        sampler: Where batches are sampled.
        features: Where the features lie. `cache` keeps the most used rows on the device. All but
            `host` make sparse features dense.
        cache_share: The share of the rows that `cache` keeps on the device, or `disk` in memory.
        precision: `bf16` is for the forward pass's dense products alone, and needs compute
            capability 8. `fp32` never uses TF32.
        world_size: The processes that train a run together, each on batches of `batch_size`.
        link_loss: Binary cross-entropy, or the YOSO paper's margin loss with a margin of 0.5, which
            also scores by cosine.
        link_decoder: `mlp` passes the product of a pair's rows through a trained hidden layer.
        link_negatives: A non-edge keeps one end of an edge, or under `uniform` draws both.
        link_targets: Under `hidden`, a training edge is either a target or carries messages.
        link_target_share: The share of the training edges that are targets under `hidden`.
        link_edges: The most targets in a step of a subgraph or whole-graph method.
        lr: Adam's learning rate.
        weight_decay: Adam's weight decay.
        batch_size: Output nodes or edges in a step. By default about an eighth of them, from 16 to
            1,024. `yoso` and `sgc` take 4,096 labels or `link_edges` edges, and `sign` 1,024.
        precompute: Whether the first layer's PX is computed once. `auto` is the method's own
            choice, where the model allows it.
    """

    task: Literal["node", "link"] = "node"
    split: str | None = None
    protocol: Literal["transductive", "inductive"] = "transductive"
    metric: str | None = None
    direction: Direction | None = None
    scaling: Literal["auto", "l2", "l1", "standard", "mixed", "none"] = "auto"
    random_features: int = Field(default=128, ge=1, le=16_384)
    embeddings: bool = False

    model: str = "gcn"
    depth: int = Field(default=2, ge=1, le=256)
    hidden: int = Field(default=128, ge=1, le=16_384)
    dropout: float = Field(default=0.2, ge=0, lt=1)
    norm: Literal["none", "batch", "layer"] = "none"
    residual: bool = False
    heads: int = Field(default=4, ge=1, le=1_024)

    stopping: Literal["work", "epochs", "patience", "budget"] = "work"
    patience_scale: float = Field(default=1.0, gt=0, le=1_000)
    epochs: int = Field(default=50, ge=1)
    patience: int = Field(default=5, ge=1)
    budget: float | None = Field(default=None, gt=0)
    validations: int = Field(default=20, ge=1, le=10_000)
    target: float | None = Field(default=None, ge=0, le=1)
    max_steps: int | None = Field(default=None, ge=1, le=10**12)

    pipeline: Literal["serial", "overlap"] = "serial"
    workers: int | None = Field(default=None, ge=1, le=256)
    sampler: Literal["host", "device"] = "host"
    features: Literal["host", "device", "cache", "disk"] = "host"
    cache_share: float = Field(default=0.2, gt=0, le=1)
    precision: Literal["fp32", "bf16"] = "fp32"
    world_size: int = Field(default=1, ge=1, le=4_096)

    link_loss: Literal["bce", "cosine"] = "bce"
    link_decoder: Literal["dot", "mlp"] = "dot"
    link_negatives: Literal["corrupted", "uniform"] = "corrupted"
    link_targets: Literal["kept", "hidden"] = "kept"
    link_target_share: float = Field(default=0.3, gt=0, lt=1)
    link_edges: int = Field(default=8192, ge=1, le=100_000_000)

    lr: float = Field(default=0.01, gt=0)
    weight_decay: float = Field(default=0.0, ge=0)
    batch_size: int | None = Field(default=None, ge=1, le=10**12)
    precompute: Literal["auto", "on", "off"] = "auto"

    _sizes: tuple[int, int, int] = PrivateAttr((1, 1, 0))

    @property
    def num_relations(self) -> int:
        return self._sizes[0]

    @property
    def num_node_types(self) -> int:
        return self._sizes[1]

    @property
    def edge_width(self) -> int:
        return self._sizes[2]

    def _with_sizes(self, sizes: tuple[int, int, int]) -> Self:
        sized = self.model_copy()
        sized._sizes = sizes
        return sized

    @model_validator(mode="before")
    @classmethod
    def _choose_stopping(cls, values: Any) -> Any:
        """Set `stopping` to the rule that reads the limit that was given."""
        if not isinstance(values, Mapping) or "stopping" in values:
            return values
        given = [key for key in STOPPING_KEYS if values.get(key) not in (None, *_NONE)]
        return {**values, "stopping": given[0]} if given else values

    @model_validator(mode="before")
    @classmethod
    def _choose_pipeline(cls, values: Any) -> Any:
        """Default to pipeline=overlap if `workers` is given, and drop them if it is serial."""
        if not isinstance(values, Mapping) or values.get("workers") in (None, *_NONE):
            return values
        if values.get("pipeline") == "serial":
            return {**values, "workers": None}
        return {"pipeline": "overlap", **values}

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.stopping == "budget" and self.budget is None:
            raise ValueError("stopping=budget needs budget=SECONDS")
        if self.embeddings and self.protocol == "inductive":
            raise ValueError("an unseen node has no learned embedding; use embeddings=false")
        if self.embeddings and self.features == "disk":
            raise ValueError("learned embeddings are weights, and cannot be on disk; leave one out")
        if self.link_decoder == "mlp" and self.link_loss == "cosine":
            raise ValueError(
                "link_loss=cosine scores by cosine; link_decoder=mlp needs link_loss=bce"
            )
        return self

    @field_validator("split", mode="before")
    @classmethod
    def _name_numbered_split(cls, value: Any) -> Any:
        return str(value) if isinstance(value, Integral) else value

    @field_validator("precompute", mode="before")
    @classmethod
    def _read_switch(cls, value: Any) -> Any:
        """Read YAML's other spellings of `on` and `off`, such as `true` and `no`."""
        return _SWITCH.get(str(value).lower(), value) if isinstance(value, str | bool) else value

    @field_validator("metric")
    @classmethod
    def _check_metric(cls, value: str | None) -> str | None:
        if value is not None and not re.fullmatch(METRIC_PATTERN, value):
            choice = nearest(value, (*NODE_METRICS, "hits@100", "mrr"))
            raise ValueError(f"there is no such metric; the nearest is {choice!r}")
        return value


# These may differ between methods, as in `graphsage.lr=0.001`. The model and the task may not.
PER_METHOD = ("lr", "weight_decay", "batch_size", "precompute")
# Those that `bench.Loader` takes as keywords, so that its batches and its model are a race's.
LOADER_SETTINGS = (
    *("scaling", "split", "protocol", "precompute", "random_features", "embeddings"),
    *("hidden", "dropout", "norm", "residual", "heads"),
)


def parse_params(params_class: type[BaseModel], values: Mapping[str, Any], prefix: str = "") -> Any:
    """Validate `values`, or raise BadInput with the first fault and the nearest valid choice."""
    try:
        return params_class.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
    if not fault["loc"]:
        cause = fault["msg"].removeprefix("Value error, ")
        raise BadInput(f"{prefix.rstrip('.')}: {cause}" if prefix else cause)
    field = str(fault["loc"][0])
    if fault["type"] == "extra_forbidden":
        raise unknown(
            "setting", prefix + field, (prefix + name for name in params_class.model_fields)
        )
    reason = fault["msg"].replace("Input should", "it should").removeprefix("Value error, ")
    if field in values and values[field] is None:
        raise BadInput(f"{prefix}{field} has no value; give one, or leave it out for the default")
    if fault["type"] == "less_than_equal":
        reason = f"the limit is {fault['ctx']['le']:,}"
    if fault["type"] == "literal_error":
        options = get_args(params_class.model_fields[field].annotation)
        choices = [str(c) for o in options if o is not type(None) for c in get_args(o) or [o]]
        reason += f"; the nearest is {nearest(shorten(fault['input']), choices)!r}"
    raise BadInput(f"{prefix}{field}={shorten(values.get(field, ''))} is not valid: {reason}")
