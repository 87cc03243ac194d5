"""`yoso-bench` for the examples: the same command, on a small graph and for a few steps."""

import sys
from pathlib import Path

from bench.cli.main import main

# What would need a download, a GPU, a cluster or an earlier version of the code.
STAND_INS = {
    "reddit": "demo",
    "ogbn-arxiv": "demo",
    "cuda:0,cuda:1": "cpu,cpu",
    "slurm": "local",
    "results/cora/superseded": "results/cora",
}
FEW_STEPS = ["--set", "epochs=1", "--set", "max_steps=2"]
# The last of a repeated option counts.
SHORTER = {
    "run": ["--seeds", "1", *FEW_STEPS],
    "tune": ["--trials", "2", "--confirm", "0", *FEW_STEPS],
    "diagnose": ["--repeats", "2", "--warm-epochs", "1"],
    "recommend": ["--seconds", "90", "--set", "epochs=3"],
}


def shortened(command, *words):
    words = [STAND_INS.get(word, word) for word in words]
    if command in SHORTER and "--methods" not in words:
        words += ["--methods", "graphsage"]
    if "--minutes" in words:  # a busy test machine must not run out of them
        words[words.index("--minutes") + 1] = "600"
    if command in (*SHORTER, "fetch", "inspect"):
        words.append("--offline")
    if command == "study" and "demo" not in Path(words[0]).read_text():  # it would take hours
        words += ["--dry-run", "--device", "cpu"]
    return [command, *words, *SHORTER.get(command, [])]


if __name__ == "__main__":
    sys.argv[1:] = shortened(*sys.argv[1:])
    main()
