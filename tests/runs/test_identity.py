"""Which changes make a run another run."""

import json
import shutil
from pathlib import Path

import pytest

import bench
from bench import code_hash
from bench.runs import versions
from bench.runs.plan import plan_runs
from bench.runs.request import Request
from bench.runs.spec import Placement
from support import probe

CARD = Path(__file__).parents[1] / "release" / "v1" / "card.yaml"


def planned(method="graphsage", dataset=CARD, plugins=(), **values):
    return plan_runs(Request.read(dataset, [method], settings=values, plugins=plugins)).specs[0]


def run_id(*arguments, **options):
    return planned(*arguments, **options).run_id(Placement("cpu", 1), "a CPU")


def upgrade(monkeypatch, library):
    installed = versions._installed
    monkeypatch.setattr(versions, "_installed", lambda n: "99" if n == library else installed(n))


def test_another_metric_on_the_card_is_another_run(tmp_path):
    lines = [line for line in CARD.read_text().splitlines() if not line.startswith("metric:")]
    found = set()
    for metric in ("accuracy", "macro-f1"):
        (tmp_path / "card.yaml").write_text("\n".join([*lines, f"metric: {metric}"]))
        found.add(run_id(dataset=tmp_path / "card.yaml"))
    assert len(found) == 2


@pytest.mark.parametrize(
    ("library", "options", "counts"),
    [
        ("torch", {}, True),
        ("numba", {}, True),
        ("dgl", {}, False),
        ("pymetis", {}, False),
        ("pymetis", {"method": "cluster-gcn"}, True),
        ("ogb", {}, False),
        ("ogb", {"task": "link"}, True),
        ("scikit-learn", {}, False),
        ("scikit-learn", {"metric": "macro-f1"}, True),
    ],
)
def test_a_library_counts_for_the_runs_that_use_it(monkeypatch, library, options, counts):
    before = run_id(**options)
    upgrade(monkeypatch, library)
    assert (run_id(**options) != before) == counts


def test_a_job_refuses_libraries_other_than_those_it_was_planned_with(monkeypatch):
    spec = planned()
    upgrade(monkeypatch, "torch")
    with pytest.raises(bench.BadInput, match='"torch": "99"'):
        versions.require_versions(spec.columns["versions"])


def test_a_plug_ins_imports_count_and_its_comments_do_not(tmp_path):
    plugin, source = tmp_path / "probe.py", Path(probe.__file__).read_text()
    plugin.write_text(source)
    before = run_id("probe", plugins=[plugin])
    plugin.write_text(source.replace("A plug-in", "It").replace('"train"', "('train')  # why"))
    assert run_id("probe", plugins=[plugin]) == before
    plugin.write_text(source + "def later():\n    from sklearn import svm\n")
    assert "scikit-learn" in json.loads(planned("probe", plugins=[plugin]).columns["versions"])


@pytest.mark.parametrize(
    ("name", "line", "counts"),
    [
        ("training/trainer.py", "# a comment", False),
        ("training/trainer.py", "CHANGED = 1", True),
        ("data/holdout.py", "CHANGED = 1", True),
        ("data/scaling.py", "CHANGED = 1", True),
        ("data/download.py", "CHANGED = 1", False),
    ],
)
def test_the_code_that_trains_or_derives_a_problem_counts(
    tmp_path, monkeypatch, name, line, counts
):
    before, ignore = run_id(), shutil.ignore_patterns("__pycache__")
    copy = shutil.copytree(Path(bench.__file__).parent, tmp_path / "bench", ignore=ignore)
    (copy / name).write_text(f"{(copy / name).read_text()}{line}\n")

    def hash_copy(*patterns):
        return code_hash.hash_code(path for pattern in patterns for path in copy.glob(pattern))

    monkeypatch.setattr("bench.runs.plan.hash_modules", hash_copy)
    assert (run_id() != before) == counts
