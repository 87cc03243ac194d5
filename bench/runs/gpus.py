"""Whether torch can really use a GPU. It counts one that its build or the driver cannot run."""

import subprocess
import sys
from functools import cache

import torch

from bench.errors import BadInput
from bench.torch_builds import NoBuild, find_cards, pip_arguments

_TRIAL = "import sys, torch; x = torch.ones(2, 2, device=sys.argv[1]); (x @ x + 1).sum().item()"


@cache
def check_gpu(device: str) -> None:
    """In a process of its own, as this one would hold memory on the card during every run."""
    trial = subprocess.run([sys.executable, "-c", _TRIAL, device], capture_output=True, text=True)
    if trial.returncode == 0:
        return
    lines = trial.stderr.strip().splitlines() or [f"exit status {trial.returncode}"]
    cause = next((line for line in reversed(lines) if "Error: " in line), lines[-1])
    advice = "free the card" if is_out_of_memory(cause) else torch_advice()
    raise BadInput(
        f"torch {torch.__version__} cannot use {device} ({cause[:200]}); "
        f"{advice}, or give --device cpu"
    )


def is_out_of_memory(message: str) -> bool:
    signs = ("out of memory", "_ALLOC_FAILED", "can't allocate memory")
    return any(sign in message for sign in signs)


def torch_advice() -> str:
    if not (cards := find_cards()):
        return "check the driver with nvidia-smi"
    try:
        build = pip_arguments(cards)
    except NoBuild as error:
        return str(error)
    return (
        f"for the {cards[0].name} with driver {cards[0].driver}, run "
        f'`make setup TORCH="{build}"` or `pip install --force-reinstall {build}`'
    )
