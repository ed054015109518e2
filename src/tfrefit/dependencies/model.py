"""A tree's pin, and what the user offers to meet it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Preparation:
    """What the tree's rule does to the content before Bazel reads it. Files are named by Bazel labels."""

    deleted: tuple[str, ...] = ()
    patches: tuple[str, ...] = ()
    patch_arguments: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    copied: Mapping[str, str] = field(default_factory=dict)  # Path in the repository -> label.
    written: Mapping[str, str] = field(default_factory=dict)  # Path in the repository -> text.


@dataclass(frozen=True)
class Pin:
    name: str
    kind: Literal["archive", "file", "git", "path"]
    addresses: tuple[str, ...]
    sha256: str | None = None
    revision: str | None = None  # A git commit, tag or branch.
    strip_prefix: str = ""
    file: str = ""  # Where a single file goes in the repository.
    preparation: Preparation = Preparation()
    is_loaded: bool = False  # By the WORKSPACE, so that every build needs it.


@dataclass(frozen=True)
class Replacement:
    path: Path
    sha256: str  # Of the file; for a directory, of its files.


@dataclass(frozen=True)
class Supply:
    distdirs: tuple[str, ...] = ()
    git_mirrors: tuple[str, ...] = ()
    replacements: Mapping[str, Replacement] = field(default_factory=dict)
