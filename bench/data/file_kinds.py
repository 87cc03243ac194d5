"""A file before it is parsed: what kind it is, whether it fits in memory, and its text."""

import gzip
import re
from io import TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from bench.data.memory import require_memory
from bench.errors import BadInput, reading

MAX_COLUMNS = 100_000
BLOCK_BYTES = 1 << 24
# The bytes of memory that parsing a table takes, for each of its bytes, lines and cells.
BYTE_COST, LINE_COST, CELL_COST = 4, 48, 16

GRAPH_FILES = GRAPHML, GEXF, GML, PAJEK = "GraphML", "GEXF", "GML", "Pajek"
MATRIX_MARKET, TORCH, DGL = (
    "a MatrixMarket matrix",
    "a file of torch.save",
    "a file of DGL's graphs",
)
_COMMENTS = rb"(\s*[#%].*\n)*\s*"
_SIGNATURES = {
    GRAPHML: rb"(?s)\s*(?=<).*<graphml\b",
    GEXF: rb"(?s)\s*(?=<).*<gexf\b",
    GML: _COMMENTS + rb"((Creator|Version)\s.*\n\s*)*graph\s*\[",
    PAJEK: rb"(?i)" + _COMMENTS + rb"\*(network|vertices)\b",
    MATRIX_MARKET: rb"(?i)%%?matrixmarket",
    DGL: rb"\x3f\xa1\xb4\x46\xf0\x4f\x2e\xdd",
    TORCH: rb"(?s)PK\x03\x04.{26}[^\x00]*/data\.pkl|\x80\x02\x8a\x0al\xfc\x9c",
    "a pickle, which could run code": rb"\x80[\x02-\x05]",
    "an Excel workbook": rb"(?s)\xd0\xcf\x11\xe0|PK\x03\x04.*(\[Content_Types\]|xl/|docProps/)",
    "a MATLAB file": rb"MATLAB \d",
    "an HDF5 file": rb"\x89HDF",
    "an SQLite database": rb"SQLite format",
    "a Feather or Arrow file": rb"ARROW1|FEA1",
    "a Parquet file without the ending .parquet": rb"PAR1[^ -~]",
    "a NumPy array without the ending .npy": rb"\x93NUMPY",
    "a file of R's": rb"RD[ABX]\d\n|X\n\0\0",
    "a graph-tool file": rb"\xe2\x9b\xbe gt",
    "a PDF document": rb"%PDF-",
    "an archive": rb"(?s)PK\x03\x04|BZh\d1AY|\xfd7zXZ|7z\xbc|Rar!\x1a|\x28\xb5\x2f\xfd|.{257}ustar",
    "a gzip file without the ending .gz": rb"\x1f\x8b",
    "an XML or HTML document": rb"(?i)\s*<(\?xml|!doctype|html)",
    "a JSON document": rb'\s*(\{\s*"|\[\s*[\[{])',
    "a Graphviz DOT file": rb"(\s*//.*\n)*\s*(strict\s+)?(di)?graph\b[^\n,]*\s*\{",
    "an RDF file": rb"@prefix\s|<\w+:\S*>\s+<\w+:\S*>\s.*\.\s",
    "a DIMACS file": rb"(c\b.*\n)*p \w+ \d+ \d+\s",
    "a GDF file": rb"nodedef>",
    "a UCINET DL file": rb"(?i)dl\s+n\s*=",
    "a LEDA file": _COMMENTS + rb"LEDA\.GRAPH",
}
_ENDINGS = {
    **dict.fromkeys((".rds", ".rda", ".rdata"), "a file of R's"),
    **dict.fromkeys((".g6", ".s6"), "a graph6 file"),
    ".tgf": "a Trivial Graph Format file",
    ".lgl": "an LGL file",
    ".metis": "a METIS graph",
    ".ods": "a spreadsheet",
}


def open_bytes(path: Path) -> Any:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def kind_of(path: Path) -> str | None:
    """What a file is, by its ending or first bytes. None for a table, an array or the unknown."""
    if path.suffix.lower() in (".npy", ".npz", ".parquet", *_ENDINGS):
        return _ENDINGS.get(path.suffix.lower())
    with reading(path), open_bytes(path) as stream:
        start = stream.read(4096).removeprefix(b"\xef\xbb\xbf")
    return next((kind for kind, pattern in _SIGNATURES.items() if re.match(pattern, start)), None)


def not_a_table(path: Path, kind: str) -> BadInput:
    cure = "unpack it" if kind == "an archive" else "save its edges and nodes as CSV, or as GraphML"
    cure = "rename it" if "without the ending" in kind else cure
    return BadInput(f"{path} is {kind}, and is not read as a table; {cure}")


def array_names(path: Path) -> set[str]:
    """The names of the arrays in an `.npz` file. Empty if it is not an intact one."""
    try:
        with ZipFile(path) as archive:
            return {name.removesuffix(".npy") for name in archive.namelist()}
    except (BadZipFile, OSError):
        return set()


def first_lines(path: Path, count: int) -> list[str]:
    """The first `count` lines that are not blank. This is a preview, so bad UTF-8 is replaced."""
    with TextIOWrapper(open_bytes(path), "utf-8-sig", "replace") as stream:
        lines = iter(lambda: stream.readline(BLOCK_BYTES), "")
        return list(islice(filter(str.strip, islice(lines, 1000)), count))


def check_width(path: Path, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise BadInput(
            f"{path} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}; "
            "save wider features as a sparse matrix, features.npz"
        )


def require_room(path: Path) -> None:
    """Refuse a text file that would not fit in memory once parsed.

    It counts while it streams, as a small compressed file may unpack to any size.
    """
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


def read_text(path: Path) -> str:
    """A UTF-8 file's text, unpacked if it is gzipped, with a line feed ending every line."""
    require_room(path)
    try:
        with TextIOWrapper(open_bytes(path), "utf-8-sig") as stream:
            return stream.read() + "\n"
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}, line {line}: this is not UTF-8 text; save it as UTF-8") from None
