"""`torch.save` files of arrays or tensors, read by torch's own restricted unpickler."""

import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import numpy as np

from bench.data.readers.matrix_files import require_unpacked
from bench.data.readers.pickles import NUMPY_GLOBALS
from bench.errors import BadInput, reading, shorten


def read_torch_file(path: Path, stand_ins: Mapping[str, type] | None = None) -> Any:
    """Tensors come back as arrays, unless `stand_ins` are the classes to use for those it names."""
    import torch

    def plain(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: plain(value) for key, value in item.items()}
        return item.numpy() if isinstance(item, torch.Tensor) else item

    if is_zipfile(path):
        require_unpacked(path)
    # torch fills in only objects of listed types. A pickle cannot spell a name with a line break.
    types: set[type] = {np.ndarray, *(type(np.dtype(code)) for code in "?bBhHiIlLqQefd")}
    allowed = [(kind, f"\n{kind.__name__}") for kind in types]
    allowed += [
        (function, name) for name, function in (NUMPY_GLOBALS | dict(stand_ins or {})).items()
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
