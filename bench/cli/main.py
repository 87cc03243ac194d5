"""The `yoso-bench` program: its commands, and how errors become exit statuses."""

import sys
from importlib import import_module
from pkgutil import iter_modules

import typer

from bench.cli import commands
from bench.errors import BadInput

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
    """Exit with 0 if all runs finished, 1 if some failed, 2 on bad input or missing data."""
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="yoso-bench", standalone_mode=False))
    except typer.TyperException as error:
        message = error.format_message()
    except BadInput as error:
        message = str(error)
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)
