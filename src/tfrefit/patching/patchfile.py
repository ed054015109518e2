"""A patch file: `Key: value` lines and free text, then a unified diff."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from tfrefit.core.errors import RefitError
from tfrefit.core.files import MIB, read_text
from tfrefit.core.versions import parse_range
from tfrefit.patching.diffs import FileDiff, parse_diff
from tfrefit.patching.model import Cure, Patch
from tfrefit.patching.ranges import Ranges, parse_compilers, parse_systems

PATCH_LIMIT = 8 * MIB
_RANGES: dict[str, Callable[[str], Any]] = {
    "tensorflow": parse_range,
    "cuda": parse_range,
    "cudnn": parse_range,
    "compiler": parse_compilers,
    "os": parse_systems,
}
_KEYS = (*_RANGES, "symptom", "verified", "why", "dependency")


@dataclass(frozen=True)
class PatchFile:
    patch: Patch
    ranges: Ranges
    verified: str
    files: tuple[FileDiff, ...]
    why: str = ""
    dependency: str | None = None

    @property
    def cure(self) -> Cure:
        patch = self.patch
        return Cure(patch.name, patch.symptom, self.why, self.verified, self.dependency, patch=patch)


def read_patch(path: Path) -> PatchFile:
    text = read_text(path, "patch", limit=PATCH_LIMIT)
    try:
        preamble, files = parse_diff(text)
        fields = _fields(preamble)
        ranges = read_ranges(fields)
    except ValueError as error:
        raise RefitError(
            f"The patch {path} cannot be read: {error}.",
            "Correct it or make it again with `git diff`; docs/patches.md gives the format.",
        ) from error
    # Of the text as read, so that a checkout with CRLF has the same patches.
    sha256 = hashlib.sha256(text.encode()).hexdigest()
    patch = Patch(path.stem, str(path), sha256, fields.get("symptom", "no symptom is stated"))
    dependency = fields.get("dependency", "").removeprefix("@") or None
    return PatchFile(patch, ranges, fields.get("verified", ""), files, fields.get("why", ""), dependency)


def read_ranges(fields: Mapping[str, str]) -> Ranges:
    """Raises ValueError. Keys that are no range's are passed over."""
    return Ranges(**{key: _range(key, value) for key, value in fields.items() if key in _RANGES})


def _range(key: str, value: str) -> Any:
    try:
        return _RANGES[key](value)
    except ValueError as error:
        raise ValueError(f"{key} is {value[:80]!r}; {error}") from error


def _fields(preamble: list[str]) -> dict[str, str]:
    """An indented line continues the value above. Other keys are a mail's or a commit message's."""
    parts: dict[str, list[str]] = {}
    current: list[str] = []
    for number, line in enumerate(preamble, 1):
        match = re.match(r"\s*([A-Za-z_-]{1,20})\s*:(.*)", line)
        key = match[1].lower() if match else ""
        if match and key in _KEYS:
            if key in parts:
                raise ValueError(f"line {number} gives {key} a second time")
            current = parts[key] = [match[2]]
        elif line[:1].isspace() and line.strip():
            current.append(line)
        elif guess := key and get_close_matches(key, _KEYS, n=1, cutoff=0.75):
            raise ValueError(f"line {number} has the key {key}; did you mean {guess[0]}")
        else:
            current = []
    return {key: " ".join(" ".join(lines).split()) for key, lines in parts.items()}
