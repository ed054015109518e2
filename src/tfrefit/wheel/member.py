"""Random access to a zip member that may inflate to gigabytes, in a few megabytes of memory."""

from __future__ import annotations

import io
import zipfile
import zlib
from typing import TYPE_CHECKING, BinaryIO

from tfrefit.core.files import MIB

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_BLOCK = MIB
_INPUT = 64 * 1024
_KEPT_BLOCKS = 8
_CHECKPOINTS = 128


class Malformed(Exception):
    """The bytes do not hold what their format promises. The text completes "FILE is damaged: ..."."""


def read_exactly(stream: BinaryIO, offset: int, size: int, subject: str) -> bytes:
    stream.seek(min(offset, 1 << 42))  # A wild offset is past the end, not an error of the OS.
    data = stream.read(size)
    if len(data) < size:
        raise Malformed(f"it ends inside {subject}")
    return data


class MemberReader(io.RawIOBase):
    """Deflate only runs forwards, so the first pass saves its state here and there to come back to.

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
