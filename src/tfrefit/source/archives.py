"""Reads and unpacks tar and zip archives in one pass, so that nothing lands or points outside the target.

tarfile's `extractall` takes twice as long, and its data filter is missing from the Python of Debian 12 and
from the last 3.10 for Windows.
"""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import os
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal

from tfrefit.core.errors import RefitError
from tfrefit.core.files import MIB, human_size, remove_tree
from tfrefit.core.zips import ZipKind, lands_outside, open_zip
from tfrefit.source import limits
from tfrefit.source.directories import TreeWriter, make_links

_DECOMPRESSORS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    b"BZh": bz2.open,
}
_DAMAGE = (
    tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, OSError, EOFError, ValueError,
    OverflowError, IndexError, MemoryError, RuntimeError,
)  # fmt: skip
_GET_AGAIN = "Get the archive again, or unpack it yourself and name the directory."
_END_OF_TAR = bytes(tarfile.BLOCKSIZE)


@dataclass(frozen=True)
class Member:
    name: str  # Relative, with "/" and without "." or "..".
    kind: Literal["file", "directory", "symlink", "hardlink"]
    blocks: Iterator[bytes]  # A file's content. Read it before asking for the next member.
    executable: bool = False
    target: str = ""


class _Guarded(io.BufferedReader):
    """tarfile and zipfile read a header whole, whatever size it claims. This refuses first."""

    subject = ""
    last = b""
    held = 0  # Bytes asked for since we last got something out of the library.

    def read(self, size: int | None = -1, /) -> bytes:
        self.held += max(size or 0, 0)
        if self.held > limits.INDEX_BYTES:
            raise limits.past_limit(self.subject, f"{human_size(limits.INDEX_BYTES)} for an archive's index")
        if self.tell() > 2 * limits.TREE_BYTES:
            raise limits.past_limit(self.subject, f"{human_size(limits.TREE_BYTES)} of files")
        self.last = super().read(size)
        return self.last


@contextmanager
def _damage_reported(subject: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise RefitError(
            f"{subject} is damaged, or is not a tar (plain, gz, bz2, xz) or zip archive: {error}.",
            _GET_AGAIN,
        ) from error


def _blocks(opener: Callable[[], IO[bytes] | None], stream: _Guarded) -> Iterator[bytes]:
    with _damage_reported(stream.subject), opener() or io.BytesIO() as content:
        while block := content.read(MIB):
            stream.held = 0
            yield block


def _safe_name(name: str, subject: str) -> str:
    if lands_outside(name):
        raise RefitError(
            f"{subject} has a member that would land outside its directory: {name[:200]!r}.",
            "Do not use this archive; get it from a source that you trust.",
        )
    # PowerShell writes zips with backslashes.
    return "/".join(part for part in name.replace("\\", "/").split("/") if part not in ("", "."))


def _tar_members(stream: _Guarded, tally: limits.Tally) -> Iterator[Member]:
    subject = stream.subject
    with tarfile.open(fileobj=stream, mode="r:", encoding="utf-8") as archive:
        while entry := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # Or every header stays in memory.
            name = _safe_name(entry.name, subject)
            tally.add(name, entry.size)
            blocks = _blocks(partial(archive.extractfile, entry), stream)
            if entry.isfile():
                yield Member(name, "file", blocks, bool(entry.mode & stat.S_IXUSR))
            elif entry.isdir():
                yield Member(name, "directory", blocks)
            elif entry.issym():
                yield Member(name, "symlink", blocks, target=entry.linkname)
            elif entry.islnk():
                yield Member(name, "hardlink", blocks, target=_safe_name(entry.linkname, subject))
    # tarfile takes a cut or a bad header for the end, and stops short of the compressor's checksum.
    if stream.last != _END_OF_TAR:
        raise EOFError("it ends too early")
    while block := stream.read(MIB):
        stream.held = 0
        if block.strip(b"\0"):
            raise ValueError("it goes on after its end mark")


def _zip_members(stream: _Guarded, tally: limits.Tally) -> Iterator[Member]:
    kind = ZipKind("source archive", _GET_AGAIN, limits.TREE_MEMBERS, limits.INDEX_BYTES, limits.TREE_BYTES)
    with open_zip(stream, stream.subject, kind) as archive:
        for entry in archive.infolist():
            name, mode = _safe_name(entry.filename, stream.subject), entry.external_attr >> 16
            tally.add(name, entry.file_size)
            blocks = _blocks(partial(archive.open, entry), stream)
            if entry.filename.endswith(("/", "\\")):
                yield Member(name, "directory", blocks)
            elif stat.S_ISLNK(mode):
                yield Member(name, "symlink", blocks, target=os.fsdecode(next(blocks, b"")))
            else:
                yield Member(name, "file", blocks, bool(mode & stat.S_IXUSR))


def members(archive: Path, subject: str) -> Iterator[Member]:
    """The kind of archive is told from its content. Devices and pipes are left out."""
    with archive.open("rb") as file:
        head = file.read(8)
    opener = next((opener for magic, opener in _DECOMPRESSORS.items() if head.startswith(magic)), io.FileIO)
    read = _zip_members if head.startswith(b"PK\3\4") else _tar_members
    with _damage_reported(subject), _Guarded(opener(archive), MIB) as stream:
        stream.subject = subject
        for member in read(stream, limits.Tally(subject)):
            stream.held = 0
            if len(member.target) > limits.NAME_LENGTH:
                raise limits.past_limit(subject, f"{limits.NAME_LENGTH} characters in a name")
            # macOS packs its file attributes beside the top directory.
            if member.name and not member.name.startswith(("__MACOSX", "._")):
                yield member


def _write_files(archive: Path, staging: Path, subject: str) -> dict[str, str]:
    """Returns the symbolic links unmade, so that no file can be written through one."""
    writer, copies, links = TreeWriter(staging), limits.Tally(subject), {}
    for member in members(archive, subject):
        try:
            if member.kind == "file":
                writer.write(member.name, member.blocks, executable=member.executable)
            elif member.kind == "directory":
                writer.make_directory(member.name)
            else:
                writer.make_directory(member.name.rpartition("/")[0])
                if member.kind == "symlink":
                    links[member.name] = member.target
                elif member.target != member.name:
                    copies.add(member.name, (staging / member.target).stat().st_size)
                    shutil.copy(staging / member.target, staging / member.name)
        except (FileExistsError, IsADirectoryError, NotADirectoryError, FileNotFoundError) as error:
            raise RefitError(
                f"{subject} cannot be unpacked: {member.name!r}: {error.strerror}.",
                "Get the archive again. On Windows, turn on long paths or set a short TFREFIT_HOME.",
            ) from error
    return links


def extract(archive: Path, directory: Path, subject: str, *, top: str | None = None) -> None:
    """Fills an empty directory with what lies under `top`: by default, the archive's only directory."""
    staging = directory / os.urandom(3).hex()
    staging.mkdir()
    links = _write_files(archive, staging, subject)
    if top is None:
        names = {*os.listdir(staging), *(name.partition("/")[0] for name in links)}
        top = names.pop() if len(names) == 1 and (staging / min(names)).is_dir() else ""
    top = top.strip("/")
    if ".." in Path(top).parts or Path(top).anchor or not (staging / top).is_dir():
        raise RefitError(f"{subject} has no directory {top!r}.", "Check that it is the right archive.")
    for name in os.listdir(staging / top):
        (staging / top / name).rename(directory / name)
    remove_tree(staging)
    prefix = f"{top}/" if top else ""
    kept = {name.removeprefix(prefix): target for name, target in links.items() if name.startswith(prefix)}
    make_links(directory, kept, subject)
