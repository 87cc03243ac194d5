"""Finding a card's files under the data root, and fetching them if they are not there."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from bench.data.archives import unpack
from bench.data.cache import cache_root
from bench.data.cards import Card
from bench.data.formats import Files, find_files
from bench.data.memory import TooLarge, require_memory
from bench.errors import BadInput


def home_of(name: str, data_root: Path | None) -> Path:
    root = data_root or Path(os.environ.get("YOSO_BENCH_DATA") or "data")
    return root.expanduser().absolute() / name.replace("-", "_")


def obtain(
    card: Card, home: Path, offline: bool, verify: Callable[[Files], object], must_fit: bool = True
) -> Files:
    """New files reach their folder only once `verify` has read them. None is ever replaced.

    With `must_fit`, a graph that this machine cannot hold is refused before it is downloaded.
    """
    spare = cache_root() / "downloads" / home.name  # for a data root that is read-only
    if files := _whole(card, home) or _whole(card, spare):
        return files
    absent = [source for source in card.downloads if not (home / source.file).is_file()]
    if not card.downloads:
        raise BadInput(f"{_lack(card, home)}, and its card has no address; put the files in {home}")
    if offline and absent:
        raise BadInput(
            f"{_lack(card, home)}, and --offline forbids a download; run `yoso-bench fetch "
            f"{card.name}` where there is a network, or {_by_hand(card, home)}"
        )

    counts = card.counts
    if absent and must_fit:
        edges = counts.listed_edges or counts.edges or 0
        require_memory(card.name, counts.nodes or 0, edges, counts.features or 0)

    target = home if _can_write(home.parent) and _can_write(home) else spare
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_name(f".{target.name}.lock")):
        if not _whole(card, target):  # another job may have fetched it meanwhile
            _install(card, home, target, verify)
    if files := _whole(card, target):
        return files
    raise BadInput(f"{_lack(card, target)}; move that folder away, and it is fetched anew")


def _find(card: Card, folder: Path) -> Files | None:
    return find_files(folder, card.format, with_features=bool(card.counts.features))


def _whole(card: Card, folder: Path) -> Files | None:
    files = _find(card, folder)
    return files if files and not files.missing else None


def _lack(card: Card, folder: Path) -> str:
    files = _find(card, folder)
    if files is None:
        return f"{card.name} is not in {folder}"
    return f"{card.name} in {files.folder} lacks {', '.join(files.missing)}"


def _by_hand(card: Card, home: Path) -> str:
    absent = [source for source in card.downloads if not (home / source.file).is_file()]
    steps = [
        source.url if source.url.endswith(f"/{source.file}") else f"{source.url} as {source.file}"
        for source in absent or card.downloads
    ]
    return f"save {' and '.join(steps)} in the folder {home}"


def _can_write(folder: Path) -> bool:
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def _install(card: Card, home: Path, target: Path, verify: Callable[[Files], object]) -> None:
    staging = target.with_name(f".{target.name}.partial")
    shutil.rmtree(staging, ignore_errors=True)  # a killed job's
    try:
        files = _gather(card, home, staging)
        verify(files)
    except TooLarge:
        _move_in(files.folder, target)  # a login node may fetch what only a compute node can hold
        raise
    except BadInput as error:
        reason = str(error).replace(str(staging / "files"), "the download")
        raise BadInput(f"{card.name}: {reason}; try again, or {_by_hand(card, home)}") from None
    else:
        _move_in(files.folder, target)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _gather(card: Card, home: Path, staging: Path) -> Files:
    """Fill the staging folder from the files that the user put in `home`, and from the network."""
    from bench.data.download import download

    folder = staging / "files"
    folder.mkdir(parents=True)
    for source in card.downloads:
        path = origin = home / source.file
        if not path.is_file():
            path, origin = staging / source.file, Path(source.file)
            download(source, path)
        if path.suffix == ".zip":
            unpack(path, folder, origin)
        elif path.parent == staging:
            path.rename(folder / source.file)
        else:
            shutil.copyfile(path, folder / source.file)
    files = _find(card, folder)
    if files is None or files.missing:
        wanted = ", ".join(files.missing) if files else f"the files of the {card.format} format"
        raise BadInput(f"the download lacks {wanted}")
    return files


def _move_in(source: Path, target: Path) -> None:
    """One rename where possible, so that no other job sees half a dataset."""
    if not target.exists():
        source.rename(target)
    elif not (target / "unpacked").exists():
        source.rename(target / "unpacked")
