"""Whether the defaults starve a method: validation scores in the seconds that GraphSAGE needs.

GraphSAGE trains for the seconds given. The others then get as long as it took to come within a
point of its best.

python benchmarks/equal_seconds.py wordnet=40 synthetic-dense=20
"""

import argparse
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import bench

OTHERS = ["cluster-gcn", "graphsaint-rw", "graphsaint-edge"]
VALIDATIONS = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="+", metavar="GRAPH=SECONDS")
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    for graph, seconds in (each.rsplit("=", 1) for each in arguments.graphs):
        with TemporaryDirectory() as out:
            run = partial(bench.run, graph, seeds=arguments.seeds)
            settings = {"budget": seconds, "validations": VALIDATIONS, "target": 1}
            run(methods=["graphsage"], settings=settings, out=out)
            seeds = pd.read_csv(Path(out, "epochs.csv")).groupby("seed")
            curve = seeds["valid_score"].cummax().groupby(seeds.cumcount()).mean().to_numpy()
            first = int((curve >= curve[-1] - 0.01).argmax())
            # As many validations as GraphSAGE had by then, since a score is the best of them.
            enough = round(float(seconds) * (first + 1) / VALIDATIONS, 2)
            settings |= {"budget": enough, "validations": first + 1}
            runs = run(methods=OTHERS, settings=settings, out=Path(out, "rest"))
        scores = runs.groupby("method")["valid_score"].mean().round(3).to_dict()
        print(f"{graph}: graphsage {curve[-1]:.3f}, and {curve[first]:.3f} at {enough} s;", scores)


if __name__ == "__main__":
    main()
