"""Holds a toolchain against what a release's own source asks of it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from packaging.version import Version

from tfrefit.core.data import load_table
from tfrefit.core.versions import within
from tfrefit.machine.model import OperatingSystem
from tfrefit.plan.eras import Scoped
from tfrefit.plan.model import Notes, refuse

Subject = Literal["cuda", "cudnn", "gcc", "clang", "msvc", "capability", "glibc"]
_NAMES = {"cuda": "CUDA", "cudnn": "cuDNN", "msvc": "MSVC", "capability": "compute capability"}
_FLAGS = {"cuda": "--cuda", "cudnn": "--cudnn", "capability": "--compute"}
_WORDS = {">=": "{} or newer", "<": "older than {}", "!=": "other than {}"}


@dataclass(frozen=True)
class _Limit(Scoped):
    subject: Subject
    needs: str  # One comparison.
    because: str
    doubt: bool = False


@dataclass(frozen=True)
class _Table:
    limit: tuple[_Limit, ...]


def _in_words(needs: str) -> str:
    _, operator, bound = re.split(r"(>=|<|!=)", needs.removesuffix(".*"))
    return _WORDS[operator].format(bound)


def _meets(found: Version, needs: str) -> bool:
    # Where only a library's name gave the version, its minor is unknown and not 0.
    return within(found, needs) or (len(found.release) == 1 and needs.startswith(f">={found.major}."))


@lru_cache(maxsize=8192)
def check_limits(tensorflow: Version, os: OperatingSystem, subject: Subject, found_text: str) -> Notes:
    """Takes the found version as text, since 8 and 8.0 are equal as versions and differ here."""
    found, name = Version(found_text), _NAMES.get(subject, subject)
    broken = [
        limit
        for limit in load_table("limits", _Table).limit
        if limit.subject == subject and limit.covers(tensorflow, os) and not _meets(found, limit.needs)
    ]
    if not broken:
        return Notes()
    limit = min(broken, key=lambda each: each.doubt)
    wanted = f"{name} {_in_words(limit.needs)}"
    if limit.doubt:
        return Notes(doubts=(f"TensorFlow {tensorflow} may need {wanted}, not {found}: {limit.because}.",))
    return refuse(
        f"TensorFlow {tensorflow} needs {wanted}, not {found}: {limit.because}.",
        f"Build another release (`tf-refit matrix` shows which fit), or choose {wanted} "
        f"with {_FLAGS.get(subject, '--compiler')}.",
    )
