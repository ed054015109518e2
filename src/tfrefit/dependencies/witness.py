"""The downloads that Bazel has tried, read from its log of repository rules.

The log is a stream of the WorkspaceEvent messages of Bazel's workspace_log.proto. The protobuf package
would read it, but tf-refit may share an environment with a TensorFlow that needs one certain protobuf.
"""

from __future__ import annotations

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import IO

from tfrefit.dependencies.model import Pin
from tfrefit.dependencies.pins import sha256_in

_CONTEXT, _DOWNLOAD, _DOWNLOAD_AND_EXTRACT = 2, 4, 5
_URL, _SHA256, _STRIP_PREFIX = 1, 3, 5
_INTEGRITY = {_DOWNLOAD: 5, _DOWNLOAD_AND_EXTRACT: 6}
_HAS_LENGTH = 2  # The wire type of text and of messages. The only other one in this log is a number.


def _number(stream: IO[bytes]) -> int | None:
    """A base-128 number, or None at the end."""
    value = shift = 0
    while byte := stream.read(1):
        value, shift = value | (byte[0] & 0x7F) << shift, shift + 7
        if byte[0] < 0x80:
            return value
    return None


def _fields(message: bytes) -> defaultdict[int, list[bytes]]:
    stream, fields = io.BytesIO(message), defaultdict(list)
    while (key := _number(stream)) is not None and (size := _number(stream)) is not None:
        if key & 7 == _HAS_LENGTH:
            fields[key >> 3].append(stream.read(min(size, len(message))))
    return fields


def _text(fields: defaultdict[int, list[bytes]], number: int) -> str:
    return b"".join(fields[number]).decode(errors="replace")


def read_downloads(log: IO[bytes]) -> Iterator[Pin]:
    """A log that a kill cut short gives those before the cut."""
    while (size := _number(log)) is not None and len(message := log.read(size)) == size:
        event = _fields(message)
        name = re.search(r"(?:@|//external:)([\w.-]+)", _text(event, _CONTEXT))
        for kind, integrity in _INTEGRITY.items():
            for download in map(_fields, event[kind]):
                addresses = tuple(url.decode(errors="replace") for url in download[_URL])
                sha256 = sha256_in(_text(download, _SHA256) or _text(download, integrity))
                prefix = _text(download, _STRIP_PREFIX) if kind == _DOWNLOAD_AND_EXTRACT else ""
                if name and addresses:
                    yield Pin(name[1], "archive", addresses, sha256, strip_prefix=prefix)
