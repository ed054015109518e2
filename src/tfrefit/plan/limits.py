"""Holds a toolchain against what a release's own source asks of it."""

from __future__ import annotations

import re
from functools import lru_cache

from packaging.version import Version

from tfrefit.core.errors import Problem
from tfrefit.core.versions import short, within
from tfrefit.machine.model import OperatingSystem
from tfrefit.plan.model import Notes, Recipe, past_limit
from tfrefit.releases import SourceLimit, Subject, table

_NAMES = {
    "cuda": "CUDA",
    "cudnn": "cuDNN",
    "tensorrt": "TensorRT",
    "msvc": "MSVC",
    "capability": "compute capability",
}
_FLAGS = {"cuda": "--cuda", "cudnn": "--cudnn", "tensorrt": "--tensorrt", "capability": "--compute"}
_WORDS = {">=": "{} or newer", "<": "older than {}", "!=": "other than {}"}


def _in_words(needs: str) -> str:
    _, operator, bound = re.split(r"(>=|<|!=)", needs.removesuffix(".*"))
    return _WORDS[operator].format(bound)


def _meets(found: Version, needs: str) -> bool:
    # Where only a library's name gave the version, its minor is unknown and not 0.
    return within(found, needs) or (len(found.release) == 1 and needs.startswith(f">={found.major}."))


def _broken(tensorflow: Version, os: OperatingSystem, subject: Subject, found: Version) -> list[SourceLimit]:
    limits = (limit for limit in table().limit if limit.subject == subject and limit.covers(tensorflow, os))
    return [limit for limit in limits if not _meets(found, limit.needs)]


def _notes(limit: SourceLimit, tensorflow: Version, found: Version) -> Notes:
    name = _NAMES.get(limit.subject, limit.subject)
    wanted = f"{name} {_in_words(limit.needs)}"
    verb = "may need" if limit.doubt else "needs"
    claim = f"{verb} {wanted}, and this is {found}"
    if limit.proven:
        claim = f"cannot be compiled against {name} {short(found)}"
    cause = f"TensorFlow {tensorflow} {claim}: {limit.because}."
    if limit.doubt:
        return Notes(doubts=(cause,))
    flag = _FLAGS.get(limit.subject, "--compiler")
    cure = "name an installed NCCL with --nccl" if limit.nccl_cures else f"choose {wanted} with {flag}"
    next_step = f"Build another release (`tf-refit matrix` shows which fit), or {cure}."
    return past_limit(cause, limit.next_step or next_step)


@lru_cache(maxsize=8192)
def check_limits(
    tensorflow: Version,
    os: OperatingSystem,
    subject: Subject,
    found_text: str,
    *,
    has_nccl: bool = False,
    cuda: Version | None = None,
) -> Notes:
    """Takes the found version as text, since 8 and 8.0 are equal as versions and differ here."""
    found = Version(found_text)
    broken = [each for each in _broken(tensorflow, os, subject, found) if not (each.nccl_cures and has_nccl)]
    broken = [each for each in broken if not cuda or within(cuda, each.with_cuda)]
    gravest = min(broken, key=lambda each: (each.doubt, not each.proven), default=None)
    return _notes(gravest, tensorflow, found) if gravest else Notes()


def known_breaks(recipe: Recipe) -> list[Problem]:
    """The limits that this build goes past, and that a real compile has shown to hold."""
    versions: dict[Subject, Version] = {"cudnn": recipe.cudnn.version, "cuda": recipe.cuda.version}
    return [
        problem
        for subject, found in versions.items()
        for limit in _broken(recipe.version, recipe.os, subject, found)
        if limit.proven
        for problem in _notes(limit, recipe.version, found).problems
    ]
