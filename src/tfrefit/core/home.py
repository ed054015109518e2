"""The one directory under which every cache and work directory lies, and what in it is ours."""

from __future__ import annotations

import errno
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum
from pathlib import Path

import platformdirs

from tfrefit.core.errors import RefitError

OWNER_MARK = ".tf-refit"
UNFINISHED_SUFFIX = ".unfinished"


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


KEY = "[0-9a-f]{8}"  # Of a plan: the name of its workspace.
_SHORT, _SHA256, _VERSION = "[0-9a-f]{16}", "[0-9a-f]{64}", r"\d+\.\d+\.\d+\w*"
_BAZEL = rf"bazel-{_VERSION}-(installer-)?(linux|windows|darwin)-\w+(\.exe|\.sh)?"
_OUTPUT_BASE = ("execroot", "external", "server", "mirror", "DO_NOT_BUILD_HERE")
_GIT_SCRATCH = ("clone", "archive.tar", "archive.tar.gz", "archive.zip")  # What a killed `deps` leaves.

# What we and Bazel write in each area, as one regular expression for each step of the path. `clean`
# removes nothing else, so a new kind of file needs a row here, and the row stays for the sake of old homes.
# Where a user might choose the same name, one of the listed files must be there too; {} is the name.
WRITTEN: dict[Area, dict[str, Sequence[str]]] = {
    Area.DOWNLOADS: {
        rf"[\w.-]+-{_SHORT}|official-wheel-{_VERSION}|headers-{_VERSION}-{KEY}": (),
        rf"{_BAZEL}(\.sha256)?": (".{}.lock", "{}.sha256"),
    },
    Area.SOURCES: {_SHORT: ()},
    Area.TOOLS: {rf"[\w.-]+-{_SHORT}": (), _BAZEL: (".{}.seal",)},
    Area.ENVIRONMENTS: {f"(links-|test-|launchers-|shell-)?{_SHORT}": ()},
    Area.WORK: {
        f"{KEY}/tensorflow": ("files.json",),
        rf"{KEY}/files\.json|output-base|packing|preflight|installed-headers|credentials|bundle|shell": (),
        rf"{KEY}/(survey|speedups)\.json|downloads\.log|empty|python": ("files.json",),
    },
    Area.BAZEL_OUTPUT: {
        KEY: [f"{{}}/{name}" for name in _OUTPUT_BASE],
        "user/install|cache|[0-9a-f]{32}": (),
    },
    Area.DISK_CACHE: {"ac|cas|tmp|gc|(ac_|cas_)?[0-9a-f]{32,64}": ()},
    Area.REPOSITORY_CACHE: {
        "content_addressable|contents": (),
        f"git/{_SHORT}": (),
        r"tmp\w{8}": [f"{{}}/{name}" for name in _GIT_SCRATCH],
    },
    Area.RESULTS: {rf"[a-z-]+/{_SHORT}\.json": (), rf"binaries|manifests/{_SHA256}(\.\d)?\.json": ()},
    Area.LOGS: {rf"\d{{8}}-\d{{6}}-[a-z-]+-({KEY}|{_SHORT})(-\d+|-[a-z]+)?\.log": ()},
    Area.WHEELS: {rf"{KEY}/.+\.whl": ("{}.manifest.json",), rf"{KEY}/.+\.whl\.(manifest|test)\.json": ()},
    Area.STATE: {r"plan\.json": (), rf"[a-z-]+/{_SHORT}\.json": (), rf"tests/{_SHA256}\.json": ()},
}


def typed_path(text: str | Path) -> Path:
    """A path as a user gives it. `~wheels` for `~/wheels` must not become a folder of that name."""
    if isinstance(text, Path):  # It has been read already, and has lost its "./".
        return text
    path = Path(os.path.expanduser(text))
    if text.startswith("~") and not path.is_absolute() and not os.path.lexists(path.parts[0]):
        raise RefitError(
            f"{text} begins with the home directory of a user whom this machine does not know.",
            f"Write ~/{text[1:]} for a place in your own home, or ./{text} for that very name.",
        )
    return path


def real_path(text: str | Path) -> Path:
    """Absolute and without links. Unlike `Path.resolve`, it leaves a loop of links to fail as an OSError."""
    return Path(os.path.realpath(typed_path(text)))


def home() -> Path:
    chosen = os.environ.get("TFREFIT_HOME", "").strip()
    return real_path(chosen) if chosen else platformdirs.user_cache_path("tf-refit", False)


def refuse_cleanable(given: str | Path | None, flag: str) -> None:
    """For a place that the user names: it must not lie in something that `clean` takes for ours."""
    if not given:
        return
    path = real_path(given)
    for area, rows in WRITTEN.items():
        if path.is_relative_to(real_path(area.path)):
            names = path.relative_to(real_path(area.path)).parts
            for steps in (row.split("/") for row in rows):
                # Of a plan's own directories, even the top is ours.
                needed = steps[:1] if steps[0] == KEY else steps
                if len(names) >= len(needed) and all(map(re.fullmatch, needed, names)):
                    raise RefitError(
                        f"{flag} {path} is among tf-refit's own files, which `tf-refit clean` removes.",
                        f"Give {flag} a place outside {area.path}.",
                    )


def require_writable(directory: Path) -> None:
    if os.path.isdir(directory) and not os.access(directory, os.W_OK | os.X_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(directory))


_prepared: set[Path] = set()


def prepare_home(target: Path) -> None:
    """Before the first write in the home: refuses one that another user's files would block, and makes the
    missing areas, marked as ours. `clean` frees no others."""
    root = home()
    if root in _prepared or not target.is_relative_to(root):
        return
    for area in Area:
        if (area.path / OWNER_MARK).exists():
            require_writable(area.path)
    for area in Area:
        if not os.path.lexists(area.path):
            draft = root / f".{area.value}.{os.urandom(4).hex()}{UNFINISHED_SUFFIX}"
            with suppress(OSError):  # Another run made it first, or the write that follows will say why not.
                draft.mkdir(parents=True)
                (draft / OWNER_MARK).touch()
                draft.rename(area.path)
            shutil.rmtree(draft, ignore_errors=True)
    _prepared.add(root)
