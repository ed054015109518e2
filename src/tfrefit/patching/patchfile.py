"""A patch file: `Key: value` lines and free text, then a unified diff."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path

from tfrefit.core.errors import RefitError
from tfrefit.core.files import MIB, read_text
from tfrefit.patching.diffs import FileDiff, parse_diff
from tfrefit.patching.header import Ranges, read_header, read_ranges
from tfrefit.patching.model import NO_SYMPTOM, Cure, Patch

PATCH_LIMIT = 8 * MIB


@dataclass(frozen=True)
class PatchFile:
    patch: Patch
    ranges: Ranges
    verified: str
    files: tuple[FileDiff, ...]
    why: str = ""
    dependency: str | None = None
    prose: tuple[str, ...] = ()

    @property
    def cure(self) -> Cure:
        patch = self.patch
        return Cure(patch.name, patch.symptom, self.why, self.verified, self.dependency, patch=patch)


def read_patch(path: Path) -> PatchFile:
    """Reads a patch as a user saved it."""
    return parse_patch(read_text(path, "patch", limit=PATCH_LIMIT), path)


def parse_patch(text: str, path: Path) -> PatchFile:
    try:
        preamble, files = parse_diff(text)
        header = read_header(preamble)
    except ValueError as error:
        raise RefitError(
            f"The patch {path} cannot be read: {error}.",
            "Correct it or make it again with `git diff`; docs/patches.md gives the format.",
        ) from error
    fields, ranges = header.fields, read_ranges(header.fields)
    # Of the text as read, so that a checkout with CRLF has the same patches.
    sha256 = hashlib.sha256(text.encode()).hexdigest()
    patch = Patch(path.stem, str(path), sha256, fields.get("symptom", NO_SYMPTOM))
    dependency = fields.get("dependency", "").removeprefix("@") or None
    verified, why = fields.get("verified", ""), fields.get("why", "")
    return PatchFile(patch, ranges, verified, files, why, dependency, header.prose)
