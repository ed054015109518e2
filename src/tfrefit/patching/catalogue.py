"""Which patches a combination needs, and which combinations no patch can save."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tfrefit.core.data import PATCHES, load_table
from tfrefit.core.errors import Problem, RefitError
from tfrefit.core.versions import short
from tfrefit.patching.model import Combination, Patch
from tfrefit.patching.patchfile import PatchFile, read_patch
from tfrefit.patching.ranges import Ranges

_SUFFIXES = (".patch", ".diff")
_MOST_PATCHES = 1000


@dataclass(frozen=True)
class _Break:
    when: Ranges
    cause: str
    next_step: str


@dataclass(frozen=True)
class _Breaks:
    breaks: tuple[_Break, ...]


def _read_directory(directory: Path) -> dict[str, PatchFile]:
    remedy = "Set --patch-dir to a directory of .patch files."
    try:
        # A name that starts with a dot is an editor's or macOS's companion file.
        paths = [p for p in directory.iterdir() if p.suffix.lower() in _SUFFIXES and p.name[0] != "."]
    except OSError as error:
        raise RefitError(f"Cannot read the patch directory {directory}: {error.strerror}.", remedy) from error
    if len(paths) > _MOST_PATCHES:
        raise RefitError(f"{directory} holds more than the limit of {_MOST_PATCHES} patches.", remedy)
    found: dict[str, PatchFile] = {}
    for path in sorted(paths, key=lambda path: path.stem):
        if path.stem in found:
            raise RefitError(f"{directory} holds two patches named {path.stem}.", "Rename or remove one.")
        found[path.stem] = read_patch(path)
    return found


@cache
def shipped_patches() -> dict[str, PatchFile]:
    return _read_directory(PATCHES)


def select_patches(combination: Combination, user_dir: str | None) -> tuple[Patch, ...]:
    """Ours and then the user's, each in order of name. The user's replaces ours of the same name."""
    users = _read_directory(Path(user_dir).resolve()) if user_dir else {}
    if user_dir and not users:
        raise RefitError(
            f"The patch directory {user_dir} holds no .patch or .diff file.",
            "Put the patches directly in it, or leave --patch-dir out.",
        )
    return tuple(file.patch for file in (shipped_patches() | users).values() if file.ranges.hold(combination))


def known_breaks(combination: Combination) -> tuple[Problem, ...]:
    names = {
        "tensorflow": combination.tensorflow,
        "cuda": short(combination.cuda),
        "cudnn": short(combination.cudnn),
    }
    return tuple(
        Problem(known.cause.format_map(names), known.next_step)
        for known in load_table("breaks", _Breaks).breaks
        if known.when.hold(combination)
    )
