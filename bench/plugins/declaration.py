"""Checking the class attributes that a method or a model declares.

This happens on loading, so that a mistake disables only the plug-in that has it.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal

from pydantic import BaseModel, Field, StrictBool, StrictInt, ValidationError

from bench.config.settings import PER_METHOD, Params, Settings, parse_params
from bench.contract.method import Method, SeedMethod, SubgraphMethod, WholeGraphMethod
from bench.errors import BadInput
from bench.graph.graph import Aggregation
from bench.models.gnn import BUILT_IN_MODELS
from bench.models.model import Model

# A name must be usable in `--methods a,b`, in `--set NAME.key=value` and in the names of files.
NAME = re.compile(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*")
NAME_RULE = "lower-case letters, digits and hyphens, starting with a letter"


class _MethodAttributes(BaseModel):
    """The types that a method's class attributes must have."""

    label: str
    role: Literal["baseline", "proposed", "control", "variant"]
    order: StrictInt
    by_default: StrictBool
    unbiased: StrictBool
    follows_edges: StrictBool
    requires: Sequence[str]
    tasks: Sequence[Literal["node", "link"]] = Field(min_length=1)
    models: Sequence[str] = Field(min_length=1)
    graphs: Sequence[Literal["directed", "weighted"]]
    depths: Sequence[StrictInt] | None
    precompute: Sequence[Literal["off", "on"]] = Field(min_length=1)
    default_settings: Mapping[Literal["lr", "weight_decay", "batch_size"], Any]


class _ModelAttributes(BaseModel):
    aggregation: Aggregation
    requires: Sequence[str]


def check_declaration(cls: type[Method] | type[Model]) -> None:
    """Raise BadInput if the class's name, attributes or `Params` are not valid."""
    if not isinstance(cls.name, str) or not NAME.fullmatch(cls.name):
        raise BadInput(f"{cls.__name__}.name is {cls.name!r}; use {NAME_RULE}")
    if issubclass(cls, Method):
        _check_method(cls)
    elif cls.name in BUILT_IN_MODELS:
        raise BadInput(f"the name {cls.name!r} is taken by a built-in model")
    else:
        _check_attributes(cls, _ModelAttributes)


def _check_attributes(cls: type, attributes: type[BaseModel]) -> None:
    with _as_bad_input(cls.__name__):
        attributes(**{key: getattr(cls, key) for key in attributes.model_fields})


def _check_method(method: type[Method]) -> None:
    name, params = method.__name__, method.Params
    if not issubclass(method, SeedMethod | SubgraphMethod | WholeGraphMethod):
        raise BadInput(f"{name} should derive from SeedMethod, SubgraphMethod or WholeGraphMethod")
    if not (isinstance(params, type) and issubclass(params, Params)):
        raise BadInput(f"{name}.Params should be a class that derives from bench.Params")
    for key, field in params.model_fields.items():
        if key in PER_METHOD:
            raise BadInput(f"{name}.Params.{key} is a shared setting: read setup.settings.{key}")
        if field.is_required():
            raise BadInput(f"{name}.Params.{key} needs a default; None lets fit_params fill it in")
    _check_attributes(method, _MethodAttributes)
    parse_params(Settings, method.default_settings, f"{name}.default_settings: ")
    with _as_bad_input(f"{name}.Params"):  # a worker receives them through JSON
        params.model_validate(params().model_dump(mode="json", warnings=False))


@contextmanager
def _as_bad_input(name: str) -> Iterator[None]:
    """Turn pydantic's first complaint into a BadInput about `name` and the field at fault."""
    try:
        yield
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join([name, *map(str, fault["loc"][:1])])
        raise BadInput(f"{where} cannot be {fault['input']!r}: {fault['msg']}") from None
