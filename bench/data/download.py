"""Fetching one file over HTTP, with retries and resuming. A web page in its place is refused."""

import html
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import requests
from pydantic import BaseModel, ValidationError
from requests.adapters import HTTPAdapter
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TransferSpeedColumn
from urllib3 import Retry
from urllib3.exceptions import HTTPError, MaxRetryError, ProtocolError

from bench.errors import BadInput, describe, shorten


class _Retry(Retry):
    def sleep(self, response: Any = None) -> None:
        last = self.history[-1]
        cause = f"HTTP {last.status}" if last.status else type(last.error).__name__
        print(f"the download met {cause}; trying again", file=sys.stderr)
        super().sleep(response)


_RETRY = _Retry(
    total=5,
    connect=3,  # fail soon on a machine without a network
    backoff_factor=1,
    status_forcelist={408, 429, *range(500, 600)},
    raise_on_status=False,
    retry_after_max=120,
)
_TIMEOUT_S = 30
_CHUNK_BYTES = 1 << 20
_PAGE_BYTES = 1 << 16
_OVERLAP_BYTES = 1 << 10

_BLANK = b"\xef\xbb\xbf \t\r\n"  # with a byte-order mark
_HTML_TAG = re.compile(
    rb"<(!doctype\s+html|html|head|body|title|meta|script|h1)[\s>]", re.IGNORECASE
)
_PAGE_CAUSES = {
    "quota exceeded|too many users have": (
        "the file's download quota is used up, which on Google Drive can last 24 hours"
    ),
    "virus scan warning": "Google Drive wants a confirmation, as the file is too large to scan",
    r"<title>[^<]*(sign.?in|log.?in)|type=.?password": "the host or a proxy wants you to sign in",
}


class _Stamp(BaseModel):
    """The address, version and size of the remote file that the bytes on disk came from."""

    url: str
    version: str | None
    size: int | None
    encoded: bool  # compressed in transit, so the server's offsets do not match those on disk

    @classmethod
    def of(cls, url: str, response: requests.Response) -> "_Stamp":
        headers = response.headers
        tag = headers.get("ETag", "")
        version = tag if tag and not tag.startswith("W/") else headers.get("Last-Modified")
        length = headers.get("Content-Range" if response.status_code == 206 else "Content-Length")
        total = re.search(r"(?:^|/)(\d{1,18})$", length or "")
        encoded = headers.get("Content-Encoding", "identity") != "identity"
        size = int(total[1]) if total and not encoded else None
        return cls(url=url, version=version, size=size, encoded=encoded)

    def agrees(self, other: "_Stamp") -> bool:
        same_size = self.size is None or other.size is None or self.size == other.size
        return same_size and (self.version, self.encoded) == (other.version, other.encoded)


class Transfer:
    """The download of one file. It is written to `PATH.part`, and renamed once complete."""

    def __init__(self, url: str, path: Path) -> None:
        self.url, self.path = url, path
        self._part = path.with_name(f"{path.name}.part")
        self._stamp_file = path.with_name(f".{path.name}.json")

    def is_complete(self) -> bool:
        return self.path.is_file() and self._stamp() is not None

    def set_aside(self) -> Path:
        """Keep the file under another name, so that it is fetched anew."""
        return self.path.replace(self.path.with_name(f"{self.path.name}.rejected"))

    def is_outdated(self) -> bool:
        """Whether the server now has another file than the one that it sent."""
        with suppress(OSError, HTTPError), _session() as session, self._get(session) as response:
            if response.ok and not _is_page(_read_start(response)):
                stamp = self._stamp()
                return not (stamp and stamp.agrees(_Stamp.of(self.url, response)))
        return False

    def fetch(self) -> None:
        if self.path.exists():  # it was fetched from another address
            self.set_aside()
        held = self._resumable_bytes()
        start = f", going on after {held:,} bytes" if held else ""
        print(f"downloading {self.url}{start}", file=sys.stderr)
        try:
            with _session() as session, _progress_bar(self.path.name) as show:
                self._fetch_with_retries(session, show)
        except (OSError, HTTPError) as error:  # requests' errors are OSErrors
            cause = error.args[0] if isinstance(error, requests.ConnectionError) else error
            if isinstance(cause, MaxRetryError):
                cause = cause.reason or cause
            raise self._failure(describe(cause)) from None
        self._part.replace(self.path)

    def _fetch_with_retries(self, session: requests.Session, show: "_Show") -> None:
        """Retry when a body breaks off. The session itself only retries failed requests."""
        retry, most = _RETRY, self._resumable_bytes()
        while True:
            try:
                return self._attempt(session, show)
            except HTTPError as error:
                if self._resumable_bytes() > most:  # only failures without progress add up
                    retry, most = _RETRY, self._resumable_bytes()
                retry = retry.increment("GET", self.url, error=error)
                retry.sleep()

    def _attempt(self, session: requests.Session, show: "_Show") -> None:
        stamp, held = self._stamp(), self._resumable_bytes()
        if not (stamp and held and (held == stamp.size or self._resume(session, stamp, show))):
            with self._get(session) as response:
                self._begin(response, show)

    def _resume(self, session: requests.Session, stamp: _Stamp, show: "_Show") -> bool:
        """Fetch the rest of a partial file. Returns False if the download must start again."""
        held = self._resumable_bytes()
        # Without a version from the server, fetch some bytes again to see if the file has changed.
        start = held if stamp.version else held - min(held // 2, _OVERLAP_BYTES)
        headers = {"Range": f"bytes={start}-"}
        if stamp.version:
            headers["If-Range"] = stamp.version
        with self._get(session, headers) as response:
            if response.status_code == 416:
                return False
            if response.status_code != 206:
                self._begin(response, show)
                return True
            now = _Stamp.of(self.url, response)
            in_place = response.headers.get("Content-Range", "").startswith(f"bytes {start}-")
            if not (in_place and stamp.agrees(now)):
                return False
            with self._part.open("rb") as stream:
                stream.seek(start)
                if stream.read() != response.raw.read(held - start, decode_content=True):
                    return False
            self._append(response, now.size or stamp.size, show)
        return True

    def _begin(self, response: requests.Response, show: "_Show") -> None:
        """Write a response from its start. An error or a web page leaves the partial file as is."""
        start = _read_start(response)
        if not response.ok:
            status = f"HTTP {response.status_code} {shorten(response.reason)}"
            raise self._failure(f"{status}: {_explain_page(start)}" if _is_page(start) else status)
        if _is_page(start):
            raise self._failure(f"a web page came in its place: {_explain_page(start)}")
        stamp = _Stamp.of(self.url, response)
        self._stamp_file.unlink(missing_ok=True)  # or a kill could pair it with the new bytes
        self._part.write_bytes(start)
        self._stamp_file.write_text(stamp.model_dump_json(), "utf-8")
        self._append(response, stamp.size, show)

    def _append(self, response: requests.Response, size: int | None, show: "_Show") -> None:
        with self._part.open("ab") as stream:
            if size and size - stream.tell() > shutil.disk_usage(self._part).free:
                raise self._failure(f"it has {size / 1e9:,.1f} GB, more than the disk has free")
            for piece in _pieces(response):
                stream.write(piece)
                stream.flush()
                show(stream.tell(), size)
            if size is not None and stream.tell() != size:
                raise ProtocolError(f"{stream.tell():,} bytes came of {size:,}")

    def _get(
        self, session: requests.Session, headers: dict[str, str] | None = None
    ) -> requests.Response:
        return session.get(self.url, headers=headers, stream=True, timeout=_TIMEOUT_S)

    def _stamp(self) -> _Stamp | None:
        with suppress(OSError, ValidationError):
            stamp = _Stamp.model_validate_json(self._stamp_file.read_bytes())
            return stamp if stamp.url == self.url else None
        return None

    def _resumable_bytes(self) -> int:
        """The size of the partial file, or 0 if no request can resume from it."""
        stamp = self._stamp()
        usable = stamp and not stamp.encoded and self._part.is_file()
        return self._part.stat().st_size if usable else 0

    def _failure(self, cause: str) -> BadInput:
        return BadInput(f"the download of {self.path.name} failed ({cause})")


def _session() -> requests.Session:
    session = requests.Session()
    session.headers["Accept-Encoding"] = "identity"
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=_RETRY))
    return session


def _pieces(response: requests.Response) -> Iterator[bytes]:
    """Yield the body as it arrives. `iter_content` would lose a partial chunk if it breaks off."""
    return iter(lambda: response.raw.read1(_CHUNK_BYTES, decode_content=True), b"")


def _read_start(response: requests.Response) -> bytes:
    """Read enough of the body to tell a web page from a file."""
    start = b""
    for piece in _pieces(response):
        start += piece
        if len(start) > _PAGE_BYTES or not _may_be_page(start):
            break
    return start


def _may_be_page(start: bytes) -> bool:
    return start.lstrip(_BLANK)[:1] in (b"", b"<")


def _is_page(start: bytes) -> bool:
    """Whether the bytes begin an HTML page. Servers call data files text/html too."""
    return _may_be_page(start) and _HTML_TAG.search(start) is not None


def _explain_page(page: bytes) -> str:
    """The likely reason why this page came instead of the file."""
    text = page.decode(errors="replace")
    for pattern, cause in _PAGE_CAUSES.items():
        if re.search(pattern, text, re.IGNORECASE):
            return cause
    if title := re.search(r"<title>([^<]+)", text, re.IGNORECASE):
        return f"its title is '{shorten(' '.join(html.unescape(title[1]).split()), 60)}'"
    return "a proxy may be in the way, or the address is that of a page about the file"


_Show = Callable[[int, int | None], None]


@contextmanager
def _progress_bar(name: str) -> Iterator[_Show]:
    """Yield a function that shows progress: a bar, or in a log a line per tenth of a large file."""
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    columns = TextColumn("{task.description}"), BarColumn(), DownloadColumn(), TransferSpeedColumn()
    progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task, logged = progress.add_task(name, total=None), 0

    def show(done: int, size: int | None) -> None:
        nonlocal logged
        progress.update(task, completed=done, total=size)
        if size and size > 10 * _CHUNK_BYTES and not console.is_terminal:
            before, logged = logged, 10 * done // size
            if logged > before:
                console.print(f"{name}: {logged}0% of {size / 1e6:,.0f} MB")

    with progress:
        yield show
