"""Reading pickles and `torch.save` files through allow-lists, so that none can run code."""

import collections
import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar
from zipfile import is_zipfile

import numpy as np
from scipy.sparse import csr_matrix

from bench.data.readers.matrix_files import require_room_to_unpack
from bench.errors import BadInput, reading, shorten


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
    """Decode bytes that pickle's protocol 2, which has no such type, stored as Latin-1 text."""
    return text.encode("latin1")


_NUMPY_GLOBALS: dict[str, Any] = {
    "numpy.core.multiarray._reconstruct": _empty_array,
    "numpy._core.multiarray._reconstruct": _empty_array,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy._core.multiarray.scalar": _scalar,
    "numpy.ndarray": _empty_array,
    "numpy.dtype": _number_type,
}


class _AllowListUnpickler(pickle.Unpickler):
    allowed: ClassVar[dict[str, Any]] = {
        **_NUMPY_GLOBALS,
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


def read_torch_file(path: Path, stand_ins: Mapping[str, type] | None = None) -> Any:
    """Load a `torch.save` file with torch's restricted unpickler. Tensors come back as arrays.

    `stand_ins` gives the classes to use for others that the file names. With it, tensors stay
    tensors.
    """
    import torch

    def plain(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: plain(value) for key, value in item.items()}
        return item.numpy() if isinstance(item, torch.Tensor) else item

    if is_zipfile(path):
        require_room_to_unpack(path)
    # torch sets the state of listed types alone. The line break keeps a pickle from calling them,
    # as it cannot spell such a name.
    types: set[type] = {np.ndarray, *(type(np.dtype(code)) for code in "?bBhHiIlLqQefd")}
    allowed = [(cls, f"\n{cls.__name__}") for cls in types]
    allowed += [
        (function, name) for name, function in (_NUMPY_GLOBALS | dict(stand_ins or {})).items()
    ]
    with reading(path), torch.serialization.safe_globals(allowed):  # type: ignore[arg-type]
        try:
            content = torch.load(path, map_location="cpu", weights_only=True)
            return content if stand_ins else plain(content)
        except pickle.UnpicklingError as error:
            # The rest of torch's message advises to let the file run code.
            asked = re.search(r"GLOBAL (\S+)", str(error))
            what = f"it asks for {shorten(asked[1])}, which" if asked else "it is damaged, or"
            raise BadInput(f"cannot read {path}: {what} is not plain data") from None
