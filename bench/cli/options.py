"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from bench.config.overrides import check_config

DATASET_HELP = "A name from `list`, a folder, a file or a card."
Dataset = Annotated[str, Option(metavar="NAME_OR_PATH", help=DATASET_HELP)]
Methods = Annotated[
    str | None, Option(metavar="A,B", help="Default: --config's, or all but the opt-in ones.")
]
Seeds = Annotated[int, Option(metavar="N", help="Run seeds 0 to N-1.")]
DataRoot = Annotated[
    Path | None, Option(metavar="DIR", help="Holds named datasets. Default: $YOSO_BENCH_DATA.")
]
Offline = Annotated[bool, Option("--offline", help="Never download.")]
Device = Annotated[str, Option(metavar="auto|cpu|cuda:N")]
Threads = Annotated[
    int | None, Option(metavar="N", help="Default: one per physical core, within a CPU quota.")
]
Config = Annotated[
    Path | None,
    Option(metavar="FILE.yaml", callback=check_config, help="Settings, with --set's keys."),
]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Such as epochs=5 or yoso.measurements=256."),
]
Plugins = Annotated[
    list[Path] | None, Option("--plugin", metavar="FILE.py", help="A file of methods or models.")
]
Sweeps = Annotated[
    list[str] | None, Option("--sweep", metavar="KEY=A,B,C", help="Once for each value.")
]
Preset = Annotated[str | None, Option(metavar="paper", help="The paper's settings.")]
Out = Annotated[
    Path | None, Option(metavar="DIR", help="Default: results/DATASET and plots/DATASET.")
]
Timeout = Annotated[float | None, Option(metavar="SECONDS", help="For each run.")]
MemoryGb = Annotated[float | None, Option(metavar="GB", help="For each run.")]
Minutes = Annotated[
    float | None, Option(metavar="M", help="End within M minutes, which the runs share.")
]
DryRun = Annotated[
    bool, Option("--dry-run", help="Show the plan and what is stored, and train nothing.")
]
