"""Which cures a combination needs, and which combinations no cure can save."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Annotated

import msgspec
import tomli

from tfrefit.core.data import CONFIGS, PATCHES
from tfrefit.core.errors import RefitError
from tfrefit.core.files import MIB, read_text
from tfrefit.patching.model import Combination, Cure, Edit
from tfrefit.patching.patchfile import PatchFile, read_patch, read_ranges
from tfrefit.patching.ranges import Ranges

_SUFFIXES = (".patch", ".diff")
_MOST_PATCHES = 1000
_TABLE = "cures.toml"
_Circumstance = Annotated[str, msgspec.Meta(pattern=r"^(lowered-optimisation|system-\w+)$")]
_Catalogue = dict[str, tuple[Ranges, Cure]]


class _When(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    tensorflow: str = "any"
    cuda: str = "any"
    cudnn: str = "any"
    compiler: str = "any"
    os: str = "any"
    circumstances: tuple[_Circumstance, ...] = ()


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    when: _When = _When()
    symptom: str = "no symptom is stated"
    why: str = ""
    evidence: str = ""
    dependency: str | None = None
    options: tuple[str, ...] = ()
    edits: tuple[Edit, ...] = ()

    def ranges(self) -> Ranges:
        return replace(read_ranges(msgspec.structs.asdict(self.when)), circumstances=self.when.circumstances)

    def cure(self, name: str) -> Cure:
        if not (self.options or self.edits) or not all(edit.find for edit in self.edits):
            raise ValueError(f"{name} needs options, or edits that each have something to find")
        if not all(option.startswith("--") for option in self.options):
            raise ValueError(f"each option of {name} must be one word, like --copt=-w")
        return Cure(name, self.symptom, self.why, self.evidence, self.dependency, self.options, self.edits)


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


def _read_table(file: Path) -> _Catalogue:
    remedy = "Correct it; docs/patches.md gives the format."
    try:
        entries = msgspec.convert(
            tomli.loads(read_text(file, "table of cures", limit=MIB)), dict[str, _Entry]
        )
        return {name: (entry.ranges(), entry.cure(name)) for name, entry in entries.items()}
    except (ValueError, RecursionError) as error:
        raise RefitError(f"The cures in {file} cannot be read: {error}.", remedy) from error


def _catalogue(patches: Mapping[str, PatchFile], table: Path) -> _Catalogue:
    listed = _read_table(table) if table.is_file() else {}
    return {name: (file.ranges, file.cure) for name, file in patches.items()} | listed


@cache
def shipped_cures() -> _Catalogue:
    return _catalogue(shipped_patches(), CONFIGS / _TABLE)


def select_cures(combination: Combination, user_dir: str | None) -> tuple[Cure, ...]:
    """Ours and then the user's. The user's replaces ours of the same name."""
    directory = Path(user_dir).resolve() if user_dir else None
    users = _catalogue(_read_directory(directory), directory / _TABLE) if directory else {}
    if user_dir and not users:
        raise RefitError(
            f"The patch directory {user_dir} holds no .patch or .diff file, and no {_TABLE}.",
            "Put the patches directly in it, or leave --patch-dir out.",
        )
    return tuple(cure for ranges, cure in (shipped_cures() | users).values() if ranges.hold(combination))


def is_shipped(cure: Cure) -> bool:
    return any(cure == ours for _, ours in shipped_cures().values())
