"""Checking a mean against its exact value, to within its own standard error."""

import os
import shutil

import numpy as np
import pytest


def assert_mean(draw, expected, trials=3000):
    """`draw(rng)` returns an array, whose every entry is checked."""
    rng = np.random.default_rng(0)
    samples = np.array([draw(rng) for _ in range(trials)], dtype=float)
    allowed = 4.5 * samples.std(axis=0) / np.sqrt(trials) + 1e-4
    gaps = np.abs(samples.mean(axis=0) - expected)
    assert (gaps <= allowed).all(), f"means {samples.mean(axis=0)} should be {expected}"


def require_program(name):
    """Its path. Without it a test skips, except in CI."""
    if (path := shutil.which(name)) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")
    return path
