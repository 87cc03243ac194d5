"""Hashes of what Python files do, which comments, docstrings and layout leave unchanged."""

import ast
import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def hash_code(files: Iterable[Path]) -> str:
    digests = sorted({_digest(path.read_bytes()) for path in files})
    return hashlib.sha256(b"".join(digests)).hexdigest()[:12]


@cache
def hash_modules(*patterns: str) -> str:
    """The hash of the files of this package that match, such as `data/*.py`."""
    return hash_code(path for pattern in patterns for path in Path(__file__).parent.glob(pattern))


@cache
def _digest(source: bytes) -> bytes:
    try:
        tree = ast.parse(source)
    except SyntaxError:  # a plug-in's package may hold a file that it never imports
        return hashlib.sha256(source).digest()
    for node in ast.walk(tree):
        if isinstance(node, _DOCUMENTED) and ast.get_docstring(node) is not None:
            del node.body[0]
    return hashlib.sha256(ast.dump(tree).encode()).digest()
