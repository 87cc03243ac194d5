import csv
import os
import re
import shutil
import subprocess
import sys
from html import unescape

import pytest

from bench.cli.main import main
from bench.figures.publish import publish
from bench.figures.report import write_report
from support.results import GPU, made_up_run, size_sweep, write_folder

NAME = "=1+1 <script>document.title='x'</script> $_"


def command(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["yoso-bench", *map(str, arguments)])
    with pytest.raises(SystemExit) as stop:
        main()
    return stop.value.code or 0


def rows(path):
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def test_plot_merges_machines_and_writes_everything_without_torch(tmp_path):
    write_folder(tmp_path / "all" / "a", [made_up_run(NAME, score=0.5)])
    sweep = size_sweep([0.7, 0.8], [2, 1], ["exact"], seeds=1, **GPU)
    write_folder(tmp_path / "all" / "b", [made_up_run(NAME, score=0.9, **GPU), *sweep])
    script = (
        "import sys; sys.modules.update(torch=None, numba=None)\n"
        "import bench.figures.report; from bench.cli.main import main; main()"
    )
    arguments = [sys.executable, "-c", script, "plot", "all", "--target", "0.6"]
    subprocess.run(arguments, cwd=tmp_path, check=True, capture_output=True)
    out = tmp_path / "plots"
    assert {path.name for path in out.iterdir()} == {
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
    written = publish([tmp_path], tmp_path / "out")
    assert {path.stem for path in written} == {"figure1", "figure2", "table1"}
    assert rows(tmp_path / "out" / "table1.csv")[0]["test_mean"] == ""
    assert command(monkeypatch, "claims", tmp_path) == 0
    assert "YOSO: oom" in capsys.readouterr().out


def test_bad_input_is_one_line_and_status_2(tmp_path, monkeypatch, capsys):
    folder = write_folder(tmp_path / "results", [made_up_run()])
    for arguments, cause in [
        (["claims", tmp_path / "absent"], "there is no folder"),
        (["report", folder, "--target", "85"], "out of range"),
        (["plot", folder, "--out", folder / "runs.csv"], "cannot write"),
    ]:
        assert command(monkeypatch, *arguments) == 2
        [line] = capsys.readouterr().err.splitlines()
        assert cause in line


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    times = {"graphsage": 1200, "ladies": 9, NAME: 80}
    records = [made_up_run(method, phases=(0, 0, 0, time)) for method, time in times.items()]
    records.append(made_up_run("fastgcn", status="failed", error="<b>it broke</b>"))
    return write_report(write_folder(tmp_path_factory.mktemp("report"), records))


def test_the_report_stands_alone_and_keeps_text_as_text(report):
    page = report.read_text(encoding="utf-8")
    links = re.findall(r'(?:src|href)="(.{5})', page)
    assert all(link.startswith(("data:", "#")) for link in links)
    assert page.count("<img") == 3
    assert page.count("<script>") == 1
    assert "<b>it broke" not in page
    in_order = ["Most accurate", "<img", NAME, "<b>it broke</b>", "on a par", "torch 2.0"]
    in_order.append("yoso-bench run --dataset toy")
    assert re.search(".*".join(map(re.escape, in_order)), unescape(page), re.DOTALL)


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
    browser = shutil.which("chromium")
    if browser is None:
        pytest.skip("chromium is not on PATH")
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
