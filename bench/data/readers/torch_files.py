"""`torch.save` files of arrays or tensors, in the zip or the legacy format, read without torch."""

import zipfile
from pathlib import Path
from typing import IO, Any, ClassVar

import numpy as np

from bench.data.readers.damage import reading
from bench.data.readers.pickles import AllowListUnpickler

_STORAGES = {"Long": "<i8", "Int": "<i4", "Float": "<f4", "Double": "<f8", "Bool": "?"}
_LEGACY_PREAMBLE = 3  # pickles: a magic number, a version, and facts about the machine


def _tensor(
    storage: np.ndarray, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: object
) -> np.ndarray:
    size = storage.itemsize
    return np.ndarray(shape, storage.dtype, storage, offset * size, [s * size for s in strides])


class _TensorUnpickler(AllowListUnpickler):
    """Tensors come back as views of `storages`, which the caller then fills."""

    allowed: ClassVar[dict[str, Any]] = {
        **AllowListUnpickler.allowed,
        **{f"torch.{name}Storage": name for name in _STORAGES},
        "torch._utils._rebuild_tensor_v2": _tensor,
    }

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(stream, encoding="latin1")
        self.storages: dict[str, np.ndarray] = {}

    def persistent_load(self, pid: Any) -> np.ndarray:
        _, kind, key, _, size = pid[:5]
        return self.storages.setdefault(key, np.zeros(size, _STORAGES[kind]))


def _fill(storage: np.ndarray, stream: IO[bytes]) -> None:
    storage[:] = np.frombuffer(stream.read(storage.nbytes), storage.dtype, len(storage))


def read_torch_file(path: Path) -> Any:
    with reading(path), path.open("rb") as stream:
        is_zip = stream.read(2) == b"PK"
        stream.seek(0)
        return _read_zip(stream) if is_zip else _read_legacy(stream)


def _read_zip(stream: IO[bytes]) -> Any:
    with zipfile.ZipFile(stream) as archive:
        root = archive.namelist()[0].partition("/")[0]
        unpickler = _TensorUnpickler(archive.open(f"{root}/data.pkl"))
        content = unpickler.load()
        for key, storage in unpickler.storages.items():
            _fill(storage, archive.open(f"{root}/data/{key}"))
    return content


def _read_legacy(stream: IO[bytes]) -> Any:
    for _ in range(_LEGACY_PREAMBLE):
        AllowListUnpickler(stream).load()
    unpickler = _TensorUnpickler(stream)
    content = unpickler.load()
    if unpickler.storages:
        for key in AllowListUnpickler(stream).load():
            stream.read(8)  # the storage's length, once more
            _fill(unpickler.storages[key], stream)
    return content
