"""The known failures of configs/failures.toml."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from typing import Literal

from tfrefit.core.data import load_table

Stage = Literal["configure", "download", "compile", "package", "import", "run"]


@dataclass(frozen=True)
class Failure:
    kind: str
    stage: Stage
    cause: str
    fix: str
    verified: str
    errors: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Catalogue:
    clues: tuple[str, ...]
    harmless: tuple[str, ...]
    failure: tuple[Failure, ...]


@dataclass(frozen=True)
class Sign:
    failure: Failure
    pattern: re.Pattern[str]
    is_warning: bool


def catalogue() -> Catalogue:
    return load_table("failures", Catalogue)


@cache
def signs(*, warnings_only: bool) -> tuple[Sign, ...]:
    """Every pattern, in the catalogue's order."""
    return tuple(
        Sign(failure, re.compile(pattern), is_warning)
        for failure in catalogue().failure
        for patterns, is_warning in ((failure.errors, False), (failure.warnings, True))
        for pattern in patterns
        if is_warning or not warnings_only
    )
