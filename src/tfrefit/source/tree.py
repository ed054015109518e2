"""Reads a TensorFlow tree's files, in a directory or still in its archive."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

from packaging.version import Version

from tfrefit.core.errors import RefitError
from tfrefit.core.files import MIB, human_size
from tfrefit.core.versions import version_or_none
from tfrefit.source import limits

Reader = Callable[[str], "str | None"]  # The text of a file named from the root, or None if there is none.
_VERSION_HEADER = "tensorflow/core/public/version.h"
_VERSION_BZL = "tensorflow/tf_version.bzl"
_BUILD_FILE = re.compile(r"(^|/)(\.bazel\w+|WORKSPACE|version\.h)$|\.(bzl|tpl|rc)$|/(pip_package|gpus)/")
_KEPT_BYTES = 64 * MIB


def _text(data: bytes, name: object) -> str:
    if len(data) > limits.TEXT_BYTES:
        raise limits.past_limit(name, f"{human_size(limits.TEXT_BYTES)} for a text file")
    return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def reader(directory: Path) -> Reader:
    def read(name: str) -> str | None:
        path = directory / name
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return _text(file.read(min(path.stat().st_size, limits.TEXT_BYTES) + 1), path)

    return read


def archive_reader(archive: Path) -> Reader:
    """Returns a reader of an archive. A pass takes seconds, so the first keeps the build's own files."""
    from tfrefit.source.archives import members

    kept: dict[str, bytes] = {}
    files: set[str] = set()
    tops: set[str] = set()

    def scan(is_wanted: Callable[[str], object]) -> None:
        room = _KEPT_BYTES
        for member in members(archive, str(archive)):
            tops.add(member.name.partition("/")[0])
            if member.kind != "file":
                continue
            files.add(member.name)
            if room > 0 and is_wanted(member.name):
                data = bytearray()
                while len(data) <= limits.TEXT_BYTES and (block := next(member.blocks, None)):
                    data += block
                kept[member.name], room = bytes(data), room - len(data)

    scan(lambda name: name.count("/") <= 1 or _BUILD_FILE.search(name))
    prefix = f"{min(tops)}/" if len(tops) == 1 else ""

    def read(name: str) -> str | None:
        if (name := prefix + name) not in files:
            return None
        if name not in kept:
            scan(name.__eq__)
        return _text(kept[name], f"{name} in {archive}")

    return read


def tree_version(read: Reader, subject: object = "The source") -> Version:
    if declared := re.search(r"""(?m)^TF_VERSION[ \t]*=[ \t]*["']([^"'\n]+)""", read(_VERSION_BZL) or ""):
        version = version_or_none(declared[1])
    else:
        macros = dict(
            re.findall(r'(?m)^#define[ \t]+TF_(\w+)[ \t]+"?([\w.+-]*)', read(_VERSION_HEADER) or "")
        )
        numbers = ".".join(macros.get(f"{part}_VERSION", "") for part in ("MAJOR", "MINOR", "PATCH"))
        # A vendor's suffix need not be a version's.
        version = version_or_none(numbers + macros.get("VERSION_SUFFIX", "")) or version_or_none(numbers)
    if version is None:
        raise RefitError(
            f"{subject} is not a TensorFlow source tree: neither {_VERSION_HEADER} nor {_VERSION_BZL} "
            "gives a version.",
            "Name the directory that holds configure.py, or an archive of it.",
        )
    return version
