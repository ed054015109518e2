"""A step is an action of Bazel's that runs a program. Its kind says what such steps usually cost."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass

from tfrefit.core.data import load_table
from tfrefit.releases import Scoped
from tfrefit.source.labels import dependency_of


@dataclass(frozen=True)
class Kind:
    name: str
    seconds: float
    megabytes: float
    mnemonic: str = ""
    path: str = ""
    third_party: bool = False


@dataclass(frozen=True)
class WholeBuild(Scoped):
    core_hours: tuple[float, float]


@dataclass(frozen=True)
class Table:
    bookkeeping: str
    spread: tuple[float, float]
    disk_factor: float
    disk_spread: tuple[float, float]
    whole_build: tuple[WholeBuild, ...]
    kinds: tuple[Kind, ...]


@dataclass(frozen=True)
class Step:
    output: str  # Paths are relative to Bazel's execution root.
    source: str | None
    label: str
    mnemonic: str
    key: str  # Changes with the command and its variables.
    kind: Kind
    has_variables: bool = True  # False for one that Bazel runs with an empty environment.
    is_of_aspect: bool = False  # Its label's own rule does not know it, as with the compile of a proto.

    @property
    def is_for_tool(self) -> bool:
        """Whether it is in the configuration of the programs that the build runs."""
        return bool(re.match(r"bazel-out/(host|[^/]*-exec\b[^/]*)/", self.output))

    @property
    def name(self) -> str:
        return self.source or self.output

    @property
    def file(self) -> str:
        return posixpath.basename(self.name)


def table() -> Table:
    return load_table("progress", Table)


def kind_of(mnemonic: str, path: str, label: str) -> Kind:
    return next(
        kind
        for kind in table().kinds
        if re.search(kind.mnemonic, mnemonic)
        and re.search(kind.path, path)
        and (not kind.third_party or dependency_of(label))
    )
