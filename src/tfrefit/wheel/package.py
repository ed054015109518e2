"""The files of a wheel or of an installed package, named as they lie under site-packages."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from email.message import Message
from email.parser import HeaderParser
from pathlib import Path
from typing import BinaryIO

from tfrefit.core.errors import RefitError
from tfrefit.core.files import MIB, human_size
from tfrefit.core.home import typed_path

BUILD_INFO = "python/platform/build_info.py"
FILE_COUNT_LIMIT = 100_000
TEXT_LIMIT = 16 * MIB
_BINARY = re.compile(r"\.(?:so(?:\.[0-9]+)*|pyd|dll)\Z", re.I)


class Malformed(Exception):
    """The bytes do not hold what their format promises. The text completes "FILE is damaged: ..."."""


def read_exactly(stream: BinaryIO, offset: int, size: int, subject: str) -> bytes:
    stream.seek(min(offset, 1 << 42))  # A wild offset is past the end, not an error of the OS.
    data = stream.read(size)
    if len(data) < size:
        raise Malformed(f"it ends inside {subject}")
    return data


class Package(ABC):
    origin: Path
    sizes: Mapping[str, int]
    remedy: str  # What to do about damage.

    @abstractmethod
    def _open(self, name: str) -> BinaryIO: ...

    @abstractmethod
    def stored_bytes(self, name: str) -> Iterator[bytes]:
        """The file as it lies on disk, which for a wheel is compressed."""

    @abstractmethod
    def holder_of(self, name: str) -> Path:
        """The file on disk that holds it."""

    def listing_of(self, name: str) -> tuple[str | int, ...]:
        """What the directory that lists the file says of it."""
        return name, self.sizes[name]

    def recorded_name(self, name: str) -> str:
        return name

    @contextmanager
    def open(self, name: str) -> Iterator[BinaryIO]:
        """A seekable stream. Damage found while it is open becomes an error that names the file."""
        try:
            with self._open(name) as stream:
                yield stream
        except Malformed as error:
            raise self.damaged(name, str(error)) from error

    def damaged(self, name: str, reason: str) -> RefitError:
        return RefitError(f"{name} in {self.origin} is damaged: {reason}.", self.remedy)

    def read(self, name: str, limit: int = TEXT_LIMIT) -> bytes:
        if self.sizes[name] > limit:
            raise self.damaged(name, f"it is larger than the limit of {human_size(limit)}")
        with self.open(name) as stream:
            return stream.read(self.sizes[name])

    def text(self, name: str | None) -> str:
        """Reads a file as text, which is empty if there is no such file."""
        return self.read(name).decode("utf-8-sig", "replace") if name and name in self.sizes else ""

    def find(self, ending: str) -> str | None:
        """The least deep file whose path ends so."""
        names = (name for name in self.sizes if name.endswith(ending))
        return min(names, key=lambda name: (name.count("/"), name), default=None)

    def metadata_file(self, file: str) -> str | None:
        """A file of the package's own .dist-info, not of one that it vendors."""
        name = self.find(f".dist-info/{file}")
        return name if name and name.count("/") == 1 else None

    def headers(self, file: str) -> Message:
        """Parses METADATA or WHEEL. A missing file has no headers."""
        return HeaderParser().parsestr(self.text(self.metadata_file(file)))

    def build_info_name(self) -> str:
        name = self.find(f"/{BUILD_INFO}")
        if not name:
            raise not_tensorflow(self.origin)
        return name

    def binary_names(self) -> list[str]:
        return sorted(name for name in self.sizes if _BINARY.search(name))


def given_path(text: str | None) -> Path:
    if not text or not text.strip():
        raise RefitError("No wheel was given.", "Add --wheel FILE.")
    return typed_path(text.strip())


def not_tensorflow(origin: Path) -> RefitError:
    return RefitError(
        f"{origin} has no {BUILD_INFO}, so it is not a build of TensorFlow.",
        "Give a TensorFlow wheel, or the directory site-packages/tensorflow. A wheel of a few kilobytes "
        "only names the one that holds the code, such as tensorflow-intel.",
    )
