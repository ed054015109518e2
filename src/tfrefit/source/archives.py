"""Unpacks archives so that nothing lands, or points, outside the target."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from tfrefit.core.errors import RefitError
from tfrefit.core.files import atomic_directory, locked, remove_tree
from tfrefit.source.directories import TreeWriter, make_links, tree_sha256
from tfrefit.source.limits import Tally
from tfrefit.source.members import members

__all__ = ["extract", "tree_sha256", "unpack"]


def _write_files(archive: Path, staging: Path, subject: str) -> dict[str, str]:
    """Returns the symbolic links unmade, so that no file can be written through one."""
    writer, copies, links = TreeWriter(staging), Tally(subject), {}
    for member in members(archive, subject):
        try:
            if member.kind == "file":
                writer.write(member.name, member.blocks, executable=member.executable)
            elif member.kind == "directory":
                writer.make_directory(member.name)
            else:
                writer.make_directory(member.name.rpartition("/")[0])
                if member.kind == "symlink":
                    links[member.name] = member.target
                elif member.target != member.name:
                    copies.add(member.name, (staging / member.target).stat().st_size)
                    shutil.copy(staging / member.target, staging / member.name)
        except (FileExistsError, IsADirectoryError, NotADirectoryError, FileNotFoundError) as error:
            raise RefitError(
                f"{subject} cannot be unpacked: {member.name!r}: {error.strerror}.",
                "Get the archive again. On Windows, turn on long paths or set a short TFREFIT_HOME.",
            ) from error
    return links


def extract(archive: Path, directory: Path, subject: str, *, top: str | None = None) -> None:
    """Fills an empty directory with what lies under `top`: by default, the archive's only directory."""
    staging = directory / os.urandom(3).hex()
    staging.mkdir()
    links = _write_files(archive, staging, subject)
    if top is None:
        names = {*os.listdir(staging), *(name.partition("/")[0] for name in links)}
        top = names.pop() if len(names) == 1 and (staging / min(names)).is_dir() else ""
    top = top.strip("/")
    if ".." in Path(top).parts or Path(top).anchor or not (staging / top).is_dir():
        raise RefitError(f"{subject} has no directory {top!r}.", "Check that it is the right archive.")
    for name in os.listdir(staging / top):
        (staging / top / name).rename(directory / name)
    remove_tree(staging)
    prefix = f"{top}/" if top else ""
    kept = {name.removeprefix(prefix): target for name, target in links.items() if name.startswith(prefix)}
    make_links(directory, kept, subject)


def unpack(archive: Path, target_dir: Path, *, strip_top: bool = True) -> None:
    """Replaces `target_dir` with the archive's content, or leaves it as it was."""
    with locked(target_dir), atomic_directory(target_dir) as draft:
        extract(archive, draft, str(archive), top=None if strip_top else "")
