"""Where a pin's content lies on this machine."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from tfrefit.core.documents import fingerprint
from tfrefit.core.errors import RefitError
from tfrefit.core.files import sha256_of
from tfrefit.dependencies.model import Pin, Replacement
from tfrefit.source.directories import content_sha256


def replacement_at(name: str, path: Path) -> Replacement:
    if not (path.is_dir() or path.is_file()):
        raise RefitError(
            f"The replacement for {name}, {path}, is not a directory or a file.",
            f"Write --replace {name}=PATH with a directory or an archive.",
        )
    return Replacement(path.resolve(), content_sha256(path.resolve()))


@dataclass(frozen=True)
class Store:
    tree: Path
    cache: Path  # Bazel's repository cache.
    replacements: Mapping[str, Replacement]

    def slot(self, pin: Pin) -> Path | None:
        """Where the pinned content belongs. None if nothing says which content is meant."""
        if pin.kind == "path":
            return self.tree / pin.addresses[0]
        if pin.kind == "git":
            return self.cache / "git" / fingerprint(pin.addresses, pin.revision) / "file"
        return self.cache / "content_addressable" / "sha256" / pin.sha256 / "file" if pin.sha256 else None

    def content(self, pin: Pin) -> Path | None:
        """The replacement, or the pinned archive, file or directory. None if it is not here."""
        if pin.name in self.replacements:
            return self.replacements[pin.name].path
        slot = self.slot(pin)
        return slot if slot and os.path.exists(slot) else None

    def shows_every_pin(self, pins: Iterable[Pin]) -> bool:
        """A missing dependency that the WORKSPACE loads may pin others."""
        return all(self.content(pin) for pin in pins if pin.is_loaded)

    def discard_if_damaged(self, pin: Pin) -> None:
        slot = self.slot(pin)
        if slot and pin.sha256 and slot.is_file() and sha256_of(slot) != pin.sha256:
            slot.unlink()

    def listing(self) -> list[str]:
        files = (*self.cache.glob("content_addressable/*/*/file"), *self.cache.glob("git/*/file"))
        return sorted(file.parent.name for file in files)

    def inner_directory(self, pin: Pin) -> str:
        """The part of the pin's strip_prefix that lies below the project's own top directory."""
        prefix = pin.strip_prefix.strip("/")
        return prefix if pin.kind == "git" else prefix.partition("/")[2]
