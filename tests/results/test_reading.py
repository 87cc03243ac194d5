import csv
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.errors import BadInput
from bench.results.files import protect, restore
from bench.results.read import read_results
from bench.results.schema import EPOCH_COLUMNS, RUN_COLUMNS
from support.results import made_up_run, write_folder


@given(st.text("'=+-@ \t\r\na1"))
def test_protected_text_is_no_formula_and_round_trips(text):
    assert restore(protect(text)) == text
    assert not protect(text).lstrip().startswith(("=", "+", "-", "@"))


@pytest.mark.parametrize("value", ["cora", "'quoted'", "a=b", "", -1.5, None, True])
def test_harmless_cells_are_left_alone(value):
    assert protect(value) == value


@pytest.mark.parametrize("name", ["NA", "007", "1e5", "=1+1", "'=x", "Zürich; 東京", 'a,"b"\nc'])
def test_names_are_read_as_the_text_they_were(tmp_path, name):
    runs = read_results(write_folder(tmp_path, [made_up_run(name, dataset=name)])).runs
    assert runs[["dataset", "method", "label"]].to_numpy().tolist() == [[name] * 3]


@pytest.fixture
def folder(tmp_path):
    failed = made_up_run("yoso", status="oom", error="no room", synthetic=True)
    return write_folder(tmp_path, [made_up_run(score=0.875, phases=(1.5, 2, 3, 1234.5)), failed])


def save_again(path, change=lambda cell: cell, delimiter=",", encoding="utf-8", blank_rows=0):
    with path.open(encoding="utf-8", newline="") as stream:
        rows = [[change(cell) for cell in row] for row in csv.reader(stream)]
    with path.open("w", encoding=encoding, newline="") as stream:
        csv.writer(stream, delimiter=delimiter).writerows(rows + [[""] * len(rows[0])] * blank_rows)


def in_german(cell):
    return cell.replace(".", ",") if cell.replace(".", "", 1).isdigit() else cell


@pytest.mark.parametrize(
    "how",
    [
        {"encoding": "utf-8-sig", "blank_rows": 2},
        {"change": lambda cell: cell.upper() if cell in ("True", "False") else cell},
        {"delimiter": ";", "change": in_german},
        {"change": in_german},
        {"delimiter": "\t"},
    ],
)
def test_files_saved_again_by_a_spreadsheet_read_the_same(folder, how):
    before = read_results(folder)
    for name in ("runs.csv", "epochs.csv"):
        save_again(folder / name, **how)
    after = read_results(folder)
    assert after.runs["compute_s"].iloc[0] == 1234.5
    pd.testing.assert_frame_equal(after.runs, before.runs)
    pd.testing.assert_frame_equal(after.epochs, before.epochs)


@pytest.mark.parametrize("delimiter", ",;\t")
def test_the_name_of_an_added_column_does_not_hide_the_delimiter(folder, delimiter):
    added = pd.read_csv(folder / "runs.csv").assign(**{"my 'best', or; not": "x"})
    added.to_csv(folder / "runs.csv", sep=delimiter, index=False)
    assert read_results(folder).runs["status"].tolist() == ["ok", "oom"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("0.875", "87.5%", "row 2: valid_score '87.5%'"),
        ("0.875", "875", "row 2: valid_score '875' .*fraction"),
        ("1234.5", "1,234.5", "row 2: compute_s '1,234.5'"),
        ("0.875", "0,875", "decimal commas"),
        ("1234.5", "", "row 2: .* compute_s"),
        ("hardware", "machine", "lacks .*hardware"),
        ("oom", "crashed", "row 3: status 'crashed'"),
        ("True", "maybe", "synthetic 'maybe'"),
        ('{"epochs": 50, "lr": 0.01}', '{"epochs": 5', "params .*JSON"),
        ("1", "2", "format_version '2' .*newer"),
    ],
)
def test_a_damaged_cell_is_named(folder, old, new, cause):
    save_again(folder / "runs.csv", lambda cell: new if cell == old else cell)
    with pytest.raises(BadInput, match=cause):
        read_results(folder)


def test_unreadable_files_and_folders_are_named(folder):
    with pytest.raises(BadInput, match=r"no folder .*absent"):
        read_results(folder / "absent")
    runs = folder / "runs.csv"
    whole = runs.read_bytes()
    for content, cause in [
        (whole.decode().encode("utf-16"), "is not UTF-8"),
        (whole + b"1,toy,abc", "row 4: 3 cells"),
        (whole.splitlines()[0], "there are no runs"),
        (b"", "is empty"),
        (b"sep=,\n" + whole, "column names"),
    ]:
        runs.write_bytes(content)
        with pytest.raises(BadInput, match=cause):
            read_results(folder)
    runs.unlink()
    with pytest.raises(BadInput, match=r"holds no runs\.csv"):
        read_results(folder)


def test_a_run_in_two_folders_counts_once_with_its_own_epochs(tmp_path):
    later = "2026-02-01T00:00:00.000+00:00"
    write_folder(tmp_path / "a", [made_up_run(score=0.5), made_up_run(seed=1, score=0.7)])
    again = made_up_run(score=0.6, curve=[0.6], finished_at=later)
    failed = made_up_run(seed=1, status="oom", finished_at=later)
    write_folder(tmp_path / "deep" / "b", [again, failed])
    for results in (read_results(tmp_path), read_results(tmp_path / "deep", tmp_path / "a")):
        [series] = results.comparisons[0].series
        assert series.runs["test_score"].tolist() == [0.6, 0.7]
        assert sorted(map(len, results.histories(series.runs))) == [1, 4]


def test_the_manual_describes_every_column():
    manual = (Path(__file__).parents[2] / "docs" / "reference" / "columns.md").read_text("utf-8")
    assert [name for name in RUN_COLUMNS + EPOCH_COLUMNS if f"`{name}`" not in manual] == []
