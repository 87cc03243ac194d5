"""A result folder under damage, edits and odd text. The records are made up, so nothing trains."""

import json
import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bench.config.settings import Settings
from bench.errors import BadInput
from bench.results.read import read_results
from bench.results.schema import EPOCH_COLUMNS, RUN_COLUMNS
from bench.runs.execute import _SlurmRun
from bench.runs.spec import Placement, Record, RunPolicy, RunSpec, now
from bench.runs.store import Store
from bench.runs.tables import write_tables
from support.campaigns import read_rows
from support.results import made_up_run

NEW_CODE = "0.1.0-cccccccccccc-bbbbbbbbbbbb"


def record(**columns):
    run, epochs = made_up_run(**columns)
    return Record(
        {name: run.get(name) for name in RUN_COLUMNS},
        [{name: epoch.get(name) for name in EPOCH_COLUMNS} for epoch in epochs],
    )


def spec(**columns):
    return RunSpec(Path(), "", Settings(), {}, record(**columns).run)


def resume(out, **columns):
    return " ".join(Store(out).begin([spec(**columns)]))


def tables(folder):
    return [(folder / name).read_bytes() for name in ("runs.csv", "epochs.csv")]


def backups(out):
    return [path.read_bytes() for path in out.glob("backups/*")]


def scores(folder):
    return read_results(folder).runs["test_score"].tolist()


@pytest.fixture
def out(tmp_path):
    resume(tmp_path / "out")
    for seed, score in enumerate((0.5, 0.75)):
        Store(tmp_path / "out").put(record(seed=seed, score=score, label="two\nlines é"))
    Store(tmp_path / "out").conclude()
    return tmp_path / "out"


def ids(out):
    return [row["run_id"] for row in read_rows(out / "runs.csv")]


@pytest.mark.parametrize("status", ["timeout", "oom", "diverged", "failed"])
def test_only_a_finished_run_replaces_a_finished_one(out, status):
    before, run_id = tables(out), ids(out)[0]
    assert Store(out).put(record(status=status, run_id=run_id)) == []
    assert tables(out) == before
    assert Store(out).put(record(score=0.25, run_id=run_id)) == Store(out).conclude() == []
    assert (scores(out), backups(out)) == ([0.25, 0.75], [])


def test_a_slurm_job_gives_the_failed_repeat_to_the_command_that_forced_it(out):
    def order(force):
        return _SlurmRun(spec(), out, Placement("cpu", 1), RunPolicy(force=force), "site")

    forced, store, run_id = order(True), Store(out), ids(out)[0]
    forced.id_file.parent.mkdir(parents=True)
    forced.id_file.write_bytes(b"\xff\0")
    assert forced.result(store) is None
    forced.id_file.write_text(run_id)
    assert forced.result(store) is None
    store.put(record(status="oom", run_id=run_id, finished_at=now()))
    assert forced.result(store).run["status"] == "oom"
    assert order(False).result(store).run["test_score"] == 0.5


TEXT = st.text(st.characters(codec="utf-8")) | st.text("\0\r\n\t\x1a\x85\u2028\ufeff\"',;=- \\a")


@settings(max_examples=10)
@given(st.lists(TEXT, min_size=15, max_size=15))
@example(["a\rb", "\0", "\r\n", '"', "x" * 200_000])
def test_any_text_is_read_as_it_was_written(texts):
    names = ["dataset", "label", "error", "command"]
    records = [record(seed=seed, **dict.fromkeys(names, text)) for seed, text in enumerate(texts)]
    with TemporaryDirectory() as folder:
        for _ in range(2):  # the second time, it must know its own lines
            assert write_tables(Path(folder), records, []) == []
        results = read_results(folder)
    assert results.runs.sort_values("seed")[names].values.tolist() == [[t] * 4 for t in texts]
    assert results.epochs.sort_values("seed")["dataset"].tolist()[::4] == texts


def test_what_a_file_cannot_hold_is_spelt_out_or_left_empty(tmp_path):
    Store(tmp_path).put(record(dataset="caf\udce9", error="\ud800", energy_j=float("inf")))
    ((dataset, error, energy),) = (
        read_results(tmp_path).runs[["dataset", "error", "energy_j"]].values
    )
    assert (dataset, error, pd.isna(energy)) == (r"caf\xe9", r"\ud800", True)


@pytest.mark.parametrize("saved_as", [{}, {"sep": ";", "decimal": ",", "encoding": "utf-8-sig"}])
def test_an_added_column_follows_its_runs(out, saved_as):
    notes = ["best, so far", "-3"]
    table = pd.read_csv(out / "runs.csv")
    table.insert(2, "My Notes", notes)
    table.iloc[::-1].to_csv(out / "runs.csv", index=False, **saved_as)
    edited = (out / "runs.csv").read_bytes()
    assert "backups" in resume(out)
    assert Store(out).put(record(score=0.25, run_id=ids(out)[0])) == []
    assert Store(out).put(record(seed=2)) == []
    assert [row["My Notes"] for row in read_rows(out / "runs.csv")] == [*notes, ""]
    resume(out, code=NEW_CODE)
    assert [row["My Notes"] for row in read_rows(out / "superseded/runs.csv")] == [*notes, ""]
    resume(out)
    assert [row["My Notes"] for row in read_rows(out / "runs.csv")] == [*notes, ""]
    assert backups(out) == [edited]


CHANGES = {
    "an edit": lambda text: text.replace(b",0.75,", b",0.95,"),
    "a row of remarks": lambda text: text + b"check these\n",
    "a column": lambda text: text.replace(b"\n", b",x\n", 1),
    "a cut row": lambda text: text[:-40],
    "a cut last cell": lambda text: text[:-4] + b"x",
    "a cut header": lambda text: text[:30],
    "another id": lambda text: re.sub(rb",r[0-9a-f]{15}", b",r0123456789abcde", text),
    "zeros": lambda text: bytes(len(text)),
    "noise": lambda text: bytes(range(256)),
    "a higher version": lambda text: text.replace(b"\n1,", b"\n7,"),
}


@pytest.mark.parametrize("name", ["runs.csv", "epochs.csv"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_table_is_backed_up_and_the_records_decide(out, name, change):
    before, changed = tables(out), CHANGES[change]((out / name).read_bytes())
    (out / name).write_bytes(changed)
    assert "backups" in resume(out)
    assert (tables(out), backups(out)) == (before, [changed])


@pytest.mark.parametrize("change", ["an edit", "a row of remarks"])
def test_an_edit_during_a_campaign_is_backed_up(out, change):
    edited = CHANGES[change]((out / "runs.csv").read_bytes())
    (out / "runs.csv").write_bytes(edited)
    (notice,) = Store(out).put(record(seed=2)) + Store(out).conclude()
    (backup,) = backups(out)
    assert "backups" in notice and backup.startswith(edited)
    assert scores(out) == [0.5, 0.75, 0.8]


def test_storing_a_run_reads_no_other_and_leaves_readable_tables(out, monkeypatch):
    before = tables(out)
    monkeypatch.setattr(Store, "all", None)
    monkeypatch.setattr(Store, "_parse", None)
    assert Store(out).put(record(seed=2)) == []
    assert all(now.startswith(then) for now, then in zip(tables(out), before, strict=True))
    results = read_results(out)
    assert len(results.runs) == len(results.histories(results.runs)) == 3


@pytest.mark.parametrize("name", ["runs.csv", "epochs.csv", "runs/.current"])
@pytest.mark.parametrize("content", [None, b"", b"[]", b'{"graph toy": 1}', b"\xff{"])
@pytest.mark.slow
def test_a_lost_file_is_made_again_and_superseded_rows_stay_out(out, name, content):
    resume(out, code=NEW_CODE)
    Store(out).put(record(code=NEW_CODE, finished_at="2025-01-01"))
    before = tables(out), tables(out / "superseded")
    (out / name).unlink() if content is None else (out / name).write_bytes(content)
    resume(out, dataset="another")
    assert (tables(out), tables(out / "superseded")) == before


@pytest.mark.parametrize(
    "text", ["", "[]", "3", "null", '{"a": 1}', '{"run": {}}', "[" * 9999, None]
)
def test_a_stray_file_among_the_records_is_named_and_left(out, text):
    before, text = (
        tables(out),
        (out / f"runs/{ids(out)[0]}.json").read_text() if text is None else text,
    )
    for name in ("notes.json", "r0123456789abcde.json"):
        (out / "runs" / name).write_text(text)
    assert "notes.json, r0123456789abcde.json" in resume(out)
    assert (tables(out), (out / "runs/notes.json").read_text()) == (before, text)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"compiling_s": 0.0}', ""),
        ('"status": "ok"', '"status": "fine"'),
        ('"test_score": 0.5', '"test_score": null'),
        ('"test_score": 0.5', '"test_score": 50'),
        ('"seed": 0', '"seed": "0"'),
        ('"hardware"', '"machine"'),
        ('"params": "{', '"params": "'),
        ('"epochs": [', '"epochs": [1, '),
        ('"timeout_s": null', '"timeout_s": "long"'),
    ],
)
def test_a_damaged_record_is_backed_up_and_made_again_from_its_row(out, old, new):
    path = out / f"runs/{ids(out)[0]}.json"
    damaged = path.read_text().replace(old, new, 1)
    path.write_text(damaged)
    assert Store(out).get(path.stem) is None
    resume(out)
    assert scores(out) == [0.5, 0.75] and len(read_results(out).epochs) == 8
    assert damaged.encode() in backups(out)


def test_a_newer_releases_folder_is_left_alone(out):
    path, before = out / f"runs/{ids(out)[0]}.json", tables(out)
    path.write_text(path.read_text().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(BadInput, match="newer yoso-bench"):
        resume(out)
    assert tables(out) == before


@pytest.mark.parametrize("last", ["run_id", "test_score"])
def test_a_cut_row_is_never_adopted(out, last):
    table = pd.read_csv(out / "runs.csv")
    text = table.drop(columns=last).assign(**{last: table[last]}).to_csv(index=False).encode()
    inside = text.rindex(b"\nlines")
    for end in (-2, -17, -100, inside + 1, inside + 8):
        shutil.rmtree(out / "runs")
        (out / "runs.csv").write_bytes(text[:end])
        resume(out)
        assert scores(out) == [0.5] and text[:end] in backups(out)


def test_whole_rows_need_no_last_newline_and_part_of_a_curve_is_not_adopted(out):
    runs, epochs = tables(out)
    for cut, count in ((1, 8), (30, 4)):
        shutil.rmtree(out / "runs")
        (out / "runs.csv").write_bytes(runs[:-1])
        (out / "epochs.csv").write_bytes(epochs[:-cut])
        resume(out)
        assert (scores(out), len(read_results(out).epochs)) == ([0.5, 0.75], count)


@pytest.mark.parametrize(
    "change", [{"code": NEW_CODE}, {"fingerprint": "new"}, {"versions": json.dumps({"torch": "3"})}]
)
def test_superseded_rows_are_read_only_when_asked_for_and_can_return(out, change):
    before = tables(out)
    assert str(out / "superseded" / "runs.csv") in resume(out, **change)
    Store(out).put(record(score=0.25, **change))
    assert tables(out / "superseded") == before
    assert scores(out) == scores(out.parent) == [0.25]
    assert scores(out / "superseded") == [0.5, 0.75]
    resume(out)
    assert (tables(out), scores(out / "superseded"), backups(out)) == (before, [0.25], [])


def test_a_copy_without_records_keeps_its_superseded_rows_apart(out):
    resume(out, code=NEW_CODE)
    Store(out).put(record(score=0.25, code=NEW_CODE))
    shutil.rmtree(out / "runs")
    resume(out, dataset="another")
    assert (scores(out), scores(out / "superseded")) == ([0.25], [0.5, 0.75])
