"""Upper limits on dependencies, which a release needs in order to import and does not declare."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.version import Version

from tfrefit.core.data import load_table
from tfrefit.core.versions import short, version_or_none, within


@dataclass(frozen=True)
class _Cap:
    tensorflow: str
    below: Version
    python: str | None = None


def _in_force(requires: Iterable[str], python: Version | None) -> Iterator[Requirement]:
    facts = {"python_version": short(python), "python_full_version": str(python)} if python else {}
    for line in requires:
        with suppress(ValueError):  # The installer has the last word on a line that is not valid.
            requirement = Requirement(line)
            if not requirement.marker or requirement.marker.evaluate(facts | {"extra": ""}):
                yield requirement


def _floor(requirement: Requirement) -> Version:
    bounds = (each.version for each in requirement.specifier if each.operator not in ("<", "<=", "!="))
    versions = (version_or_none(bound.removesuffix(".*")) for bound in bounds)
    return max(filter(None, versions), default=Version("0"))


def caps_for(tensorflow: Version, requires: Iterable[str] | None, python: Version | None) -> list[str]:
    """What to install beside a wheel: one cap for a package, since an old pip refuses two.

    `requires` is the wheel's own Requires-Dist, which outranks our table. It is None where unknown.
    """
    own = list(_in_force(requires or (), python))
    caps = []
    for package, rows in load_table("test-requirements", dict[str, list[_Cap]]).items():
        floors = [_floor(each) for each in own if each.name.lower() == package]
        possible = [
            cap.below
            for cap in rows
            if within(tensorflow, cap.tensorflow)
            and not (python and cap.python and not within(python, cap.python))
            and all(floor < cap.below for floor in floors)
        ]
        if possible and (floors or requires is None):
            caps.append(f"{package}<{min(possible)}")
    return caps
