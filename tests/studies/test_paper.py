"""studies/paper.yaml, on the synthetic stand-ins of its five graphs at a smaller size."""

import json
from pathlib import Path

import pytest
import yaml

import bench
from bench.data import cards, load
from bench.studies import file
from support.campaigns import yoso_bench

PAPER = Path(__file__).parents[2] / "studies" / "paper.yaml"
STAND_INS = {
    "ogbn-arxiv": "synthetic-arxiv",
    "reddit-saint": "synthetic-reddit",
    "ogbn-products": "synthetic-products",
    "ogbl-ppa": "synthetic-ppa",
    "ogbl-citation2": "synthetic-citation2",
}
# The paper's settings and the cards' ask for up to 15,000 parts.
SMALL = {"nodes": 16_000, "edges": 64_000, "valid": 500, "test": 500, "communities": 8}


def shrunk(name, stand_in):
    """Under the real graph's name, so that it gets that graph's column of the preset."""
    is_link = bool(stand_in.generator.negatives)
    sizes = SMALL | ({"negatives": 200} if is_link else {"train": 8_000})
    generator = stand_in.generator.model_copy(update=sizes)
    return stand_in.model_copy(update={"name": name, "generator": generator})


@pytest.mark.slow
def test_the_papers_study_gives_its_figures(tmp_path, monkeypatch):
    known = dict(cards.all_cards())
    known |= {name: shrunk(name, known[stand_in]) for name, stand_in in STAND_INS.items()}
    for module in (load, file):
        monkeypatch.setattr(module, "all_cards", lambda: known)
    study = tmp_path / "paper.yaml"
    study.write_text(json.dumps(yaml.safe_load(PAPER.read_bytes()) | {"seeds": 1, "out": "out"}))
    short = ["--set", "epochs=1", "--set", "max_steps=1", "--set", "hidden=16"]
    assert yoso_bench("study", study, "--device", "cpu", "--threads", 1, "--offline", *short) == 0

    runs = bench.read_results(tmp_path / "out").runs
    ranked, swept = runs[runs["sweep"] == ""], runs[runs["sweep"] != ""]
    assert ranked["dataset"].value_counts().to_dict() == dict.fromkeys(STAND_INS, 10)
    assert swept["dataset"].value_counts().to_dict() == {"ogbn-products": 6, "ogbl-citation2": 6}
    yoso = ranked[ranked["method"] == "yoso"].set_index("dataset")["params"].map(json.loads)
    assert [yoso[name]["yoso.measurements"] for name in STAND_INS] == [128, 256, 512, 128, 512]
    drawn = {path.name for path in (tmp_path / "out").iterdir()}
    assert drawn >= {"table1.tex", "report.html", *(f"figure{n}.pdf" for n in range(1, 6))}
