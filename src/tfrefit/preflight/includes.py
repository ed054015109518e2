"""Which headers from outside each of TensorFlow's own sources includes."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from tfrefit.preflight.table import table
from tfrefit.source.labels import tensorflow_repositories

_INCLUDE = re.compile(rb'(?m)^[ \t]*#[ \t]*include[ \t]*([<"][^>"\n]+[>"])')


def is_installed(spelling: str) -> bool:
    """Whether it is CUDA's, cuDNN's or Python's. The others are those of the pinned dependencies."""
    return bool(re.search(table().installed_headers, spelling))


class Includes:
    """It reads no #if, so it may name a header that the compiler passes over."""

    def __init__(self, workspace: Path, output_base: Path) -> None:
        self._workspace = workspace
        self._output_base = output_base
        self._roots = ["", *(f"external/{name}" for name in tensorflow_repositories())]
        self._exists = cache(lambda path: self._place(path).is_file())
        self._read = cache(self._scan)

    def _place(self, path: str) -> Path:
        return (self._output_base if path.startswith("external/") else self._workspace) / path

    def _spellings(self, path: str) -> Iterator[str]:
        text = self._place(path).read_bytes() if self._exists(path) else b""
        return (found.decode(errors="replace") for found in _INCLUDE.findall(text))

    def _scan(self, path: str) -> tuple[Sequence[str], frozenset[str]]:
        """The tree's own headers, and those from outside as they are spelt."""
        own, outside = [], set()
        for spelling in self._spellings(path):
            places = (
                posixpath.join(root, spelling[1:-1]) for root in (*self._roots, posixpath.dirname(path))
            )
            if header := next(filter(self._exists, map(posixpath.normpath, places)), None):
                own.append(header)
            elif is_installed(spelling) or self._is_a_dependencys(spelling):
                outside.add(spelling)
        return own, frozenset(outside)

    def _is_a_dependencys(self, spelling: str) -> bool:
        """The system's are in angle brackets, and generated ones start with a folder of the tree."""
        return spelling.startswith('"') and not (self._workspace / spelling[1:-1].partition("/")[0]).is_dir()

    def direct(self, source: str) -> frozenset[str]:
        return self._read(source)[1]

    def every(self, source: str) -> frozenset[str]:
        seen, pending = {source}, [source]
        while pending:
            fresh = set(self._read(pending.pop())[0]) - seen
            seen |= fresh
            pending += fresh
        return frozenset().union(*map(self.direct, seen))
