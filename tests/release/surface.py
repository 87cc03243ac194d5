"""The public surface as plain data. `python tests/release/surface.py` prints it, for a release."""

import dataclasses
import inspect
import json

import typer.main

import bench
from bench.cli.main import app


def _parameters(function):
    """Each parameter's name, kind and default, in order."""
    return [
        [p.name, p.kind.name, None if p.default is p.empty else _spelled(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def _spelled(default):
    return default.__name__ if callable(default) else repr(default)


def _members(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("bench.")]
    names = {name for base in ours for name in vars(base)}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    return sorted(name for name in names if not name.startswith("_"))


def surface():
    calls, members = {}, {}
    for name in bench.__all__:
        value = getattr(bench, name)
        if not isinstance(value, type):
            calls[name] = _parameters(value)
        elif not issubclass(value, Exception):
            members[name] = _members(value)
            if not issubclass(value, bench.Params):
                calls[name] = _parameters(value)
            for member in members[name]:
                routine = getattr(value, member, None)
                if inspect.isfunction(routine) or inspect.ismethod(routine):
                    calls[f"{name}.{member}"] = _parameters(routine)
    commands = typer.main.get_command(app).commands
    return {
        "calls": calls,
        "members": members,
        "options": {
            name: sorted(flag for option in command.params for flag in option.opts)
            for name, command in commands.items()
        },
        "settings": bench.Settings().model_dump(mode="json"),
    }


if __name__ == "__main__":
    sections = (
        f'"{title}": {{\n'
        + ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in part.items())
        + "\n}"
        for title, part in surface().items()
    )
    print("{\n" + ",\n".join(sections) + "\n}")
