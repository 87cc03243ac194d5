"""Every method passes the contract, and adapters that are wrong on purpose do not."""

import pytest

import bench
from bench.studies.check import RULES, check_plugin
from support.plugins import BUILT_IN, available, load_method


@pytest.mark.filterwarnings("ignore:__array_wrap__:DeprecationWarning")  # from DGL
@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.slow
def test_every_method_passes(name):
    kind = available(name)
    verdicts = {verdict.rule: verdict for verdict in check_plugin(kind)}
    assert [verdict for verdict in verdicts.values() if verdict.status == "fail"] == []
    assert list(verdicts) == list(RULES)
    needs_own_batches = name in ("vr-gcn", "as-gcn", "untrained")
    assert verdicts["evaluation"].status == ("skip" if needs_own_batches else "ok")
    if not issubclass(kind, bench.WholeGraphMethod):
        draws = "nothing at random" if name == "mlp" else "others for another"
        assert draws in verdicts["seeding"].text
        assert verdicts["unbiased"].status == ("ok" if kind.unbiased else "skip")


def spoil(*statements):
    """The source of a `sample_layer` that draws a valid block and then runs `statements`."""
    lines = ["block = bench.sample_neighbours(self.graph, nodes, 3, rng)", *statements]
    return hook("sample_layer(self, nodes, layer, rng)", *lines, "return block")


def hook(signature, *lines):
    return f"def {signature}:\n" + "".join(f"    {line}\n" for line in lines)


def draws_from(generator):
    draw = f"return bench.sample_neighbours(self.graph, nodes, 3, {generator})"
    return hook("sample_layer(self, nodes, layer, rng)", draw)


def subgraphs(*statements):
    draw = "block = bench.induced_subgraph(self.graph, rng.integers(self.graph.num_nodes, size=99))"
    lines = [draw, "batch = self.batch_of(block)", *statements, "yield batch"]
    return hook("subgraphs(self, rng)", "while True:", *(f"    {line}" for line in lines))


SAMPLE = "sample(self, seeds, rng)"
BATCH = "batch = super().sample(seeds, rng)"
CLAIM = "unbiased = True\n"
FIRST_NEIGHBOURS = hook(
    "sample_layer(self, nodes, layer, rng)",
    "degree = self.graph.degree[nodes]",
    "first = self.graph.indices[self.graph.indptr[nodes[degree > 0]]]",
    "indptr = np.append(0, np.cumsum(degree > 0))",
    "return bench.make_block(self.graph, nodes, indptr, first, degree[degree > 0])",
)

INVALID = {
    "positions in `sources`": spoil("block.indices[0] = 1 << 30"),
    "holds -1": spoil("block.sources[-1] = -1"),
    "never fall": spoil("block.indptr[1] = 1 << 40"),
    "indptr has": spoil("block.indptr = block.indptr[:-1]"),
    "weights has": spoil("block.weights = block.weights[:1]"),
    ".astype(np.float32)": spoil("block.weights = block.weights.astype(float)"),
    "should be a NumPy array": spoil("block.weights = torch.from_numpy(block.weights)"),
    "not its neighbour": spoil("block.sources[len(nodes):] = block.sources[:len(nodes) - 1:-1]"),
    "should be a Block, not NoneType": spoil("block = None"),
    'declare models = ("gcn",)': hook(
        SAMPLE,
        BATCH,
        "block = batch.blocks[0]",
        "block.sources = block.sources[::-1].copy()",
        "block.indices = len(block.sources) - 1 - block.indices",
        "return batch",
    ),
    "from the input layer up": hook(SAMPLE, BATCH, "batch.blocks.reverse()", "return batch"),
    "setup.hops = 2": hook(SAMPLE, BATCH, "del batch.blocks[0]", "return batch"),
    "in their order": hook(SAMPLE, "return super().sample(np.sort(seeds), rng)"),
    "rows of the table": hook(
        SAMPLE,
        BATCH,
        "batch.extras = {'old': bench.Rows(self.graph.features, seeds + 9999)}",
        "return batch",
    ),
    "keep_on_device()['P'].indices": hook(
        "keep_on_device(self)",
        "block = bench.full_block(self.graph, np.arange(5))",
        "block.indices[0] = -7",
        "return {'P': block}",
    ),
    "forward gave the shape": hook("forward(self, batch)", "return bench.Output(batch.features)"),
    "read-only (mine.py, line 15)": spoil("self.graph.indices[0] = 0"),
    "SystemExit": spoil("raise SystemExit(3)"),
    "depth=3": spoil("(25, 10)[layer]"),
}
INVALID_SUBGRAPHS = {
    "not its own transpose": subgraphs(
        "block.weights *= rng.random(len(block.weights), np.float32)", "block.symmetric = True"
    ),
    "changed after an earlier batch": hook(
        "subgraphs(self, rng)",
        "block = bench.induced_subgraph(self.graph, np.arange(99))",
        "while True:",
        "    block.weights[:] = rng.random(len(block.weights))",
        "    yield self.batch_of(block)",
    ),
    "node_weights should have": subgraphs("batch.node_weights = np.ones(2)"),
    "batch.outputs holds 9": subgraphs("batch.outputs = batch.outputs * 0 + 9999"),
    "a node twice": subgraphs("batch.outputs = batch.outputs * 0"),
    "the run took no step": hook("subgraphs(self, rng)", "return []"),
    "should `yield`": hook("subgraphs(self, rng)", "pass"),
}


@pytest.mark.parametrize("words", [*INVALID, *INVALID_SUBGRAPHS])
def test_an_invalid_batch_is_named_before_it_reaches_a_kernel(tmp_path, words):
    if words in INVALID:
        kind = load_method(tmp_path, INVALID[words])
    else:
        kind = load_method(tmp_path, INVALID_SUBGRAPHS[words], base="bench.SubgraphMethod")
    [verdict] = check_plugin(kind)
    assert verdict[:2] == ("batches", "fail")
    assert words in verdict.text


WALKS = hook(
    "sample_layer(self, nodes, layer, rng)",
    "ends = bench.random_walks(self.graph, nodes, 2, rng)[-1].astype(np.int64)",
    "indptr, boost = np.append(0, np.cumsum(ends != nodes)), self.graph.degree[nodes]",
    "return bench.make_block(self.graph, nodes, indptr, ends[ends != nodes], boost[ends != nodes])",
)


@pytest.mark.slow
def test_a_method_may_declare_that_its_entries_are_no_edges(tmp_path):
    [verdict] = check_plugin(load_method(tmp_path / "silent", WALKS))
    assert "declare follows_edges = False" in verdict.text
    kind = load_method(tmp_path / "declared", f"follows_edges = False\n{WALKS}")
    assert [verdict for verdict in check_plugin(kind) if verdict.status == "fail"] == []
    plugins, edges = [tmp_path / "declared" / "mine.py"], [(0, 1), (1, 2), (2, 3)] * 4
    with pytest.raises(bench.BadInput, match="a loader gives your own edges"):
        bench.Loader({"edges": edges}, "mine", plugins=plugins)
    weighted = {"edges": edges, "weights": range(1, 13), "labels": [0, 1, 0, 1]}
    weighted |= {"train": [0, 1], "valid": [2], "test": [3]}
    with pytest.raises(bench.BadInput, match="no weight or type"):
        bench.run(weighted, methods=["mine"], plugins=plugins, out=tmp_path)


WRONG = [
    ("parameters", "not a field", hook("search_space(params, graph)", "return {'k': [1]}")),
    ("parameters", "plain Python", hook("details(self)", "return {'n': np.int64(1)}")),
    ("seeding", "different batches", draws_from("np.random.default_rng()")),
    (
        "seeding",
        "not with the run's seed",
        hook("prepare(self, rng)", "self.own = np.random.default_rng(7)") + draws_from("self.own"),
    ),
    (
        "degenerate",
        "half the nodes isolated",
        spoil(
            "degree = block.per_entry(self.graph.degree[nodes]).astype(np.float32)",
            "block.weights[degree == 0] = np.nan",
        ),
    ),
    ("degenerate", "a dozen nodes", spoil("rng.choice(self.graph.num_nodes, 64, replace=False)")),
    ("unbiased", "1.02 times", CLAIM + spoil("block.weights *= np.float32(1.02)")),
    ("unbiased", "times P's", CLAIM + spoil("block.weights[block.indptr[:-1]] = 0")),
    ("unbiased", "blocks[0]", CLAIM + spoil("block.weights /= 1 + (layer == 0)")),
    ("unbiased", "the edge from", CLAIM + FIRST_NEIGHBOURS),
    (
        "learning",
        "changed no weight",
        hook("forward(self, batch)", "return bench.Output(0 * super().forward(batch).rows)"),
    ),
    (
        "learning",
        "should pass 0.75",
        hook("predict(self, nodes)", "return super().predict(np.sort(nodes))"),
    ),
    (
        "evaluation",
        "not the one that was trained",
        hook("forward(self, batch)", "return bench.Output(super().forward(batch).rows.tanh())"),
    ),
    (
        "evaluation",
        "`predict` differs",
        hook("predict(self, nodes)", "return super().predict(nodes).relu()"),
    ),
    (
        "evaluation",
        "another row in another block",
        hook(
            "build_model(self)",
            "model = super().build_model()",
            "model.activate = lambda h: (h - h.mean(dim=0)).relu()",
            "return model",
        ),
    ),
]


@pytest.mark.parametrize(("rule", "words", "body"), WRONG, ids=[f"{r}: {w}" for r, w, _ in WRONG])
def test_a_wrong_adapter_fails_the_rule_that_it_breaks(tmp_path, rule, words, body):
    [verdict] = check_plugin(load_method(tmp_path, body), [rule])
    assert verdict.status == "fail"
    assert words in verdict.text


def test_a_subgraph_without_corrections_is_not_unbiased(tmp_path):
    kind = load_method(tmp_path, CLAIM + subgraphs(), base="bench.SubgraphMethod")
    assert [verdict.status for verdict in check_plugin(kind, ["unbiased"])] == ["fail"]


def test_a_sampler_that_draws_nothing_at_random_passes_and_is_told(tmp_path):
    [verdict] = check_plugin(load_method(tmp_path, FIRST_NEIGHBOURS), ["seeding"])
    assert verdict.status == "ok"
    assert "nothing at random" in verdict.text
