"""Versions, version ranges and compute capabilities, as people write them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache, total_ordering

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from tfrefit.core.errors import RefitError

_CLAUSE = re.compile(r"(>=|<=|==|!=|~=|<|>|=)?\s*v?([0-9]+(?:\.[0-9]+)*(?:\.\*)?)(?:[,\s]+|$)")


@cache
def version_or_none(text: str) -> Version | None:
    try:
        return Version(text)
    except (InvalidVersion, ValueError):
        return None


def parse_version(text: str, subject: str) -> Version:
    """Reads `2.14.1`, `v2.14.1` or `2.15.0-rc1`."""
    version = version_or_none(text)
    if version is None:
        raise RefitError(
            f"{text!r} is not a version of {subject}.", "Write it as numbers and dots, like 2.14.1."
        )
    return version


def short(version: Version) -> str:
    return f"{version.major}.{version.minor}"


@cache
def _numbered(numbers: tuple[int, ...]) -> Version:
    return Version(".".join(map(str, numbers)))


def series(version: Version) -> Version:
    """X.Y, or X alone where no more is known."""
    return _numbered(version.release[:2])  # A cache keyed by the version would take 8 for 8.0.


def by_nearness(wanted: Version, releases: Iterable[Version]) -> list[Version]:
    """The fewest series away first. Of those that are as near, the wanted one itself and then the newer."""
    newest_first = sorted(releases, reverse=True)
    line = sorted({(each.major, each.minor) for each in (wanted, *newest_first)})

    def distance(release: Version) -> tuple[int, bool]:
        steps = line.index((release.major, release.minor)) - line.index((wanted.major, wanted.minor))
        return abs(steps), release.base_version != wanted.base_version

    return sorted(newest_first, key=distance)


def parse_range(text: str) -> str:
    """As PEP 440. `12` and `==12` mean every 12.x, and `<=12.4` includes 12.4.1."""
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


@cache
def _specifiers(span: str) -> SpecifierSet:
    return SpecifierSet(parse_range(span or "any"))


@cache
def within(version: Version, span: str) -> bool:
    """Whether the range holds the version; an empty one does. A release candidate counts as its release."""
    return _specifiers(span).contains(version.base_version)


@total_ordering
class Capability:
    """A GPU's compute capability. Not a dataclass, so that documents store it as "8.6"."""

    __slots__ = ("major", "minor")

    def __init__(self, major: int, minor: int) -> None:
        self.major = major
        self.minor = minor

    @classmethod
    def parse(cls, text: str) -> Capability:
        """Reads `6.1`, `61`, `sm_61`, `compute_61` or `6.1+PTX`."""
        match = re.fullmatch(r"(?:sm_?|compute_?)?([1-9][0-9]?)\.?([0-9])(?:\+ptx)?", text.strip().lower())
        # A bare "12" is more likely CUDA 12 or a truncated 12.0 than the capability 1.2.
        if not match or (int(match[1]) < 2 and "." not in text):
            raise RefitError(
                f"{text!r} is not a compute capability.",
                "Write it like 8.6, 86 or sm_86; `tf-refit detect` shows those of this machine's GPUs.",
            )
        return cls(int(match[1]), int(match[2]))

    @property
    def digits(self) -> str:
        return f"{self.major}{self.minor}"

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"

    def __repr__(self) -> str:
        return f"Capability({self.major}, {self.minor})"

    def __hash__(self) -> int:
        return hash((self.major, self.minor))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Capability) and (self.major, self.minor) == (other.major, other.minor)

    def __lt__(self, other: Capability) -> bool:
        return (self.major, self.minor) < (other.major, other.minor)


def split_list(text: str) -> list[str]:
    """The words of a list separated by commas, semicolons or spaces."""
    return [word for word in re.split(r"[,;\s]+", text) if word]


def parse_capabilities(text: str) -> tuple[Capability, ...]:
    return tuple(sorted({Capability.parse(word) for word in split_list(text)}))


def join_capabilities(capabilities: Iterable[Capability]) -> str:
    return ",".join(str(capability) for capability in sorted(capabilities))
