"""With all neighbours taken, a batch is that of PyG's own loader, in every key, type and value."""

import pickle
import subprocess
from pathlib import Path

import pytest

from support.plugins import needs

pytestmark = pytest.mark.peers
needs("torch_geometric")
from support import pyg_cases  # noqa: E402

PEER = Path(__file__).parents[2] / ".venv/peers/pyg/bin/python"


@pytest.fixture(scope="module")
def pygs(tmp_path_factory):
    path = tmp_path_factory.mktemp("pyg") / "batches.pickle"
    subprocess.run([PEER, "-I", pyg_cases.__file__, path], check=True)
    return pickle.loads(path.read_bytes())


@pytest.mark.parametrize("case", pyg_cases.CASES, ids=str)
def test_the_batches_are_pygs(pygs, case):
    assert len(pygs[case]) > 2
    assert pyg_cases.batches(needs("bench.pyg"), *case) == pygs[case]
