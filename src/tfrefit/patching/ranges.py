"""The combinations that a cure is for."""

from __future__ import annotations

import re
from dataclasses import dataclass

from tfrefit.core.versions import parse_range, split_list, within
from tfrefit.patching.model import Circumstance, Combination

_COMPILERS = ("gcc", "clang", "msvc")
_SYSTEMS = ("linux", "windows")


@dataclass(frozen=True)
class Ranges:
    """What is empty holds everything."""

    tensorflow: str = ""
    cuda: str = ""
    cudnn: str = ""
    compiler: tuple[tuple[str, str], ...] = ()  # (kind, range); any one of them.
    os: tuple[str, ...] = ()
    circumstances: tuple[Circumstance, ...] = ()  # All of them.

    def hold(self, combination: Combination) -> bool:
        used = combination.compiler
        return (
            within(combination.tensorflow, self.tensorflow)
            and within(combination.cuda, self.cuda)
            and within(combination.cudnn, self.cudnn)
            and combination.circumstances.issuperset(self.circumstances)
            and (not self.os or combination.os in self.os)
            and (
                not self.compiler
                or any(kind == used.kind and within(used.version, span) for kind, span in self.compiler)
            )
        )


def parse_compilers(text: str) -> tuple[tuple[str, str], ...]:
    """Reads `gcc >=13; clang`."""
    if text.strip(" ,;").lower() == "any":
        return ()
    before, *rest = re.split(f"({'|'.join(_COMPILERS)})", text.lower())
    if before.strip() or not rest:
        raise ValueError("write gcc, clang or msvc with an optional range, like `gcc >=13; clang`, or `any`")
    return tuple(
        (kind, parse_range(span.strip(" ,;") or "any"))
        for kind, span in zip(rest[::2], rest[1::2], strict=True)
    )


def parse_systems(text: str) -> tuple[str, ...]:
    words = tuple(split_list(text.lower()))
    if words == ("any",):
        return ()
    if not words or not set(words) <= set(_SYSTEMS):
        raise ValueError("write linux, windows or any")
    return words
