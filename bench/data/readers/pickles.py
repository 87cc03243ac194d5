"""Unpickling through an allow-list, so that no data file can run code."""

import collections
import pickle
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_matrix

from bench.errors import reading


def _empty_array(*_: object) -> np.ndarray:
    """Stands in for NumPy's constructors, which could be made to take bytes for pointers."""
    return np.empty(0)


def _number_type(code: str, *_: object) -> np.dtype:
    dtype = np.dtype(code, copy=True)
    if dtype.kind not in "biuf":
        raise pickle.UnpicklingError(f"it holds an array of {dtype}, which is not plain data")
    return dtype


def _scalar(dtype: np.dtype, data: bytes | str) -> Any:
    return np.frombuffer(_to_bytes(data) if isinstance(data, str) else data, dtype.str)[0]


def _to_bytes(text: str, *_: object) -> bytes:
    """Protocol 2 has no bytes, and stores them as Latin-1 text."""
    return text.encode("latin1")


NUMPY_GLOBALS: dict[str, Any] = {
    "numpy.core.multiarray._reconstruct": _empty_array,
    "numpy._core.multiarray._reconstruct": _empty_array,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy._core.multiarray.scalar": _scalar,
    "numpy.ndarray": _empty_array,
    "numpy.dtype": _number_type,
}


class _AllowListUnpickler(pickle.Unpickler):
    allowed: ClassVar[dict[str, Any]] = {
        **NUMPY_GLOBALS,
        "scipy.sparse.csr.csr_matrix": csr_matrix,
        "scipy.sparse._csr.csr_matrix": csr_matrix,
        "_codecs.encode": _to_bytes,
        "collections.defaultdict": collections.defaultdict,
        "__builtin__.list": list,
        "builtins.list": list,
        "__builtin__.bytes": lambda: b"",  # the data of an empty array
    }

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in self.allowed:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not plain data")
        return self.allowed[f"{module}.{name}"]


def read_pickle(path: Path) -> Any:
    with reading(path), path.open("rb") as stream:
        return _AllowListUnpickler(stream, encoding="latin1").load()
