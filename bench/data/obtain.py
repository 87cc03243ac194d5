"""Finding a card's files under the data root, and fetching them if they are not there."""

import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from bench.data.cache import cache_root
from bench.data.cards import Card, Download
from bench.data.formats import Files, find_files
from bench.data.memory import TooLarge, require_memory, require_table
from bench.errors import BadInput

if TYPE_CHECKING:
    from bench.data.staging import Staging


class NotFetched(BadInput):
    """A download is needed and not allowed. `command` would do it."""

    command = ""


class _Unusable(BadInput):
    """Every file came, but they cannot be read or are not the card's dataset."""


def download_root(data_root: Path | None) -> Path:
    return (data_root or Path(os.environ.get("YOSO_BENCH_DATA") or "data")).expanduser().absolute()


def home_of(name: str, data_root: Path | None) -> Path:
    """The folder under the data root that holds a dataset's files."""
    return download_root(data_root) / name.replace("-", "_")


def obtain(
    card: Card,
    home: Path,
    offline: bool,
    verify: Callable[[Files], object],
    must_fit: bool,
    source: str,
) -> Files:
    """Return a card's files from `home`, downloading them first if they are not there.

    New files reach their folder only once `verify` has read them, and none is ever replaced. With
    `must_fit`, a graph that this machine cannot hold is refused before it is downloaded. `source`
    is the card as the user named it.
    """
    fallback = cache_root() / "downloads" / home.name  # for a data root that is read-only
    if files := _find_complete(card, home) or _find_complete(card, fallback):
        return files
    if not card.downloads:
        raise BadInput(
            f"{_describe_missing(card, home)}, and its card has no address; put the files in {home}"
        )
    from bench.data.staging import Staging  # late, as requests takes a while to import

    target = home if _can_write(home.parent) and _can_write(home) else fallback
    staging = Staging(card, home, target)
    absent = staging.absent()
    if offline and absent:
        root = [] if card.folder else ["--data-root", str(home.parent)]
        command = shlex.join(["yoso-bench", "fetch", source, *root])
        refusal = NotFetched(
            f"{_describe_missing(card, home)}, and --offline forbids a download; "
            f"run `{command}` where there is a network, or {_manual_steps(card, home, absent)}"
        )
        refusal.command = command
        raise refusal

    counts = card.counts
    if absent and must_fit:
        edges = counts.listed_edges or counts.edges or 0
        nodes, width = counts.nodes or 0, counts.features or 0
        is_chunked = set(card.formats) <= {"ogb", "ogb-binary"}
        require_memory(card.name, nodes, edges, 0 if is_chunked else width)
        require_table(card.name, nodes, width)

    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_name(f".{target.name}.lock")):
        try:
            if not _find_complete(card, target):  # another job may have fetched it meanwhile
                _install(card, staging, target, offline, verify)
        except TooLarge:
            raise
        except BadInput as error:
            advice = _advice(card, home, staging, error)
            raise BadInput(f"{card.name}: {error}; {advice}") from None
        finally:
            staging.clear_unpacked()
            if _find_complete(card, target) or not staging.holds_files():
                staging.remove()
    if files := _find_complete(card, target):
        return files
    raise BadInput(f"{_describe_missing(card, target)}; move that folder away, and try again")


def _find(card: Card, folder: Path) -> Files | None:
    return find_files(folder, card.formats, bool(card.counts.features), card.read)


def _find_complete(card: Card, folder: Path) -> Files | None:
    files = _find(card, folder)
    return files if files and not files.missing else None


def _describe_missing(card: Card, folder: Path) -> str:
    files = _find(card, folder)
    if files is None:
        return f"{card.name} is not in {folder}"
    return f"{card.name} in {files.folder} lacks {', '.join(files.missing)}"


def _manual_steps(card: Card, home: Path, absent: list[Download]) -> str:
    steps = [
        source.url if source.url.endswith(f"/{source.file}") else f"{source.url} as {source.file}"
        for source in absent or card.downloads
    ]
    return f"save {' and '.join(steps)} in the folder {home}"


def _can_write(folder: Path) -> bool:
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def _install(
    card: Card, staging: "Staging", target: Path, offline: bool, verify: Callable[[Files], object]
) -> None:
    """Fetch, verify and move in the files. If they fail, fetch the suspect ones again."""
    staging.gather()
    files = _find(card, staging.unpacked)
    try:
        if files is None or files.missing:
            wanted = (
                ", ".join(files.missing)
                if files
                else f"{' or '.join(card.formats) or 'known'} files"
            )
            raise BadInput(f"the download lacks {wanted}")
        verify(files)
    except TooLarge:
        assert files is not None
        _move_in(files.folder, target)  # a login node may fetch what only a compute node can hold
        raise
    except BadInput as error:
        if offline or not staging.set_aside_suspects(str(error)):
            reason = str(error).replace(str(staging.unpacked), "the download")
            raise _Unusable(reason) from None
        _install(card, staging, target, offline, verify)
    else:
        _move_in(files.folder, target)


def _advice(card: Card, home: Path, staging: "Staging", error: BadInput) -> str:
    """What the user can do after a failed download."""
    kept = f"what was fetched is kept in {staging.folder}; " if staging.holds_files() else ""
    if not isinstance(error, _Unusable):
        again = "run the command again to go on from there" if kept else "try again"
        return f"{kept}{again}, or {_manual_steps(card, home, staging.absent())}"
    again = "delete that folder to fetch it all anew, or " if kept else ""
    return f"{kept}correct the card if it is at fault, or {again}{_manual_steps(card, home, [])}"


def _move_in(source: Path, target: Path) -> None:
    """Move the files to `target` by one rename, so that no other job sees half a dataset."""
    if not target.exists():
        source.rename(target)
    elif not (target / "unpacked").exists():
        source.rename(target / "unpacked")
