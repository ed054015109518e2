"""Holds a toolchain against what a release's own source asks of it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from packaging.version import Version

from tfrefit.core.data import load_table
from tfrefit.core.versions import Capability, within
from tfrefit.machine.model import OperatingSystem
from tfrefit.plan.eras import Scoped
from tfrefit.plan.model import Notes, past_limit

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
    nccl_cures: bool = False


@dataclass(frozen=True)
class _Table:
    limit: tuple[_Limit, ...]
    first_clang: Mapping[str, int]


def _in_words(needs: str) -> str:
    _, operator, bound = re.split(r"(>=|<|!=)", needs.removesuffix(".*"))
    return _WORDS[operator].format(bound)


def _meets(found: Version, needs: str) -> bool:
    # Where only a library's name gave the version, its minor is unknown and not 0.
    return within(found, needs) or (len(found.release) == 1 and needs.startswith(f">={found.major}."))


@lru_cache(maxsize=8192)
def check_limits(
    tensorflow: Version, os: OperatingSystem, subject: Subject, found_text: str, *, has_nccl: bool = False
) -> Notes:
    """Takes the found version as text, since 8 and 8.0 are equal as versions and differ here."""
    found, name = Version(found_text), _NAMES.get(subject, subject)
    broken = [
        limit
        for limit in load_table("limits", _Table).limit
        if limit.subject == subject and limit.covers(tensorflow, os) and not _meets(found, limit.needs)
        if not (limit.nccl_cures and has_nccl)
    ]
    if not broken:
        return Notes()
    limit = min(broken, key=lambda each: each.doubt)
    wanted = f"{name} {_in_words(limit.needs)}"
    verb = "may need" if limit.doubt else "needs"
    cause = f"TensorFlow {tensorflow} {verb} {wanted}, and this is {found}: {limit.because}."
    if limit.doubt:
        return Notes(doubts=(cause,))
    flag = _FLAGS.get(subject, "--compiler")
    cure = "name an installed NCCL with --nccl" if limit.nccl_cures else f"choose {wanted} with {flag}"
    return past_limit(cause, f"Build another release (`tf-refit matrix` shows which fit), or {cure}.")


def first_clang_for(capability: Capability) -> int:
    return load_table("limits", _Table).first_clang.get(str(capability), 0)
