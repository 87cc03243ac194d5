"""Every fenced example of the manual, run page by page as a reader would.

A block that starts with `# NAME.ext` is saved under that name for the commands after it.
"""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bench.data.cards import read_card
from bench.plugins.origins import ENTRY_POINT_GROUP

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
# The starts of the lines that are not run here, and why.
NOT_RUN = {
    "torchrun": "it needs two machines; benchmarks/ranks.py starts two nodes on loopback",
}


def examples(page):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [(language, text) for language, text in blocks if language != "mermaid"]


def write_graph(folder):
    """What the manual calls my-graph: a node's topic shows in its feature and its neighbours."""
    rng, ids = np.random.default_rng(0), np.arange(300)
    folder.mkdir(parents=True)
    ends = rng.integers(100, size=(1500, 2)) * 3 + rng.integers(3, size=(1500, 1))
    pd.DataFrame(ends, columns=["source", "target"]).to_csv(folder / "edges.csv", index=False)
    features = np.eye(3)[ids % 3] + rng.normal(scale=0.3, size=(300, 3))
    nodes = pd.DataFrame(features, columns=["a", "b", "c"])
    nodes = nodes.assign(id=ids, label=ids % 3, topic=ids % 3, zip_code=ids % 7)
    nodes.to_csv(folder / "nodes.csv", index=False)


@pytest.fixture
def shell(tmp_path, real_data, monkeypatch):
    """Runs commands in a folder that is like a checkout after its set-up."""
    monkeypatch.chdir(tmp_path)
    for folder in (".venv/bin", "scripts", "results", "studies"):
        Path(folder).mkdir(parents=True)
    Path("scripts/setup.sh").touch()
    for path in (ROOT / "Makefile", *(ROOT / "studies").iterdir()):
        Path(path.relative_to(ROOT)).symlink_to(path)
    program = Path(".venv/bin/yoso-bench")
    program.write_text(
        f'#!/bin/sh\nexec "{sys.executable}" "{ROOT}/tests/support/shortened.py" "$@"'
    )
    program.chmod(0o755)
    for folder in ("my-graph", "path/to/my-graph"):
        write_graph(Path(folder))

    folders = [str(program.parent.resolve()), str(Path(sys.executable).parent), os.environ["PATH"]]
    # Without the variables of the `make` that runs this.
    outer = {"MAKEFLAGS", "MFLAGS", "ARGS", "DATA"}
    env = {key: value for key, value in os.environ.items() if key not in outer}
    env |= {"PATH": os.pathsep.join(folders), "YOSO_BENCH_DATA": str(real_data)}

    def run(command):
        done = subprocess.run(["sh", "-c", command], env=env, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}"

    return run


@pytest.mark.manual
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.stem)
def test_the_examples_work(page, shell):
    for language, text in examples(page):
        if language == "toml":
            assert list(tomllib.loads(text)["project"]["entry-points"]) == [ENTRY_POINT_GROUP]
        elif language:
            run_file(language, text, shell)
        else:
            for line in text.replace("\\\n", "").splitlines():
                if not line.startswith(tuple(NOT_RUN)):
                    shell(line)


def run_file(language, text, shell):
    named = re.match(r"# (\S+\.(py|yaml))\n", text)
    path = Path(named[1] if named else f"example.{'py' if language == 'python' else 'yaml'}")
    path.write_text(text, "utf-8")
    if language == "python":
        shell(f"yoso-bench check {path}" if "\nclass " in text else f"python {path}")
    elif not named:  # the others are read by the commands that name them
        assert read_card(path).name


def test_what_is_not_run_is_still_in_the_manual():
    lines = [line for page in PAGES for _, text in examples(page) for line in text.splitlines()]
    assert [start for start in NOT_RUN if not any(line.startswith(start) for line in lines)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text("utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in anchors, link
