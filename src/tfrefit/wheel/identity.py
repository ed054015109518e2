"""What a package calls itself, and the Pythons and platforms that it says it is for."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from tfrefit.core.errors import RefitError
from tfrefit.core.versions import version_or_none
from tfrefit.wheel.package import Package


@dataclass(frozen=True)
class Identity:
    name: str
    version: Version
    package: str  # What to import.
    pythons: tuple[Version, ...]
    platforms: tuple[str, ...]
    requires: tuple[str, ...]


def _version_in_headers(package: Package) -> str:
    """conda and setup.py leave no .dist-info."""
    text = package.text(package.find("/include/tensorflow/core/public/version.h"))
    return ".".join(re.findall(r"(?m)^#define TF_(?:MAJOR|MINOR|PATCH)_VERSION ([0-9]+)", text))


def _tags(package: Package) -> list[list[str]]:
    """pip goes by the file's name, and old releases have other tags inside."""
    with suppress(InvalidWheelFilename, InvalidVersion):
        return [str(tag).split("-") for tag in parse_wheel_filename(package.origin.name)[3]]
    listed = package.headers("WHEEL").get_all("Tag", [])
    return [tag.strip().split("-") for tag in listed if tag.count("-") == 2]


def requirements_of(package: Package) -> tuple[str, ...]:
    return tuple(package.headers("METADATA").get_all("Requires-Dist", ()))


def names_variant(version: Version, variant: str) -> bool:
    """Our variant ends the local version. A vendor's own part may come before it."""
    return f".{version.local}".endswith(f".{variant}")


def with_local_version(version: Version, variant: str) -> Version:
    ours = version_or_none(f"{version.public}+{variant}")
    if ours is None:
        raise RefitError(
            f"{variant!r} is not a local version.", "Use letters, digits and dots, like cu122.sm86."
        )
    if version.local in (None, "selfbuilt"):  # Upstream's mark on any unofficial build, which ours replaces.
        return ours
    return version if names_variant(version, str(ours.local)) else Version(f"{version}.{ours.local}")


def read_identity(package: Package) -> Identity:
    importable = package.build_info_name().partition("/")[0].removesuffix("_core")
    metadata = package.headers("METADATA")
    name = metadata.get("Name", "").strip() or importable
    version = version_or_none(metadata.get("Version") or _version_in_headers(package))
    if version is None or not re.fullmatch(r"[\w.-]+", name):
        raise RefitError(f"{package.origin} has no METADATA with a valid name and version.", package.remedy)
    tags = _tags(package)
    exact = [re.fullmatch(r"cp([0-9])([0-9]{1,2})", python) for python, abi, _ in tags if abi != "abi3"]
    return Identity(
        name.replace("_", "-"),
        version,
        importable,
        tuple(sorted({Version(f"{match[1]}.{match[2]}") for match in exact if match})),
        tuple(sorted({platform for _, _, platform in tags})),
        requirements_of(package),
    )
