"""Unpacking a zip archive that may be cut, corrupt or hostile."""

import shutil
import stat
import zlib
from pathlib import Path, PureWindowsPath
from zipfile import BadZipFile, ZipFile, ZipInfo

from bench.errors import BadInput, describe


def _escapes(member: ZipInfo) -> bool:
    path = PureWindowsPath(member.filename)  # knows both separators, and drives
    return bool(path.anchor) or ".." in path.parts or stat.S_ISLNK(member.external_attr >> 16)


def unpack(archive: Path, folder: Path, origin: object) -> None:
    """Every member's CRC is checked as it is written. Messages call the archive `origin`."""
    try:
        with ZipFile(archive) as members:
            for member in filter(_escapes, members.infolist()):
                raise BadInput(
                    f"{origin} is refused: {member.filename!r} points outside its folder"
                )
            size = sum(member.file_size for member in members.infolist())
            if size > shutil.disk_usage(folder).free:
                raise BadInput(f"{origin} unpacks to {size / 1e9:,.1f} GB, more than the disk has")
            members.extractall(folder)
    except (BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError) as error:
        raise BadInput(f"{origin} is cut or corrupt ({describe(error)})") from None
