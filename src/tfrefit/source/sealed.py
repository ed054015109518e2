"""Cached directories that are checked at each use against a listing made when they were filled."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from tfrefit.core.console import say
from tfrefit.core.documents import load_cached, save_cached
from tfrefit.core.errors import RefitError
from tfrefit.core.files import atomic_directory, locked
from tfrefit.core.stamps import listing_stamp
from tfrefit.source.directories import entries


def _seal_file(directory: Path) -> Path:
    return directory.with_name(f".{directory.name}.seal")


def is_intact(directory: Path) -> bool:
    seal = load_cached(_seal_file(directory), str)
    try:
        return seal is not None and seal == listing_stamp(entries(directory))
    except (OSError, RefitError):
        return False


def sealed(directory: Path, fill: Callable[[Path], object]) -> Path:
    """Returns the directory, having `fill` make it anew if it is missing or was altered."""
    with locked(directory):
        if not is_intact(directory):
            if directory.exists() and _seal_file(directory).exists():
                say(f"The cached {directory} was altered; restoring it.")
            with atomic_directory(directory) as draft:
                fill(draft)
                seal = listing_stamp(entries(draft))
            save_cached(_seal_file(directory), seal)
    return directory
