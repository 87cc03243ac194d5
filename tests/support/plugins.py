"""Method files for tests, and the guard for tests that need DGL."""

import importlib
import os
from textwrap import dedent, indent

import pytest

from bench.plugins.origins import why_not_importable, why_unavailable
from bench.plugins.registry import discover

BUILT_IN = {name: entry.cls for name, entry in discover().methods.items()}

_HEADER = "import numpy as np\nimport torch\n\nimport bench\n\n\n"
_SAMPLE_LAYER = """
def sample_layer(self, nodes, layer, rng):
    return bench.sample_neighbours(self.graph, nodes, 3, rng)
"""


def method_source(body="", name="mine", base="bench.SeedMethod"):
    """A right sampler, in whose class `body` comes last and so overrides."""
    members = f'name = "{name}"\n{_SAMPLE_LAYER}\n{dedent(body)}\n'
    return f"{_HEADER}class Mine({base}):\n{indent(members, '    ')}"


def write_method(folder, body="", file="mine.py", **keywords):
    folder.mkdir(exist_ok=True)
    (folder / file).write_text(method_source(body, **keywords), "utf-8")
    return folder / file


def load_method(folder, body="", **keywords):
    path = write_method(folder, body, **keywords)
    return discover([path]).defined_in(path)[0].cls


def available(name):
    """The built-in method. Without a package that it needs the test skips, except in CI."""
    if reason := why_unavailable(BUILT_IN[name]):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name}: {reason}")
    return BUILT_IN[name]


def needs(module):
    """The module. Without it the test skips, except in CI."""
    if reason := why_not_importable([module]):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return importlib.import_module(module)
