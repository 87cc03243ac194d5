import re
import subprocess

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from markdown_it.common.utils import escapeHtml

from bench.report import publish
from bench.report.answers import print_summary
from bench.report.scores import cost_table, table1, target_table
from bench.report.table import Cell, Table
from bench.results.ranking import rank
from bench.results.schema import RUN_COLUMNS
from bench.results.warnings import BUSY
from bench.results.wording import number
from support.expectations import require_program
from support.results import (
    METHODS,
    as_ranked,
    as_read,
    crowded_field,
    made_up_run,
    seeds,
    write_folder,
)


def test_table1_shows_spread_best_ties_failures_and_sources():
    records = seeds("graphsage", [0.89, 0.9, 0.91], settings_source="tuned")
    records += seeds("fastgcn", [0.89, 0.88, 0.9]) + seeds("yoso", [0, 0], status="diverged")
    records += [*seeds("ladies", [0.5, 0.52]), made_up_run("ladies", 2, status="oom")]
    records += seeds("graphsage", [0.6], dataset="z", synthetic=True, random_features=True)
    lines = table1(rank(as_read(records))).markdown().splitlines()
    assert "z (synthetic, random features, full split)" in lines[2]
    assert lines[4:8] == [
        "| GraphSAGE | default, tuned | **0.900 ± 0.010 (tuned)** | **0.600 (default)** |",
        "| FastGCN | default | 0.890 ± 0.010† | – |",
        "| LADIES | default | 0.510 ± 0.014 (1 of 3 oom)‡ | – |",
        "| YOSO | default | diverged | – |",
    ]
    assert any("toy" in x and "‡" in x and "Too few seeds" in x and "LADIES" in x for x in lines)


def test_markdown_renders_names_as_they_were_typed():
    name = r"<b>*a*</b> | _b_ `c` [d](e) &amp; ~~f~~ \ $g$"
    markdown = Table("t", ["h"], [[Cell(name)]]).markdown()
    html = MarkdownIt().enable(["table", "strikethrough"]).render(markdown)
    assert f">{escapeHtml(name)}</td>" in html


def test_latex_escapes_every_special_character():
    latex = Table("t", ["h"], [[Cell("[a]_$%&#{}~^\\\nb", bold=True)]]).latex("tab:t")
    expected = r"{[}a{]}\_\$\%\&\#\{\}\textasciitilde{}\textasciicircum{}\textbackslash{} b"
    assert rf"\textbf{{{expected}}} \\" in latex


@pytest.mark.parametrize("notes", [True, False])
def test_the_latex_tables_compile_and_can_be_referred_to(tmp_path, monkeypatch, notes):
    pdflatex = require_program("pdflatex")
    signs = "".join(map(chr, range(33, 127)))
    names = [signs, "[a] *b", "Łódź çà ŐĞş ðąÞ «ſ»", "βλΦΑο 图采样 🙂 …—°×µ·’"]
    records = [run for name in names for run in seeds(name, times=(1, 2, 3), target=0.5)]
    for dataset in ("toy", "Toy", "图", "%#"):
        records += seeds("yoso", [0.9], dataset=dataset, target=0.5)
    monkeypatch.setattr(publish, "draw_all", lambda *_: [])
    publish.publish([write_folder(tmp_path, records)], tmp_path, publish.FigureOptions(notes=notes))
    tables = "".join(path.read_text(encoding="utf-8") for path in tmp_path.glob("*.tex"))
    labels = re.findall(r"\\label\{(.*)\}", tables)
    assert len(set(labels)) == 5 and "tab:time-to-target-toy" in labels
    assert ("Not ranked" in tables) == notes
    (tmp_path / "paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
        r"\input{table1}\input{time_to_target}\end{document}"
    )
    command = [pdflatex, "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
    if not notes:  # one may hold a name that is too long for a line
        assert r"Overfull \hbox" not in done.stdout
    known = (tmp_path / "paper.aux").read_text(errors="replace")
    assert sorted(re.findall(r"\\newlabel\{(.*?)\}\{\{\d", known)) == sorted(labels)


def test_the_summary_fits_80_columns_with_a_line_for_each_method(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    print_summary(as_read([*crowded_field(), made_up_run("[bold]mine", status="timeout")]))
    lines = capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) <= 80
    assert sum(" default " in line and "±" in line and "%" in line for line in lines) == len(
        METHODS
    )
    assert any(line.split()[:4] == ["[bold]mine", "default", "–", "timeout"] for line in lines)


def test_the_summary_leads_with_the_time_to_target_and_gives_the_warnings(capsys):
    timed = {"target": 0.7, "target_source": "card"}
    records = seeds("graphsage", time_to_target_s=4.5, **timed)
    records += seeds("ladies", time_to_target_s=2.5, warnings=BUSY, **timed)
    print_summary(pd.DataFrame([{c: run.get(c) for c in RUN_COLUMNS} for run, _ in records]))
    text = " ".join(capsys.readouterr().out.split())
    for phrase in (
        "GraphSAGE default 4.50 0.800",
        "LADIES‡ default 2.50 0.800",
        "0.700 (from the dataset's card)",
        "‡ Not ranked by time.",
        f"{BUSY.capitalize()}: LADIES",
        "Fastest to target: GraphSAGE, 4.50 s",
    ):
        assert phrase in text


def test_unequal_tuning_is_named_and_a_cut_run_shows_its_best_score(capsys):
    records = seeds("graphsage", settings_source="user", tuned="yes") + seeds("mine", tuned="no")
    print_summary(as_read([*records, made_up_run("yoso", status="timeout", valid_score=0.939)]))
    text = " ".join(capsys.readouterr().out.split())
    assert "tuned+user" in text and "0.939" in text and re.search("Tuning is unequal.*: mine", text)


def test_an_interval_of_scores_ends_at_1():
    table = target_table(as_ranked(seeds("graphsage", [0.9, 1, 1]), 0.5))
    assert table.rows[0][-1].text.endswith(" to 1.000")


def test_without_a_target_the_summary_says_how_to_give_one(capsys):
    print_summary(as_read(seeds("graphsage")))
    text = " ".join(capsys.readouterr().out.split())
    assert "best" in text and "GraphSAGE default 7.75" in text and "--set target=SCORE" in text


def test_the_memory_of_evaluation_has_its_own_column():
    table = cost_table(as_ranked(seeds("graphsage", train_rss_mb=300, eval_rss_mb=450)))
    assert dict(
        zip(table.header[-2:], (cell.value for cell in table.rows[0][-2:]), strict=True)
    ) == {
        "Training RSS (MB)": 300,
        "Evaluation RSS (MB)": 450,
    }


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.012345, "0.0123"), (9.996, "10.0"), (12345.6, "12,346"), (0, "0"), (float("nan"), "–")],
)
def test_numbers_keep_three_digits(value, text):
    assert number(value) == text
