"""The generated pages of the reference are those of the code."""

import runpy
from pathlib import Path

import pytest

import bench


@pytest.fixture(scope="module")
def manual():
    return runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "manual.py"))


def test_the_pages_are_up_to_date(manual):
    for make in manual["PAGES"]:
        stored = (manual["FOLDER"] / f"{make.__name__}.md").read_text("utf-8")
        assert manual["page"](make) == stored, "run `make manual`"


def test_a_field_without_a_meaning_is_noticed(manual):
    class Params(bench.Params):
        """Some parameters.

        Attributes:
            size: Of a batch.
        """

        size: int = 3
        rate: float = 0.5

    with pytest.raises(KeyError, match="rate"):
        manual["field_rows"](Params)
