"""The combinations that a cure or a known break is for."""

from __future__ import annotations

import re
from dataclasses import dataclass

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from tfrefit.core.versions import split_list, within
from tfrefit.patching.model import Circumstance, Combination

_COMPILERS = ("gcc", "clang", "msvc")
_SYSTEMS = ("linux", "windows")
_CLAUSE = re.compile(r"(>=|<=|==|!=|~=|<|>|=)?\s*v?([0-9]+(?:\.[0-9]+){0,3}(?:\.\*)?)(?:[,\s]+|$)")


@dataclass(frozen=True)
class Ranges:
    """Versions are PEP 440 ranges. What is empty holds everything."""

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


def parse_range(text: str) -> str:
    """`12` and `==12` mean every 12.x, and `<=12.4` includes 12.4.1, as people mean them."""
    text = text.strip(" ,;").lower()
    if text == "any":
        return ""
    if not text or _CLAUSE.sub("", text):
        raise ValueError("write a version or a range, like `12.8` or `>=12.8, <13`, or `any`")
    try:
        clauses = ",".join(_clause(operator, version) for operator, version in _CLAUSE.findall(text))
        SpecifierSet(clauses)
    except (InvalidSpecifier, ValueError) as error:
        raise ValueError("write a range like `>=12.8, <13`") from error
    if clauses.count("==") > 1:
        raise ValueError("no version is several at once; write a range like `>=12.8, <13`")
    return clauses


def _clause(operator: str, version: str) -> str:
    if operator in ("", "=", "==", "!="):
        return f"{'!=' if operator == '!=' else '=='}{version.removesuffix('.*')}.*"
    if operator in ("<=", ">"):
        *leading, last = version.split(".")
        return ("<" if operator == "<=" else ">=") + ".".join([*leading, str(int(last) + 1)])
    return operator + version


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
