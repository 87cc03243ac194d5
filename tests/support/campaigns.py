"""Campaigns of the probe plug-in, in the test's process or in their own."""

import csv
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import bench
from bench.cli.main import main

QUICK = {"epochs": 1, "max_steps": 1, "hidden": 8, "target": 0.5}


def assignments(settings):
    """The settings as `--set key=value` words."""
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]


def read_rows(path):
    with path.open(newline="") as stream:
        return list(csv.DictReader(stream))


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def yoso_bench(*words):
    """Run the command line in this process, and return its exit status."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(sys, "argv", ["yoso-bench", *map(str, words)])
        main()
    return stop.value.code or 0


class Campaign:
    """Quick runs of a copy of probe.py, which logs each run that starts in `folder`."""

    def __init__(self, folder):
        self.folder, self.out = folder, folder / "out"
        self.plugin = Path(shutil.copy(Path(__file__).with_name("probe.py"), folder))
        self.settings = QUICK | {"probe.folder": str(folder)}
        (folder / "log").touch()

    def run(self, dataset="demo", settings=None, **options):
        usual = {"methods": ["probe"], "seeds": 1, "threads": 1, "device": "cpu", "out": self.out}
        settings = self.settings | (settings or {})
        return bench.run(dataset, settings=settings, plugins=[self.plugin], **usual | options)

    def words(self, command, *more):
        """The command line's words for the same campaign as `run`."""
        usual = ["--methods", "probe", "--plugin", self.plugin, "--threads", 1, "--out", self.out]
        words = [command, *usual, "--device", "cpu", *assignments(self.settings), *more]
        return list(map(str, words))

    def start(self, *more):
        """Start `yoso-bench run` in a process group of its own, as a shell would."""
        command = [sys.executable, "-m", "bench", *self.words("run", *more)]
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        # If the tests run in the background, Ctrl-C is ignored, and the child would inherit that.
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            return subprocess.Popen(command, **pipes, text=True, process_group=0)
        finally:
            signal.signal(signal.SIGINT, before)

    @property
    def trained(self):
        """The seed of each run that was started."""
        return [int(seed) for seed in (self.folder / "log").read_text().split()]

    def column(self, name, table="runs.csv"):
        return [row[name] for row in read_rows(self.out / table)]
