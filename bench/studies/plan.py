"""From a study's cells to their runs. What the file alone could not show is refused here."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bench.config.overrides import Overrides
from bench.config.resolve import SettingsLayer
from bench.config.settings import PER_METHOD, Settings
from bench.contract.support import Unsupported
from bench.data.digests import hash_text
from bench.data.load import StoredDataset, load_dataset
from bench.data.obtain import NotFetched
from bench.errors import BadInput
from bench.plugins.origins import Found
from bench.plugins.registry import Registry
from bench.results.cells import encodable
from bench.runs.plan import Plan, plan_runs
from bench.runs.request import Request
from bench.runs.spec import RunSpec
from bench.studies.entries import error_context
from bench.studies.file import Cell, Study


@dataclass(frozen=True)
class PlannedCell:
    """`plan` has the settings before any tuning. Cells that are one comparison share `folder`."""

    cell: Cell
    request: Request
    plan: Plan
    folder: Path

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(spec.method for spec in self.plan.specs))

    def with_tuned(self, tuned: Overrides, methods: Sequence[str]) -> Plan:
        """A sweep starts from the tuned values, unless one of them cannot work at some point."""
        layers = [*self.request.layers, SettingsLayer("tuned", tuned)]
        return _plan(self.cell, self.request, methods, layers)


@dataclass
class StudyPlan:
    """`absent` maps the name of a cell that a dry run cannot plan to the reason."""

    cells: list[PlannedCell] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    absent: dict[str, NotFetched] = field(default_factory=dict)


def plan_study(study: Study, download: bool = True) -> StudyPlan:
    options, whole = study.options, StudyPlan()
    loaded: dict[Any, StoredDataset] = {}
    for cell in study.cells:
        if cell.methods == []:
            whole.notices.append(f"{cell.name} is left out: its two `methods` have none in common")
            continue
        key, offline = (cell.dataset, cell.read_keys), options.offline or not download
        with error_context(f"{study.path}: {cell.name}"):
            try:
                if key not in loaded:
                    loaded[key] = load_dataset(key[0], options.data_root, offline, keys=key[1])
                request = Request(loaded[key], study.registry, cell.layers, [], cell.read_keys)
                plan = _plan(cell, request, cell.methods, cell.layers)
            except NotFetched as error:
                if options.offline:
                    raise
                whole.absent[cell.name] = error
            except Unsupported as error:
                whole.notices.append(f"{cell.name} has no method that can run; {error.notice}")
            else:
                folder = study.out / _folder(loaded[key], plan.specs[0], cell)
                whole.cells.append(PlannedCell(cell, request, plan, folder))
    if not whole.cells and not whole.absent:
        raise BadInput(f"{study.path}: {whole.notices[0]}")
    return whole


def _plan(
    cell: Cell, request: Request, methods: Sequence[str] | None, layers: list[SettingsLayer]
) -> Plan:
    registry = _Choice(**vars(request.registry), names=methods)

    def plan(layers: list[SettingsLayer], sweep: dict[str, list[Any]]) -> Plan:
        return plan_runs(request.dataset, registry, None, cell.seeds, layers, sweep, cell.preset)

    try:
        swept = plan(layers, cell.sweep)
    except BadInput as error:
        if layers is cell.layers or not cell.sweep:
            raise
        swept = plan(cell.layers, cell.sweep)
        swept.notices.append(f"the sweep starts from the untuned settings, as {error}")
    if len({bool(spec.columns["sweep"]) for spec in swept.specs}) == 1:
        return swept
    # Swept runs are not ranked, so a method would leave the comparison for being swept.
    ranked = plan(layers, {})
    specs = [*ranked.specs, *(spec for spec in swept.specs if spec.columns["sweep"])]
    notices = list(dict.fromkeys([*ranked.notices, *swept.notices]))
    return replace(ranked, specs=sorted(specs, key=lambda spec: spec.seed), notices=notices)


@dataclass
class _Choice(Registry):
    """Makes `names` the default methods, of which one that cannot run is left out with a note."""

    names: Sequence[str] | None = None

    def select(self, names: Sequence[str] | None, task: str) -> tuple[list[Found], list[str]]:
        return super().select(names or self.names, task)


def shared_values(spec: RunSpec) -> dict[str, Any]:
    """The settings that a comparison holds equal, where they are not the defaults."""
    defaults = Settings().model_dump(mode="json", exclude={*PER_METHOD, "target"})
    params = json.loads(spec.columns["params"])
    return {k: params[k] for k in defaults if params[k] != defaults[k]}


def _folder(stored: StoredDataset, spec: RunSpec, cell: Cell) -> Path:
    """Named by what is compared and not by its place in the file, so that entries can move."""
    shared = {key: value for key, value in shared_values(spec).items() if key not in cell.sweep}
    swept = sorted(cell.sweep.keys() & Settings.model_fields.keys() - set(PER_METHOD))
    digest = hash_text(stored.fingerprint, sorted(shared.items()), swept)[:8]
    name = f"{shared.get('task', 'node')}-{shared.get('model', Settings().model)}-{digest}"
    return Path(encodable(stored.name), name)
