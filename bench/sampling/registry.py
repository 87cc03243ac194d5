"""Finding methods: in `methods/`, through entry points and in plug-in files, all the same way."""

import hashlib
import importlib
import importlib.util
import os
import pkgutil
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from bench.errors import BadInput, describe, unknown
from bench.sampling.method import Method

ENTRY_POINT_GROUP = "yoso_bench.methods"


@dataclass(frozen=True)
class Found:
    """A method and its origin, a module's name or a file's path, from which a worker loads it."""

    method: type[Method]
    origin: str

    def source_hash(self) -> str:
        """Covers the method's module, or all of its package, and the modules of its base classes."""
        modules = [sys.modules[kind.__module__] for kind in self.method.__mro__[:-1]]
        files = {Path(module.__file__) for module in modules if getattr(module, "__file__", None)}  # type: ignore[arg-type]
        for folder in getattr(import_origin(self.origin), "__path__", ()):
            files.update(Path(folder).rglob("*.py"))
        return hash_files(files)


def hash_files(files: Iterable[Path]) -> str:
    digests = sorted({hashlib.sha256(path.read_bytes()).digest() for path in files})
    return hashlib.sha256(b"".join(digests)).hexdigest()[:12]


@dataclass
class Registry:
    """`broken` maps each origin that could not be loaded to the reason."""

    found: dict[str, Found] = field(default_factory=dict)
    broken: dict[str, str] = field(default_factory=dict)

    def select(self, names: Sequence[str] | None, task: str) -> tuple[list[Found], list[str]]:
        """The named methods or the default ones, and a notice for each default that cannot run."""
        notices = [f"{origin} is disabled: {reason}" for origin, reason in self.broken.items()]
        defaults = [
            name
            for name, entry in self.found.items()
            if entry.method.by_default and task in entry.method.tasks
        ]
        chosen = []
        for name in dict.fromkeys(names or defaults):
            if name not in self.found:
                raise self._not_found(name)
            reason = why_unavailable(self.found[name].method)
            if reason and names:
                raise BadInput(f"{name} is unavailable: {reason}")
            if reason:
                notices.append(f"{name} is left out: {reason}")
            else:
                chosen.append(self.found[name])
        return chosen, notices

    def _not_found(self, name: str) -> BadInput:
        for origin, reason in self.broken.items():
            if name.replace("-", "_") in (Path(origin).stem, origin.rpartition(".")[2]):
                return BadInput(f"{name} is unavailable, as {origin} failed to load: {reason}")
        return unknown("method", name, self.found)


def why_unavailable(method: type[Method]) -> str | None:
    os.environ.setdefault("DGLBACKEND", "pytorch")  # or importing DGL writes to the home folder
    for module in method.requires:
        try:
            importlib.import_module(module)
        except Exception as error:  # a binary built for another torch raises OSError and others
            return f"it needs {module}, which cannot be imported ({describe(error)})"
    return None


def import_origin(origin: str) -> ModuleType:
    if not origin.endswith(".py"):
        return importlib.import_module(origin)
    path = Path(origin)
    # Named by content, so that a file edited in a notebook's lifetime is loaded again.
    name = (
        f"yoso_bench_plugin_{hashlib.sha256(origin.encode() + path.read_bytes()).hexdigest()[:12]}"
    )
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def methods_in(origin: str) -> dict[str, type[Method]]:
    """The named methods that a module or package defines, not those that it imports."""
    module = import_origin(origin)
    return {
        kind.name: kind
        for kind in vars(module).values()
        if isinstance(kind, type)
        and issubclass(kind, Method)
        and "name" in vars(kind)
        and f"{kind.__module__}.".startswith(f"{module.__name__}.")
    }


def discover(plugins: Iterable[str | Path] = ()) -> Registry:
    built_in = importlib.import_module("bench.methods")
    origins = [module.name for module in pkgutil.iter_modules(built_in.__path__, "bench.methods.")]
    origins += [point.module for point in entry_points(group=ENTRY_POINT_GROUP)]
    for plugin in map(Path, plugins):
        if plugin.suffix != ".py" or not plugin.is_file():
            raise BadInput(f"the plug-in {plugin} is not a .py file that exists")
        origins.append(str(plugin.resolve()))

    registry = Registry()
    for origin in dict.fromkeys(origins):
        try:
            methods = methods_in(origin)
        except (Exception, SystemExit) as error:
            registry.broken[origin] = describe(error)
            continue
        if not methods and origin.endswith(".py"):
            registry.broken[origin] = "it defines no method class with a `name`"
        for name, method in methods.items():
            if name in registry.found:
                registry.broken[origin] = (
                    f"the name {name!r} is taken by {registry.found[name].origin}"
                )
            else:
                registry.found[name] = Found(method, origin)
    ordered = sorted(registry.found.items(), key=lambda item: (item[1].method.order, item[0]))
    registry.found = dict(ordered)
    return registry
