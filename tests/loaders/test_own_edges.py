"""In every format and with every sampler, a batch holds the user's edges and no others."""

import numpy as np
import pytest
import torch

import bench
from support.plugins import needs

Data = needs("torch_geometric.data").Data
from bench.pyg import LinkNeighborLoader, NeighborLoader  # noqa: E402
from support.pyg_cases import plain_graph, typed_graph  # noqa: E402
from support.samplers import LOADABLE  # noqa: E402

BUYS = ("user", "buys", "item")
FORMATS = ("pyg", "dgl", "bench")


def weighted(data):
    for store in data.edge_stores:
        store.edge_weight = store.edge_weight + 1
    return data


def layers_of(batch, format):
    """For each layer and relation: its key, its edges' ends as the user's ids, and its tables."""
    if format == "pyg":
        for key in getattr(batch, "edge_types", [None]):
            edges, sides = (
                (batch[key], [batch[t] for t in key[::2]]) if key else (batch, [batch] * 2)
            )
            ends = [side.n_id[index] for side, index in zip(sides, edges.edge_index, strict=True)]
            yield key, torch.stack(ends), edges.to_dict()
    elif format == "dgl":
        for block in batch[-1]:
            for key in block.canonical_etypes:
                sides = block.srcnodes[key[0]], block.dstnodes[key[2]]
                places = zip(sides, block.edges(etype=key), strict=True)
                ends = torch.stack([side.data["_ID"][index.long()] for side, index in places])
                tables = dict(block.edges[key].data)
                yield None if key[1] == "_E" else key, ends, tables | {"e_id": tables["_ID"]}
    else:
        for block, found in zip(batch.sampled.blocks, batch.edges, strict=True):
            for key, tables in ({None: found} if "e_id" in found else found).items():
                firsts = {"user": 0, "item": 23, "tag": 54}
                offsets = torch.tensor([[firsts[t]] for t in key[::2]]) if key else 0
                yield key, torch.tensor(block.sources)[tables["edge_index"]] - offsets, tables


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("graph", [plain_graph, typed_graph])
@pytest.mark.parametrize("method", LOADABLE)
def test_every_edge_is_the_users_with_its_id_and_attributes(method, graph, format):
    needs("dgl")
    data, seen = weighted(graph()), set()
    nodes = ("item", None) if graph is typed_graph else None
    loader = bench.Loader(data, method, nodes=nodes, format=format, batch_size=12, model="gcn")
    looped = ("user", "follows", "user") if graph is typed_graph else None
    index = (data[looped] if looped else data).edge_index
    loops = {(looped, e) for e in (index[0] == index[1]).nonzero().ravel().tolist()}
    for _ in range(6):  # two epochs at a time, until enough edges were checked
        for batch in [*loader, *loader]:
            for key, ends, tables in layers_of(batch, format):
                store, ids = data[key] if key else data, tables["e_id"]
                assert torch.equal(store.edge_index[:, ids], ends)
                for name in ("edge_attr", "edge_weight", "edge_time"):
                    if name in store:
                        torch.testing.assert_close(tables[name], store[name][ids], rtol=0, atol=0)
                seen |= {(key, e) for e in ids.tolist()}
        if loops & seen and len(seen) > data.num_edges / 3:
            return
    pytest.fail("12 epochs had no self loop, or no more than a third of the edges")


@pytest.mark.parametrize("method", ["graphsage", "labor", "cluster-gcn"])
def test_with_all_neighbours_a_typed_model_gives_the_whole_graphs_outputs(method):
    data, nn = typed_graph(), needs("torch_geometric.nn")
    del data["alone"]
    model = nn.to_hetero(nn.GraphSAGE(3, 4, 2), data.metadata()).double()
    due = model(data.x_dict, data.edge_index_dict)["item"]
    options = {"parts": 2, "parts_per_batch": 2} if method == "cluster-gcn" else {}
    for batch in NeighborLoader(data, [-1, -1], "item", batch_size=8, method=method, **options):
        rows = model(batch.x_dict, batch.edge_index_dict)["item"][: batch["item"].batch_size]
        torch.testing.assert_close(rows, due[batch["item"].input_id])


@pytest.mark.parametrize("format", FORMATS)
def test_a_chain_is_followed_backwards_alone(format):
    needs("dgl")
    data = Data(torch.eye(3), torch.tensor([[0, 1], [1, 2]]), edge_weight=torch.tensor([0.5, 2]))
    (batch,) = bench.Loader(data, nodes=[1], format=format, depth=1)
    ((_, ends, tables),) = layers_of(batch, format)
    assert (ends.tolist(), tables["e_id"].tolist()) == ([[0], [1]], [0])
    assert tables["edge_weight"].tolist() == [0.5]


def test_a_files_rows_are_its_edges_and_a_reverse_has_the_row_that_it_mirrors(tmp_path):
    rows = ["0,1,2", "1,1,3", "0,1,4", "2,0,0", "0,2,5", "2,3,6"]
    (tmp_path / "edges.csv").write_text("\n".join(["source,target,weight", *rows]))

    def edges(**options):
        (batch,) = bench.Loader(tmp_path, nodes=None, fanouts=[-1], format="pyg", **options)
        columns = (*batch.n_id[batch.edge_index], batch.edge_weight.long(), batch.e_id)
        return sorted(map(tuple, torch.stack(columns).T.tolist()))

    listed = sorted((*map(int, row.split(",")), i) for i, row in enumerate(rows))
    assert edges(direction="directed") == listed
    assert edges() == sorted([*listed, (1, 0, 2, 0), (1, 0, 4, 2), (3, 2, 6, 5)])


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
@pytest.mark.parametrize("is_typed", [False, True])
def test_with_all_neighbours_the_blocks_are_dgls(idtype, is_typed):
    dgl = needs("dgl")
    if is_typed:
        data = typed_graph()
        graph = dgl.heterograph({key: tuple(data[key].edge_index) for key in data.edge_types})
    else:
        graph = dgl.add_self_loop(dgl.graph(tuple(plain_graph().edge_index), num_nodes=40))
    graph = graph.astype(idtype)
    for kind in graph.ntypes:
        graph.nodes[kind].data["h"] = torch.rand(graph.num_nodes(kind), 2).half()
    for key in graph.canonical_etypes:
        graph.edges[key].data["w"] = -torch.rand(graph.num_edges(key))
    seeds = torch.tensor([4, 1, 9], dtype=idtype)
    seeds = {"user": seeds, "item": seeds[:2]} if is_typed else seeds
    due = dgl.dataloading.MultiLayerFullNeighborSampler(2).sample(graph, seeds)
    (found,) = bench.Loader(graph, nodes=seeds, fanouts=(-1, -1), format="dgl", shuffle=False)

    def edges(batch):
        return [
            (key, sorted(torch.cat([ends, t["_ID"][None], t["w"][None]]).T.tolist()), ends.dtype)
            for key, ends, t in layers_of(batch, "dgl")
        ]

    assert edges(found) == edges(due) and type(found[0]) is type(due[0])
    for ours, theirs in zip(found[2], due[2], strict=True):
        assert ours.idtype == idtype and ours.canonical_etypes == theirs.canonical_etypes
        for kind in graph.ntypes:
            for side in (ours.srcnodes[kind].data, ours.dstnodes[kind].data):
                assert torch.equal(side["h"], graph.nodes[kind].data["h"][side["_ID"].long()])


@pytest.mark.parametrize("layout", [torch.sparse_csr, torch.sparse_coo, torch.sparse_csc])
@pytest.mark.parametrize("method", ["graphsage", "labor"])
@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_graph_that_is_an_adj_t_gives_one(layout, method):
    x, matrix = torch.rand(40, 3), torch.rand(40, 40) * (torch.rand(40, 40) < 0.1)
    data = Data(x=x, adj_t=matrix.to_sparse(layout=layout))
    for batch in NeighborLoader(data, [-1, -1], batch_size=7, method=method):
        assert batch.adj_t.layout == layout and "edge_index" not in batch
        own = batch.adj_t.to_dense()
        due = (matrix @ matrix @ x)[batch.input_id]
        torch.testing.assert_close((own @ own @ batch.x)[: batch.batch_size], due)
    assert len(next(iter(bench.Loader(data, method))).blocks) == 2


def links_of(batch, format, key):
    """A batch's pairs as the user's ids, and their labels."""
    if format == "pyg":
        store, sides = (batch[key], [batch[t] for t in key[::2]]) if key else (batch, [batch] * 2)
        places = zip(sides, store.edge_label_index, strict=True)
        return torch.stack([side.n_id[index] for side, index in places]), store.edge_label
    if format == "bench":
        pairs = batch.outputs[batch.extras["edge_label_index"]]
        return pairs - torch.tensor([[0], [23 * bool(key)]]), batch.extras["edge_label"]
    key, outputs = key or ("_N", "_E", "_N"), batch[-1][-1].dstnodes
    ids = [outputs[kind].data["_ID"] for kind in key[::2]]
    parts = [torch.stack([*map(torch.take, ids, g.edges(etype=key))]) for g in batch[1:3]]
    assert all(g.num_nodes(key[2]) == len(ids[1]) for g in batch[1:3])
    return torch.cat(parts, 1), torch.cat(
        [torch.full((p.shape[1],), 1.0 - i) for i, p in enumerate(parts)]
    )


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("key", [None, BUYS])
@pytest.mark.parametrize("method", ["graphsage", "ladies", "shadow", "cluster-gcn"])
def test_links_come_with_non_edges_and_may_be_hidden(method, key, format):
    needs("dgl")
    data = weighted(typed_graph() if key else plain_graph())
    index = (data[key] if key else data).edge_index
    listed = set(map(tuple, index.T.tolist()))
    back = data["rev_buys"].edge_index if key else index
    joined = listed | set(map(tuple, back.flip(0).T.tolist()))

    def targets_in_messages(hides):
        edges, met, count = (key, "all") if key else "all", [], 0
        options = {"negatives": 2, "hide_targets": hides, "batch_size": 30, "format": format}
        for batch in bench.Loader(data, method, edges=edges, **options):
            pairs, labels = links_of(batch, format, key)
            positives, negatives = ([*map(tuple, pairs[:, labels == v].T.tolist())] for v in (1, 0))
            assert [u for u, _ in negatives] == [u for u, _ in positives for _ in range(2)]
            assert not joined & set(negatives) and all(v < 31 or not key for _, v in negatives)
            met += positives
            for relation, ends, _ in layers_of(batch, format):
                ways = {None: [ends, ends.flip(0)], BUYS: [ends]}.get(relation, [])
                ways += [ends.flip(0)] * (relation == ("item", "rev_buys", "user"))
                found = {tuple(pair) for way in ways for pair in way.T.tolist()}
                count += len({(u, v) for u, v in found & set(positives) if u != v or key})
        assert set(met) <= listed and (method == "cluster-gcn" or len(met) == index.shape[1])
        return count

    assert targets_in_messages(False) > 0 == targets_in_messages(True)


def test_a_hidden_target_leaves_no_trace_in_a_means_weights():
    data = plain_graph()
    del data.edge_weight
    batch = next(iter(bench.Loader(data, edges="all", hide_targets=True, model="sage")))
    for block in batch.sampled.blocks:
        np.testing.assert_allclose(block.row_sums(), np.diff(block.indptr) > 0, atol=1e-6)


def test_the_training_edges_of_a_link_task_come_without_its_held_out_ones():
    held = bench.Loader("demo", edges="test", negatives=0).dataset
    held = {tuple(sorted(pair)) for pair in held.tolist()}
    loader = bench.Loader("demo", edges="train", format="pyg", batch_size=10**6, fanouts=[-1])
    (batch,) = loader
    messages = {tuple(sorted(pair)) for pair in batch.n_id[batch.edge_index].T.tolist()}
    assert held and not held & messages
    assert messages == {tuple(sorted(pair)) for pair in loader.dataset.tolist()}


def test_dgls_edge_ids_are_passed_on_to_the_pair_graph():
    graph = needs("dgl").graph(tuple(plain_graph().edge_index), num_nodes=40)
    graph.edata["rating"], ids = torch.rand(110), torch.tensor([7, 3, 100])
    ((_, pairs, _),) = bench.Loader(graph, edges=ids, negatives=0, format="dgl", shuffle=False)
    assert torch.equal(pairs.edata["_ID"], ids)
    assert torch.equal(pairs.edata["rating"], graph.edata["rating"][ids])
    assert torch.equal(pairs.ndata["_ID"][pairs.edges()[0]], graph.edges()[0][ids])


@pytest.mark.parametrize("method", LOADABLE)
def test_pygs_link_loader_takes_any_method(method):
    data, found = typed_graph(), 0
    options = {"neg_sampling": ("triplet", 2), "batch_size": 20, "method": method}
    for batch in LinkNeighborLoader(data, [3, 3], BUYS, **options):
        users, items, due = batch["user"], batch["item"], data[BUYS].edge_index
        pairs = torch.stack([users.n_id[users.src_index], items.n_id[items.dst_pos_index]])
        assert torch.equal(pairs, due[:, batch[BUYS].input_id])
        assert items.n_id[items.dst_neg_index].shape == (pairs.shape[1], 2)
        found += pairs.shape[1]
    assert found
