"""The one directory under which every cache and work directory lies."""

from __future__ import annotations

import os
from contextlib import suppress
from enum import Enum
from pathlib import Path

import platformdirs

OWNER_MARK = ".tf-refit"


class Area(Enum):
    """A subdirectory of the home, by what it holds."""

    DOWNLOADS = "downloads"
    SOURCES = "sources"
    TOOLS = "tools"
    ENVIRONMENTS = "environments"
    WORK = "work"
    BAZEL_OUTPUT = "bazel"
    DISK_CACHE = "disk-cache"
    REPOSITORY_CACHE = "repository-cache"
    RESULTS = "results"
    LOGS = "logs"
    WHEELS = "wheels"
    STATE = "state"

    @property
    def path(self) -> Path:
        return home() / self.value


def home() -> Path:
    chosen = os.environ.get("TFREFIT_HOME", "").strip()
    return Path(chosen).expanduser().resolve() if chosen else platformdirs.user_cache_path("tf-refit", False)


_claimed: set[Path] = set()


def claim_areas(target: Path) -> None:
    """Before a write in the home, marks the areas that hold nothing yet as ours: `clean` frees no others."""
    root = home()
    if root in _claimed or not target.is_relative_to(root):
        return
    for place in (root / area.value for area in Area):
        with suppress(OSError):
            place.mkdir(parents=True, exist_ok=True)
            if not place.is_symlink() and not any(place.iterdir()):
                (place / OWNER_MARK).touch()
    _claimed.add(root)
