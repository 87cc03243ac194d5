"""The `yoso-bench` program: its commands, and how errors become exit statuses."""

import io
import sys
from importlib import import_module
from pkgutil import iter_modules
from typing import NoReturn

import typer

from bench.cli import commands
from bench.errors import BadInput

_INTERRUPTED = 130  # what typer makes of Ctrl-C

app = typer.Typer(
    help="Compare sampling methods for GNN training under one timer.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in iter_modules(commands.__path__):
    command = import_module(f"{commands.__name__}.{module.name}").command
    app.command(module.name.replace("_", "-"))(command)


def main() -> None:
    """Exit with 0 if all runs finished, 1 if not, 2 on bad input or missing data, 130 on Ctrl-C."""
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
