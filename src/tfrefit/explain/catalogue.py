"""The known failures of configs/failures.toml."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from typing import Literal

from tfrefit.core.data import load_table

Stage = Literal["configure", "download", "compile", "package", "import", "run"]
_ONLY_LETTERS = bytes(byte if bytes([byte]).islower() else ord(" ") for byte in range(256))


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
    words: tuple[bytes, ...]  # Every match holds each of these.


def catalogue() -> Catalogue:
    return load_table("failures", Catalogue)


def _words_of(pattern: str) -> tuple[bytes, ...]:
    """Its runs of letters, but for those that are escapes, optional, or in a class or a group."""
    plain = re.sub(r"\\.|\[\^?\]?(?:\\.|[^\]])*\]|\w[?*{]", " ", pattern)
    for _ in range(plain.count("(")):
        plain = re.sub(r"\([^()]*\)", " ", plain)
    return () if "|" in plain else tuple(sorted(re.findall(b"[a-z]+", plain.encode()), key=len, reverse=True))


@cache
def signs() -> tuple[Sign, ...]:
    """Every pattern, in the catalogue's order."""
    return tuple(
        Sign(failure, re.compile(pattern, re.MULTILINE), is_warning, _words_of(pattern))
        for failure in catalogue().failure
        for patterns, is_warning in ((failure.errors, False), (failure.warnings, True))
        for pattern in patterns
    )


def signs_in(folded: str) -> list[Sign]:
    """Those that some line matches. A log has few distinct words, which rule most out at a glance."""
    words = b" ".join(set(folded.encode(errors="replace").translate(_ONLY_LETTERS).split()))
    return [s for s in signs() if all(map(words.__contains__, s.words)) and s.pattern.search(folded)]
