"""Control: the shared model on the whole graph at every step (Kipf and Welling 2017).

The graph and its features move to the device once. It shows what sampling costs in accuracy, and
what it saves in time and memory.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

import bench


class FullBatch(bench.WholeGraphMethod):
    name = "full-batch"
    label = "Full batch"
    role = "control"
    order = 90
    models = ("gcn", "sage", "gat", "gin")  # any: its forward pass only calls the model
    takes_sparse = True
    samples_ahead = True

    def keep_on_device(self) -> Mapping[str, Any]:
        block = bench.full_block(self.graph, np.arange(self.graph.num_nodes))
        block.symmetric = self.graph.symmetric
        return {"features": self.setup.compact_inputs, "P": block}

    def forward(self, batch: bench.DeviceBatch) -> bench.Output:
        rows = self.model(self.kept["features"], [self.kept["P"]] * self.setup.hops)
        return bench.Output(rows.index_select(0, batch.outputs))
