"""Puts tested wheels on an index, each variant at its own URL."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tfrefit.publish.address import PLACEHOLDER, parse_address, refuse_mixing
from tfrefit.publish.release import release_of
from tfrefit.publish.static import add_to_directory


@dataclass(frozen=True)
class Published:
    wheel: str
    sha256: str
    variant: str
    index_url: str
    new: bool

    def __str__(self) -> str:
        return f"{self.wheel} is {'now' if self.new else 'already'} on {self.index_url}"


def publish(wheels: Sequence[Path], to: str, *, without_gpu_test: bool = False) -> Iterator[Published]:
    """Nothing is published unless every wheel may be."""
    address = parse_address(to)
    releases = [release_of(wheel, without_gpu_test=without_gpu_test) for wheel in wheels]
    if not address.directory and PLACEHOLDER not in address.url:
        refuse_mixing({release.variant for release in releases}, address.url)
    for release in releases:
        if address.directory:
            index_url, new = add_to_directory(release, address.directory)
        else:
            from tfrefit.publish.upload import upload  # twine is slow to import.

            index_url, new = upload(release, address)
        yield Published(release.wheel.name, release.sha256, release.variant, index_url, new)
