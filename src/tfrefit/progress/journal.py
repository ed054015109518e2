"""What the runs for one plan have done so far. `status` reads it, from any terminal."""

from __future__ import annotations

import socket
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tfrefit.core.documents import load_cached
from tfrefit.core.files import is_locked
from tfrefit.core.home import Area
from tfrefit.progress.estimate import Outlook

SECONDS_BETWEEN_ENTRIES = 10
_SECONDS_UNTIL_LOST = 120
Outcome = Literal["running", "stopped", "failed", "finished"]


@dataclass(frozen=True)
class Journal:
    title: str = ""
    workspace: str = ""  # The plan's key.
    task: str = "build"
    outcome: Outcome = "stopped"  # A run that was killed leaves "running".
    host: str = ""
    updated: float = 0
    phase: str = ""
    phases: Mapping[str, float] = field(default_factory=dict)  # Seconds, over all runs since the last wheel.
    outlook: Outlook | None = None
    cache_hits: int = 0
    cause: str | None = None

    @property
    def is_running(self) -> bool:
        if self.outcome != "running" or time.time() - self.updated > _SECONDS_UNTIL_LOST:
            return False
        # A shared filesystem may keep another machine's lock from us.
        return self.host != socket.gethostname() or is_locked(Area.WORK.path / self.workspace)


def journal_path(digest: str) -> Path:
    return Area.STATE.path / "runs" / f"{digest}.json"


def read_journal(digest: str) -> Journal | None:
    return load_cached(journal_path(digest), Journal)


def all_journals() -> dict[str, Journal]:
    found = {path.stem: read_journal(path.stem) for path in journal_path("").parent.glob("*.json")}
    return {digest: journal for digest, journal in found.items() if journal}
