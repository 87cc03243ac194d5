"""The `yoso-bench` program: its commands, and how errors become exit statuses."""

import io
import sys
from typing import NoReturn

import typer

from bench.cli import races, results, tools
from bench.errors import BadInput

_INTERRUPTED = 130  # the status that typer returns after Ctrl-C

app = typer.Typer(
    help="Compare sampling methods for GNN training under one timer.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(races.run, races.study, races.tune, races.recommend, races.diagnose),
    *(results.plot, results.report, results.claims),
    *(tools.list_, tools.inspect, tools.fetch, tools.doctor, tools.new_method, tools.check),
):
    app.command(command.__name__.strip("_").replace("_", "-"))(command)


def main() -> None:
    """Run the command that the arguments name, and exit with its status.

    That is 0 if all runs finished, 1 if not, 2 for bad input or missing data, and 130 after Ctrl-C.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # a path may be in another encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = app(sys.argv[1:] or ["--help"], prog_name="yoso-bench", standalone_mode=False)
    except typer.TyperException as error:
        _stop(2, f"error: {error.format_message()}")
    except BadInput as error:
        _stop(2, f"error: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _stop(1, f"error: {place}{error.strerror or error}")
    if status == _INTERRUPTED:
        _stop(status, "interrupted; what had finished is kept")
    sys.exit(status)


def _stop(status: int, message: str) -> NoReturn:
    print(" ".join(message.splitlines()), file=sys.stderr)
    sys.exit(status)
