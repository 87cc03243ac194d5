"""Preparation and evaluation beside those of an earlier commit, as medians of alternating runs.

python benchmarks/against.py 739a204
"""

import argparse
import os
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

ROOT = Path(__file__).parents[1]
PREPARED = ["cluster-gcn", "graphsaint-rw", "yoso"]
EVALUATED = ["wordnet", "arxiv-tape", "synthetic-reddit"]


def unpack(commit: str, folder: Path) -> Path:
    """A folder from which `python -m bench` runs that commit."""
    folder.mkdir()
    archive = shlex.join(
        ["git", "-C", str(ROOT), "archive", commit, "bench", "methods", "datasets"]
    )
    subprocess.run(f"{archive} | tar -x", shell=True, cwd=folder, check=True)
    for package in ("methods", "datasets"):
        (folder / package).rename(folder / "bench" / package)
    return folder


def validations(code: Path, graph: str, methods: list[str], *settings: str) -> pd.DataFrame:
    with TemporaryDirectory() as out:
        program = (
            "import bench, sys; graph, methods, out, *settings = sys.argv[1:]; "
            "bench.run(graph, methods=methods.split(','), seeds=1, threads=2, out=out, "
            "settings=dict(each.split('=') for each in settings))"
        )
        arguments = [graph, ",".join(methods), out, "max_steps=1", "target=0.9", *settings]
        command = [sys.executable, "-c", program, *arguments]
        environment = os.environ | {"PYTHONPATH": str(code)}
        subprocess.run(command, cwd=code, env=environment, check=True, capture_output=True)
        return pd.read_csv(Path(out, "epochs.csv"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--rounds", type=int, default=3)
    arguments, rows = parser.parse_args(), []
    with TemporaryDirectory() as scratch:
        sides = {arguments.commit: unpack(arguments.commit, Path(scratch, "code")), "now": ROOT}
        for _ in range(arguments.rounds):
            for side, code in sides.items():
                for run in validations(code, "synthetic-reddit", PREPARED, "epochs=1").itertuples():
                    rows.append((f"preparation, {run.method}", side, run.prepare_s))
        for graph in EVALUATED:
            for side, code in sides.items():
                totals = validations(code, graph, ["graphsage"], "epochs=9", "patience=9")["eval_s"]
                rows.append((f"first evaluation, {graph}", side, totals[0]))
                rows += [(f"evaluation, {graph}", side, each) for each in totals.diff()[1:]]
    table = pd.DataFrame(rows, columns=["case", "side", "seconds"])
    table = table.pivot_table("seconds", "case", "side", "median")
    print(table.assign(ratio=table[arguments.commit] / table["now"]).round(3))


if __name__ == "__main__":
    main()
