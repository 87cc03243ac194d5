"""A text file, which may be gzipped, as an array of its lines."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from bench.data.memory import require_memory
from bench.errors import BadInput

BLOCK_BYTES = 1 << 24
# What a table needs on its way in, for each byte, line and cell.
BYTE_COST, LINE_COST, CELL_COST = 4, 48, 16


def open_bytes(path: Path) -> Any:
    return pa.input_stream(path.open("rb"), "gzip" if path.suffix.lower() == ".gz" else None)


def require_room(path: Path) -> None:
    """Count what the text holds without keeping it, as a small file may unpack to any size."""
    needed = 0
    with open_bytes(path) as stream:
        while block := stream.read(BLOCK_BYTES):
            codes = np.frombuffer(block, np.uint8)
            lines = max(int(np.count_nonzero(codes == end)) for end in b"\n\r")
            cells = max(int(np.count_nonzero(codes == gap)) for gap in b"\t;,| ")
            if lines == 0 and len(block) == BLOCK_BYTES:
                raise BadInput(f"{path} has a line of over {BLOCK_BYTES >> 20} MB, the limit")
            needed += BYTE_COST * len(block) + LINE_COST * lines + CELL_COST * cells
            require_memory(path, extra=needed, at_least=True)


def first_line(path: Path) -> str:
    with open_bytes(path) as stream:
        start = stream.read(BLOCK_BYTES)
    return start.partition(b"\n")[0].partition(b"\r")[0].decode(errors="replace")


def read_lines(path: Path) -> pa.LargeStringArray:
    """Each ends in a line feed, so that the array's buffer is the text."""
    require_room(path)
    try:
        with open_bytes(path) as stream:
            text = stream.read().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}, line {line}: this is not UTF-8 text; save it as UTF-8") from None
    text = text.replace("\r\n", "\n").replace("\r", "\n") + "\n"
    data = text.replace("\n\ufeff", "\n").encode()  # joined files keep their byte-order marks
    del text
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
    return _cut(pa.py_buffer(data), np.append(0, ends))


def join_lines(lines: pa.LargeStringArray, continues: np.ndarray) -> pa.LargeStringArray:
    """Each line that the mask marks becomes part of the one before."""
    return _cut(lines.buffers()[2], _offsets(lines)[np.append(~continues, True)])


def text_of(lines: pa.LargeStringArray) -> pa.Buffer:
    return lines.buffers()[2][: _offsets(lines)[-1]]


def _cut(text: pa.Buffer, offsets: np.ndarray) -> pa.LargeStringArray:
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), text)


def _offsets(lines: pa.LargeStringArray) -> np.ndarray:
    return np.frombuffer(lines.buffers()[1], np.int64)[: len(lines) + 1]
