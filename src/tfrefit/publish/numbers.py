"""Build numbers: of two wheels whose names differ in nothing else, pip takes the one with the higher."""

from __future__ import annotations

import re
from collections.abc import Iterable

_NAME = re.compile(r"^(?P<start>[^-]+-[^-]+)(?:-(?P<number>[0-9]+)[^-]*)?(?P<tags>(?:-[^-]+){3})$")


def number_of(name: str) -> int:
    found = _NAME.match(name)
    return int(found["number"] or 0) if found else 0


def numbered(name: str, number: int) -> str:
    return _NAME.sub(rf"\g<start>-{number}\g<tags>", name)


def highest_number(name: str, among: Iterable[str]) -> int:
    """Returns the highest build number that this wheel has among the names."""
    return max((number_of(each) for each in among if numbered(each, 0) == numbered(name, 0)), default=0)
