"""Files that are whole or absent, and text as people's editors save it."""

from __future__ import annotations

import glob
import hashlib
import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tfrefit.core.console import say
from tfrefit.core.errors import RefitError
from tfrefit.core.home import UNFINISHED_SUFFIX, prepare_home

if TYPE_CHECKING:
    from filelock import BaseFileLock

MIB = 1 << 20
GIB = 1 << 30
_ENCODINGS = ("ascii", "cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# These bytes say nothing of the encoding, and chardet takes colour codes or a word like GIF89a for binary.
# A space in their place would put an emoji of UTF-32 beyond Unicode.
_ASCII_AS_LINE_ENDS = bytes.maketrans(bytes(range(1, 128)), b"\n" * 127)
_ABANDONED_SECONDS = 3600


def make_directory(directory: Path) -> Path:
    prepare_home(directory)
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def _unfinished(target: Path) -> Path:
    make_directory(target.parent)
    return target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}{UNFINISHED_SUFFIX}")


def _drafts_of(target: Path) -> Iterator[Path]:
    return target.parent.glob(f".{glob.escape(target.name[:100])}.????????{UNFINISHED_SUFFIX}")


@contextmanager
def atomic_file(target: Path) -> Iterator[Path]:
    """Yields a path to write; it becomes `target` only if the block ends well."""
    draft = _unfinished(target)
    for other in _drafts_of(target):
        with suppress(OSError):  # No lock is held here, so only age tells a killed run's from a live one's.
            if time.time() - other.stat().st_mtime > _ABANDONED_SECONDS:
                other.unlink()
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def atomic_directory(target: Path) -> Iterator[Path]:
    """Yields an empty directory to fill; it replaces `target` only if the block ends well.

    Hold `locked(target)`: drafts left by killed runs are removed here.
    """
    draft = _unfinished(target)
    for abandoned in _drafts_of(target):
        remove_tree(abandoned)
    draft.mkdir()
    try:
        yield draft
        discard(target)
        draft.rename(target)
    finally:
        remove_tree(draft)


def write_file(
    target: Path, content: str | bytes, *, executable: bool = False, private: bool = False
) -> None:
    """Writes atomically. Equal content is left alone, so that Bazel sees no change.

    A `private` file can be read by its owner alone.
    """
    data = content.encode() if isinstance(content, str) else content
    with suppress(OSError):
        same = target.stat().st_size == len(data) and target.read_bytes() == data
        if same and (not executable or os.access(target, os.X_OK)):
            if private:
                target.chmod(0o600)
            return
    with atomic_file(target) as draft:
        draft.touch(0o600 if private else 0o666)
        draft.write_bytes(data)
        if executable:
            draft.chmod(0o755)


def discard(path: Path) -> None:
    """Removes a tree so that a kill halfway leaves nothing under its name."""
    if os.path.lexists(path):
        remove_tree(path.rename(_unfinished(path)))


def remove_tree(path: Path) -> None:
    """Removes a file or a tree, read-only parts included. Never follows a link."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        path.chmod(stat.S_IRWXU)
        for parent, directories, files in os.walk(path):
            # Only Windows needs writable files, and elsewhere they may be hard links to the cache.
            for name in directories + (files if os.name == "nt" else []):
                if not (entry := Path(parent, name)).is_symlink():
                    entry.chmod(stat.S_IRWXU)
        shutil.rmtree(path)


def lock_at(lock_file: Path) -> BaseFileLock:
    from filelock import FileLock  # Slow to import, and read-only commands never need it.

    # Whoever may write in the directory must be able to take the lock, whatever our umask is.
    return FileLock(lock_file, mode=lock_file.parent.stat().st_mode & 0o666)


def _lock_file(target: Path) -> Path:
    return target.with_name(f".{target.name}.lock")


def is_locked(target: Path) -> bool:
    try:
        if _lock_file(target).exists():
            with lock_at(_lock_file(target)).acquire(timeout=0):
                pass
    except OSError:  # Also for another user's lock, which we may not try.
        return True
    return False


@contextmanager
def locked(target: Path) -> Iterator[None]:
    """Waits until no other process works on `target`. The lock dies with its holder."""
    make_directory(target.parent)
    lock = lock_at(_lock_file(target))
    try:
        lock.acquire(timeout=0)
    except TimeoutError:
        say(f"Waiting for another tf-refit that is working on {target}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(MIB):
            digest.update(block)
    return digest.hexdigest()


def encoding_of(data: bytes) -> str | None:
    """The encoding of any text that a user gives us. None if it is not text."""
    import chardet  # Slow to import.

    text = data.translate(_ASCII_AS_LINE_ENDS)
    encoding = chardet.detect(text, include_encodings=_ENCODINGS, max_bytes=len(text) + 1)["encoding"]
    # The data may be only the start of a log, and gcc's quotes further on are UTF-8.
    return "utf-8" if encoding == "ascii" else encoding


def read_bytes(path: Path, subject: str, *, limit: int) -> bytes:
    try:
        with path.open("rb") as stream:
            data = stream.read(min(limit, 64 * 1024) + 1)  # Asking for the whole limit would allocate it.
            if len(data) > 64 * 1024:
                data += stream.read(limit + 1 - len(data))
    except OSError as error:
        raise RefitError(f"Cannot read the {subject} {path}: {error.strerror}.", "Check the path.") from error
    if len(data) > limit:
        raise RefitError(
            f"The {subject} {path} is larger than the limit of {human_size(limit)}.",
            f"Check that this file is the {subject}.",
        )
    return data


def read_text(path: Path, subject: str, *, limit: int) -> str:
    """Reads a file that a person saved, in Unicode or in Windows-1252, and gives it `\\n` line ends."""
    data = read_bytes(path, subject, limit=limit)
    with suppress(UnicodeDecodeError):
        if encoding := encoding_of(data):
            # Old DOS tools end a file with Ctrl-Z.
            return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")
    raise RefitError(f"The {subject} {path} is not text, or is in another encoding.", "Save it as UTF-8.")


def human_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.1f}".removesuffix(".0") + f" {unit}"
        size /= 1024
    return f"{size:.1f} TiB"
