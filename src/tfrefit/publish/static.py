"""An index as plain files: PEP 503 and 691 pages, with hashes and PEP 658 metadata.

A wheel's side files are written first, then the wheel, then the pages, which are always made afresh
from the files present. A kill at any point therefore leaves no link to anything that is not whole.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import stat
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tfrefit.core.data import render
from tfrefit.core.documents import load_document, save_document, to_json
from tfrefit.core.errors import RefitError
from tfrefit.core.files import atomic_file, locked, sha256_of, write_file
from tfrefit.core.home import UNFINISHED_SUFFIX, require_writable
from tfrefit.core.process import pasteable
from tfrefit.publish.approval import ApprovedWheel
from tfrefit.publish.conflicts import name_taken, require_highest
from tfrefit.wheel.archive import open_wheel
from tfrefit.wheel.manifest import Manifest, manifest_beside, manifest_inside

_OUR_PAGE = b'<meta name="generator" content="tf-refit">'
_LOCK = ".index.html.lock"


def _recorded_sha256(wheel: Path) -> str | None:
    with suppress(RefitError):
        return load_document(manifest_beside(wheel), Manifest, "manifest", "").wheel_sha256
    return None


def _describe(wheel: Path) -> dict[str, Any]:
    """The wheel's entry as PEP 691 has it. Its metadata file is brought up to date on the way."""
    with open_wheel(wheel) as archive:
        name = archive.metadata_file("METADATA")
        if name is None:
            raise RefitError(f"{wheel} has no METADATA.", "Take it out of the index.")
        metadata, requires_python = archive.read(name), archive.headers("METADATA")["Requires-Python"]
    write_file(wheel.with_name(f"{wheel.name}.metadata"), metadata)
    return {
        "filename": wheel.name,
        "url": quote(wheel.name),
        "hashes": {"sha256": _recorded_sha256(wheel) or sha256_of(wheel)},
        "core-metadata": {"sha256": hashlib.sha256(metadata).hexdigest()},
    } | ({"requires-python": str(requires_python)} if requires_python else {})


def _write_html(
    directory: Path, title: str, files: Sequence[object] = (), folders: Sequence[str] = ()
) -> None:
    write_file(directory / "index.html", render("index.html.j2", title=title, files=files, folders=folders))


def _write_json(directory: Path, content: Mapping[str, object]) -> None:
    write_file(directory / "index.json", to_json({"meta": {"api-version": "1.0"}, **content}) + "\n")


def _write_pages(root: Path, project: Path) -> None:
    files = [_describe(wheel) for wheel in sorted(project.glob("*.whl"))]
    _write_json(project, {"name": project.name, "files": files})
    _write_html(project, f"Links for {project.name}", files=files)
    simple = project.parent
    projects = sorted(page.parent.name for page in simple.glob("*/index.html"))
    _write_json(simple, {"projects": [{"name": name} for name in projects]})
    _write_html(simple, simple.parent.name, folders=projects)
    _write_html(simple.parent, simple.parent.name, folders=[simple.name])
    variants = sorted(page.parents[1].name for page in root.glob("*/simple/index.html"))
    _write_html(root, "Toolchain variants", folders=variants)


def _copy(approved: ApprovedWheel, target: Path) -> None:
    with atomic_file(target) as draft:
        shutil.copyfile(approved.path, draft)
        if sha256_of(draft) != approved.sha256:
            raise RefitError(f"{approved.path} changed after its test.", "Test it again, then publish it.")


def _share(root: Path, paths: Iterable[Path]) -> None:
    """Lets a group that may write in the index write in these paths too, whatever our umask."""
    shared = root.stat()
    if sys.platform == "win32" or shared.st_mode & (stat.S_IWGRP | stat.S_ISVTX) != stat.S_IWGRP:
        return
    for path in paths:
        # Only its owner can change it. It is opened, so that nobody can swap it for a link meanwhile.
        with suppress(OSError), ExitStack() as opened:
            opened.callback(os.close, file := os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK))
            if (own := os.fstat(file)).st_uid == os.geteuid():
                # A file is replaced through its directory, so others need only read it.
                granted = shared.st_mode & (0o2077 if stat.S_ISDIR(own.st_mode) else 0o044)
                with suppress(PermissionError):  # We may write as "other", outside the group.
                    os.fchown(file, -1, shared.st_gid)
                os.fchmod(file, stat.S_IMODE(own.st_mode) | granted)


def _add(approved: ApprovedWheel, root: Path, project: Path) -> bool:
    target, folders = project / approved.name, (*project.parents[1::-1], project)
    project.mkdir(parents=True, exist_ok=True)
    _share(root, [root / _LOCK, *folders])
    for directory in (root, *folders):
        require_writable(directory)
        for abandoned in directory.glob(f".*{UNFINISHED_SUFFIX}"):
            abandoned.unlink()
    present = sha256_of(target) if target.exists() else None
    names = [wheel.name for wheel in project.glob("*.whl")]
    if present is None:
        require_highest(approved, str(project), names)
    # Where the record names our bytes and the file has others, the file was damaged.
    if present not in (None, approved.sha256) and _recorded_sha256(target) != approved.sha256:
        raise name_taken(approved, str(project), names, lambda: manifest_inside(target))
    try:
        save_document(manifest_beside(target), approved.manifest)
        if present != approved.sha256:
            _copy(approved, target)
        _write_pages(root, project)
    finally:
        _share(
            root, [*project.glob("*.whl*"), *(page for at in (root, *folders) for page in at.glob("index.*"))]
        )
    return present != approved.sha256


def add_to_directory(approved: ApprovedWheel, root: Path) -> tuple[str, bool]:
    """Returns the variant's index URL, and whether the wheel is new there."""
    project, front_page = root / approved.variant / "simple" / approved.project, root / "index.html"
    try:
        if root.is_file() or (front_page.exists() and _OUR_PAGE not in front_page.read_bytes()):
            raise RefitError(
                f"{root} is a file, or has an index.html that tf-refit did not write.",
                "Publish into a directory of its own.",
            )
        with locked(front_page):
            return project.parent.as_uri() + "/", _add(approved, root, project)
    except PermissionError as error:
        cure = pasteable(["chmod", "-R", "g+rwX", root])
        raise RefitError(
            f"You may not change {error.filename}, so {approved.path.name} was not published.",
            f"To share the index, its owner gives it a group of yours and runs `{cure}`.",
        ) from error
