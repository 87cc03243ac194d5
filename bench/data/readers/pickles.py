"""Unpickling through an allow-list, so that no data file can run code."""

import collections
import pickle
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from bench.errors import BadInput, describe

_reconstruct = np.empty(0).__reduce__()[0]
_ALLOWED = {
    ("scipy.sparse.csr", "csr_matrix"): csr_matrix,
    ("scipy.sparse._csr", "csr_matrix"): csr_matrix,
    ("numpy.core.multiarray", "_reconstruct"): _reconstruct,
    ("numpy._core.multiarray", "_reconstruct"): _reconstruct,
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("collections", "defaultdict"): collections.defaultdict,
    ("__builtin__", "list"): list,
    ("builtins", "list"): list,
}


class AllowListUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not plain data")
        return _ALLOWED[module, name]


def read_pickle(path: Path) -> Any:
    try:
        with path.open("rb") as stream:
            return AllowListUnpickler(stream, encoding="latin1").load()
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise BadInput(f"cannot read {path}: {describe(error)}") from None
