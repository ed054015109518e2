"""Whether files have changed, told from their sizes and times.

Stamps are stored, and some name directories, so the way in which each is made must stay.
"""

from __future__ import annotations

import hashlib
import os
import stat
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tfrefit.core.cache import Cache
from tfrefit.core.documents import fingerprint
from tfrefit.core.files import sha256_of

Entry = tuple[str, os.stat_result]
_DIGESTS = Cache("digests", str)
_COARSEST_CLOCK_NS = 2 * 10**9  # A file changed this recently could change again and keep its times.


def listing_stamp(listed: Iterable[Entry]) -> str:
    """Changes when a file is added, removed or written. Making a hard link to one does not change it."""
    lines = (f"{name}\0{status.st_mode}\0{status.st_size}\0{status.st_mtime_ns}\0" for name, status in listed)
    return hashlib.sha256(os.fsencode("".join(lines))).hexdigest()


def file_stamp(path: Path) -> str:
    status = path.stat()
    return fingerprint(path, status.st_size, status.st_mtime_ns, status.st_ino)


def stamps_by_name(tree: Path, names: Iterable[str], listed: Iterable[Entry] = ()) -> dict[str, int]:
    """For a tree in which it matters which file has changed. Absent files are left out.

    A fresh listing of the tree spares a second look at its files. A link is stamped by its target.
    """
    known = {name: status for name, status in listed if not stat.S_ISLNK(status.st_mode)}
    stamps = {}
    for name in names:
        with suppress(OSError):
            status = known.get(name) or os.stat(f"{tree}/{name}")
            stamps[name] = status.st_mtime_ns + status.st_size
    return stamps


def changed_files(tree: Path, stamps: Mapping[str, int], listed: Iterable[Entry]) -> list[str]:
    now = stamps_by_name(tree, stamps, listed)
    return [name for name in stamps if now.get(name) != stamps[name]]


def settled_stamp(files: Sequence[Entry]) -> str | None:
    """Changes with any write, even one that restores the date. None while a write might not yet show."""
    now, statuses = time.time_ns(), [status for _, status in files]
    if any(min(abs(now - s.st_mtime_ns), abs(now - s.st_ctime_ns)) < _COARSEST_CLOCK_NS for s in statuses):
        return None
    return fingerprint(listing_stamp(files), sum(s.st_ctime_ns + s.st_ino for s in statuses))


def remembered_digest(subject: object, files: Sequence[Entry], digest: Callable[[], str]) -> str:
    """Calls `digest`, which reads the files, only if those of this `subject` have changed."""
    stamp = settled_stamp(files)
    return _DIGESTS.load_or_compute(subject, digest, stamp) if stamp else digest()


def remembered_sha256(file: Path) -> str:
    return remembered_digest(file, [(str(file), file.stat())], lambda: sha256_of(file))
