import csv
import os
import re
import shlex
import subprocess
import sys
from html import unescape

import pytest

from bench.cli.main import main
from bench.report.publish import write_report
from bench.results.read import read_results
from bench.results.warnings import IMPROVING
from support.expectations import require_program
from support.results import GPU, made_up_run, seeds, size_sweep, write_folder

NAME = "=1+1 <script>document.title='x'</script> $_"


def command(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["yoso-bench", *map(str, arguments)])
    with pytest.raises(SystemExit) as stop:
        main()
    return stop.value.code or 0


def rows(path):
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


@pytest.mark.slow
def test_plot_merges_machines_and_writes_everything_without_torch(tmp_path):
    write_folder(tmp_path / "all" / "a", [made_up_run(NAME, score=0.5)])
    sweep = size_sweep([0.7, 0.8], [2, 1], ["exact"], seeds=1, **GPU)
    write_folder(tmp_path / "all" / "b", [made_up_run(NAME, score=0.9, **GPU), *sweep])
    script = (
        "import sys; sys.modules.update(torch=None, numba=None)\n"
        "import bench.report.publish; from bench.cli.main import main; main()"
    )
    arguments = [sys.executable, "-c", script, "plot", "all", "--target", "0.6"]
    subprocess.run(arguments, cwd=tmp_path, check=True, capture_output=True)
    out = tmp_path / "plots"
    assert {path.name for path in out.glob("[!.]*")} == {
        *(f"figure{number}.{kind}" for number in range(1, 6) for kind in ("png", "pdf")),
        *(
            f"{name}.{kind}"
            for name in ("table1", "time_to_target")
            for kind in ("md", "tex", "csv")
        ),
    }
    table = [(row["label"], row["test_mean"], row["test_std"]) for row in rows(out / "table1.csv")]
    assert table == [(f"'{NAME}", "0.5", ""), (f"'{NAME}", "0.9", "")]
    assert [row["median_s"] for row in rows(out / "time_to_target.csv")] == ["inf", "5.5"]


def test_a_folder_of_failures_alone_is_still_drawn(tmp_path, monkeypatch, capsys):
    write_folder(tmp_path, [made_up_run("yoso", status="oom", error="no room")])
    assert command(monkeypatch, "plot", tmp_path, "--out", tmp_path / "out") == 0
    assert {p.stem for p in (tmp_path / "out").glob("[!.]*")} == {"figure1", "figure2", "table1"}
    assert "--target SCORE" in capsys.readouterr().err
    assert rows(tmp_path / "out" / "table1.csv")[0]["test_mean"] == ""
    assert command(monkeypatch, "claims", tmp_path) == 0
    assert "YOSO: oom" in capsys.readouterr().out


def test_no_stale_output_stays_and_no_file_of_the_users_goes(tmp_path, monkeypatch):
    monkeypatch.setattr("bench.report.publish.draw_all", lambda *_: [])
    out = tmp_path / "out"
    for target in (0.5, None):
        write_folder(tmp_path, [made_up_run(target=target)])
        assert command(monkeypatch, "plot", tmp_path, "--out", out) == 0
        assert (out / "time_to_target.md").exists() == bool(target)
        assert (out / "figure4.png").exists() != bool(target)
        (out / "figure4.png").touch()


def test_bad_input_is_one_line_and_status_2(tmp_path, monkeypatch, capsys):
    folder = write_folder(tmp_path / "results", [made_up_run()])
    for arguments, cause in [
        (["claims", tmp_path / "absent"], str(tmp_path / "absent")),
        (["report", folder, "--target", "85"], "target 85"),
        (["plot", folder, "--highlight", "graphsag"], "'graphsage'"),
        (["plot", folder, "--out", folder / "runs.csv"], str(folder / "runs.csv")),
    ]:
        assert command(monkeypatch, *arguments) == 2
        [line] = capsys.readouterr().err.splitlines()
        assert cause in line


def test_the_command_in_a_message_runs_as_printed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "it's my $HOME; *").mkdir()
    assert command(monkeypatch, "claims", folder.name) == 2
    printed = capsys.readouterr().err.split("`")[1]
    echoed = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {printed}"], text=True)
    assert (
        echoed.splitlines() == shlex.split(printed) == ["yoso-bench", "run", "--out", folder.name]
    )


def test_plot_draws_a_tuning_folder_and_claims_passes_over_other_methods(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    folder = write_folder(tmp_path / "toy", [made_up_run()])
    (folder / "tuning-node").mkdir()
    trials = "method,number,settings,status,valid_score,seconds\nladies,1,{},ok,0.5,2\n"
    (folder / "tuning-node" / "trials.csv").write_text(trials)
    assert command(monkeypatch, "plot", "toy/tuning-node", "--no-titles", "--no-notes") == 0
    assert capsys.readouterr().out.split() == [
        f"plots/toy/tuning-node/figure1.{kind}" for kind in ("png", "pdf")
    ]
    (folder / "tuning-node" / "trials.csv").write_text(trials.replace(",2", ",soon"))
    assert command(monkeypatch, "plot", "toy/tuning-node") == 2
    assert "row 2: seconds 'soon'" in capsys.readouterr().err
    assert command(monkeypatch, "claims", folder) == 0
    [line] = capsys.readouterr().out.splitlines()
    assert "no run of yoso" in line


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    times = {"graphsage": 1200, "ladies": 9, NAME: 80}
    records = []
    for method, time in times.items():
        columns = {"settings": {f"{method}.size": time}, "warnings": IMPROVING * (method == NAME)}
        records += seeds(method, times=[time] * 3, target=0.5, **columns)
    records.append(made_up_run("fastgcn", status="failed", error="<b>it broke</b>"))
    folder = write_folder(tmp_path_factory.mktemp("report"), records)
    return write_report(read_results(folder), folder / "report.html")


def test_the_report_stands_alone_and_keeps_text_as_text(report):
    page = report.read_text(encoding="utf-8")
    links = re.findall(r'(?:src|href)="(.{5})', page)
    assert all(link.startswith(("data:", "#")) for link in links)
    assert page.count("<img") == 3
    assert page.count("<script>") == 1
    assert "<b>it broke" not in page
    in_order = ["Fastest to target <b>LADIES", "ladies.size=9", "lr=0.01", "epochs=50"]
    in_order += ["Most accurate", f"Still improving when stopped: {NAME}", "<img"]
    in_order += ["<b>it broke</b>", "torch 2.0", "yoso-bench run --dataset toy"]
    assert re.search(".*".join(map(re.escape, in_order)), unescape(page), re.DOTALL)
    assert not re.search("YOSO|[Cc]laims", re.sub(r'src="[^"]*"', "", page))


CLICKS = """<script>onload = () => {
const table = document.querySelector("#results table");
const seen = ["Total", "Total", "Method"].map((name) => {
  [...table.querySelectorAll("button")].find((b) => b.textContent.startsWith(name)).click();
  return [...table.tBodies[0].rows].map((row) => row.cells[0].textContent[0]).join("");
});
seen.push([...document.images].every((image) => image.naturalWidth > 0), document.title);
document.body.textContent = seen.join(" | ");
};</script>"""


def test_the_report_sorts_in_a_browser(report, tmp_path):
    browser = require_program("chromium")
    page = tmp_path / "clicked.html"
    page.write_text(report.read_text(encoding="utf-8") + CLICKS, encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # Chromium does not start as root without it
    flags += [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", page.as_uri()]
    dom = subprocess.run([browser, *flags], capture_output=True, check=True, timeout=120).stdout
    # The failed FastGCN has no time, and stays last whichever way the times run.
    assert b"<body>L=GF | G=LF | =FGL | true | yoso-bench: toy</body>" in dom
