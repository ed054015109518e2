"""What takes the disk in the home, and freeing it."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from tfrefit.core.console import print_table, result
from tfrefit.core.errors import RefitError, nearest
from tfrefit.core.files import MIB, UNFINISHED_SUFFIX, human_size, locked, read_text, remove_tree
from tfrefit.core.home import OWNER_MARK, Area, home
from tfrefit.core.versions import split_list

CONTENTS = {
    Area.DOWNLOADS: "downloaded archives",
    Area.SOURCES: "unpacked TensorFlow source",
    Area.TOOLS: "Bazel and its rule sets",
    Area.ENVIRONMENTS: "Python environments for builds",
    Area.WORK: "patched and configured workspaces",
    Area.BAZEL_OUTPUT: "Bazel's output",
    Area.DISK_CACHE: "compiled objects; with these a rebuild is quick",
    Area.REPOSITORY_CACHE: "third-party archives that Bazel downloaded",
    Area.RESULTS: "remembered checks",
    Area.LOGS: "build logs",
    Area.WHEELS: "built wheels (not freed by --all)",
    Area.STATE: "the plan, test records and recorded source hashes (not freed by --all)",
}
_ONLY_BY_NAME = (Area.WHEELS, Area.STATE)
_KEY = "[0-9a-f]" * 8  # A workspace's name, as a glob.
_OUTPUT_POINTER = "output-base"


@dataclass(frozen=True)
class Usage:
    area: Area
    path: Path
    bytes: int
    left_alone: str | None = None  # Why some or all of it cannot be freed.


@dataclass(frozen=True)
class Report:
    areas: tuple[Usage, ...]
    total_bytes: int
    freed_bytes: int = 0
    format: int = 1


def chosen_areas(names: str | None, *, rebuildable: bool) -> set[Area]:
    known = {area.value: area for area in Area}
    chosen = {area for area in Area if rebuildable and area not in _ONLY_BY_NAME}
    for name in split_list((names or "").lower().replace("_", "-")):
        if name not in known:
            guess = nearest(name, known)
            raise RefitError(
                f"There is no area called {name!r}.",
                f"Did you mean {guess}?" if guess else f"The areas are: {', '.join(known)}.",
            )
        chosen.add(known[name])
    return chosen


def _is_plain_directory(status: os.stat_result) -> bool:
    junction = getattr(status, "st_file_attributes", 0) & stat.FILE_ATTRIBUTE_REPARSE_POINT
    return stat.S_ISDIR(status.st_mode) and not junction


def _why_not_ours(area: Area) -> str | None:
    if not os.path.lexists(area.path):
        return None
    if not _is_plain_directory(area.path.lstat()):
        return "it is a link or a file"
    if not (area.path / OWNER_MARK).is_file() and any(area.path.iterdir()):
        return "tf-refit did not make this directory"
    return None


def _children(directory: Path, *kept: str) -> list[Path]:
    """Lock files stay: a command that waits on a removed one would not exclude the next."""
    return [path for path in directory.iterdir() if path.name not in kept and not path.match(".*.lock")]


def _outputs_elsewhere() -> dict[str, Path]:
    """The output bases that --output-root put outside the home, by workspace."""
    found = {}
    for pointer in Area.WORK.path.glob(f"{_KEY}/{_OUTPUT_POINTER}"):
        with suppress(OSError, RefitError, ValueError):
            key, base = pointer.parent.name, Path(read_text(pointer, "pointer", limit=MIB).strip())
            is_ours = base.name == key and _is_plain_directory(base.lstat()) and (base / OWNER_MARK).is_file()
            if is_ours and base.is_absolute() and base.parent != Area.BAZEL_OUTPUT.path:
                found[key] = base
    return found


def _contents(area: Area) -> dict[Path, str | None]:
    """What may be freed, each with the workspace that alone uses it, if one does."""
    tops = [] if _why_not_ours(area) or not area.path.exists() else _children(area.path, OWNER_MARK)
    if area not in (Area.WORK, Area.BAZEL_OUTPUT):
        return dict.fromkeys(tops)
    contents: dict[Path, str | None] = {path: path.name for path in tops}
    for key, base in _outputs_elsewhere().items():
        if area is Area.BAZEL_OUTPUT:
            contents |= dict.fromkeys(_children(base, OWNER_MARK), key)
        elif (work := area.path / key) in contents and _is_plain_directory(work.lstat()):
            del contents[work]  # The pointer stays, or that output could not be found again.
            contents |= dict.fromkeys(_children(work, _OUTPUT_POINTER), key)
    return contents


def _size(roots: Iterable[Path], counted: set[tuple[int, int]]) -> int:
    """Workspaces are hard links to the source, so each file is counted once, where it is first met."""
    total, pending = 0, [str(root) for root in roots]
    while pending:
        path = pending.pop()
        try:
            status = os.lstat(path)
            if _is_plain_directory(status):
                pending += [os.path.join(path, name) for name in os.listdir(path)]
            elif status.st_nlink > 1:
                if (status.st_dev, status.st_ino) in counted:
                    continue
                counted.add((status.st_dev, status.st_ino))
        except OSError:
            continue  # A running build removes files as it goes.
        total += status.st_size if sys.platform == "win32" else status.st_blocks * 512
    return total


def measure() -> Report:
    counted: set[tuple[int, int]] = set()
    areas = [Usage(area, area.path, _size(_contents(area), counted), _why_not_ours(area)) for area in Area]
    return Report(tuple(areas), sum(usage.bytes for usage in areas))


def _take(lock_file: Path, held: ExitStack) -> bool:
    try:
        held.enter_context(FileLock(lock_file).acquire(timeout=0))
    except Timeout:
        return False
    return True


def _is_in_use(lock_file: Path) -> bool:
    with ExitStack() as held:
        return not _take(lock_file, held)


def _set_aside(areas: set[Area]) -> tuple[list[Path], set[Area]]:
    """Renames what may go, which is instant, so that no command finds half of anything.

    Returns the new names, and the areas in which something stays for a running command.
    """
    aside, in_use = [], set()
    with ExitStack() as held:
        workspaces = {lock: _take(lock, held) for lock in Area.WORK.path.glob(f".{_KEY}.lock")}
        idle = {lock.name.split(".")[1] for lock, taken in workspaces.items() if taken}
        others = (lock for area in Area if not _why_not_ours(area) for lock in area.path.glob(".*.lock"))
        busy = not all(workspaces.values()) or any(_is_in_use(o) for o in others if o not in workspaces)
        for area in areas:
            for path, workspace in _contents(area).items():
                if busy and workspace not in idle:
                    in_use.add(area)
                else:
                    aside.append(path.rename(path.with_name(f".{os.urandom(8).hex()}{UNFINISHED_SUFFIX}")))
    return aside, in_use


def free(areas: set[Area]) -> Report:
    """While a command runs, only workspaces other than its own go: it may be using any of the rest."""
    before = measure()
    if not any(_contents(area) for area in areas):
        return before
    with locked(home() / "clean"):
        aside, in_use = _set_aside(areas)
        for path in aside:
            remove_tree(path)
    after = measure()
    reason = "a running tf-refit may be using it; try again when that ends"
    usages = (replace(usage, left_alone=reason) if usage.area in in_use else usage for usage in after.areas)
    return Report(tuple(usages), after.total_bytes, max(before.total_bytes - after.total_bytes, 0))


def print_report(report: Report) -> None:
    rows = [
        (
            usage.area.value,
            human_size(usage.bytes),
            f"left alone: {usage.left_alone}" if usage.left_alone else CONTENTS[usage.area],
        )
        for usage in report.areas
    ]
    print_table(["area", "size", "holds"], [*rows, ("total", human_size(report.total_bytes), str(home()))])
    if report.freed_bytes:
        result(f"Freed {human_size(report.freed_bytes)}.")
