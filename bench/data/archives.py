"""Unpacking a zip archive that may be cut, corrupt or hostile."""

import errno
import shutil
import stat
import zlib
from lzma import LZMAError
from pathlib import Path, PureWindowsPath
from zipfile import BadZipFile, ZipFile, ZipInfo

from bench.errors import BadInput, describe, shorten


class CorruptFile(BadInput):
    """Only another copy of the file can help."""


def _escapes(member: ZipInfo) -> bool:
    path = PureWindowsPath(member.filename)  # knows both separators, and drives
    return bool(path.anchor) or ".." in path.parts or stat.S_ISLNK(member.external_attr >> 16)


def unpack(archive: Path, folder: Path, origin: object) -> None:
    """Every member's CRC is checked as it is written. Messages call the archive `origin`."""
    try:
        with ZipFile(archive) as members:
            for member in filter(_escapes, members.infolist()):
                name = shorten(member.filename)
                raise CorruptFile(f"{origin} is refused: '{name}' points outside its folder")
            size = sum(member.file_size for member in members.infolist())
            if size > shutil.disk_usage(folder).free:
                raise BadInput(f"{origin} unpacks to {size / 1e9:,.1f} GB, more than the disk has")
            members.extractall(folder)
    except BadInput:
        raise
    except OSError as error:
        if error.errno not in (None, errno.EINVAL):  # a bad stream, or an offset before the start
            raise BadInput(f"{origin} cannot be unpacked ({describe(error)})") from None
        raise CorruptFile(f"{origin} is cut or corrupt ({describe(error)})") from None
    except (BadZipFile, zlib.error, LZMAError, EOFError, RuntimeError, ValueError) as error:
        raise CorruptFile(f"{origin} is cut or corrupt ({describe(error)})") from None
