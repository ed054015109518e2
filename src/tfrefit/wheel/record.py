"""RECORD: the wheel's own list of its files, with their hashes and sizes."""

from __future__ import annotations

import base64
import csv
import hashlib
import io
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tfrefit.core.errors import RefitError
from tfrefit.core.files import MIB
from tfrefit.wheel.archive import open_wheel
from tfrefit.wheel.package import Package

SIGNATURES = ("RECORD.jws", "RECORD.p7s")
_ALGORITHMS = ("sha256", "sha384", "sha512")


class Entry(NamedTuple):
    hash: str
    size: str


def record_hash(stream: BinaryIO, algorithm: str = "sha256") -> str:
    digest = hashlib.new(algorithm)
    while block := stream.read(MIB):
        digest.update(block)
    return f"{algorithm}={base64.urlsafe_b64encode(digest.digest()).decode().rstrip('=')}"


def entry_for(stream: BinaryIO, algorithm: str = "sha256") -> Entry:
    return Entry(record_hash(stream, algorithm), str(stream.tell()))


def read_record(package: Package) -> dict[str, Entry]:
    """Reads RECORD by path. A missing one has no entries."""
    name = package.metadata_file("RECORD")
    try:
        rows = [row for row in csv.reader(io.StringIO(package.text(name), newline="")) if row]
        # Old versions of bdist_wheel wrote Windows paths.
        return {path.replace("\\", "/"): Entry(digest, size) for path, digest, size in rows}
    except (csv.Error, ValueError) as error:
        raise package.damaged(str(name), "a line is not PATH,HASH,SIZE") from error


def render_record(entries: Iterable[tuple[str, Entry]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows((path, *entry) for path, entry in entries)
    return text.getvalue().encode()


def _matches(package: Package, name: str, entry: Entry) -> bool:
    algorithm = entry.hash.partition("=")[0]
    if algorithm not in _ALGORITHMS:
        return False
    with package.open(name) as stream:
        actual = entry_for(stream, algorithm)
    return entry.hash.rstrip("=") == actual.hash and entry.size in ("", actual.size)


def differs_from_record(package: Package, name: str) -> bool:
    """Whether a file has another hash than RECORD gives. Never under conda, which edits files itself."""
    if package.text(package.metadata_file("INSTALLER")).strip() == "conda":
        return False
    entry = read_record(package).get(package.recorded_name(name))
    return bool(entry and entry.hash and not _matches(package, name, entry))


def record_problems(wheel: Path) -> list[str]:
    """Reads every member. Raises RefitError only where the wheel cannot be opened at all."""
    with open_wheel(wheel) as archive:
        record_name = archive.metadata_file("RECORD")
        if not record_name:
            return ["The wheel has no RECORD."]
        unlisted = {archive.metadata_file(file) for file in ("RECORD", *SIGNATURES)}
        try:
            record = read_record(archive)
        except RefitError as error:
            return [error.cause]
        problems = []
        for name in archive.sizes:
            entry = record.pop(archive.recorded_name(name), None)
            try:
                if name not in unlisted and not (entry and _matches(archive, name, entry)):
                    problems.append(f"{name} {'differs from' if entry else 'is not in'} RECORD.")
            except RefitError as error:
                problems.append(error.cause)
        missing = (path for path in record if not path.endswith("/"))
        return problems + [f"{path} is in RECORD but not in the wheel." for path in missing]
