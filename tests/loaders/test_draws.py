"""What `bench.pyg` draws: how many, how often, and never from the future."""

from collections import Counter
from itertools import combinations, permutations

import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from support.plugins import needs

Data = needs("torch_geometric.data").Data
from bench.pyg import LinkNeighborLoader, NeighborLoader  # noqa: E402
from support.pyg_cases import plain_graph, typed_graph  # noqa: E402

WEIGHTS = np.array([1.0, 4, 0, 2, 3])
# Node 0 has a self loop, and two edges from node 1.
STAR = Data(
    edge_index=torch.tensor([[0, 1, 1, 2, 3], [0] * 5]),
    edge_weight=torch.tensor(WEIGHTS),
    num_nodes=4,
)


def drawn_sets(**options):
    torch.manual_seed(0)
    seeds = torch.zeros(6000, dtype=torch.long)
    (batch,) = NeighborLoader(STAR, [2], seeds, disjoint=True, batch_size=6000, **options)
    assert batch.edge_index[1].tolist() == np.repeat(np.arange(6000), 2).tolist()
    return Counter(map(tuple, batch.e_id.view(-1, 2).sort().values.tolist()))


def assert_follows(counts, chances):
    chances = {key: chance for key, chance in chances.items() if chance}
    assert counts.keys() == chances.keys()
    total = sum(counts.values())
    due = [total * chances[key] for key in counts]
    assert chisquare(list(counts.values()), due).pvalue > 0.001


@pytest.mark.parametrize("weighted", [False, True])
def test_each_set_of_edges_has_its_chance(weighted):
    p = WEIGHTS / WEIGHTS.sum() if weighted else np.full(5, 0.2)
    options = {"weight_attr": "edge_weight"} if weighted else {}
    pairs = list(combinations(range(5), 2))
    in_turn = {e: sum(p[a] * p[b] / (1 - p[a]) for a, b in permutations(e)) for e in pairs}
    assert_follows(drawn_sets(**options), in_turn)
    apart = {(a, b): 2 * p[a] * p[b] for a, b in pairs} | {(a, a): p[a] ** 2 for a in range(5)}
    assert_follows(drawn_sets(replace=True, **options), apart)


@pytest.mark.parametrize("replace", [False, True])
def test_a_fanout_counts_the_edges_of_each_relation(replace):
    data = typed_graph()
    for batch in NeighborLoader(data, [3, 2], "item", replace=replace, batch_size=4):
        for key in data.edge_types:
            targets = batch[key[2]]
            degrees = data[key].edge_index[1].bincount(minlength=data[key[2]].num_nodes)
            degrees = degrees[targets.n_id].numpy()
            fanouts = np.repeat([3, 2, 0], targets.num_sampled_nodes)
            due = fanouts * (degrees > 0) if replace else np.minimum(fanouts, degrees)
            drawn = batch[key].edge_index[1].bincount(minlength=targets.num_nodes)
            assert drawn.tolist() == due.tolist()
            assert replace or len(batch[key].e_id.unique()) == len(batch[key].e_id)


@pytest.mark.parametrize("strategy", ["uniform", "last"])
@pytest.mark.parametrize("dtype", [torch.int64, torch.float64])
@pytest.mark.parametrize("name", ["time", "edge_time"])
@pytest.mark.parametrize("negatives", [("binary", 1.5), ("triplet", 3)])
def test_nothing_is_from_after_its_seed(strategy, dtype, name, negatives):
    data = plain_graph(1, nodes=300, edges=4000)
    # Nanoseconds, which a float64 cannot tell apart; and fractions, which an integer cannot.
    stamp = (lambda t: t + 2**60) if dtype == torch.int64 else (lambda t: t.double() / 16)
    data.time, data.edge_time = stamp(data.time), stamp(data.edge_time)
    pairs = data.edge_index[:, :200]
    times = data.time[pairs].max(dim=0).values
    options = {"time_attr": name, "temporal_strategy": strategy, "batch_size": 33}
    options |= {"weight_attr": "edge_weight", "shuffle": True}
    links = LinkNeighborLoader(data, [3, 3], pairs, None, times, neg_sampling=negatives, **options)
    for batch in [*links, *NeighborLoader(data, [3, 3], pairs[0], times, **options)]:
        limits = times[batch.input_id][batch.batch]
        limits = limits if name == "time" else limits[batch.edge_index[1]]
        assert len(limits) and (batch[name] <= limits).all() and (batch[name] == limits).any()
        assert torch.equal(*batch.batch[batch.edge_index])


def test_a_negative_is_drawn_evenly_among_the_few_nodes_that_exist_yet():
    data = Data(edge_index=torch.tensor([[0], [1]]), time=torch.arange(1000), num_nodes=1000)
    pairs, times = torch.tensor([[0], [1]]).repeat(1, 3000), torch.full((3000,), 2)
    torch.manual_seed(0)
    options = {"time_attr": "time", "neg_sampling": "triplet", "batch_size": 3000}
    (batch,) = LinkNeighborLoader(data, [1], pairs, None, times, **options)
    assert_follows(
        Counter(batch.n_id[batch.dst_neg_index].tolist()), dict.fromkeys(range(3), 1 / 3)
    )


def test_negatives_follow_their_weights():
    torch.manual_seed(0)
    weights = torch.tensor([1.0, 0, 3, 4])
    draws = {"mode": "binary", "amount": 1000, "src_weight": weights}
    (batch,) = LinkNeighborLoader(STAR, [1], neg_sampling=draws, batch_size=5)
    sources, targets = batch.n_id[batch.edge_label_index[:, batch.edge_label == 0]].tolist()
    assert_follows(Counter(sources), dict(enumerate((weights / 8).tolist())))
    assert_follows(Counter(targets), dict.fromkeys(range(4), 0.25))


def test_a_subgraph_of_its_own_hides_its_own_target_alone():
    data = Data(edge_index=torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]]), num_nodes=3)
    pairs = torch.tensor([[0, 1], [1, 2]])
    options = {"disjoint": True, "hide_targets": True, "batch_size": 2}
    (batch,) = LinkNeighborLoader(data, [-1], pairs, **options)
    found = zip(batch.batch[batch.edge_index[1]].tolist(), batch.e_id.tolist(), strict=True)
    assert sorted(found) == [(0, 3), (1, 0)]


def test_a_seed_that_is_given_twice_has_two_right_rows():
    data, model = plain_graph(), needs("torch_geometric.nn").GraphSAGE(3, 4, 2).double()
    seeds = torch.tensor([3, 5, 3, 3, 8])
    for options in ({}, {"method": "labor"}):
        (batch,) = NeighborLoader(data, [-1, -1], seeds, batch_size=5, **options)
        due = model(data.x, data.edge_index)[seeds]
        torch.testing.assert_close(model(batch.x, batch.edge_index)[:5], due)
