"""Hashes of files' content, which decide whether a converted copy is still good.

Size and modification time prove nothing: `cp -p`, `touch` and archives keep or set both. The
inode's change time is the kernel's own and moves with every write, so a large file's hash is
remembered under it. Small files are hashed every time.
"""

import hashlib
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from bench.data.cache import cache_root

PIECE_BYTES = 1 << 24
REMEMBER_FROM_BYTES = 1 << 26
# A second write within one tick of a coarse file system's clock would leave the stamp as it was.
SETTLE_NS = 3_000_000_000


def hash_text(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def file_digest(path: Path) -> str:
    """The hash of a file's content, which for a large file is remembered in the cache."""
    status = path.stat()
    # On Windows st_ctime is the time of creation.
    if status.st_size < REMEMBER_FROM_BYTES or os.name == "nt":
        return hash_content(path)
    stamp = _stamp(path)
    memo = cache_root() / "digests" / stamp
    with suppress(OSError, ValueError):
        if re.fullmatch(r"[0-9a-f]{24}", digest := memo.read_text()):
            return digest
    settled = time.time_ns() - status.st_ctime_ns > SETTLE_NS
    digest = hash_content(path)
    if settled and _stamp(path) == stamp:
        with suppress(OSError):  # a read-only cache only costs time
            memo.parent.mkdir(parents=True, exist_ok=True)
            memo.write_text(digest)
    return digest


def _stamp(path: Path) -> str:
    """A key that changes whenever the file is written or replaced."""
    s = path.stat()
    return hash_text(s.st_dev, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns)


def hash_content(path: Path) -> str:
    """Hash a file in pieces, and then their hashes, so that several cores can share the work."""

    def hash_piece(start: int) -> bytes:
        with path.open("rb") as stream:
            stream.seek(start)
            return hashlib.sha256(stream.read(PIECE_BYTES)).digest()

    starts = range(0, path.stat().st_size, PIECE_BYTES)
    if len(starts) <= 1:  # starting a thread takes longer than hashing a small file
        return hash_text(*map(hash_piece, starts))
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        return hash_text(*pool.map(hash_piece, starts))
