"""Whether files have changed, told from their sizes and times; and cached directories checked that way.

Stamps are stored, and some name directories, so the way in which each is made must stay.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tfrefit.core.console import say
from tfrefit.core.documents import fingerprint, load_cached, save_cached
from tfrefit.core.errors import RefitError
from tfrefit.core.files import atomic_directory, locked
from tfrefit.core.home import Area
from tfrefit.source.directories import Entry, entries, listing_key

_COARSEST_CLOCK_NS = 2 * 10**9  # A file changed this recently could change again and keep its times.


def tree_stamp(directory: Path, *, checkout: bool = False) -> str:
    """Changes when a file is added, removed or written. For `checkout`, see `entries`."""
    return listing_key(entries(directory, checkout=checkout))


def file_stamp(path: Path) -> str:
    status = path.stat()
    return fingerprint(path, status.st_size, status.st_mtime_ns, status.st_ino)


def stamps_by_name(tree: Path, names: Iterable[str]) -> dict[str, int]:
    """For a tree in which it matters which file has changed. Absent files are left out."""
    stamps = {}
    for name in names:
        with suppress(OSError):
            status = os.stat(f"{tree}/{name}")
            stamps[name] = status.st_mtime_ns + status.st_size
    return stamps


def changed_files(tree: Path, stamps: Mapping[str, int]) -> list[str]:
    now = stamps_by_name(tree, stamps)
    return [name for name in stamps if now.get(name) != stamps[name]]


def remembered_digest(subject: object, files: Sequence[Entry], digest: Callable[[], str]) -> str:
    """Calls `digest`, which reads the files, only if those of this `subject` have changed."""
    changes = [status.st_ctime_ns for _, status in files]
    stamp = fingerprint(listing_key(files), sum(changes))
    memo = Area.RESULTS.path / "digests" / f"{fingerprint(subject)}.json"
    known_stamp, value = load_cached(memo, tuple[str, str]) or ("", "")
    if known_stamp != stamp:
        settled = abs(time.time_ns() - max(changes, default=0)) > _COARSEST_CLOCK_NS
        value = digest()
        if settled:
            save_cached(memo, (stamp, value))
    return value


def _seal_file(directory: Path) -> Path:
    return directory.with_name(f".{directory.name}.seal")


def is_intact(directory: Path) -> bool:
    seal = load_cached(_seal_file(directory), str)
    try:
        return seal is not None and seal == tree_stamp(directory)
    except (OSError, RefitError):
        return False


def sealed(directory: Path, fill: Callable[[Path], object]) -> Path:
    """Returns the directory, having `fill` make it anew if it is missing or was altered."""
    with locked(directory):
        if not is_intact(directory):
            if directory.exists() and _seal_file(directory).exists():
                say(f"The cached {directory} was altered; restoring it.")
            with atomic_directory(directory) as draft:
                fill(draft)
                seal = tree_stamp(draft)
            save_cached(_seal_file(directory), seal)
    return directory
