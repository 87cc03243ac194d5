"""`yoso-bench study`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from bench.cli import options
from bench.errors import BadInput, install_command, printable


def command(
    file: Annotated[Path, Argument(metavar="FILE.yaml", help="The study.")],
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show the plan and what is stored, and train nothing.")
    ] = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: results/FILE.")] = None,
    data_root: options.DataRoot = None,
    executor: Annotated[str | None, Option(metavar="local|slurm")] = None,
    device: Annotated[
        str | None,
        Option("--device", "--devices", metavar="auto|cpu|cuda:0,cuda:1", help="A run on each."),
    ] = None,
    threads: options.Threads = None,
    offline: options.Offline = False,
    assignments: options.Assignments = None,
    plugins: options.Plugins = None,
    timeout: options.Timeout = None,
    memory_gb: options.MemoryGb = None,
) -> None:
    """Tune and train all that FILE lists, as far as it is not stored, and write one report.

    An option here overrides the file's key of that name.
    """
    from bench.config.overrides import parse_assignments
    from bench.runs.command_line import format_command
    from bench.runs.executor import Executor
    from bench.runs.progress import say
    from bench.runs.request import split_names
    from bench.runs.spec import Limits, RunPolicy
    from bench.studies.execute import check_folder, execute_study, jobs_of
    from bench.studies.file import read_study
    from bench.studies.overview import describe_plan
    from bench.studies.plan import plan_study

    flags: dict[str, Any] = {
        "out": out,
        "data_root": data_root,
        "executor": executor,
        "device": device,
        "threads": threads,
        "offline": offline or None,
        "timeout": timeout,
        "memory_gb": memory_gb,
    }
    settings = parse_assignments(assignments or [])
    given = {key: value for key, value in flags.items() if value is not None}
    study = read_study(file, given | {"plugins": plugins or []}, settings)
    if any(cell.tune for cell in study.cells) and find_spec("optuna") is None:
        raise BadInput(f"`tune` needs Optuna: {install_command('optuna')}")
    check_folder(study.out)
    chosen = study.options
    devices = split_names(chosen.device, "--device") or []
    policy = RunPolicy(Limits(chosen.timeout, chosen.memory_gb))
    runner = Executor.configure(chosen.executor, devices, chosen.threads, study.slurm, policy)

    plan = plan_study(study, download=not dry_run)
    jobs = jobs_of(study, plan.cells, runner)
    for line in describe_plan(plan, jobs, runner):
        print(printable(line)) if dry_run else say(line)
    if dry_run:
        return
    typed = format_command(flags, settings, {}, plugins or [], ("study", str(file)))
    outcome = execute_study(study.out, jobs, runner, typed)
    if outcome.has_rows:
        _conclude(study.out)
    raise Exit(int(not outcome.is_complete))


def _conclude(out: Path) -> None:
    from filelock import FileLock

    from bench.figures.publish import publish
    from bench.figures.report import write_report
    from bench.results.answers import print_summary
    from bench.results.read import read_results

    with FileLock(out / ".lock"):
        print_summary(read_results(out))
        print(f"\nResults: {out / 'runs.csv'}, {out / 'epochs.csv'}", flush=True)
        publish([out], out)
        print(f"Figures: {out}")
        print(f"Report:  {write_report(out)}")
