"""The options of `bench.pyg` beside those of sampling: each works, or is refused by name."""

import inspect
import pickle

import pytest
import torch
from torch.utils.data import DistributedSampler, get_worker_info

import bench
from support.plugins import needs

pyg = needs("bench.pyg")
from support.pyg_cases import plain_graph, typed_graph  # noqa: E402

DATA = plain_graph(nodes=200, edges=1500)


@pytest.mark.parametrize("name", pyg.__all__)
def test_the_arguments_are_pygs_in_their_order(name):
    def positional(module):
        found = inspect.signature(getattr(module, name).__init__).parameters.values()
        return [(p.name, p.default) for p in found if p.kind == p.POSITIONAL_OR_KEYWORD]

    assert positional(pyg) == positional(needs("torch_geometric.loader"))


def test_pygs_models_take_it_for_their_inference():
    data = needs("torch_geometric.data").Data(torch.randn(200, 4), DATA.edge_index)
    model = needs("torch_geometric.nn").GraphSAGE(4, 8, num_layers=2).eval()
    rows = model.inference(pyg.NeighborLoader(data, [-1], batch_size=64))
    torch.testing.assert_close(rows, model(data.x, data.edge_index))
    with pytest.raises(bench.BadInput, match="cluster-gcn"):
        model.inference(pyg.NeighborLoader(data, [-1], method="cluster-gcn"))


def test_its_data_may_be_changed_afterwards():
    data = needs("torch_geometric.data").Data(torch.randn(200, 4), DATA.edge_index)
    loader = pyg.NeighborLoader(data, [-1], batch_size=64)
    del loader.data.x
    loader.data.num_nodes, loader.data.n_id = 200, torch.arange(200) + 7
    batch = next(iter(loader))
    assert (batch.x, batch.n_id[:2].tolist()) == (None, [7, 8])


def note_worker(batch):
    batch.in_worker = get_worker_info() is not None
    return batch


@pytest.mark.parametrize("method", ["graphsage", "labor", "graphsaint-rw"])
def test_a_seed_gives_the_same_batches_with_threads_and_with_processes(method):
    def epochs(**options):
        torch.manual_seed(0)
        options |= {"batch_size": 32, "shuffle": True, "method": method}
        loader = pyg.NeighborLoader(DATA, [3, 2], **options)
        batches = [*loader, *loader]
        in_worker = "transform" in options and options.get("filter_per_worker", True)
        assert all(getattr(batch, "in_worker", False) == in_worker for batch in batches)
        return [(batch.x.tolist(), batch.e_id.tolist()) for batch in batches]

    due = epochs()
    assert due[0] != due[len(due) // 2]
    assert epochs(num_workers=3, persistent_workers=True, prefetch_factor=3) == due
    assert epochs(num_workers=2, filter_per_worker=False) == due
    assert epochs(num_workers=2, transform=note_worker) == due
    assert epochs(num_workers=2, transform=note_worker, filter_per_worker=False) == due


@pytest.mark.slow
def test_spawned_workers():
    options = {"num_workers": 1, "multiprocessing_context": "spawn", "persistent_workers": True}
    loader = pyg.NeighborLoader(DATA, [3, 2], batch_size=64, method="cluster-gcn", **options)
    for _ in range(2):
        assert sorted(i for batch in loader for i in batch.input_id.tolist()) == list(range(200))


def test_samplers_and_calls_choose_the_seeds():
    def seeds(**options):
        return [b.input_id.tolist() for b in pyg.NeighborLoader(DATA, [2], [7, 8, 9], **options)]

    assert seeds(sampler=[2, 2, 0], batch_size=2) == [[2, 2], [0]]
    assert seeds(batch_sampler=[[1], [0, 2]], num_workers=1) == [[1], [0, 2]]
    assert seeds(batch_size=2, drop_last=True, input_id=torch.tensor([4, 5, 6])) == [[4, 5]]
    assert pyg.NeighborLoader(DATA, [], [7, 8, 9])([2, 0]).n_id.tolist() == [9, 7]
    assert list(pyg.NeighborLoader(DATA, [2], [])) == []


@pytest.mark.parametrize("method", ["graphsage", "cluster-gcn"])
def test_a_distributed_sampler_divides_the_seeds_without_repeats(method):
    def batches(rank):
        options = {"sampler": DistributedSampler(range(200), 3, rank), "batch_size": 33}
        loader = pyg.NeighborLoader(DATA, [2], method=method, **options)
        return [batch.input_id.tolist() for batch in loader]

    ranks = [batches(rank) for rank in range(3)]
    assert len(set(map(len, ranks))) == 1
    assert sorted(i for rank in ranks for batch in rank for i in batch) == list(range(200))


@pytest.mark.parametrize("data", [DATA, typed_graph()])
def test_the_samplers_output_can_be_changed(data):
    def turn(out):
        out.row, out.col = out.col, out.row
        return out

    nodes = None if data is DATA else "user"
    plain, turned = (
        next(iter(pyg.NeighborLoader(data, [-1, -1], nodes, transform_sampler_output=change)))
        for change in (None, turn)
    )
    for ours, due in zip(turned.edge_stores, plain.edge_stores, strict=True):
        assert torch.equal(ours.edge_index, due.edge_index.flip(0))
        assert torch.equal(ours.e_id, due.e_id) and ours.num_sampled_edges == due.num_sampled_edges


def test_batch_size_sizes_a_subgraph_unless_its_own_parameter_is_given():
    def most(method, **options):
        loader = pyg.NeighborLoader(DATA, [2], method=method, **options)
        assert len(loader) == len(list(loader))
        return max(batch.num_nodes for batch in loader)

    assert most("graphsaint-rw", batch_size=3) <= 15 < most("graphsaint-rw", batch_size=3, roots=30)
    assert most("graphsaint-edge", batch_size=3) <= 6
    assert most("cluster-gcn", batch_size=20) < 30


def test_a_pickled_loader_goes_on_with_the_same_batches():
    loader = bench.Loader(DATA, "labor", format="pyg")
    list(loader)
    copy = pickle.loads(pickle.dumps(loader))
    assert [b.e_id.tolist() for b in copy] == [b.e_id.tolist() for b in loader]
    batch = next(iter(bench.Loader(DATA)))
    assert torch.equal(pickle.loads(pickle.dumps(batch)).edges[0]["e_id"], batch.edges[0]["e_id"])


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"neighbor_sampler": object()}, "neighbor_sampler"),
        ({"collate_fn": list}, "collate_fn"),
        ({"batch_size": None}, "batch_size"),
        ({"batchsize": 3}, "'batch_size'"),
        ({"custom_cls": list}, "custom_cls"),
        ({"data": (DATA, DATA)}, "FeatureStore"),
        ({"subgraph_type": "induce"}, "subgraph_type"),
        ({"subgraph_type": "induced", "disjoint": True}, "disjoint"),
        ({"temporal_strategy": "latest"}, "temporal_strategy"),
        ({"time_attr": "when"}, "time_attr"),
        ({"time_attr": "x"}, "time_attr"),
        ({"time_attr": "edge_time"}, "input_time"),
        ({"input_time": torch.zeros(200)}, "time_attr"),
        ({"time_attr": "time", "input_nodes": [1], "input_time": torch.zeros(200)}, "input_time"),
        ({"weight_attr": "y"}, "weight_attr"),
        ({"input_nodes": [-1]}, "input_nodes"),
        ({"input_nodes": torch.ones(3, dtype=torch.bool)}, "input_nodes"),
        ({"num_neighbors": {("a", "b", "c"): [1]}}, "num_neighbors"),
        ({"method": "yoso"}, "forward pass"),
        ({"method": "labor", "time_attr": "time"}, "time_attr"),
        ({"method": "labor", "replace": True}, "replace"),
        ({"method": "labor", "fanouts": [2]}, "fanouts"),
        ({"method": "ladies", "weight_attr": "edge_weight"}, "weight_attr"),
        ({"method": "shadow", "disjoint": True}, "disjoint"),
        ({"method": "cluster-gcn", "sampler": [1]}, "sampler"),
        ({"method": "cluster-gcn", "part": 2}, "part"),
        ({"use_ddp": True, "sampler": [1]}, "use_ddp"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(options, name):
    with pytest.raises(bench.BadInput, match=name):
        pyg.NeighborLoader(**{"data": DATA, "num_neighbors": [2]} | options)


def test_bench_loader_takes_each_argument_of_pygs_and_dgls_or_names_what_does():
    dgl, loaders = needs("dgl.dataloading"), needs("torch_geometric.loader")
    kinds = loaders.NeighborLoader, loaders.LinkNeighborLoader, torch.utils.data.DataLoader
    names = {
        name
        for kind in (*kinds, dgl.DataLoader)
        for name in inspect.signature(kind.__init__).parameters
    }
    names -= {"self", "kwargs", *inspect.signature(bench.Loader).parameters}
    for name in names:
        with pytest.raises(bench.BadInput, match=f"has no `{name}`; use "):
            bench.Loader(DATA, **{name: 1})
    loader = bench.Loader(DATA, batch_size=64, drop_last=True, num_workers=2)
    assert [len(batch.outputs) for batch in loader] == [64] * len(loader) == [64] * 3
