"""One line that names the cause and the nearest choice, status 2, and nothing trained."""

import shlex

import pytest

from support.campaigns import yoso_bench

CASES = {
    "run --methods graphsag": "unknown method 'graphsag'; the nearest is 'graphsage'",
    "run --methods ,": "--methods names nothing",
    "run --dataset pubmd": "'pubmed'",
    "run --dataset cora --offline": "cora",
    "run --set epoch=5": "unknown setting 'epoch'; the nearest is 'epochs'",
    "run --set yoso.measurement=5": "the nearest is 'yoso.measurements'",
    "run --set model=gnc": "the nearest is 'gcn'",
    "run --set dropout=1": "dropout=1 is not valid: it should be less than 1",
    "run --set epochs": "KEY=VALUE",
    "run --set split=publik": "unknown split 'publik'; the nearest is",
    "run --methods graphsage,yoso --set yoso.measurements=9999999": "the most is",
    "run --methods yoso --set model=sage": "use model=gcn",
    "run --sweep lr=0.1,-1": "lr=-1 is not valid",
    "run --preset papr": "the nearest is 'paper'",
    "run --config absent.yaml": "absent.yaml does not exist",
    "run --plugin absent.py": "absent.py",
    "run --device cuda": "finds none; the nearest is 'cpu'",
    "run --device cpu --devices cpu,cpu": "give one of them",
    "run --seeds 0": "--seeds 0 is out of range",
    "run --seeds many": "Invalid value for '--seeds'",
    "run --threads 99999": "this machine allows 1 to",
    "run --timeout nan": "--timeout nan is out of range",
    "run --seed 3": "--seeds",
    "run --out a-file/out": "cannot write to a-file/out",
    "run --executor slrum": "the nearest is 'slurm'",
    "run --executor slurm --set slurm.partiton=a": "the nearest is 'slurm.partition'",
    "run --executor slurm --set slurm.time=soon": "slurm.time=soon is not valid",
    "run --executor slurm --device cpu --set slurm.gpus=1": "contradicts",
    "run --set slurm.gpu=1": "the nearest is 'slurm.gpus'",
    "tune --trials 0": "--trials 0 is out of range",
    "tune --out a-file": "cannot write to a-file",
    "diagnose --repeats 1": "the least is 2",
    "diagnose --methods graphsage --set task=link": "the nearest is task=node",
    "rnu": "'run'",
}


@pytest.mark.parametrize(("command", "message"), CASES.items())
def test_bad_input(command, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    (tmp_path / "a-file").touch()
    assert yoso_bench(*shlex.split(command)) == 2
    printed = capsys.readouterr()
    (line,) = printed.err.splitlines()
    assert line.startswith("error: ") and message in line
    assert printed.out == ""
    assert [path.name for path in tmp_path.iterdir()] == ["a-file"]
