"""A wheel as a zip file: read within limits, and copied member by member without recompressing."""

from __future__ import annotations

import io
import re
import shutil
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tfrefit.core.errors import RefitError
from tfrefit.core.files import GIB, MIB
from tfrefit.core.zips import ZipKind, open_zip
from tfrefit.wheel.member import Malformed, MemberReader, read_exactly
from tfrefit.wheel.package import BUILD_INFO, FILE_COUNT_LIMIT, Package

WHEEL = ZipKind(
    "wheel",
    "Download, copy or build the wheel again.",
    members=FILE_COUNT_LIMIT,
    directory_bytes=16 * MIB,
    unpacked_bytes=32 * GIB,
)
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_DATA_DIRECTORY = re.compile(r"\A[^/]+\.data/(?:purelib|platlib)/")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f]|\A\Z")
_UTF8 = 0x800  # A flag of a member.
_EPOCH = (1980, 1, 1, 0, 0, 0)


def _members(origin: Path, file: BinaryIO) -> dict[str, zipfile.ZipInfo]:
    members: dict[str, zipfile.ZipInfo] = {}
    for member in open_zip(file, origin, WHEEL).infolist():
        name = _DATA_DIRECTORY.sub("", member.filename)
        if _UNPRINTABLE.search(member.filename):
            raise WHEEL.refusal(origin, f"{member.filename!r} is not the name of a file")
        if not member.is_dir() and members.setdefault(name, member) is not member:
            raise WHEEL.refusal(origin, f"it holds {name} twice")
    return members


class WheelArchive(Package):
    remedy = WHEEL.remedy

    def __init__(self, origin: Path, file: BinaryIO) -> None:
        self.origin, self._file = origin, file
        self.members = _members(origin, file)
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
        """A file that is yet to be added goes where the rest of its package is."""
        if name in self.members:
            return self.members[name].filename
        package = name.partition("/")[0]
        if (known := f"{package}/{BUILD_INFO}") in self.members:
            return self.members[known].filename.removesuffix(known) + name
        return name


@contextmanager
def open_wheel(path: Path) -> Iterator[WheelArchive]:
    if not path.is_file():
        reason = "is not a wheel file" if path.exists() else "does not exist"
        raise RefitError(f"{path} {reason}.", "Give the path of a .whl file.")
    with path.open("rb", buffering=0) as file:
        yield WheelArchive(path, file)


def _entry(name: str, mode: int) -> zipfile.ZipInfo:
    """Neither the clock, the umask nor the host shows in it, so equal content gives equal bytes."""
    entry = zipfile.ZipInfo(name, _EPOCH)
    entry.create_system = 3
    entry.external_attr = (0o100755 if mode & 0o100 else 0o100644) << 16
    return entry


def add_member(target: zipfile.ZipFile, name: str, content: bytes) -> None:
    target.writestr(_entry(name, 0o644), content, zipfile.ZIP_DEFLATED)


def add_file(target: zipfile.ZipFile, name: str, file: Path) -> None:
    """For a binary, which may be too large to hold in memory."""
    entry = _entry(name, 0o755)
    entry.compress_type, entry.file_size = zipfile.ZIP_DEFLATED, file.stat().st_size
    with file.open("rb") as source, target.open(entry, "w") as member:
        shutil.copyfileobj(source, member, MIB)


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
