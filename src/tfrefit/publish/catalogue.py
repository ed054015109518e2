"""The wheels on a lab's indexes, and the commands that install one."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from packaging.version import Version

from tfrefit.core.console import warn
from tfrefit.core.environments import newest_pip
from tfrefit.core.errors import RefitError, StepFailed
from tfrefit.core.versions import short
from tfrefit.publish.address import PLACEHOLDER, Address, parse_address
from tfrefit.publish.approval import REHEARSAL_PROJECT
from tfrefit.publish.numbers import highest_number, number_of
from tfrefit.wheel.caps import caps_beside
from tfrefit.wheel.manifest import Manifest
from tfrefit.wheel.published import Entry, index_options

if TYPE_CHECKING:  # They need requests, which is slow to import, and most commands are given no index.
    from tfrefit.publish.client import Client, Listed

_PROJECTS = ("tensorflow", "tensorflow-gpu", REHEARSAL_PROJECT)
_FIRST_WITH_USABLE_PIP = Version("3.8")


def _variants_on(client: Client, index: str) -> list[Listed]:
    """Lists our wheels on an index. Of several builds of a wheel, it keeps the one that pip takes."""
    listed = (wheel for project in _PROJECTS for wheel in client.wheels(index, project))
    ours = [wheel for wheel in listed if wheel.version.local and not wheel.yanked]
    names = [wheel.filename for wheel in ours if number_of(wheel.filename)]
    return [wheel for wheel in ours if number_of(wheel.filename) >= highest_number(wheel.filename, names)]


def _indexes(client: Client, address: Address) -> Iterator[tuple[str, list[Listed]]]:
    """The address is one index, or the place above them all, or a pattern for them."""
    pattern = address.url
    if PLACEHOLDER not in pattern:
        if listed := _variants_on(client, pattern):
            yield pattern, listed
            return
        pattern += f"{PLACEHOLDER}/"
    before, after = pattern.split(PLACEHOLDER)
    parent, _, prefix = before.rpartition("/")
    name = re.compile(f"{re.escape(prefix)}(.+){re.escape(after.partition('/')[0])}")
    for match in filter(None, map(name.fullmatch, client.folders(f"{parent}/"))):
        index = before + match[1] + after
        yield index, _variants_on(client, index)


def _entry(client: Client, index: str, wheel: Listed) -> Entry | None:
    """Reads a listed wheel's manifest. A bad wheel is left out with a warning."""
    from tfrefit.publish.manifests import manifest_of

    try:
        manifest = manifest_of(client, index, wheel)
    except StepFailed:
        raise
    except (RefitError, OSError) as error:
        warn(f"{wheel.filename} is left out: {error}")
        return None
    if manifest is None:
        warn(f"{wheel.filename} is left out: tf-refit did not build it, so it has no manifest.")
        return None
    manifest = replace(manifest, wheel=wheel.filename, wheel_sha256=wheel.sha256)
    return Entry(manifest, client.simple_url(index), wheel.url)


def read_catalogue(indexes: Sequence[str], release: Version | None) -> list[Entry]:
    """Lists our wheels on the indexes: all, or those of one release. Indexes that hold none are an error."""
    if not indexes:
        return []
    from tfrefit.publish.client import Client

    addresses = [parse_address(index) for index in indexes]
    for address in addresses:
        if address.directory and not address.directory.is_dir():
            raise RefitError(f"{address.directory} is not a directory.", "Give --index what --to was given.")
    holds_any = False
    entries: list[Entry] = []
    for address in addresses:
        with Client(address) as client:
            for index, listed in _indexes(client, address):
                holds_any |= bool(listed)
                wanted = (wheel for wheel in listed if release in (None, Version(wheel.version.public)))
                entries += filter(None, [_entry(client, index, wheel) for wheel in wanted])
    if not holds_any:
        raise StepFailed(
            f"There is no wheel of ours on {', '.join(address.url for address in addresses)}.",
            "Give --index what `publish --to` was given. If the server does not list the indexes there, "
            "repeat --index for each variant.",
        )
    return entries


def catalogue_if_readable(indexes: Sequence[str]) -> list[Entry]:
    """Lists our wheels for a command that still has an answer when the index is empty or down."""
    try:
        return read_catalogue(indexes, None)
    except RefitError as error:
        warn(f"The index is left out. {error}")
        return []


def notes_on_pip(python: Version | None) -> list[str]:
    if python is None or python >= _FIRST_WITH_USABLE_PIP:
        return []
    return [
        f"The pip that comes with Python {short(python)} may be too old for TensorFlow's dependencies. "
        f'First run: python -m pip install --upgrade "{newest_pip(python)}"'
    ]


def install_arguments(
    requirement: str, index_url: str | None, manifest: Manifest | None = None, cudnn: str | None = None
) -> list[str]:
    """Returns the arguments for pip or uv. `cudnn` is a limit on NVIDIA's package."""
    limits = [*caps_beside(requirement, manifest), *([cudnn] if cudnn else [])]
    return ["install", *index_options(index_url), *limits, requirement]
