"""The commands that look at the machine, a dataset or a plug-in."""

import faulthandler
import shlex
import sys
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from bench.cli.options import DATASET_HELP, shared
from bench.config.overrides import as_typed
from bench.errors import BadInput, printable


@shared("device data_root")
def doctor(
    dataset: Annotated[
        str, Option(metavar="NAME_OR_PATH", help="Also say what this dataset needs.")
    ] = "ogbn-papers100m",
    **given: Any,
) -> None:
    """Check that this machine is ready.

    Looks at the device, driver, threads, memory, disk and extras, without using the network.
    """
    from bench.data.cache import cache_root
    from bench.data.load import needs_of_dataset
    from bench.data.obtain import download_root
    from bench.data.read_keys import ReadKeys
    from bench.runs.doctor import examine, examine_needs

    folders = {"datasets": download_root(given["data_root"]), "cache": cache_root()}
    folders["results"] = Path("results")
    faults = 0
    needs = examine_needs(
        dataset, needs_of_dataset(dataset, given["data_root"], ReadKeys()), folders
    )
    for topic, verdict, text in chain(examine(given["device"] or "auto", folders), needs):
        print(f"{verdict:<6}{topic:<10}{text}", flush=True)
        faults += verdict == "fault"
    raise Exit(int(faults > 0))


@shared("plugins")
def list_(**given: Any) -> None:
    """List the methods, models, datasets and settings.

    Each method's parameters and the shared settings are shown with their defaults.
    """
    from bench.config.settings import Settings
    from bench.data.cards import all_cards
    from bench.models.gnn import BUILT_IN_MODELS
    from bench.plugins.origins import why_unavailable
    from bench.plugins.registry import discover

    registry = discover(given["plugins"] or [])
    print("Methods (a size of none follows the graph)")
    width = max(map(len, registry.methods)) + 2
    for name, entry in registry.methods.items():
        method, reason = entry.cls, why_unavailable(entry.cls)
        role = method.role + ("" if method.by_default else ", opt-in")
        defaults = method.Params().model_dump(mode="json") | dict(method.default_settings)
        text = f"unavailable: {reason}" if reason else _as_assignments(defaults)
        print(f"  {name:<{width}}{role:<18}{text}".rstrip())
    for origin, reason in registry.broken.items():
        print(f"  {origin} is disabled: {reason}")

    print(f"\nModels\n  {', '.join(BUILT_IN_MODELS)}")
    for name, entry in registry.models.items():
        reason = why_unavailable(entry.cls)
        print(f"  {name}" + (f" is unavailable: {reason}" if reason else f", from {entry.origin}"))

    cards = all_cards()
    print("\nDatasets")
    width = max(map(len, cards)) + 2
    for name, card in cards.items():
        print(f"  {name:<{width}}{card.description}")
    print(f"\nShared settings\n  {_as_assignments(Settings().model_dump(mode='json'))}")


def _as_assignments(values: Mapping[str, Any]) -> str:
    return shlex.join(f"{key}={as_typed(value)}" for key, value in values.items())


@shared("data_root offline config assignments")
def inspect(
    dataset: Annotated[str, Argument(metavar="NAME_OR_PATH", help=DATASET_HELP)], **flags: Any
) -> None:
    """Show how a dataset is read.

    Says what it holds, the role of each column, and what is left out.
    """
    from bench.config.overrides import parse_assignments, read_config
    from bench.data.cache import open_dataset
    from bench.data.load import load_dataset
    from bench.data.read_keys import take_read_keys
    from bench.data.summary import summarise

    given = parse_assignments(flags.get("assignments") or [])
    from_file = read_config(config) if (config := flags.get("config")) else {}
    keys = take_read_keys(from_file, given)
    task = given.pop("task", from_file.get("task"))
    if given:
        print(f"note: only read.KEY settings change what is read, not {', '.join(given)}")
    stored = load_dataset(dataset, flags.get("data_root"), bool(flags.get("offline")), keys=keys)
    for key, text in summarise(stored):
        print(f"{key:<13}{printable(text)}")
    if task == "link":  # link prediction needs no labels
        return
    opened = open_dataset(stored.folder)
    for split in list(opened.node_splits)[:1]:
        opened.check_labels(split)


@shared("data_root offline")
def fetch(
    datasets: Annotated[list[str], Argument(metavar="NAME...", help="Names, or card files.")],
    **given: Any,
) -> None:
    """Download and convert datasets ahead of time.

    Use it to prepare for machines without a network.
    """
    from bench.data.load import load_dataset

    offline = bool(given.get("offline"))
    for dataset in datasets:
        stored = load_dataset(dataset, given["data_root"], offline, must_fit=False)
        print(f"{stored.name} is ready in {stored.files.folder if stored.files else stored.folder}")


def new_method(name: Annotated[str, Argument(metavar="NAME", help="Such as my-sampler.")]) -> None:
    """Write NAME.py, a short working sampler to start from."""
    from importlib.resources import files
    from importlib.util import find_spec

    from jinja2 import Template

    from bench.plugins.declaration import NAME, NAME_RULE
    from bench.plugins.registry import discover

    if not NAME.fullmatch(name):
        raise BadInput(f"{name!r} cannot name a method; use {NAME_RULE}")
    path = Path(f"{name.replace('-', '_')}.py")
    if path.exists():
        raise BadInput(f"{path} exists already and is left as it is; choose another name")
    for taken, entry in discover().methods.items():
        if taken.replace("-", "_") == path.stem:
            raise BadInput(f"the name {taken!r} is taken by {entry.origin}; choose another")
    if find_spec(path.stem) or find_spec(f"bench.methods.{path.stem}"):
        raise BadInput(f"{path} would hide the module {path.stem}; choose another name")

    template = files("bench.plugins").joinpath("new_method.py.jinja").read_text("utf-8")
    class_name = f"{path.stem.title().replace('_', '')}Method"
    values = {"name": name, "file": path, "class_name": class_name}
    text = Template(template, keep_trailing_newline=True).render(values)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise BadInput(f"{path} cannot be written: {error.strerror}") from None
    print(f"Wrote {path}. Edit `sample_layer`, then:")
    print(f"  yoso-bench check {path}")
    print(f"  yoso-bench run --plugin {path} --methods {name},graphsage")


def check(
    file: Annotated[Path, Argument(metavar="FILE", help="The .py file of a plug-in.")],
) -> None:
    """Test a plug-in against the contract.

    Tries each method and model in FILE, and says what to mend.
    """
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    # A separate process, as a kernel of the plug-in's own may crash. Ours see only valid blocks.
    with ProcessPoolExecutor(1, get_context("spawn"), faulthandler.enable) as pool:
        try:
            passed = pool.submit(_check_file, file).result()
        except BrokenProcessPool:
            passed = False
            print(
                "FAIL  the method ended its process. If a numba kernel crashed it, take out "
                "cache=True and parallel=True, and find the bad index with:\n"
                f"  NUMBA_BOUNDSCHECK=1 yoso-bench check {shlex.quote(str(file))}",
                file=sys.stderr,
            )
    raise Exit(int(not passed))


def _check_file(file: Path) -> bool:
    """Print the verdicts on each method and model in the file. Returns whether all passed."""
    from bench.plugins.origins import why_unavailable
    from bench.plugins.registry import discover
    from bench.studies.check import check_plugin

    entries = discover([file]).defined_in(file)
    passed = True
    for entry in entries:
        if reason := why_unavailable(entry.cls):
            raise BadInput(f"{entry.cls.name} is unavailable: {reason}")
        print(entry.cls.name, flush=True)
        for rule, status, text in check_plugin(entry.cls):
            passed &= status != "fail"
            mark = "FAIL" if status == "fail" else status
            print(f"  {mark:<6}{rule:<13}{text}".rstrip(), flush=True)
    return passed
