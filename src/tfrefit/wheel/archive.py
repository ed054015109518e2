"""Reads a wheel as a zip file, within limits."""

from __future__ import annotations

import io
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from tfrefit.core.errors import RefitError
from tfrefit.core.files import GIB, MIB
from tfrefit.core.zips import ZipKind, open_zip
from tfrefit.wheel.package import BUILD_INFO, FILE_COUNT_LIMIT, Malformed, Package, read_exactly

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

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
_BLOCK = MIB
_INPUT = 64 * 1024
_KEPT_BLOCKS = 8
_CHECKPOINTS = 128


class MemberReader(io.RawIOBase):
    """Seeks in a member that may inflate to gigabytes, in a few megabytes of memory.

    Deflate only runs forwards, so the first pass saves its state here and there to come back to.
    Reading the last byte checks the member's CRC.
    """

    def __init__(self, archive: BinaryIO, start: int, info: zipfile.ZipInfo) -> None:
        self._archive, self._info = archive, info
        self._end = start + info.compress_size
        self._stride = info.file_size // _BLOCK // _CHECKPOINTS + 1
        self._position = 0
        self._blocks: dict[int, bytes] = {}
        self._next, self._offset, self._crc, self._inflater = 0, start, 0, zlib.decompressobj(-15)
        self._checkpoints: dict[int, tuple[int, int, zlib._Decompress]] = {}

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._info.file_size)[whence]
        return self._position

    def readinto(self, buffer: WriteableBuffer) -> int:
        if self._position >= self._info.file_size:
            return 0
        index, start = divmod(self._position, _BLOCK)
        target = memoryview(buffer)
        piece = memoryview(self._block(index))[start : start + len(target)]
        target[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def _block(self, index: int) -> bytes:
        if index not in self._blocks:
            nearest = max((saved for saved in self._checkpoints if saved <= index), default=0)
            if not nearest <= self._next <= index:
                self._offset, self._crc, inflater = self._checkpoints[nearest]
                self._next, self._inflater = nearest, inflater.copy()
            while self._next <= index:
                self._advance()
        return self._blocks[index]

    def _advance(self) -> None:
        if self._next % self._stride == 0 and self._info.file_size > _BLOCK:
            self._checkpoints[self._next] = (self._offset, self._crc, self._inflater.copy())
        left = self._info.file_size - self._next * _BLOCK
        block = self._decode(min(left, _BLOCK))
        self._crc = zlib.crc32(block, self._crc)
        if len(block) < min(left, _BLOCK) or (left <= _BLOCK and self._decode(1)):
            raise Malformed("its size is not the one that the zip directory gives")
        if left <= _BLOCK and self._crc != self._info.CRC:
            raise Malformed("its CRC is not the one that the zip directory gives")
        self._blocks.pop(self._next, None)
        self._blocks[self._next] = block
        if len(self._blocks) > _KEPT_BLOCKS:
            del self._blocks[next(iter(self._blocks))]
        self._next += 1

    def _stored(self, size: int) -> bytes:
        self._archive.seek(self._offset)
        data = self._archive.read(min(size, self._end - self._offset))
        self._offset += len(data)
        return data

    def _decode(self, size: int) -> bytes:
        if self._info.compress_type == zipfile.ZIP_STORED:
            return self._stored(size)
        pieces = []
        while size and not self._inflater.eof:
            data = self._inflater.unconsumed_tail or self._stored(_INPUT)
            try:
                piece = self._inflater.decompress(data, size)
            except zlib.error as error:
                raise Malformed("its compressed data does not inflate") from error
            if not data and not piece:
                break
            pieces.append(piece)
            size -= len(piece)
        return b"".join(pieces)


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
