"""The one directory under which every cache and work directory lies."""

from __future__ import annotations

import os
from enum import Enum
from pathlib import Path

import platformdirs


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
