"""A loader under DDP, after a fork and in Lightning."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from bench.loaders.epochs import _divide_subgraphs, cut_batches
from bench.loaders.inputs import Job
from bench.loaders.ranks import Team
from support.plugins import needs
from support.samplers import LOADABLE

PROGRAMS = Path(__file__).parents[1] / "support/rank_programs.py"
ALL = list(range(1001))


def run(folder, name, *arguments):
    needs("torch_geometric")
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, "-P", PROGRAMS, name, folder, *arguments]
    subprocess.run(command, check=True, timeout=400, env=os.environ | loopback, cwd=folder)
    return [json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))]


def seeds_of(epoch):
    return [node for ids, _ in epoch for node in ids]


@pytest.mark.slow
def test_ranks_get_disjoint_seeds_and_equally_many_batches(tmp_path):
    first, second = run(tmp_path, "ddp", *LOADABLE)
    for name in second.keys() - {"in order"}:
        assert seeds_of(first[name][0]) != seeds_of(first[name][1])
        for ours, theirs in zip(first[name], second[name], strict=True):
            assert len(ours) == len(theirs) > 1 and all(ids for ids, _ in ours + theirs), name
            assert not set(seeds_of(ours)) & set(seeds_of(theirs)), name
            if "saint" not in name and name != "dropped":
                assert sorted(seeds_of(ours + theirs)) == ALL, name
            if "by hand" in name:
                assert max(seeds_of(ours)) <= 600 < min(seeds_of(theirs))
    assert [len(ids) for ids, _ in first["dropped"][0]] == [100] * 4
    assert seeds_of(first["in order"][0]) == seeds_of(second["in order"][0]) == ALL
    assert first["alone"][0] == 1001 and "use_ddp" in first["alone"][1]


@pytest.mark.slow
def test_a_loader_that_was_used_works_after_a_fork(tmp_path):
    assert run(tmp_path, "fork") == [[4] * 6]


@pytest.mark.slow
def test_lightning_divides_the_seeds_and_keeps_a_methods_parameters(tmp_path):
    needs("pytorch_lightning")
    first, second = run(tmp_path, "lightning")
    for name, ours in first.items():
        seeds = [{node for batch in batches for node in batch} for batches in (ours, second[name])]
        assert len(ours) == len(second[name]) and not seeds[0] & seeds[1]
        if "walks" in name:
            assert max(map(len, ours)) <= 35
        else:
            assert sorted(seeds[0] | seeds[1]) == ALL
    assert first["pyg 0"] != first["pyg 1"]


@pytest.mark.parametrize("ranks", [2, 3, 7])
def test_dealing_subgraphs_keeps_each_examples_weight(ranks):
    rng = np.random.default_rng(0)
    jobs = [Job(rng.choice(100, 30, replace=False), rng) for _ in range(5)]
    weights, owners = np.zeros(100), []
    for rank in range(ranks):
        own = _divide_subgraphs(
            jobs, Team(rank, [100] * ranks, True, 0), 100, np.random.default_rng(1)
        )
        assert len(own) == -(-5 // ranks)
        owners += {int(example) for job in own for example in job.examples}
        for job in own:
            weights[job.examples] += job.loss_factors
    assert len(owners) == len(set(owners))
    due = np.bincount(np.concatenate([job.examples for job in jobs]), minlength=100)
    np.testing.assert_allclose(weights, due)


@pytest.mark.parametrize(
    ("total", "count", "due"), [(7, 2, [4, 3]), (8, 3, [2, 3, 3]), (9, 2, [4, 4]), (3, 0, [])]
)
def test_cutting_into_a_given_number_of_batches(total, count, due):
    assert [len(part) for part in cut_batches(np.arange(total), count, 4)] == due
