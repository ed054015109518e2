"""An index as plain files: PEP 503 and 691 pages, with hashes and PEP 658 metadata.

A wheel's side files are written first, then the wheel, then the pages, which are always made afresh
from the files present. A kill at any point therefore leaves no link to anything that is not whole.
"""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tfrefit.core.data import render
from tfrefit.core.documents import load_document, save_document, to_json
from tfrefit.core.errors import RefitError
from tfrefit.core.files import atomic_file, locked, sha256_of, write_file
from tfrefit.core.home import UNFINISHED_SUFFIX
from tfrefit.publish.release import Release, name_taken
from tfrefit.wheel.archive import open_wheel
from tfrefit.wheel.manifest import Manifest, manifest_beside

_OUR_PAGE = b'<meta name="generator" content="tf-refit">'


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


def _copy(release: Release, target: Path) -> None:
    with atomic_file(target) as draft:
        shutil.copyfile(release.wheel, draft)
        if sha256_of(draft) != release.sha256:
            raise RefitError(f"{release.wheel} changed after its test.", "Test it again, then publish it.")


def add_to_directory(release: Release, root: Path) -> tuple[str, bool]:
    """Returns the variant's index URL, and whether the wheel is new there."""
    project = root / release.variant / "simple" / release.project
    target, front_page = project / release.wheel.name, root / "index.html"
    if root.is_file() or (front_page.exists() and _OUR_PAGE not in front_page.read_bytes()):
        raise RefitError(
            f"{root} is a file, or has an index.html that tf-refit did not write.",
            "Publish into a directory of its own.",
        )
    with locked(front_page):
        for directory in (project, *project.parents[:3]):
            for abandoned in directory.glob(f".*{UNFINISHED_SUFFIX}"):
                abandoned.unlink()
        present = sha256_of(target) if target.exists() else None
        # Where the record names our bytes and the file has others, the file was damaged.
        if present not in (None, release.sha256) and _recorded_sha256(target) != release.sha256:
            raise name_taken(release, str(project))
        save_document(manifest_beside(target), release.manifest)
        if present != release.sha256:
            _copy(release, target)
        _write_pages(root, project)
    return project.parent.as_uri() + "/", present != release.sha256
