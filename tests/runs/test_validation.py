"""A plug-in's mistake ends its run as `failed`, with the rule that it broke."""

import pytest

import bench
from support.plugins import write_method

LAYER = "def sample_layer(self, nodes, layer, rng):\n    from dataclasses import replace\n"
DRAW = LAYER + "    block = bench.sample_neighbours(self.graph, nodes, 5, rng)\n    return "
SUBGRAPH = "bench.SubgraphMethod"
MISTAKES = {
    "positions in `sources`": {"body": DRAW + "replace(block, indices=block.indices + 1)"},
    "in the same order": {"body": DRAW + "bench.full_block(self.graph, np.sort(nodes))"},
    "weights has": {"body": DRAW + "replace(block, weights=np.ones(len(nodes), np.float32))"},
    "not its neighbour": {"body": DRAW + "replace(block, indices=block.indices[::-1].copy())"},
    "took no step": {"body": "def subgraphs(self, rng): return iter(())", "base": SUBGRAPH},
    "not the one that was trained": {
        "body": "def forward(self, batch): return bench.Output(super().forward(batch).rows.tanh())"
    },
}


def run(folder, **method):
    options = {"seeds": 1, "threads": 1, "settings": {"epochs": 2, "target": 0.5}, "out": folder}
    runs = bench.run(methods=["mine"], plugins=[write_method(folder, **method)], **options)
    return runs.iloc[0]


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake(tmp_path, words):
    row = run(tmp_path, **MISTAKES[words])
    assert (row["status"], row["test_score"]) == ("failed", None)
    assert row["error"].startswith("broke the contract: ") and words in row["error"]


def test_a_mistake_in_a_late_batch(tmp_path):
    body = """
    calls = 0

    def sample_layer(self, nodes, layer, rng):
        block, self.calls = bench.full_block(self.graph, nodes), self.calls + 1
        block.indices[0] -= 9999 * (self.calls == 15)
        return block
    """
    assert "holds -9999" in run(tmp_path, body=body)["error"]


@pytest.mark.parametrize(
    "body",
    [
        DRAW + "replace(block, indices=block.indices.astype(int))",
        DRAW + "replace(block, weights=block.weights.astype(float))",
        "def forward(self, batch): return bench.Output(super().forward(batch).rows.log_softmax(1))",
    ],
)
@pytest.mark.slow
def test_what_is_harmless_runs(tmp_path, body):
    row = run(tmp_path, body=body)
    assert row["error"] is None and row["test_score"] > 0.6
