"""The `command` column: a call from Python, spelt as the command that repeats it."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.config.overrides import flatten
from bench.config.resolve import without_empty_sections
from bench.data.read_keys import PREFIX

_SEQUENCE = list | tuple | range | np.ndarray
_PLAIN_IN_YAML = re.compile(r"[\w.+/][\w.+/@-]*|-[\d.]+")


class _NotTypable(Exception):
    """A value that only Python or a file can give, such as a list of lists."""


def format_command(
    options: Mapping[str, Any],
    settings: Mapping[str, Any],
    sweep: Mapping[str, Sequence[Any]],
    plugins: Sequence[str | Path],
    start: Sequence[str] = ("run",),
) -> str:
    """Paths stay as they were given. Options that are None are left out, and True is a flag.

    Empty if a setting cannot be typed, as a command without it would be another campaign.
    """
    words = ["yoso-bench", *start]
    for name, value in options.items():
        if value is not None:
            words += [f"--{name.replace('_', '-')}", *[_option(name, value)] * (value is not True)]
    for plugin in plugins:
        words += ["--plugin", str(plugin)]
    try:
        for key, value in without_empty_sections(flatten(settings)).items():
            if value is not None or not key.startswith(PREFIX):  # there `null` is a word
                words += ["--set", f"{key}={_setting(value)}"]
        for key, values in sweep.items():
            words += ["--sweep", f"{key}={','.join(map(_in_yaml, values))}"]
    except _NotTypable:
        return ""
    return shlex.join(words)


def _option(name: str, value: Any) -> str:
    if name == "dataset" and isinstance(value, Path) and value.parent == Path() and value.is_dir():
        return f"./{value}"  # or it might be taken for a card's name
    return ",".join(value) if isinstance(value, list | tuple) else str(value)


def _setting(value: Any) -> str:
    if isinstance(value, _SEQUENCE):
        items = [_scalar(item) for item in value]
        if items != [","] and any("," in item for item in items):
            raise _NotTypable
        return ",".join(map(_setting, items)) or "[]"
    text = _scalar(value)
    if not text or text != text.strip():
        raise _NotTypable
    return text


def _in_yaml(value: Any) -> str:
    if isinstance(value, _SEQUENCE):
        return f"[{','.join(map(_in_yaml, value))}]"
    text = _scalar(value)
    return text if _PLAIN_IN_YAML.fullmatch(text) else json.dumps(text, ensure_ascii=False)


def _scalar(value: Any) -> str:
    if isinstance(value, Mapping | _SEQUENCE):
        raise _NotTypable
    return json.dumps(value) if value is None or isinstance(value, bool) else str(value)
