"""What the source stage hands on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version


@dataclass(frozen=True)
class SourceTree:
    """An untouched TensorFlow tree in the cache. Builds work on a copy."""

    path: Path
    version: Version
    sha256: str  # Of the archive; for a directory or a git URL, of the files.
    origin: str  # Without credentials.


@dataclass(frozen=True)
class Bazel:
    path: Path
    version: Version
    env: Mapping[str, str] = field(default_factory=dict)
    startup_options: tuple[str, ...] = ()  # Those without which this install does not start.
