"""Says why a wheel cannot have the name that it comes with."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress

from tfrefit.core.errors import RefitError
from tfrefit.publish.approval import ApprovedWheel
from tfrefit.publish.numbers import highest_number, number_of
from tfrefit.wheel.differences import differences
from tfrefit.wheel.manifest import Manifest


def _what_differs(approved: ApprovedWheel, read_theirs: Callable[[], Manifest | None]) -> str:
    with suppress(RefitError, OSError):
        if theirs := read_theirs():
            if found := differences(theirs, approved.manifest):
                return "From that one to this:" + "".join(f"\n- {each}" for each in found.values())
            return "Their manifests agree, so the cause is one that they do not record, like a date."
    return "That one has no manifest to compare."


def name_taken(
    approved: ApprovedWheel, index: str, names: Iterable[str], read_theirs: Callable[[], Manifest | None]
) -> RefitError:
    number = highest_number(approved.name, names) + 1
    return RefitError(
        f"{index} already has {approved.name}, with different bytes. {_what_differs(approved, read_theirs)}",
        f"Machines may have installed that one. Add --build-number {number} to publish this one beside it, "
        "under a name that pip prefers.",
    )


def require_highest(approved: ApprovedWheel, index: str, names: Iterable[str]) -> None:
    """Refuses a new wheel if pip would take a build that is on the index in its place."""
    if (highest := highest_number(approved.name, names)) > number_of(approved.name):
        raise RefitError(
            f"{index} has build {highest} of this wheel, which pip would take in place of {approved.name}.",
            f"Publish it with --build-number {highest + 1}.",
        )
