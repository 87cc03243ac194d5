import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import bench
from bench.contract.method import Method

ROOT = Path(__file__).parents[2]
# A released name stays for good: add to this list, and never take from it.
RELEASED = """
    BadInput Batch Block DeviceBatch DeviceBlock DglBlockMethod DglSubgraphMethod GNN Graph Output
    Params Results Rows SeedMethod Settings Setup SubgraphMethod WeightedDraws WholeGraphMethod
    column_mass draw_distinct exact_outputs figure1 figure2 figure3 figure4 figure5 full_block
    induced_subgraph make_block propagate random_walks read_results restricted_block row_dots run
    sample_neighbours sizes_around
    Loader Model SavedRun
    seed_subgraphs DeviceGraph
    DiskFeatures propagate_labels
"""


def test_the_public_names_are_the_released_ones():
    assert sorted(bench.__all__) == sorted(RELEASED.split())


def test_each_name_loads_and_no_other_does():
    assert [getattr(bench, name).__name__ for name in bench.__all__] == bench.__all__
    assert not hasattr(bench, "Trainer")


def test_importing_bench_loads_nothing_heavy():
    code = "import sys, bench; print(*{'torch', 'numba', 'pandas', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_the_manual_covers_every_name_and_hook():
    kinds = (Method, bench.SeedMethod, bench.SubgraphMethod, bench.WholeGraphMethod)
    hooks = {name for kind in kinds for name in vars(kind) if not name.startswith("_")}
    manual = (ROOT / "docs" / "reference" / "api.md").read_text("utf-8")
    assert {*bench.__all__, *hooks} - set(re.findall(r"`(?:bench\.)?(\w+)", manual)) == set()


def private_uses(source):
    """What the source takes from the harness beyond its public names and other methods."""
    for node in ast.walk(ast.parse(source)):
        paths = []
        if isinstance(node, ast.Import):
            paths = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = ["bench.methods"] * node.level + [node.module or ""]
            paths = [".".join([*package, alias.name]) for alias in node.names]
        elif isinstance(node, ast.Attribute):
            paths = [ast.unparse(node)]
            if re.match("_[a-z]", node.attr) and ast.unparse(node.value) not in ("self", "cls"):
                yield paths[0]
        for path in paths:
            if (name := re.match(r"bench\.(\w+)", path)) and name[1] not in (
                *bench.__all__,
                "methods",
            ):
                yield path


@pytest.mark.parametrize(
    "source",
    ["import bench.kernels", "from bench.errors import unknown", "bench.tasks", "self.graph._ids"],
)
def test_a_private_use_is_seen(source):
    assert list(private_uses(source))


def test_methods_use_only_the_public_api():
    uses = {p: list(private_uses(p.read_bytes())) for p in (ROOT / "methods").rglob("*.py")}
    assert len(uses) > 10
    assert {path: found for path, found in uses.items() if found} == {}


@pytest.mark.parametrize("name", sorted(set(bench.__all__) - {"BadInput", "Model"}))
def test_a_public_name_documents_its_arguments(name):
    item = getattr(bench, name)
    labels = " ".join(re.findall(r"^ {4}(\w[\w, ]*):", inspect.getdoc(item), re.MULTILINE))
    arguments = {key for key in inspect.signature(item).parameters if not key.startswith("_")}
    assert arguments - set(re.findall(r"\w+", labels)) == set()
