"""Writes the pages of docs/reference that list commands, settings, columns and the Python API.

Their words come from the code: from sections of docstrings such as `Attributes:`, from the
commands' help, and from the schema of the result files.
"""

import inspect
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from typer.main import get_command

import bench
from bench.cli.main import app
from bench.config.settings import PER_METHOD
from bench.contract.method import Method
from bench.data.cards import Card
from bench.data.read_keys import ReadKeys
from bench.plugins.registry import discover
from bench.report import derived
from bench.results.schema import EPOCH_COLUMNS, EPOCH_MEANINGS, RUN_COLUMNS, RUN_MEANINGS
from bench.runs.slurm import SlurmOptions
from bench.studies import diagnose, file, tune

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
# Members of public classes that only the harness calls. What the manual shows must keep working.
_INTERNAL = {
    "DiskFeatures": ("disk_bytes", "fetch", "among"),
    "DeviceGraph": ("whole", "with_targets_first"),
    "NeighborLoader": ("node_sampler",),
    "Results": ("comparisons", "histories", "only"),
}
_SECTION = re.compile(r"^([A-Z]\w+):\n((?: {4}.*\n?)+)", re.MULTILINE)
_ENTRY = re.compile(r"^ {4}(\w[\w, ]*): (.*(?:\n {8}.*)*)", re.MULTILINE)


def prose(item: Any) -> str:
    """An object's docstring without its sections, with each paragraph on one line."""
    paragraphs = _SECTION.sub("", inspect.getdoc(item) or "").split("\n\n")
    return "\n\n".join(" ".join(each.split()) for each in paragraphs if each.strip())


def entries(item: Any, section: str) -> dict[str, str]:
    """The `names: meaning` entries of one section of an object's own docstring."""
    text = dict(_SECTION.findall(inspect.cleandoc(item.__doc__ or "") + "\n")).get(section, "")
    return {names: " ".join(meaning.split()) for names, meaning in _ENTRY.findall(text)}


def code(names: str) -> str:
    return ", ".join(f"`{name}`" for name in names.split(", "))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([cell.replace("|", r"\|").replace("\n\n", " ") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells) if len(lines) > 2 else ""


def meanings(title: str, described: Mapping[str, str]) -> str:
    return table([title, "Meaning"], ([code(names), text] for names, text in described.items()))


def field_rows(model: type[BaseModel]) -> list[list[str]]:
    """The key, default and meaning of each field. Raises KeyError for one that is not described."""
    described: dict[str, str] = {}
    for base in reversed(model.__mro__):
        for names, meaning in entries(base, "Attributes").items():
            described |= dict.fromkeys(names.split(", "), meaning)
    rows = []
    for name, field in model.model_fields.items():
        is_union = get_origin(field.annotation) in (Union, UnionType)
        options = get_args(field.annotation) if is_union else [field.annotation]
        choices = [each for o in options if get_origin(o) is Literal for each in get_args(o)]
        text = described[name]
        if choices:
            text += f" One of {code(', '.join(choices))}."
        for bound in field.metadata:
            if getattr(bound, "le", 0) > 1:
                text += f" At most {bound.le:,}."
        rows.append([code(name), as_default(field.default), text])
    return rows


def as_default(value: Any) -> str:
    if isinstance(value, tuple) and value:
        return f"`{','.join(map(str, value))}`"
    if isinstance(value, bool | int | float):
        return f"`{json.dumps(value)}`"
    return f"`{value}`" if isinstance(value, str) and value else ""


def fields(model: type[BaseModel]) -> str:
    return table(["Key", "Default", "Meaning"], field_rows(model))


def method_rows() -> Iterable[list[str]]:
    """Each built-in method's parameters, less those that it shares with an earlier method."""
    owners: dict[str, str] = {}
    for name, entry in discover().methods.items():
        shared = []
        for key, default, text in field_rows(entry.cls.Params):
            owner = owners.setdefault(key + text, name)
            if owner == name:
                yield [code(name), key, default, text]
            else:
                shared.append((key, owner))
        for owner in dict.fromkeys(owner for _, owner in shared):
            keys = ", ".join(key for key, other in shared if other == owner)
            yield [code(name), keys, "", f"As for `{owner}`."]


def settings() -> list[str]:
    return [
        "# Settings",
        "Give them with `--set KEY=VALUE`, in a `--config` file, a card or a study. "
        f"All methods share them, but {code(', '.join(PER_METHOD))} may also be set as "
        "`METHOD.KEY`.",
        fields(bench.Settings),
        "## Methods",
        "Set one as `METHOD.KEY`. N is the number of nodes, and d the mean degree.",
        table(["Method", "Key", "Default", "Meaning"], method_rows()),
        *("## Reading tables", prose(ReadKeys), fields(ReadKeys)),
        *("## A dataset card", prose(Card), fields(Card)),
        *("## A study file", prose(file).partition("\n\n")[2]),
        meanings("Key", entries(file, "Keys")),
        *("## Slurm", prose(SlurmOptions), fields(SlurmOptions)),
    ]


def commands() -> list[str]:
    """An option that several commands have alike is described once."""
    described = {
        name: (
            command,
            [
                (usage(each), as_default(each.default or None), each.help or "")
                for each in command.params
            ],
        )
        for name, command in get_command(app).commands.items()  # type: ignore[attr-defined]
    }
    counts = Counter(row for _, rows in described.values() for row in rows)
    header, parts = ["Argument", "Default", "Meaning"], ["# Commands"]
    for name, (command, rows) in described.items():
        parts += [f"## yoso-bench {name}", " ".join(command.help.split())]
        parts.append(table(header, (row for row in rows if counts[row] == 1)))
        if shared := [row[0].split()[0].strip("`") for row in rows if counts[row] > 1]:
            parts.append(f"It takes {code(', '.join(shared))}; see [below](#shared-arguments).")
    shared_rows = (row for row, count in counts.items() if count > 1)
    return [*parts, "## Shared arguments", table(header, shared_rows)]


def usage(parameter: Any) -> str:
    flags = [flag for flag in parameter.opts if flag.startswith("-")]
    return f"`{' '.join(filter(None, [*flags, parameter.metavar]))}`"


def columns() -> list[str]:
    others = {"differences": derived, "trials": tune, "diagnosis": diagnose}
    shared = ", ".join(name for name in EPOCH_COLUMNS if name in RUN_COLUMNS)
    parts = [
        "# Columns",
        "Times are seconds and scores are fractions. What was not measured is empty, never 0.",
        "## runs.csv",
        "A row for each method, set of settings and seed. A column that an older file lacks is "
        "read as empty.",
        meanings("Column", RUN_MEANINGS),
        "## epochs.csv",
        f"A row for each validation. It has {code(shared)}, with the times so far and that "
        "validation's score, and these:",
        meanings("Column", EPOCH_MEANINGS),
    ]
    for name, module in others.items():
        parts += [f"## {name}.csv", meanings("Column", entries(module, "Columns"))]
    return parts


def call(name: str, function: Any) -> str:
    """How a function is called, without its types and its private arguments."""
    arguments = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name not in ("self", "cls") and not each.name.startswith("_")
    ]
    text = re.sub(r"=<.*?>+", "=...", str(inspect.Signature(arguments)))
    return f"`{name}{text}`"


def members(item: type) -> Iterable[list[str]]:
    """The public methods and properties that a class has of its own, with their docstrings."""
    for name, member in vars(item).items():
        is_property = isinstance(member, property | cached_property)
        is_method = inspect.isfunction(member) or isinstance(member, classmethod)
        is_public = not name.startswith("_") and name not in _INTERNAL.get(item.__name__, ())
        if is_public and (is_property or is_method) and getattr(item, name).__doc__:
            shown = code(name) if is_property else call(name, getattr(item, name))
            yield [shown, prose(getattr(item, name))]


def describe(name: str, item: Any) -> list[str]:
    is_class = inspect.isclass(item)
    is_called = entries(item, "Args") and not (is_class and issubclass(item, Method))
    parts = [f"### {name}", call(name, item) if is_called else code(name), prose(item)]
    if item is bench.Settings:
        return [*parts, "[The settings](settings.md) lists its fields."]
    attributes = entries(item, "Attributes")
    if is_class and issubclass(item, Method):  # which the harness constructs
        rows = (
            [code(k), f"`{getattr(item, k)!r}`" if k not in ("name", "Params") else "", text]
            for k, text in attributes.items()
        )
        parts.append(table(["Class attribute", "Default", "Meaning"], rows))
    else:
        parts += [meanings("Argument", entries(item, "Args")), meanings("Attribute", attributes)]
    for section, text in _SECTION.findall((inspect.getdoc(item) or "") + "\n"):
        if section in ("Returns", "Raises"):
            parts.append(f"{section}: {' '.join(text.split())}")
    return [*parts, table(["Member", "What it does"], members(item))] if is_class else parts


def api() -> list[str]:
    items = {name: getattr(bench, name) for name in bench.__all__}
    items |= {f"pyg.{name}": getattr(bench.pyg, name) for name in bench.pyg.__all__}
    groups: dict[str, list[str]] = {
        "Running, loading and drawing": [],
        "Methods": describe("Method", Method),
        "Other classes": [],
        "Functions": [],
    }
    running, methods, classes, functions = groups.values()
    for name, item in items.items():
        if re.match(r"bench\.(api|loader|pyg|saved_run|report|results)\b", item.__module__):
            running += describe(name, item)
        elif inspect.isclass(item):
            (methods if issubclass(item, Method) else classes).extend(describe(name, item))
        else:
            functions += describe(name, item)
    return [
        "# The Python API",
        "All that `bench` exports is here, and keeps working in later releases. Its submodules are "
        "private, except `bench.pyg`, and that a method may derive from one in `bench.methods`. "
        "Several threads may call the functions that make blocks at once.",
        *(part for title, parts in groups.items() for part in (f"## {title}", *parts)),
    ]


PAGES: Sequence[Callable[[], list[str]]] = (settings, commands, columns, api)


def page(make: Callable[[], list[str]]) -> str:
    note = "<!-- `make manual` writes this page from the code. -->"
    return "\n\n".join(filter(None, [note, *make()])) + "\n"


if __name__ == "__main__":
    for make in PAGES:
        (FOLDER / f"{make.__name__}.md").write_text(page(make), "utf-8")
