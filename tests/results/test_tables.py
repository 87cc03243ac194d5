import pandas as pd
import pytest
from markdown_it import MarkdownIt
from markdown_it.common.utils import escapeHtml

from bench.results.answers import answers
from bench.results.schema import RUN_COLUMNS
from bench.results.scores import table1
from bench.results.summary import print_summary
from bench.results.table import Cell, Table
from bench.results.target import time_to_target
from bench.results.wording import number
from support.results import as_read, crowded_field, made_up_run


def seeds(method, scores, **columns):
    return [made_up_run(method, seed, score, **columns) for seed, score in enumerate(scores)]


def test_table1_shows_spread_best_ties_failures_and_sources():
    records = seeds("graphsage", [0.89, 0.9, 0.91], settings_source="tuned")
    records += seeds("fastgcn", [0.88, 0.89, 0.9]) + seeds("yoso", [0, 0], status="diverged")
    records += [*seeds("ladies", [0.5, 0.52]), made_up_run("ladies", 2, status="oom")]
    records += seeds("graphsage", [0.6], dataset="z", synthetic=True, random_features=True)
    lines = table1(as_read(records).comparisons).markdown().splitlines()
    assert "z (synthetic, random features, full split)" in lines[2]
    assert lines[4:8] == [
        "| GraphSAGE | default, tuned | **0.900 ± 0.010 (tuned)** | **0.600 (default)** |",
        "| FastGCN | default | 0.890 ± 0.010† | – |",
        "| LADIES | default | 0.510 ± 0.014 (1 of 3 oom) | – |",
        "| YOSO | default | diverged | – |",
    ]


def test_markdown_renders_names_as_they_were_typed():
    name = r"<b>*a*</b> | _b_ `c` [d](e) &amp; ~~f~~ \ $g$"
    markdown = Table("t", ["h"], [[Cell(name)]]).markdown()
    html = MarkdownIt().enable(["table", "strikethrough"]).render(markdown)
    assert f">{escapeHtml(name)}</td>" in html


def test_latex_escapes_every_special_character():
    latex = Table("t", ["h"], [[Cell("[a]_$%&#{}~^\\\nb", bold=True)]]).latex()
    expected = r"{[}a{]}\_\$\%\&\#\{\}\textasciitilde{}\textasciicircum{}\textbackslash{} b"
    assert rf"\textbf{{{expected}}} \\" in latex


def test_the_summary_fits_80_columns_with_a_line_for_each_method(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    records = [*crowded_field(), made_up_run("[bold]mine", status="timeout")]
    rows = [{column: run.get(column) for column in RUN_COLUMNS} for run, _ in records]
    print_summary(pd.DataFrame(rows))
    lines = capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) <= 80
    assert sum(" default " in line and "±" in line and "%" in line for line in lines) == 16
    assert any(line.split()[:3] == ["[bold]mine", "default", "timeout"] for line in lines)


def test_the_answer_names_a_winning_control_as_one():
    records = seeds("sgc", [0.9], phases=(0, 0, 0, 8), peak_rss_mb=300.0)
    records += seeds("yoso", [0.895], phases=(0, 0, 0, 4), peak_rss_mb=900.0)
    records += seeds("ladies", [0.5], phases=(0, 0, 0, 1), peak_rss_mb=200.0)
    records += seeds("fastgcn", [0], status="oom", peak_rss_mb=1.0)
    results = as_read(records)
    found = answers(results.comparisons[0], time_to_target(results)[0])
    assert [(answer.winner, answer.figure) for answer in found] == [
        ("SGC (control)", "test accuracy 0.900"),
        ("YOSO", "3.00 s to validation accuracy 0.890"),
        ("LADIES", "200 MB peak RSS"),
    ]
    assert "YOSO, test accuracy 0.895" in found[0].remarks[0]


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.012345, "0.0123"), (9.996, "10.0"), (12345.6, "12,346"), (0, "0"), (float("nan"), "–")],
)
def test_numbers_keep_three_digits(value, text):
    assert number(value) == text
