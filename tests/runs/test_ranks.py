"""One run on several processes."""

import os
import re
import socket
import subprocess
import sys
from itertools import islice, zip_longest

import psutil
import pytest
import torch
import torch.distributed as dist

import bench
from bench.data.load import load_dataset
from bench.data.problem import fit_to_dataset, open_dataset, open_problem
from bench.loading.loader import BatchLoader
from bench.report.scaling import scaling
from bench.results.groups import compare
from bench.results.schema import ALL_PHASE_COLUMNS
from support.campaigns import QUICK, assignments, read_rows, yoso_bench
from support.device_cases import METHODS
from support.graphs import trainer_for

FAULTY = """
import os, signal, time
import torch.distributed as dist
import bench

class Faulty(bench.SeedMethod):
    name = "faulty"

    class Params(bench.Params):
        act: str = ""
        rank: int = 1
        folder: str = ""

    def sample_layer(self, nodes, layer, rng):
        open(f"{self.params.folder}/{os.getpid()}.pid", "w").close()
        if dist.get_rank() == self.params.rank:
            if self.params.act == "die":
                os.kill(os.getpid(), signal.SIGSEGV)
            if self.params.act == "raise":
                raise KeyError("no such thing")
            if self.params.act == "hang":
                time.sleep(600)
        return bench.sample_neighbours(self.graph, nodes, 2, rng)
"""


def run(out, settings=None, **options):
    usual = {"methods": ["graphsage"], "seeds": 1, "threads": 1, "device": "cpu", "out": out}
    settings = QUICK | {"world_size": 2} | (settings or {})
    return bench.run("demo", settings=settings, quiet=True, **usual | options)


def weights_from_one_process(name, settings, size):
    """It takes one step on the mean loss over all the examples of each `size` batches."""
    folder = load_dataset("demo").folder
    fitted = fit_to_dataset(bench.Settings(**settings), open_dataset(folder))
    trainer = trainer_for(METHODS[name], open_problem(folder, fitted), split="random", **settings)
    loader: BatchLoader = trainer.loader
    steps = [list(islice(loader.sample(1), rank, None, size)) for rank in range(size)]
    for group in zip_longest(*steps):
        group = [step for step in group if step]
        for batch, (labels, rows, _) in group:
            outputs = trainer.method.forward(loader.load(batch)).rows
            outputs = outputs if rows is None else outputs[rows]
            loss = torch.nn.functional.cross_entropy(outputs, torch.tensor(labels), reduction="sum")
            (loss / sum(len(targets.labels) for _, targets in group)).backward()
        trainer._optimisers[0].step()
        trainer._optimisers[0].zero_grad()
    return trainer.method.model.state_dict(), sum(map(len, steps))


@pytest.mark.parametrize(
    ("name", "size", "more"),
    [
        ("graphsage", 2, {"batch_size": 500}),
        ("graphsage", 2, {"batch_size": 700, "workers": 1}),
        ("cluster-gcn", 3, {}),
    ],
)
def test_ranks_take_the_steps_that_one_process_would_on_their_batches(tmp_path, name, size, more):
    settings = {"epochs": 1, "hidden": 8, "dropout": 0, **more}
    due, batches = weights_from_one_process(name, settings, size)
    settings |= {"world_size": size, "max_steps": None}
    (row,) = run(tmp_path, settings, methods=[name], save=True).itertuples()
    assert (row.status, row.world_size, row.steps) == ("ok", size, -(-batches // size))
    found = bench.SavedRun(tmp_path / "saved" / row.run_id).model.state_dict()
    torch.testing.assert_close(found, due, rtol=1e-3, atol=1e-5)


SPARE = """
import torch, bench

class Spare(bench.GNN):
    name, aggregation = "spare", "gcn"

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.unused = torch.nn.Parameter(torch.ones(3))
"""


def test_a_weight_that_no_rank_uses_does_not_decay(tmp_path):
    (plugin := tmp_path / "spare.py").write_text(SPARE)
    settings = {"model": "spare", "weight_decay": 0.1, "max_steps": 4}
    (row,) = run(tmp_path, settings, plugins=[plugin], save=True).itertuples()
    weights = bench.SavedRun(tmp_path / "saved" / row.run_id, plugins=[plugin]).model.state_dict()
    assert weights["unused"].tolist() == [1, 1, 1] and weights["_registered.0.bias"].any()


def test_the_exchange_is_a_phase_and_the_counts_are_the_teams(tmp_path):
    settings = {"epochs": 2, "max_steps": 3, "features": "disk"}
    runs = run(tmp_path, settings, sweep={"world_size": [1, 2]})
    one, two = runs.itertuples()
    assert runs["comm_s"].isna().tolist() == [True, False] and two.comm_s > 0
    assert two.total_s == pytest.approx(sum(getattr(two, phase) for phase in ALL_PHASE_COLUMNS))
    assert (one.steps, two.steps, one.passes, two.passes) == (6, 4, 2, 2)
    assert (one.sampled_nodes, one.bytes_moved) == (two.sampled_nodes, two.bytes_moved)

    (comparison,) = compare(bench.read_results(tmp_path).runs)
    assert "in each of 1 or 2 processes, features on disk" in comparison.machine
    figure = scaling(tmp_path)
    for row, drawn in zip(
        (one, two), (figure.axes[0].patches[:4], figure.axes[0].patches[4:]), strict=True
    ):
        assert sum(bar.get_height() for bar in drawn) == pytest.approx(row.total_s / 2)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"budget": 0.5}, {"task": "link", "model": "gat"}], ids=str)
def test_every_method_trains_or_is_left_out_with_its_reason(tmp_path, settings):
    plain = {"epochs": None} if "budget" in settings else {}
    settings = {k: v for k, v in (QUICK | plain | settings).items() if v is not None}
    runs = bench.run(seeds=1, settings=settings | {"world_size": 2}, device="cpu", out=tmp_path)
    assert set(runs["status"]) == {"ok"} and {"ladies", "graphsaint-rw", "mlp"} <= {*runs["method"]}


@pytest.mark.parametrize(("name", "reason"), [("yoso", "no batches"), ("gas", "keeps a state")])
def test_a_method_that_cannot_be_divided_says_why(tmp_path, name, reason):
    with pytest.raises(bench.BadInput, match=reason):
        run(tmp_path, methods=[name])


@pytest.mark.parametrize(
    ("act", "rank", "cause"),
    [
        ("die", 1, "rank 1: .*SIGSEGV"),
        ("raise", 1, "rank 1: KeyError: 'no such thing'"),
        ("raise", 0, "rank 0: KeyError: 'no such thing'"),
        ("die", 0, "rank 0: .*SIGSEGV"),
        pytest.param("hang", 1, "rank 1 hangs", marks=pytest.mark.slow),
        pytest.param("hang", 0, "rank 0 hangs", marks=pytest.mark.slow),
    ],
)
def test_a_lost_rank_ends_the_run_and_leaves_no_process(tmp_path, monkeypatch, act, rank, cause):
    if act == "hang":
        run(tmp_path / "compiled")
        monkeypatch.setattr("bench.runs.seats.PATIENCE_S", 8)
    (plugin := tmp_path / "faulty.py").write_text(FAULTY)
    own = {"faulty.act": act, "faulty.rank": rank, "faulty.folder": str(tmp_path), "max_steps": 4}
    (row,) = run(tmp_path / "out", own, methods=["faulty"], plugins=[plugin]).itertuples()
    assert row.status == "failed" and re.search(cause, row.error) and row.test_score is None
    pids = [int(path.stem) for path in tmp_path.glob("*.pid")]
    assert pids and not any(map(psutil.pid_exists, pids))


@pytest.mark.slow
def test_the_commands_that_torchrun_starts_store_one_row(tmp_path):
    """torchrun's own store listens on every address, so one on loopback takes its place."""
    listener = socket.create_server(("127.0.0.1", 0))
    port, words = listener.getsockname()[1], assignments(QUICK | {"world_size": 2, "max_steps": 4})
    store = dist.TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=listener.detach())
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": "lo"}
    shared |= {"WORLD_SIZE": "2", "LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "1"}
    shared |= {"TORCHELASTIC_RUN_ID": "none", "TORCHELASTIC_USE_AGENT_STORE": "True"}
    command = [sys.executable, "-m", "bench", "run", "--methods", "graphsage", "--seeds", "1"]
    nodes = []
    for rank in "01":
        (home := tmp_path / rank).mkdir()
        own = {"RANK": rank, "YOSO_BENCH_CACHE": str(home / "cache")}
        options = {"cwd": home, "env": os.environ | shared | own}
        nodes.append(subprocess.Popen([*command, "--threads", "1", *words], **options))
    try:
        assert [node.wait(240) for node in nodes] == [0, 0] and store.num_keys() > 0
    finally:
        for node in nodes:
            node.kill()
    (path,) = tmp_path.glob("*/results/demo/runs.csv")
    (row,) = read_rows(path)
    (here,) = run(tmp_path / "here", {"max_steps": 4}).itertuples()
    assert (row["status"], row["world_size"]) == ("ok", "2")
    assert float(row["valid_score"]) == here.valid_score


def test_torchrun_without_a_world_size_is_refused(monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    monkeypatch.setenv("WORLD_SIZE", "4")
    assert yoso_bench("run", "--out", tmp_path) == 2
    assert "world_size=4" in capsys.readouterr().err
