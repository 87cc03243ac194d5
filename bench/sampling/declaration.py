"""What a method class must declare, checked when it is loaded, so that a slip disables only it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel, Field, StrictBool, StrictInt, ValidationError

from bench.config.settings import PER_METHOD, Params, Settings, parse_params
from bench.errors import BadInput
from bench.sampling.method import Method, SeedMethod, SubgraphMethod, WholeGraphMethod

# A name stands in `--methods a,b`, in `--set NAME.key=value` and in the names of files.
NAME = re.compile(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*")
NAME_RULE = "lower-case letters, digits and hyphens, starting with a letter"


class _Attributes(BaseModel):
    label: str
    role: Literal["baseline", "proposed", "control", "variant"]
    order: StrictInt
    by_default: StrictBool
    unbiased: StrictBool
    requires: Sequence[str]
    tasks: Sequence[Literal["node", "link"]] = Field(min_length=1)
    models: Sequence[Literal["gcn", "sage"]] = Field(min_length=1)
    depths: Sequence[StrictInt] | None
    precompute: Sequence[Literal["off", "on"]] = Field(min_length=1)
    default_settings: Mapping[Literal["lr", "weight_decay", "batch_size"], Any]


def check_declaration(method: type[Method]) -> None:
    title, params = method.__name__, method.Params
    if not isinstance(method.name, str) or not NAME.fullmatch(method.name):
        raise BadInput(f"{title}.name is {method.name!r}; use {NAME_RULE}")
    if not issubclass(method, SeedMethod | SubgraphMethod | WholeGraphMethod):
        raise BadInput(f"{title} should derive from SeedMethod, SubgraphMethod or WholeGraphMethod")
    if not (isinstance(params, type) and issubclass(params, Params)):
        raise BadInput(f"{title}.Params should be a class that derives from bench.Params")
    for key, field in params.model_fields.items():
        if key in PER_METHOD:
            raise BadInput(f"{title}.Params.{key} is a shared setting: read setup.settings.{key}")
        if field.is_required():
            raise BadInput(f"{title}.Params.{key} needs a default; None lets fit_params fill it in")
    try:
        _Attributes(**{key: getattr(method, key) for key in _Attributes.model_fields})
        parse_params(Settings, method.default_settings, f"{title}.default_settings: ")
        title += ".Params"
        # As a worker receives them.
        params.model_validate(params().model_dump(mode="json", warnings=False))
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join([title, *map(str, fault["loc"][:1])])
        raise BadInput(f"{where} cannot be {fault['input']!r}: {fault['msg']}") from None
