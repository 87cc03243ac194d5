"""The libraries that a run's result can depend on, and their installed versions."""

import ast
import json
import platform
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from pathlib import Path

from bench.config.settings import Settings
from bench.errors import BadInput
from bench.plugins.origins import PluginEntry
from bench.results.groups import CORE_LIBRARIES, libraries_of
from bench.tasks.node_metrics import RANKING_METRICS
from bench.version import VERSION

# Imports that add no version: the `code` column covers `bench`, and pydantic only reads settings.
_IGNORED = {*sys.stdlib_module_names, *CORE_LIBRARIES, "bench", "pydantic"}
_HARNESS = Path(__file__).parents[1]
_distributions = cache(packages_distributions)


def describe_versions(settings: Settings, method: PluginEntry, model: PluginEntry | None) -> str:
    """The `versions` column: the core libraries, and those of the metric, method and model."""
    modules = {name for entry in (method, model) if entry for name in modules_used(entry)}
    if settings.task == "link":
        modules.add("ogb")
    elif settings.metric in ("macro-f1", *RANKING_METRICS):
        modules.add("sklearn")
    others = {name for module in modules - _IGNORED for name in _distributions().get(module, ())}
    installed = {name: _installed(name) for name in (*CORE_LIBRARIES, *sorted(others))}
    return json.dumps({"yoso-bench": VERSION} | {k: v for k, v in installed.items() if v})


def require_versions(planned: str) -> None:
    """Raise BadInput unless the installed libraries have the planned versions.

    A library may be upgraded while a job waits in a queue.
    """
    installed = json.dumps({name: _installed(name) for name in libraries_of(planned)})
    if libraries_of(installed) != libraries_of(planned):
        raise BadInput(f"the run was planned with {planned}, and this machine has {installed}")


@cache
def _installed(name: str) -> str | None:
    """A library's version, or None. It is read once, as a process keeps what it has imported."""
    if name == "python":
        return platform.python_version()
    with suppress(PackageNotFoundError):
        return version(name)
    return None


def modules_used(entry: PluginEntry) -> set[str]:
    """The top-level modules that a method or a model requires, or imports outside the harness."""
    files = (path for path in entry.source_files() if _HARNESS not in path.parents)
    imported = (module for path in files for module in _imports(path.read_bytes()))
    return {module.partition(".")[0] for module in (*entry.cls.requires, *imported)}


def _imports(source: bytes) -> Iterator[str]:
    with suppress(SyntaxError):  # a plug-in's package may hold a file that it never imports
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module
