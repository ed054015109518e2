"""What a fetched tree says about itself. It outranks the tables."""

from __future__ import annotations

import re

from packaging.version import Version

from tfrefit.core.versions import version_or_none, within
from tfrefit.releases import BazelNeed
from tfrefit.source.tree import Reader

_NUMBER = r"""['"](\d{1,4}(?:\.\d{1,4}){1,2})['"]"""
_PYTHON_MINORS = range(7, 30)


def _bazel_bounds(configure: str) -> tuple[str | None, str | None]:
    if call := re.search(rf"check_bazel_version\(\s*{_NUMBER}(?:,\s*{_NUMBER})?", configure):
        return call[1], call[2]
    low = re.search(rf"^_TF_MIN_BAZEL_VERSION = {_NUMBER}", configure, re.MULTILINE)
    high = re.search(rf"^_TF_MAX_BAZEL_VERSION = {_NUMBER}", configure, re.MULTILINE)
    return low[1] if low else None, high[1] if high else None


def _pinned_bazel(read: Reader) -> Version | None:
    lines = (line.partition("#")[0].strip("\ufeff \t") for line in (read(".bazelversion") or "").splitlines())
    return version_or_none(next(filter(None, lines), ""))


def bazel_need(read: Reader, listed: BazelNeed) -> BazelNeed:
    pinned = _pinned_bazel(read)
    low, high = _bazel_bounds(read("configure.py") or "")
    if low and high:
        accepted = f">={low},<={high}"
    elif low and within(Version(low), listed.accepted):
        accepted = f">={low},{listed.accepted}"  # The tree sets no ceiling, and the table does.
    elif floor := Version(low) if low else pinned:
        accepted = f">={floor.major}.{floor.minor}.{floor.micro},<{floor.major + 1}"
    else:
        return listed
    # 2.1.0-rc2 pins a Bazel that its own configure.py refuses.
    fitting = [each for each in (pinned, listed.preferred) if each and within(each, accepted)]
    return BazelNeed(fitting[0] if fitting else Version(str(low)), accepted)


def locked_pythons(read: Reader) -> tuple[Version, ...]:
    """A tree with hermetic Python builds only for those that it has a lock file for."""
    minors = (minor for minor in _PYTHON_MINORS if read(f"requirements_lock_3_{minor}.txt") is not None)
    return tuple(Version(f"3.{minor}") for minor in minors)


def has_target(read: Reader, label: str) -> bool:
    package, _, name = label.removeprefix("//").partition(":")
    text = read(f"{package}/BUILD") or read(f"{package}/BUILD.bazel") or ""
    return re.search(rf"""\bname\s*=\s*["']{re.escape(name)}["']""", text) is not None


def system_libs(read: Reader) -> tuple[str, ...]:
    """The dependencies that TF_SYSTEM_LIBS may name. Empty where the tree does not say."""
    listed = re.search(
        r"VALID_LIBS = \[(.*?)\]", read("third_party/systemlibs/syslibs_configure.bzl") or "", re.S
    )
    return tuple(re.findall(r'"(\w+)"', listed[1])) if listed else ()
