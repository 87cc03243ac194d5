"""The `command` column: a call of `bench.run`, spelt as the command that repeats it."""

import json
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bench.config.overrides import flatten


def format_command(
    options: Mapping[str, Any],
    settings: Mapping[str, Any],
    sweep: Mapping[str, Sequence[Any]],
    plugins: Sequence[str | Path],
) -> str:
    """Paths stay as they were given. Options that are None are left out, and True is a flag."""
    words = ["yoso-bench", "run"]
    for name, value in options.items():
        if value is not None:
            words += [f"--{name.replace('_', '-')}", *[_as_text(value)] * (value is not True)]
    for plugin in plugins:
        words += ["--plugin", str(plugin)]
    for key, value in flatten(settings).items():
        words += ["--set", f"{key}={_as_text(value)}"]
    for key, values in sweep.items():
        items = (f"[{_as_text(v)}]" if isinstance(v, list | tuple) else _as_text(v) for v in values)
        words += ["--sweep", f"{key}={','.join(items)}"]
    return shlex.join(words)


def _as_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_as_text, value))
    return json.dumps(value) if value is None or isinstance(value, bool) else str(value)
