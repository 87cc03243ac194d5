"""The methods and models by name: from `methods/`, entry points and files, all the same way."""

import traceback
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench.errors import BadInput, describe, unknown
from bench.models.gnn import BUILT_IN_MODELS
from bench.models.model import Model
from bench.plugins.origins import PluginEntry, defined_in, origin_of, search_order, why_unavailable


@dataclass
class Registry:
    """The methods and models that were found, by name. `models` holds only those of plug-ins.

    `broken` maps each origin that failed to the reason. `contested` maps each name that was already
    taken to the plug-in that wanted it too.
    """

    methods: dict[str, PluginEntry] = field(default_factory=dict)
    models: dict[str, PluginEntry] = field(default_factory=dict)
    broken: dict[str, str] = field(default_factory=dict)
    contested: dict[str, str] = field(default_factory=dict)

    @property
    def default_methods(self) -> list[str]:
        return [name for name, entry in self.methods.items() if entry.cls.by_default]

    def select(self, names: Sequence[str] | None, task: str) -> tuple[list[PluginEntry], list[str]]:
        """The named methods, or else the task's default ones, and notices of what is left out.

        A named method that cannot run is refused, while a default one only gets a notice.
        """
        notices = [f"{origin} is disabled: {reason}" for origin, reason in self.broken.items()]
        defaults = [name for name in self.default_methods if task in self.methods[name].cls.tasks]
        chosen = []
        for name in dict.fromkeys(names or defaults):
            if name not in self.methods:
                raise self._not_found("method", name, self.methods)
            if names and (origin := self.contested.get(name)):  # either class may be meant
                raise BadInput(f"{origin}: {self.broken[origin]}; give the plug-in another name")
            reason = why_unavailable(self.methods[name].cls)
            if reason and names:
                raise BadInput(f"{name} is unavailable: {reason}")
            if reason:
                notices.append(f"{name} is left out: {reason}")
            else:
                chosen.append(self.methods[name])
        return chosen, notices

    def model(self, name: str) -> PluginEntry | None:
        """The plug-in that `model=NAME` means, or None for a built-in model."""
        if name in BUILT_IN_MODELS:
            return None
        if name not in self.models:
            raise self._not_found("model", name, [*BUILT_IN_MODELS, *self.models])
        if reason := why_unavailable(self.models[name].cls):
            raise BadInput(f"the model {name} is unavailable: {reason}")
        return self.models[name]

    def defined_in(self, plugin: Path) -> list[PluginEntry]:
        """The methods and models of one plug-in file. Raises BadInput if it failed to load."""
        origin = origin_of(plugin)
        if origin in self.broken:
            raise BadInput(f"{plugin} failed to load: {self.broken[origin]}")
        entries = [e for e in (*self.methods.values(), *self.models.values()) if e.origin == origin]
        if not entries:
            raise BadInput(f"{plugin} defines no method and no model")
        return entries

    def _not_found(self, what: str, name: str, choices: Iterable[str]) -> BadInput:
        """The error for an unknown name. It names plug-ins that failed to load, a likely cause."""
        for origin, reason in self.broken.items():
            if _is_named_for(origin, name):
                return BadInput(f"{name} is unavailable, as {origin} failed to load: {reason}")
        causes = "".join(f"; {origin} failed to load: {why}" for origin, why in self.broken.items())
        return BadInput(f"{unknown(what, name, choices)}{causes}")


def discover(plugins: Iterable[str | Path] = ()) -> Registry:
    """Load the built-in and installed methods and models, and those in `plugins` and ./methods.

    If two classes have one name, the earlier in `search_order` keeps it.
    """
    registry = Registry()
    for origins in search_order(plugins):
        entries = []
        for origin in dict.fromkeys(origins):
            try:
                entries += defined_in(origin)
            except (Exception, SystemExit) as error:
                registry.broken[origin] = _why_broken(error, origin)
        # A copy of graphsage.py that was not renamed inside must not displace the original.
        for entry in sorted(entries, key=lambda e: not _is_named_for(e.origin, e.cls.name)):
            name = entry.cls.name
            table = registry.models if issubclass(entry.cls, Model) else registry.methods
            owner = table.setdefault(name, entry)
            if owner.cls is not entry.cls:
                registry.broken[entry.origin] = f"the name {name!r} is taken by {owner.origin}"
                registry.contested[name] = entry.origin
    ordered = sorted(registry.methods.items(), key=lambda item: (item[1].cls.order, item[0]))
    registry.methods = dict(ordered)
    return registry


def _stem(origin: str) -> str:
    return Path(origin).stem if origin.endswith(".py") else origin.rpartition(".")[2]


def _is_named_for(origin: str, name: str) -> bool:
    """Whether the origin's file is named after `name`, as graphsaint.py is for graphsaint-rw."""
    return f"{name.replace('-', '_')}_".startswith(f"{_stem(origin)}_")


def _why_broken(error: BaseException, origin: str) -> str:
    if isinstance(error, BadInput):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if Path(frame.filename).stem == _stem(origin)]
    return describe(error) + (f" (line {lines[-1]})" if lines else "")
