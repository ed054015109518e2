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


def header_values(text: str, name: str) -> list[str]:
    """From METADATA or WHEEL. A description follows the first empty line."""
    headers = re.split(r"\r?\n\r?\n", text, maxsplit=1)[0]
    return re.findall(rf"(?im)^{name}:[ \t]*(\S+)", headers)


def _version_in_headers(package: Package) -> str:
    """conda and setup.py leave no .dist-info."""
    text = package.text(package.find("/include/tensorflow/core/public/version.h"))
    return ".".join(re.findall(r"(?m)^#define TF_(?:MAJOR|MINOR|PATCH)_VERSION ([0-9]+)", text))


def _tags(package: Package) -> list[list[str]]:
    """pip goes by the file's name, and old releases have other tags inside."""
    with suppress(InvalidWheelFilename, InvalidVersion):
        return [str(tag).split("-") for tag in parse_wheel_filename(package.origin.name)[3]]
    listed = header_values(package.text(package.metadata_file("WHEEL")), "Tag")
    return [tag.split("-") for tag in listed if tag.count("-") == 2]


def read_identity(package: Package) -> Identity:
    importable = package.build_info_name().partition("/")[0].removesuffix("_core")
    metadata = package.text(package.metadata_file("METADATA"))
    name = next(iter(header_values(metadata, "Name")), importable)
    version = version_or_none(
        next(iter(header_values(metadata, "Version")), "") or _version_in_headers(package)
    )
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
    )
