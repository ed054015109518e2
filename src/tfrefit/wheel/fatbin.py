"""Finds the GPU code in an ELF or PE file.

A fat binary is a 16-byte header and then images, each a header and a payload that may be compressed.
TensorFlow's generated kernels lie in ordinary read-only data, so the whole file is searched.
"""

from __future__ import annotations

import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

from tfrefit.core.files import MIB
from tfrefit.core.versions import Capability
from tfrefit.wheel.package import Malformed, read_exactly

IMAGE_LIMIT = 1_000_000
SECTION_NAMES = (".nv_fatbin", "__nv_relfatbin", ".nv_fatb", "__nv_rel")  # PE keeps 8 letters.
_SIGNATURE = struct.pack("<IHH", 0xBA55ED50, 1, 16)  # Magic, version, header size.
_HEADER = struct.Struct("<8xQ")  # The size of the images.
_IMAGE = struct.Struct("<HHIQ12xI")  # Kind, version, header size, payload size, architecture.
_PTX, _SASS = 1, 2


@dataclass
class GpuCode:
    sass: Counter[Capability] = field(default_factory=Counter)  # Images by architecture.
    ptx: Counter[Capability] = field(default_factory=Counter)
    spans: list[tuple[int, int]] = field(default_factory=list)  # Where each fat binary starts and ends.


def _is_image(header: bytes) -> bool:
    if len(header) < _IMAGE.size:
        return False
    kind, version, header_size, _, architecture = _IMAGE.unpack(header)
    return bool(
        0 < kind <= 256 and version >> 8 == 1 and 48 <= header_size < MIB and 10 <= architecture < 1000
    )


def _images(stream: BinaryIO, start: int, end: int) -> Iterator[tuple[int, Capability]]:
    subject = f"the fat binary at {start:#x}"
    position = start + _HEADER.size
    while position < end:
        header = read_exactly(stream, position, _IMAGE.size, subject)
        kind, _, header_size, payload_size, architecture = _IMAGE.unpack(header)
        position += header_size + payload_size
        if not _is_image(header) or position > end:
            raise Malformed(f"{subject} holds a malformed image")
        yield kind, Capability(*divmod(architecture, 10))
    read_exactly(stream, end - 1, 1, subject)


def find_gpu_code(stream: BinaryIO) -> GpuCode:
    """One pass from the first byte to the last."""
    code, seen, base = GpuCode(), 0, 0
    while True:
        stream.seek(base)
        window = stream.read(MIB + len(_SIGNATURE) - 1)
        resume = 0
        while (found := window.find(_SIGNATURE, resume)) >= 0:
            start, resume, seen = base + found, found + 1, seen + 1
            stream.seek(start)
            head = stream.read(_HEADER.size + _IMAGE.size)
            # The CUDA runtime's own code holds the signature as a constant, with no image behind it.
            if _is_image(head[_HEADER.size :]):
                end = start + _HEADER.size + _HEADER.unpack_from(head)[0]
                for kind, capability in _images(stream, start, end):
                    if kind in (_PTX, _SASS):
                        (code.sass if kind == _SASS else code.ptx)[capability] += 1
                    if (seen := seen + 1) > IMAGE_LIMIT:
                        break
                code.spans.append((start, end))
                resume = end - base
            if seen > IMAGE_LIMIT:
                raise Malformed(f"it has more than the limit of {IMAGE_LIMIT:,} GPU images")
        if len(window) <= MIB:
            return code
        base += max(MIB, resume)


def check_sections(stream: BinaryIO, code: GpuCode, sections: Iterable[tuple[int, int]]) -> None:
    """nvcc's sections hold only fat binaries and padding, so anything else there is a broken one."""
    for position, end in sections:
        inside = [span for span in code.spans if position <= span[0] < end]
        for start, stop in [*inside, (end, end)]:
            gap = min(start - position, 4096)
            # Alignment leaves short gaps, and each look costs a seek in the deflate stream.
            if gap >= 48 and read_exactly(stream, position, gap, "a section of fat binaries").strip(b"\0"):
                raise Malformed(f"the fat binary at {position:#x} has a malformed header")
            position = stop
