"""`make test-gpu` runs these on a GPU, and `make test-device` on a stand-in."""

import os
from contextlib import nullcontext

import pytest
import torch

from bench.runs.worker import use_threads

CHOSEN = os.environ.get("TEST_DEVICE")
collect_ignore_glob = {"cuda": ["test_stand_in.py"], "stand-in": ["test_cuda.py"]}.get(
    CHOSEN, ["test_*.py"]
)


@pytest.fixture(scope="session")
def device_name():
    use_threads(1)  # on which alone DGL repeats its draws
    if CHOSEN == "cuda":
        assert torch.cuda.is_available(), "torch cannot use a GPU; see `yoso-bench doctor`"
        return "cuda:0"
    from support import stand_in

    stand_in.install()
    return stand_in.NAME


@pytest.fixture
def gpu(device_name):
    """A context that gives the device's name. The CPU's runs are quicker outside it."""
    from support import stand_in

    class Gpu:
        def __enter__(self):
            self.inside = nullcontext() if CHOSEN == "cuda" else stand_in.running()
            self.inside.__enter__()
            return device_name

        def __exit__(self, *error):
            return self.inside.__exit__(*error)

    return Gpu()
