"""The README's and the findings' numbers are those of the stored rows."""

import re
import runpy
from pathlib import Path

import pytest

from bench.results.read import read_results

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def findings():
    return runpy.run_path(str(ROOT / "scripts" / "findings.py"))


def test_the_tables_are_those_of_the_rows(findings):
    pages = [page.read_text("utf-8") for page in findings["PAGES"]]
    assert set(re.findall(r"<!-- (\w+) -->", "".join(pages))) == {*findings["TABLES"], "end"}
    for text in pages:
        assert findings["filled"](text) == text, "run `make findings`"


def test_the_rows_are_from_one_machine_and_one_harness(findings):
    runs = read_results(findings["REFERENCE"]).runs
    assert len(runs[["hardware", "concurrent_runs"]].drop_duplicates()) == 1
    assert (runs["threads"] * runs["world_size"]).nunique() == 1
    assert runs["code"].str.rpartition("-")[0].nunique() == 1
