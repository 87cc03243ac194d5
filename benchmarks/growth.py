"""How an epoch's time and a run's memory grow from a synthetic graph to one ten times its size.

python benchmarks/growth.py
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import yaml

import bench

NODES, EDGES_PER_NODE, EPOCHS = 50_000, 7, 2


def measure(nodes: int, folder: Path) -> pd.DataFrame:
    sizes = {"nodes": nodes, "edges": EDGES_PER_NODE * nodes, "features": 128, "communities": 40}
    split = {"train": nodes // 2, "valid": nodes // 4, "test": nodes // 4}
    card = folder / f"synthetic-{nodes}.yaml"
    facts = {"name": card.stem, "description": "", "format": "generated", "synthetic": True}
    card.write_text(yaml.safe_dump(facts | {"generator": sizes | split}))
    runs = bench.run(card, seeds=1, settings={"epochs": EPOCHS}, out=folder / card.stem)
    runs["epoch_s"] = (runs["total_s"] - runs["prepare_s"]) / runs["epochs"]
    return runs.set_index("method")[["prepare_s", "epoch_s", "peak_rss_mb"]]


def main() -> None:
    with TemporaryDirectory() as folder:
        small, large = (measure(nodes, Path(folder)) for nodes in (NODES, 10 * NODES))
    table = pd.concat({"small": small, "large": large, "ratio": large / small}, axis=1)
    print(table.to_string(float_format="{:.2f}".format))


if __name__ == "__main__":
    main()
