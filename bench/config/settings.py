"""The settings that all methods share, and the base class of a method's own."""

import re
from collections.abc import Mapping
from numbers import Integral
from typing import Any, Literal, Self, get_args, get_origin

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
    """The task, the model and the stopping rule: the same for every method in a comparison.

    The fields are the keys of `--set`. docs/protocol.md gives the meaning of each.

    Attributes:
        task, split, protocol, metric: The problem, and how it is scored.
        direction: Which way messages go. None is the form in which the graph came.
        scaling, random_features, embeddings: The features.
        model, depth, hidden, dropout, norm, residual, heads: The model.
        stopping, patience_scale, epochs, patience, budget, validations, max_steps: When a run
            is validated, and when it ends.
        target: The validation score that it is timed to.
        pipeline, workers, sampler, features, cache_share, precision: How batches reach the
            device.
        world_size: The processes that train the run together, each on batches of `batch_size`.
        link_loss, link_decoder, link_negatives, link_targets, link_target_share, link_edges:
            For task=link.
        lr, weight_decay, batch_size, precompute: The only ones that may differ between methods.
        num_relations, num_node_types, edge_width: No keys, but the graph's sizes, for a model.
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
        """Giving a limit chooses the rule that reads it."""
        if not isinstance(values, Mapping) or "stopping" in values:
            return values
        given = [key for key in STOPPING_KEYS if values.get(key) not in (None, *_NONE)]
        return {**values, "stopping": given[0]} if given else values

    @model_validator(mode="before")
    @classmethod
    def _choose_pipeline(cls, values: Any) -> Any:
        """Giving `workers` chooses the pipeline that has them. A serial one has none."""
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
        """To YAML, `false`, `no` and `off` are one value."""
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


def parse_params(kind: type[BaseModel], values: Mapping[str, Any], prefix: str = "") -> Any:
    """Validate `values` as a `kind`, or name the first fault and the nearest valid choice."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
    if not fault["loc"]:
        cause = fault["msg"].removeprefix("Value error, ")
        raise BadInput(f"{prefix.rstrip('.')}: {cause}" if prefix else cause)
    field = str(fault["loc"][0])
    if fault["type"] == "extra_forbidden":
        raise unknown("setting", prefix + field, (prefix + name for name in kind.model_fields))
    reason = fault["msg"].replace("Input should", "it should").removeprefix("Value error, ")
    if field in values and values[field] is None:
        raise BadInput(f"{prefix}{field} has no value; give one, or leave it out for the default")
    if fault["type"] == "less_than_equal":
        reason = f"the limit is {fault['ctx']['le']:,}"
    if fault["type"] == "literal_error":
        options = get_args(kind.model_fields[field].annotation)
        choices = [str(c) for o in options if o is not type(None) for c in get_args(o) or [o]]
        reason += f"; the nearest is {nearest(shorten(fault['input']), choices)!r}"
    raise BadInput(f"{prefix}{field}={shorten(values.get(field, ''))} is not valid: {reason}")
