"""A wheel as a zip file: read within limits, and copied member by member without recompressing."""

from __future__ import annotations

import io
import re
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tfrefit.core.errors import RefitError
from tfrefit.core.files import GIB, MIB, human_size
from tfrefit.wheel.member import Malformed, MemberReader, read_exactly
from tfrefit.wheel.package import FILE_COUNT_LIMIT, Package

DIRECTORY_LIMIT = 16 * MIB
UNPACKED_LIMIT = 32 * GIB
RATIO_LIMIT = 100  # Official wheels stay under 5.
_RATIO_FROM = 256 * MIB
_SMALLEST_ENTRY = 46  # Bytes for each member in the zip directory.
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_DATA_DIRECTORY = re.compile(r"\A[^/]+\.data/(?:purelib|platlib)/")
_UNSAFE_NAME = re.compile(r"\A/|\A[A-Za-z]:|(?:\A|[/\\])\.\.(?:[/\\]|\Z)|[\x00-\x1f\x7f]|\A\Z")
_ENCRYPTED, _UTF8 = 0x1, 0x800  # Flags of a member.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_EPOCH = (1980, 1, 1, 0, 0, 0)
_REMEDY = "Download, copy or build the wheel again."


class _ZipFileOnDisk(io.FileIO):
    """zipfile reads the whole directory in one call, so limits apply here, before it is parsed."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > DIRECTORY_LIMIT:
            raise Malformed(f"its zip directory is larger than the limit of {human_size(DIRECTORY_LIMIT)}")
        data = super().read(size)
        if len(data) > FILE_COUNT_LIMIT * _SMALLEST_ENTRY and data.count(b"PK\x01\x02") > FILE_COUNT_LIMIT:
            raise Malformed(f"it has more than the limit of {FILE_COUNT_LIMIT:,} members")
        return data


def _check_limits(members: list[zipfile.ZipInfo], size: int) -> None:
    unpacked = sum(member.file_size for member in members)
    if unpacked > UNPACKED_LIMIT:
        raise Malformed(f"it unpacks to more than the limit of {human_size(UNPACKED_LIMIT)}")
    if unpacked > max(_RATIO_FROM, RATIO_LIMIT * size):
        raise Malformed(f"it unpacks to more than the limit of {RATIO_LIMIT} times its size")
    if sum(member.compress_size for member in members) > size:
        raise Malformed("its members overlap or are cut short")
    for member in members:
        if _UNSAFE_NAME.search(member.orig_filename):
            raise Malformed(f"the member {member.orig_filename!r} is not a path inside the wheel")
        if member.flag_bits & _ENCRYPTED or member.compress_type not in _METHODS:
            raise Malformed(f"{member.filename} is encrypted, or compressed with another method than deflate")
        if not 0 <= member.header_offset < size:
            raise Malformed(f"{member.filename} lies outside the file")


def _members(file: BinaryIO) -> dict[str, zipfile.ZipInfo]:
    with zipfile.ZipFile(file) as directory:
        listed = directory.infolist()
    _check_limits(listed, file.seek(0, io.SEEK_END))
    members: dict[str, zipfile.ZipInfo] = {}
    for member in listed:
        name = _DATA_DIRECTORY.sub("", member.filename)
        if not member.is_dir() and members.setdefault(name, member) is not member:
            raise Malformed(f"it holds {name} twice")
    return members


class WheelArchive(Package):
    remedy = _REMEDY

    def __init__(self, origin: Path, file: BinaryIO) -> None:
        self.origin, self._file = origin, file
        try:
            self.members = _members(file)
        except Malformed as error:
            raise RefitError(f"{origin} cannot be read as a wheel: {error}.", _REMEDY) from error
        except (zipfile.BadZipFile, ValueError, NotImplementedError, OverflowError, OSError) as error:
            cause = f"{origin} is not a whole wheel: it is cut short, damaged or no zip file ({error})."
            raise RefitError(cause, _REMEDY) from error
        self.sizes = {name: member.file_size for name, member in self.members.items()}

    def _start(self, member: zipfile.ZipInfo) -> int:
        header = read_exactly(self._file, member.header_offset, _LOCAL_HEADER.size, "its zip header")
        magic, name_size, extra_size = _LOCAL_HEADER.unpack(header)
        name = self._file.read(name_size).decode("utf-8" if member.flag_bits & _UTF8 else "cp437", "replace")
        if magic != b"PK\x03\x04" or name != member.orig_filename:
            raise Malformed("its zip header is not where the zip directory says")
        return int(member.header_offset + _LOCAL_HEADER.size + name_size + extra_size)

    def _open(self, name: str) -> BinaryIO:
        member = self.members[name]
        return io.BufferedReader(MemberReader(self._file, self._start(member), member))

    def stored_bytes(self, name: str) -> Iterator[bytes]:
        member = self.members[name]
        try:
            start = self._start(member)
            for done in range(0, member.compress_size, MIB):
                yield read_exactly(
                    self._file, start + done, min(MIB, member.compress_size - done), "its data"
                )
        except Malformed as error:
            raise self.damaged(name, str(error)) from error

    def holder_of(self, name: str) -> Path:
        return self.origin

    def listing_of(self, name: str) -> tuple[str | int, ...]:
        member = self.members[name]
        return name, member.file_size, member.compress_size, member.compress_type, member.CRC

    def recorded_name(self, name: str) -> str:
        return self.members[name].filename


@contextmanager
def open_wheel(path: Path) -> Iterator[WheelArchive]:
    if not path.is_file():
        reason = "is not a wheel file" if path.exists() else "does not exist"
        raise RefitError(f"{path} {reason}.", "Give the path of a .whl file.")
    with _ZipFileOnDisk(path) as file:
        yield WheelArchive(path, file)


def _entry(name: str, mode: int) -> zipfile.ZipInfo:
    """Neither the clock, the umask nor the host shows in it, so equal content gives equal bytes."""
    entry = zipfile.ZipInfo(name, _EPOCH)
    entry.create_system = 3
    entry.external_attr = (0o100755 if mode & 0o100 else 0o100644) << 16
    return entry


def add_member(target: zipfile.ZipFile, name: str, content: bytes) -> None:
    target.writestr(_entry(name, 0o644), content, zipfile.ZIP_DEFLATED)


def copy_member(target: zipfile.ZipFile, new_name: str, source: WheelArchive, name: str) -> None:
    """zipfile has no call for bytes that are already compressed, so this does what its `write` does."""
    member = source.members[name]
    entry = _entry(new_name, member.external_attr >> 16)
    entry.compress_type, entry.CRC = member.compress_type, member.CRC
    entry.compress_size, entry.file_size = member.compress_size, member.file_size
    assert target.fp
    entry.header_offset = target.fp.tell()
    target.fp.write(entry.FileHeader())
    target.fp.writelines(source.stored_bytes(name))
    target.filelist.append(entry)
    target.start_dir = target.fp.tell()
