import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

_DATA_ROOT = os.environ.get("YOSO_BENCH_DATA")


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """No test reads or writes the user's cache, or finds their data by accident."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("YOSO_BENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("YOSO_BENCH_DATA", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of real graphs. Without it a test skips, except in CI."""
    if _DATA_ROOT and (Path(_DATA_ROOT) / "cora").is_dir():
        return Path(_DATA_ROOT).resolve()
    reason = "set YOSO_BENCH_DATA to the folder of real graphs (see CONTRIBUTING.md)"
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session", autouse=True)
def never_busy():
    """The tests' workers keep each other waiting, which would have runs marked and repeated."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bench.results.warnings.BUSY_SHARE", 2)
        yield
