"""Finding methods: in `methods/`, through entry points and in plug-in files, all the same way."""

import filecmp
import hashlib
import importlib
import os
import pkgutil
import re
import sys
import traceback
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from bench.errors import BadInput, describe, unknown
from bench.sampling.declaration import check_declaration
from bench.sampling.method import Method

ENTRY_POINT_GROUP = "yoso_bench.methods"
_IMPORTS_BENCH = re.compile(rb"^\W*(import|from) bench\b", re.MULTILINE)
_NAMES_A_KIND = re.compile(rb"(Seed|Subgraph|WholeGraph|DglBlock)Method\b|bench\.methods\.")


@dataclass(frozen=True)
class Found:
    """A method and its origin, a module's name or a file's path, from which a worker loads it."""

    method: type[Method]
    origin: str

    def source_hash(self) -> str:
        """Covers the method's module, or all of its package, and its base classes' modules."""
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

    def defined_in(self, plugin: Path) -> list[Found]:
        """The methods of one of the plug-ins, which must have loaded."""
        origin = _origin_of(plugin)
        if origin in self.broken:
            raise BadInput(f"{plugin} failed to load: {self.broken[origin]}")
        entries = [entry for entry in self.found.values() if entry.origin == origin]
        if not entries:
            raise BadInput(f"{plugin} defines no method")
        return entries

    def _not_found(self, name: str) -> BadInput:
        for origin, reason in self.broken.items():
            if _is_named_for(origin, name):
                return BadInput(f"{name} is unavailable, as {origin} failed to load: {reason}")
        causes = "".join(f"; {origin} failed to load: {why}" for origin, why in self.broken.items())
        return BadInput(f"{unknown('method', name, self.found)}{causes}")


def why_unavailable(method: type[Method]) -> str | None:
    os.environ.setdefault("DGLBACKEND", "pytorch")  # or importing DGL writes to the home folder
    for module in method.requires:
        try:
            importlib.import_module(module)
        except (Exception, SystemExit) as error:  # a binary for another torch raises OSError
            return f"it needs {module}, which cannot be imported ({describe(error)})"
    return None


def import_origin(origin: str) -> ModuleType:
    if not origin.endswith(".py"):
        return importlib.import_module(origin)
    source = Path(origin).read_bytes()
    # Named by content, so that a file edited in a notebook's lifetime is loaded again.
    name = f"yoso_bench_plugin_{hashlib.sha256(os.fsencode(origin) + source).hexdigest()[:12]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = origin
        try:
            exec(compile(source, origin, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def methods_in(origin: str) -> dict[str, type[Method]]:
    """The named methods that a module or package defines, not those that it imports."""
    module = import_origin(origin)
    methods: dict[str, type[Method]] = {}
    for kind in vars(module).values():
        if (
            isinstance(kind, type)
            and issubclass(kind, Method)
            and "name" in vars(kind)
            and f"{kind.__module__}.".startswith(f"{module.__name__}.")
        ):
            check_declaration(kind)
            if methods.setdefault(kind.name, kind) is not kind:
                raise BadInput(f"two of its classes have the name {kind.name!r}")
    # Only the built-in folder holds modules of helpers.
    if not methods and not origin.startswith("bench.methods."):
        raise BadInput(
            "it defines no class that sets `name` and derives from bench.SeedMethod, "
            "bench.SubgraphMethod or bench.WholeGraphMethod"
        )
    return methods


def _origin_of(plugin: str | Path) -> str:
    """A file's origin: its path, or its module if it is a built-in one or an exact copy."""
    path = Path(plugin).expanduser()
    if path.suffix != ".py" or not path.is_file():
        raise BadInput(f"the plug-in {path} is not a .py file that exists")
    folder = Path(_built_in_folders()[0])
    for twin in (folder / path.name, folder / path.resolve().parent.name / "__init__.py"):
        if twin.is_file() and filecmp.cmp(twin, path, shallow=False):
            return f"bench.methods.{Path(twin.relative_to(folder).parts[0]).stem}"
    return str(path.resolve())


def _built_in_folders() -> Sequence[str]:
    return importlib.import_module("bench.methods").__path__


def discover(plugins: Iterable[str | Path] = ()) -> Registry:
    """Of two methods with one name, the one that is looked for first keeps it."""
    modules = pkgutil.iter_modules(_built_in_folders(), "bench.methods.")
    built_in = [module.name for module in modules]
    installed = [point.module for point in entry_points(group=ENTRY_POINT_GROUP)]
    files = [_origin_of(path) for path in (*plugins, *_files_here())]

    registry = Registry()
    for origins in (built_in, installed, files):
        entries = []
        for origin in dict.fromkeys(origins):
            try:
                entries += [Found(method, origin) for method in methods_in(origin).values()]
            except (Exception, SystemExit) as error:
                registry.broken[origin] = _why_broken(error, origin)
        # A copy of graphsage.py that was not renamed inside must not displace the original.
        for entry in sorted(entries, key=lambda e: not _is_named_for(e.origin, e.method.name)):
            name = entry.method.name
            owner = registry.found.setdefault(name, entry)
            if owner.method is not entry.method:
                registry.broken[entry.origin] = f"the name {name!r} is taken by {owner.origin}"
    ordered = sorted(registry.found.items(), key=lambda item: (item[1].method.order, item[0]))
    registry.found = dict(ordered)
    return registry


def _files_here() -> list[Path]:
    """Method files in ./methods. Another project may own that folder, so they are read first."""
    paths = [path for path in Path("methods").glob("[!.]*.py") if os.access(path, os.R_OK)]
    sources = {path: path.read_bytes() for path in sorted(paths) if path.is_file()}
    return [
        path
        for path, source in sources.items()
        if _IMPORTS_BENCH.search(source) and _NAMES_A_KIND.search(source)
    ]


def _stem(origin: str) -> str:
    return Path(origin).stem if origin.endswith(".py") else origin.rpartition(".")[2]


def _is_named_for(origin: str, name: str) -> bool:
    return f"{name.replace('-', '_')}_".startswith(f"{_stem(origin)}_")


def _why_broken(error: BaseException, origin: str) -> str:
    if isinstance(error, BadInput):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if Path(frame.filename).stem == _stem(origin)]
    return describe(error) + (f" (line {lines[-1]})" if lines else "")
