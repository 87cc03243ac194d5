"""One line that names the cause and the nearest choice, status 2, and nothing trained."""

import re
import shlex

import pytest

from support.campaigns import yoso_bench

# What the error must name. `...` stands for any words.
CASES = {
    "run --methods graphsag": "'graphsag' ... 'graphsage'",
    "run --methods ,": "--methods",
    "run --dataset pubmd": "'pubmed'",
    "run --dataset cora --offline": "cora",
    "run --set epoch=5": "'epoch' ... 'epochs'",
    "run --set yoso.measurement=5": "'yoso.measurements'",
    "run --set model=gnc": "'gcn'",
    "run --set dropout=1": "dropout=1 ... less than 1",
    "run --set epochs": "KEY=VALUE",
    "run --set split=publik": "split 'publik' ... nearest",
    "run --methods graphsage,yoso --set yoso.measurements=9999999": "the most is",
    "run --methods yoso --set model=sage": "use model=gcn",
    "run --sweep lr=0.1,-1": "lr=-1",
    "run --preset papr": "'paper'",
    "run --config absent.yaml": "absent.yaml",
    "run --plugin absent.py": "absent.py",
    "run --device cuda": "none ... 'cpu'",
    "run --device cpu --devices cpu,cpu": "--device ... --devices",
    "run --seeds 0": "--seeds 0",
    "run --seeds many": "'--seeds'",
    "run --threads 99999": "99999 ... 1 to",
    "run --timeout nan": "--timeout nan",
    "run --seed 3": "--seeds",
    "run --out a-file/out": "a-file/out",
    "run --executor slrum": "'slurm'",
    "run --executor slurm --set slurm.partiton=a": "'slurm.partition'",
    "run --executor slurm --set slurm.time=soon": "slurm.time=soon",
    "run --executor slurm --device cpu --set slurm.gpus=1": "contradicts",
    "run --set slurm.gpu=1": "'slurm.gpus'",
    "tune --trials 0": "--trials 0",
    "tune --out a-file": "a-file",
    "diagnose --repeats 1": "--repeats 1 ... 2",
    "diagnose --methods graphsage --set task=link": "task=node",
    "rnu": "'run'",
}


@pytest.mark.parametrize(("command", "causes"), CASES.items())
def test_bad_input(command, causes, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    (tmp_path / "a-file").touch()
    assert yoso_bench(*shlex.split(command)) == 2
    printed = capsys.readouterr()
    (line,) = printed.err.splitlines()
    assert line.startswith("error: ")
    assert re.search(".*".join(map(re.escape, causes.split(" ... "))), line)
    assert printed.out == ""
    assert [path.name for path in tmp_path.iterdir()] == ["a-file"]
