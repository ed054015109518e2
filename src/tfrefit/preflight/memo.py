"""Remembers which compiles passed, by their command, their compiler and every file that they read."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from tfrefit.core.documents import fingerprint, load_cached, save_cached, to_plain
from tfrefit.core.files import sha256_of
from tfrefit.core.home import Area


class Memo:
    """Relative paths lie in `workspace`. Passes hold wherever the directories in `movable` now are."""

    def __init__(self, toolchain: str, workspace: Path, movable: Mapping[str, Path]) -> None:
        self._toolchain = toolchain
        self._workspace = workspace
        self._movable = movable
        self._digests: dict[str, str | None] = {}

    def has_passed(self, inputs: object) -> bool:
        read = load_cached(self._entry(inputs), dict[str, str])
        return read is not None and all(self._digest(name) == digest for name, digest in read.items())

    def note_pass(self, inputs: object, files: Iterable[str]) -> None:
        """A file that cannot be read back leaves an entry that never matches."""
        names = (self._portable(file) for file in files)
        save_cached(self._entry(inputs), {name: self._digest(name) or "" for name in names})

    def _entry(self, inputs: object) -> Path:
        key = fingerprint(self._toolchain, self._portable(json.dumps(to_plain(inputs), ensure_ascii=False)))
        return Area.RESULTS.path / "preflight" / f"{key}.json"

    def _portable(self, text: str) -> str:
        for label, directory in self._movable.items():
            text = text.replace(str(directory), f"<{label}>")
        return text

    def _digest(self, name: str) -> str | None:
        if name not in self._digests:
            path = name
            for label, directory in self._movable.items():
                path = path.replace(f"<{label}>", str(directory))
            try:
                self._digests[name] = sha256_of(self._workspace / path)[:16]
            except OSError:
                self._digests[name] = None
        return self._digests[name]


def read_dependencies(makefile: Path, *, outside: Path) -> list[str]:
    """The files in a compiler's `-MD` output. One reached through a link in `outside` is named directly."""
    if not makefile.exists():
        return []
    rule = os.fsdecode(makefile.read_bytes()).replace("\\\n", " ").partition(": ")[2]
    words = re.findall(r"(?:\\.|\S)+", rule)
    names = (re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words)
    return [os.path.realpath(name) if name.startswith(str(outside)) else name for name in names]
