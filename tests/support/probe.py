"""A plug-in that logs each of its runs, and misbehaves on request."""

import ctypes
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import torch

import bench


class Probe(bench.SeedMethod):
    name = "probe"
    by_default = False

    class Params(bench.Params):
        folder: str = ""
        act: str = "train"
        fanout: int = 2

    @classmethod
    def fit_params(cls, params, graph, settings):
        if params.fanout == 99:
            raise bench.BadInput("probe.fanout=99 cannot work")
        return params

    @classmethod
    def search_space(cls, params, graph):
        return {"fanout": [1, 99, 4]}

    def prepare(self, rng):
        folder, seed = Path(self.params.folder), torch.initial_seed()
        with (folder / "log").open("a") as log:
            log.write(f"{seed}\n")
        if (folder / f"hang{seed}").exists():
            subprocess.Popen(["sleep", "120"])
            (folder / "hanging").touch()
            ctypes.PyDLL(None).sleep(120)  # holds the GIL, as a compiled loop does
        while (folder / f"wait{seed}").exists():
            time.sleep(0.02)
        match self.params.act:
            case "raise":
                raise KeyError("no such thing")
            case "crash":
                os.kill(os.getpid(), signal.SIGSEGV)
            case "exit":
                os._exit(3)
            case "allocate":
                torch.empty(1 << 50)
            case "hog":
                self.hoard = np.ones(150 << 20)
                time.sleep(120)
            case "sleep":
                time.sleep(120)

    def sample_layer(self, nodes, layer, rng):
        block = bench.sample_neighbours(self.graph, nodes, self.params.fanout, rng)
        if self.params.act == "diverge":
            block.weights[:] = np.nan
        return block

    def details(self):
        return {"cores": np.array(sorted(os.sched_getaffinity(0)))}
