"""The options that several commands share."""

from collections.abc import Callable
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bench.config.overrides import check_config

DATASET_HELP = "A name from `list`, a folder, a file or a card."


def _option(value_type: Any, metavar: str | None, text: str, *flags: str, **more: Any) -> Any:
    """The annotation that makes a parameter an option."""
    return Annotated[value_type, Option(*flags, metavar=metavar, help=text, **more)]


_SHARED = {
    "dataset": _option(str | None, "NAME_OR_PATH", f"{DATASET_HELP} Default: demo."),
    "methods": _option(
        str | None, "A,B", "The methods. Default: those in --config, or all but the opt-in ones."
    ),
    "minutes": _option(float | None, "M", "End within M minutes, which the runs share."),
    "trials": _option(
        int | None, "N", "Trials for each method. Default: 20, unless --seconds is given."
    ),
    "seconds": _option(float | None, "S", "Training and validation time for each method."),
    "dry_run": _option(bool | None, None, "Show the plan, and train nothing.", "--dry-run"),
    "config": _option(
        Path | None, "FILE.yaml", "A file of settings, as for --set.", callback=check_config
    ),
    "assignments": _option(
        list[str] | None, "KEY=VALUE", "A setting, such as epochs=5. May be repeated.", "--set"
    ),
    "sweep": _option(list[str] | None, "KEY=A,B,C", "Run once for each value of a setting."),
    "preset": _option(str | None, "paper", "Start from the YOSO paper's settings."),
    "plugins": _option(list[Path] | None, "FILE.py", "A file of methods or models.", "--plugin"),
    "data_root": _option(
        Path | None, "DIR", "The folder of named datasets. Default: $YOSO_BENCH_DATA, or data."
    ),
    "offline": _option(bool | None, None, "Never download.", "--offline"),
    "out": _option(
        Path | None, "DIR", "Where to write. Default: a folder in results/, and one in plots/."
    ),
    "device": _option(
        str | None, "auto|cpu|cuda:N", "Where to train. Default: the first GPU, if there is one."
    ),
    "devices": _option(str | None, "cuda:0,cuda:1", "Use several devices, one run on each."),
    "executor": _option(str | None, "local|slurm", "Run here or as Slurm jobs. Default: local."),
    "threads": _option(
        int | None, "N", "CPU threads. Default: one per physical core, within a CPU quota."
    ),
    "timeout": _option(float | None, "SECONDS", "The limit on each run's wall time."),
    "memory_gb": _option(float | None, "GB", "The limit on each run's memory."),
    "force": _option(bool | None, None, "Repeat runs that are stored.", "--force"),
    "save": _option(bool | None, None, "Keep each run's best weights and predictions.", "--save"),
    "target": _option(
        float | None, "SCORE", "Time the runs to this validation score. Default: their own target."
    ),
    "highlight": _option(
        str | None, "METHOD", "The method to emphasise, or none. Default: the proposed method."
    ),
    "frontier": _option(
        bool | None, None, "Draw each method over all its settings in Figure 1(a).", "--frontier"
    ),
}


def shared(names: str) -> Callable[[Any], Any]:
    """A decorator that adds the shared options in `names`, separated by spaces, to a command.

    They reach the command as `**given`, with None for each one that the user left out.
    """

    def add(command: Any) -> Any:
        *declared, _ = signature(command).parameters.values()  # without **given
        kind = Parameter.KEYWORD_ONLY
        added = [Parameter(n, kind, default=None, annotation=_SHARED[n]) for n in names.split()]
        command.__signature__ = signature(command).replace(parameters=[*declared, *added])
        command.__annotations__ = {each.name: each.annotation for each in (*declared, *added)}
        return command

    return add
