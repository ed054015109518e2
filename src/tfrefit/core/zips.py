"""Opens a zip from elsewhere (a wheel, a source archive, a bundle) only if it is safe to read and unpack."""

from __future__ import annotations

import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from tfrefit.core.errors import RefitError
from tfrefit.core.files import MIB, human_size

RATIO_LIMIT = 100  # Official wheels and sources stay under 10.
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError)  # From reading a member.
_RATIO_FROM = 256 * MIB
_SMALLEST_ENTRY = 46  # Bytes for each member in the zip directory.
_ENCRYPTED = 0x1
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # zipfile expands the others in memory, without bound.


@dataclass(frozen=True)
class ZipKind:
    """What a zip is expected to be, and how large that can get."""

    noun: str
    remedy: str
    members: int
    directory_bytes: int
    unpacked_bytes: int

    def refusal(self, subject: object, reason: str) -> RefitError:
        return RefitError(f"{subject} cannot be read as a {self.noun}: {reason}.", self.remedy)


def lands_outside(name: str) -> bool:
    """Whether an archive's member of this name could be written outside the target directory."""
    parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".")]
    odd_on_windows = os.name == "nt" and any(":" in part or not part.strip(". ") for part in parts)
    return ".." in parts or "\0" in name or bool(re.match(r"[/\\]|[A-Za-z]:", name)) or odd_on_windows


class _Bounded:
    """zipfile reads the whole directory in one call, so its limits apply here, before it is parsed."""

    def __init__(self, file: IO[bytes], subject: object, kind: ZipKind) -> None:
        self._file, self._subject, self._kind = file, subject, kind
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable

    def read(self, size: int = -1, /) -> bytes:
        kind = self._kind
        if size > kind.directory_bytes:
            limit = human_size(kind.directory_bytes)
            raise kind.refusal(self._subject, f"its zip directory is larger than the limit of {limit}")
        data = self._file.read(size)
        if len(data) > kind.members * _SMALLEST_ENTRY and data.count(b"PK\x01\x02") > kind.members:
            raise kind.refusal(self._subject, f"it has more than the limit of {kind.members:,} members")
        return data


def _faults(members: list[zipfile.ZipInfo], size: int, kind: ZipKind) -> Iterator[str]:
    unpacked = sum(member.file_size for member in members)
    if unpacked > kind.unpacked_bytes:
        yield f"it holds more than the limit of {human_size(kind.unpacked_bytes)} of files"
    if unpacked > max(_RATIO_FROM, RATIO_LIMIT * size):
        yield f"it unpacks to more than the limit of {RATIO_LIMIT} times its size"
    if sum(member.compress_size for member in members) > size:
        yield "its members overlap or are cut short"
    for member in members:
        name = member.orig_filename[:200]
        if lands_outside(member.orig_filename):
            yield f"the member {name!r} would land outside its directory"
        if member.flag_bits & _ENCRYPTED or member.compress_type not in _METHODS:
            yield f"{name!r} is encrypted, or compressed with another method than deflate"
        if not 0 <= member.header_offset < size:
            yield f"{name!r} lies outside the file"


def open_zip(file: IO[bytes], subject: object, kind: ZipKind) -> zipfile.ZipFile:
    """Checks the whole directory before any member is read. Damage inside a member shows when it is."""
    try:
        archive = zipfile.ZipFile(_Bounded(file, subject, kind))
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OverflowError, OSError) as error:
        cause = f"{subject} is not a whole {kind.noun}: it is cut short, damaged or no zip file ({error})."
        raise RefitError(cause, kind.remedy) from error
    if fault := next(_faults(archive.infolist(), file.seek(0, io.SEEK_END), kind), None):
        raise kind.refusal(subject, fault)
    return archive
