"""The zip that `tf-refit report` writes, as the tasks that take one read it."""

from __future__ import annotations

from pathlib import Path

from tfrefit.core.files import MIB

SNAPSHOT, NEEDS, LOG = "snapshot.json", "needs.json", "log.txt"


def is_report(path: Path) -> bool:
    """Tells a report by its first bytes, since a forum may rename it. A pipe is never one."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(4) == b"PK\x03\x04"


def read_member(path: Path, name: str) -> bytes | None:
    """Reads a member, even from a folder in the zip. None if the report has none of that name."""
    from tfrefit.core.zips import DAMAGE, ZipKind, open_zip  # Slow to import.

    kind = ZipKind("report", "Write it again with `tf-refit report`.", 100, MIB, 32 * MIB)
    with path.open("rb") as file, open_zip(file, path, kind) as archive:
        members = {member.rpartition("/")[2]: member for member in archive.namelist()}
        if SNAPSHOT not in members:
            raise kind.refusal(path, f"it holds no {SNAPSHOT}")
        try:
            return archive.read(members[name]) if name in members else None
        except DAMAGE as error:
            raise kind.refusal(path, f"its {name} is damaged ({error})") from error
