"""Whether the defaults starve a method: validation scores in the seconds that GraphSAGE needs.

GraphSAGE trains for the seconds given. The others then get as long as it took to come within a
point of its best.

python benchmarks/equal_seconds.py wordnet=40 synthetic-dense=20
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import bench

OTHERS = ["cluster-gcn", "graphsaint-rw", "graphsaint-edge"]


def main() -> None:
    for graph, seconds in (argument.rsplit("=", 1) for argument in sys.argv[1:]):
        with TemporaryDirectory() as out:
            settings = {"budget": seconds, "validations": 20, "target": 1}
            bench.run(graph, methods=["graphsage"], seeds=1, settings=settings, out=out)
            curve = pd.read_csv(Path(out, "epochs.csv"))
            best = curve["valid_score"].max()
            near = curve[curve["valid_score"] >= best - 0.01].iloc[0]
            settings |= {"budget": round(near["total_s"], 1), "validations": 8}
            runs = bench.run(
                graph, methods=OTHERS, seeds=1, settings=settings, out=Path(out, "rest")
            )
        scores = (f"{run.method} {run.valid_score:.3f}" for run in runs.itertuples())
        reached = f"{near['valid_score']:.3f} at {settings['budget']} s"
        print(graph, f"graphsage {best:.3f}; {reached}", *scores, sep="\t", flush=True)


if __name__ == "__main__":
    main()
