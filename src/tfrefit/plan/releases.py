"""The table of releases: their tags, their Pythons and what upstream tested them with."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from packaging.version import Version

from tfrefit.core.data import load_table
from tfrefit.core.errors import RefitError
from tfrefit.core.versions import short
from tfrefit.machine.model import OperatingSystem
from tfrefit.source.model import BazelNeed


@dataclass(frozen=True)
class Tested:
    cuda: Version
    cudnn: Version
    compiler: str
    compiler_version: Version
    cmake: bool = False


@dataclass(frozen=True)
class Release:
    series: Version
    patch_levels: tuple[int, ...]
    python: tuple[Version, Version]  # The oldest and the newest.
    bazel: BazelNeed
    tested: Mapping[OperatingSystem, Tested]


@dataclass(frozen=True)
class _Table:
    release: tuple[Release, ...]


def releases() -> tuple[Release, ...]:
    """Oldest first."""
    return load_table("releases", _Table).release


def tag_of(version: Version) -> str:
    """TensorFlow spells a release candidate `v2.15.0-rc1`."""
    candidate = f"-{version.pre[0]}{version.pre[1]}" if version.pre else ""
    return f"v{version.major}.{version.minor}.{version.micro}{candidate}"


def known_tags() -> list[str]:
    """Oldest first."""
    return [f"v{release.series}.{level}" for release in releases() for level in release.patch_levels]


@cache
def latest_versions() -> tuple[Version, ...]:
    """The last release of each series, newest first."""
    return tuple(Version(f"{each.series}.{each.patch_levels[-1]}") for each in reversed(releases()))


@cache
def release_of(version: Version) -> Release:
    """A version newer than the table gets its last entry."""
    series, table = Version(short(version)), releases()
    if series > table[-1].series:
        return table[-1]
    for release in table:
        if release.series == series:
            return release
    later = next(latest for latest in reversed(latest_versions()) if latest > version)
    if series < table[0].series:
        cause = f"TensorFlow {version} is older than {table[0].series}, the first that tf-refit builds."
    else:
        cause = f"There is no TensorFlow {series}."
    raise RefitError(cause, f"The next release is {tag_of(later)}; `tf-refit matrix` lists them all.")
