"""Puts tested wheels on an index, each variant at its own URL."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tfrefit.publish.address import PLACEHOLDER, parse_address, refuse_mixing
from tfrefit.publish.approval import approve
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


def publish(
    wheels: Sequence[Path], to: str, *, without_gpu_test: bool = False, build_number: int | None = None
) -> Iterator[Published]:
    """Publishes the wheels, but none unless every one may be."""
    address = parse_address(to)
    ready = [approve(wheel, without_gpu_test=without_gpu_test, build_number=build_number) for wheel in wheels]
    if not address.directory and PLACEHOLDER not in address.url:
        refuse_mixing({approved.variant for approved in ready}, address.url)
    for approved in ready:
        if address.directory:
            index_url, new = add_to_directory(approved, address.directory)
        else:
            from tfrefit.publish.upload import upload  # twine is slow to import.

            index_url, new = upload(approved, address)
        yield Published(approved.name, approved.sha256, approved.variant, index_url, new)
