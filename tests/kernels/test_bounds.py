"""`make test-bounds` is worth something only if a bad index is then noticed."""

import numba
import numpy as np
import pytest

from bench.kernels.edges import transpose
from bench.kernels.products import pair_dots

pytestmark = pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="needs `make test-bounds`")


def test_a_serial_kernel_notices_a_bad_index():
    with pytest.raises(IndexError):
        transpose(np.array([0, 1]), np.array([5], np.int32), np.ones(1, np.float32), 2)


def test_a_parallel_kernel_notices_a_bad_index():
    table, ids = np.ones((4, 3), np.float32), np.array([0, 1, 0, 2])
    with pytest.raises(IndexError):
        pair_dots(table[:2], table, ids, ids)
