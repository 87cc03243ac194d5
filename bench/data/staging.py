"""The folder in which a card's downloads are checked and unpacked, until all have been read."""

import errno
import hashlib
import shutil
import stat
import sys
import zlib
from lzma import LZMAError
from pathlib import Path, PureWindowsPath
from zipfile import BadZipFile, ZipFile, ZipInfo

from bench.data.cards import Card, Download
from bench.data.download import Transfer
from bench.errors import BadInput, describe, shorten


class CorruptFile(BadInput):
    """Only another copy of the file can help."""


def _escapes(member: ZipInfo) -> bool:
    """Whether a member is a link, or would be unpacked outside the folder."""
    path = PureWindowsPath(member.filename)  # knows both separators, and drives
    return bool(path.anchor) or ".." in path.parts or stat.S_ISLNK(member.external_attr >> 16)


def unpack(archive: Path, folder: Path, origin: object) -> None:
    """Unpack a zip file, checking every member's CRC. Messages call the archive `origin`."""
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


class Staging:
    """A hidden folder beside `target` for a card's downloads, which outlives a failed command.

    A file that the user put in `home` is never fetched.
    """

    def __init__(self, card: Card, home: Path, target: Path) -> None:
        self.folder = target.with_name(f".{target.name}.partial")
        self.unpacked = self.folder / ".unpacked"
        self._sources, self._home = card.downloads, home
        self._transfers = {
            source: Transfer(source.url, self.folder / source.file)
            for source in card.downloads
            if not (home / source.file).is_file()
        }
        self._fetched_now: set[Download] = set()

    def absent(self) -> list[Download]:
        return [
            source for source, transfer in self._transfers.items() if not transfer.is_complete()
        ]

    def holds_files(self) -> bool:
        return any(self.folder.glob("[!.]*"))

    def gather(self) -> None:
        """Fetch what is absent, and fill `unpacked`."""
        self.clear_unpacked()  # a killed job may have left some
        self.unpacked.mkdir(parents=True)
        for source in self._sources:
            transfer = self._transfers.get(source)
            if transfer and not transfer.is_complete():
                transfer.fetch()
                self._fetched_now.add(source)
            path = transfer.path if transfer else self._home / source.file
            origin = source.file if transfer else path
            try:
                _check_hashes(source, path, origin)
                if path.suffix == ".zip":
                    unpack(path, self.unpacked, origin)
                else:
                    shutil.copyfile(path, self.unpacked / source.file)
            except CorruptFile as error:
                if transfer is None:
                    raise
                aside = transfer.set_aside().name
                raise CorruptFile(f"{error}, so it is set aside as {aside}") from None

    def set_aside_suspects(self, complaint: str) -> bool:
        """Set aside the files that may be bad, so that they are fetched again. True if any were.

        They are those from an earlier command, with no hash in the card, that `complaint` names or
        that the server has since replaced.
        """
        suspects = [
            transfer
            for source, transfer in self._transfers.items()
            if not source.sha256 and source not in self._fetched_now
            if str(self.unpacked / source.file) in complaint or transfer.is_outdated()
        ]
        for transfer in suspects:
            transfer.set_aside()
        return bool(suspects)

    def clear_unpacked(self) -> None:
        shutil.rmtree(self.unpacked, ignore_errors=True)

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def _check_hashes(source: Download, path: Path, origin: object) -> None:
    if not (source.sha256 or source.reported_sha256):
        return
    with path.open("rb") as stream:
        found = hashlib.file_digest(stream, "sha256").hexdigest()
    if source.sha256 not in (None, found):
        raise CorruptFile(f"{origin} is corrupt: its SHA-256 is not the card's")
    if source.reported_sha256 not in (None, found):
        print(
            f"warning: {origin} has the SHA-256 {found}, and others report "
            f"{source.reported_sha256}; it is used if it passes the card's counts",
            file=sys.stderr,
        )
