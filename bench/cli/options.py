"""The options that several commands share."""

from collections.abc import Callable
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bench.config.overrides import check_config

DATASET_HELP = "A name from `list`, a folder, a file or a card."


def _option(kind: Any, metavar: str | None, text: str, *flags: str, **more: Any) -> Any:
    """The annotation that makes a parameter an option."""
    return Annotated[kind, Option(*flags, metavar=metavar, help=text, **more)]


_SHARED = {
    "dataset": _option(str | None, "NAME_OR_PATH", f"{DATASET_HELP} Default: demo."),
    "methods": _option(str | None, "A,B", "Default: --config's, or all but the opt-in ones."),
    "minutes": _option(float | None, "M", "End within M minutes, which the runs share."),
    "trials": _option(int | None, "N", "For each method. Default: 20."),
    "seconds": _option(float | None, "S", "Training and validation time for each method."),
    "dry_run": _option(bool | None, None, "Show the plan, and train nothing.", "--dry-run"),
    "config": _option(Path | None, "FILE.yaml", "Settings, as for --set.", callback=check_config),
    "assignments": _option(list[str] | None, "KEY=VALUE", "Such as epochs=5.", "--set"),
    "sweep": _option(list[str] | None, "KEY=A,B,C", "Once for each value."),
    "preset": _option(str | None, "paper", "The paper's settings."),
    "plugins": _option(list[Path] | None, "FILE.py", "A file of methods or models.", "--plugin"),
    "data_root": _option(Path | None, "DIR", "Holds named datasets. Default: $YOSO_BENCH_DATA."),
    "offline": _option(bool | None, None, "Never download.", "--offline"),
    "out": _option(Path | None, "DIR", "Default: a folder in results/, and one in plots/."),
    "device": _option(str | None, "auto|cpu|cuda:N", "Default: the first GPU, if there is one."),
    "devices": _option(str | None, "cuda:0,cuda:1", "One run at a time on each."),
    "executor": _option(str | None, "local|slurm", "Default: local."),
    "threads": _option(int | None, "N", "Default: one per physical core, within a CPU quota."),
    "timeout": _option(float | None, "SECONDS", "For each run."),
    "memory_gb": _option(float | None, "GB", "For each run."),
    "force": _option(bool | None, None, "Repeat runs that are stored.", "--force"),
    "save": _option(bool | None, None, "Keep each run's best weights and predictions.", "--save"),
    "target": _option(float | None, "SCORE", "The validation score to time. Default: the rows'."),
    "highlight": _option(str | None, "METHOD", "Or none. Default: the proposed method."),
    "frontier": _option(bool | None, None, "Each method over all its settings.", "--frontier"),
}


def shared(names: str) -> Callable[[Any], Any]:
    """Give a command those options. They reach it as `**given`, with None if they were not."""

    def add(command: Any) -> Any:
        *own, _ = signature(command).parameters.values()
        kind = Parameter.KEYWORD_ONLY
        added = [Parameter(n, kind, default=None, annotation=_SHARED[n]) for n in names.split()]
        command.__signature__ = signature(command).replace(parameters=[*own, *added])
        command.__annotations__ = {each.name: each.annotation for each in (*own, *added)}
        return command

    return add
