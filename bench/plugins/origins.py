"""Loading what a module or a file defines. An origin is a module's name, or a file's path."""

import filecmp
import hashlib
import importlib
import os
import pkgutil
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from bench.code_hash import hash_code
from bench.contract.method import Method
from bench.errors import BadInput, describe
from bench.models.model import Model
from bench.plugins.declaration import check_declaration

ENTRY_POINT_GROUP = "yoso_bench.methods"
_BUILT_IN = "bench.methods"
_IMPORTS_BENCH = re.compile(rb"^\W*(import|from) bench\b", re.MULTILINE)
_NAMES_A_BASE_CLASS = re.compile(
    rb"(Seed|Subgraph|WholeGraph|DglBlock)Method\b|bench\.methods\.|\((bench\.)?(Model|GNN)\)"
)


@dataclass(frozen=True)
class PluginEntry:
    """A method's or a model's class, and the origin from which a worker loads it."""

    cls: Any
    origin: str

    @property
    def is_built_in(self) -> bool:
        """Whether it is a built-in method that the harness's tests hold to the contract."""
        tested = importlib.import_module(_BUILT_IN).TESTED
        return self.origin in (f"{_BUILT_IN}.{name}" for name in tested)

    def source_files(self) -> set[Path]:
        """The files of its code: its module or its whole package, and those of its base classes."""
        modules = [sys.modules[base.__module__] for base in self.cls.__mro__[:-1]]
        files = {Path(module.__file__) for module in modules if getattr(module, "__file__", None)}  # type: ignore[arg-type]
        packages = {module.__package__ or "" for module in modules}
        inherited = (name for name in packages if name.startswith(f"{_BUILT_IN}."))
        origins = map(import_origin, (self.origin, *inherited))
        for folder in (folder for each in origins for folder in getattr(each, "__path__", ())):
            files.update(Path(folder).rglob("*.py"))
        return files

    def source_hash(self) -> str:
        return hash_code(self.source_files())

    def module_hash(self) -> str:
        """A hash of its own module or package alone.

        Unlike `source_hash`, it does not change when the library of a base class is upgraded.
        """
        module = import_origin(self.origin)
        folders = [Path(folder) for folder in getattr(module, "__path__", ())]
        inside = (path for folder in folders for path in folder.rglob("*.py"))
        return hash_code([Path(str(module.__file__)), *inside])


def why_unavailable(cls: type[Method] | type[Model]) -> str | None:
    """Why the class cannot be used here, or None if all that it `requires` can be imported."""
    return why_not_importable(cls.requires)


def why_not_importable(modules: Iterable[str]) -> str | None:
    os.environ.setdefault("DGLBACKEND", "pytorch")  # or importing DGL writes to the home folder
    for module in modules:
        try:
            importlib.import_module(module)
        except (Exception, SystemExit) as error:  # a binary for another torch raises OSError
            return f"it needs {module}, which cannot be imported ({describe(error)})"
    return None


def import_origin(origin: str) -> ModuleType:
    """Import the module, or run the file as a module of its own."""
    if not origin.endswith(".py"):
        return importlib.import_module(origin)
    source = Path(origin).read_bytes()
    # The module is named by its content, so that a notebook loads an edited file again.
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


def defined_in(origin: str) -> list[PluginEntry]:
    """The named methods and models that a module or package defines, not those that it imports."""
    module = import_origin(origin)
    classes: dict[tuple[bool, str], type] = {}
    for cls in vars(module).values():
        if (
            isinstance(cls, type)
            and issubclass(cls, Method | Model)
            and "name" in vars(cls)
            and f"{cls.__module__}.".startswith(f"{module.__name__}.")
        ):
            check_declaration(cls)
            if classes.setdefault((issubclass(cls, Model), cls.name), cls) is not cls:
                raise BadInput(f"two of its classes have the name {cls.name!r}")
    # A built-in module may hold only helpers, but a plug-in must define something.
    if not classes and not origin.startswith(f"{_BUILT_IN}."):
        raise BadInput(
            "it defines no class that sets `name` and derives from bench.SeedMethod, "
            "bench.SubgraphMethod, bench.WholeGraphMethod or bench.Model"
        )
    return [PluginEntry(cls, origin) for cls in classes.values()]


def load_class(origin: str, base: type, name: str) -> PluginEntry:
    """Load a method or a model that the registry found earlier, perhaps in another process."""
    for entry in defined_in(origin):
        if issubclass(entry.cls, base) and entry.cls.name == name:
            return entry
    raise ImportError(f"{origin} no longer defines {name}")


def search_order(plugins: Iterable[str | Path]) -> list[list[str]]:
    """The origins in three groups, by precedence: built-in modules, entry points, and files."""
    modules = pkgutil.iter_modules(_built_in_folders(), f"{_BUILT_IN}.")
    return [
        [module.name for module in modules],
        [point.module for point in entry_points(group=ENTRY_POINT_GROUP)],
        [origin_of(path) for path in (*plugins, *_local_plugins())],
    ]


def origin_of(plugin: str | Path) -> str:
    """A plug-in file's origin: its path, or the built-in module if it is one or an exact copy."""
    path = Path(plugin).expanduser()
    if path.suffix != ".py" or not path.is_file():
        raise BadInput(f"the plug-in {path} is not a .py file that exists")
    folder = Path(_built_in_folders()[0])
    for built_in in (folder / path.name, folder / path.resolve().parent.name / "__init__.py"):
        if built_in.is_file() and filecmp.cmp(built_in, path, shallow=False):
            return f"{_BUILT_IN}.{Path(built_in.relative_to(folder).parts[0]).stem}"
    return str(path.resolve())


def _built_in_folders() -> Sequence[str]:
    return importlib.import_module(_BUILT_IN).__path__


def _local_plugins() -> list[Path]:
    """The plug-in files in ./methods.

    That folder may belong to another project, so a file is taken only if its text looks like a
    plug-in's.
    """
    paths = [path for path in Path("methods").glob("[!.]*.py") if os.access(path, os.R_OK)]
    sources = {path: path.read_bytes() for path in sorted(paths) if path.is_file()}
    return [
        path
        for path, source in sources.items()
        if _IMPORTS_BENCH.search(source) and _NAMES_A_BASE_CLASS.search(source)
    ]
