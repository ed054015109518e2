"""Raw facts about one machine, and their stored form."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from packaging.version import Version

from tfrefit.core.documents import to_plain
from tfrefit.core.errors import RefitError
from tfrefit.core.files import MIB, human_size, read_text, write_file
from tfrefit.core.settings import Settings
from tfrefit.core.versions import Capability
from tfrefit.machine import collector, fields
from tfrefit.machine.model import Compiler, OperatingSystem, Python
from tfrefit.machine.pythons import ON_PATH

FORMAT = 1
SIZE_LIMIT = 4 * MIB
FILE_TEXT_LIMIT = 262_144
PATH_LIMIT = 4096
DEPTH_LIMIT = 48
DIRECTORY_LIMIT = 2000
_REMEDY = "Correct the file, or save it again with `tf-refit detect --save FILE`."


@dataclass(frozen=True)
class RawGpu:
    name: str = "unnamed GPU"
    compute_capability: Capability | None = None
    found_by: str | None = None


@dataclass(frozen=True)
class InstalledTensorFlow:
    name: str  # Of the distribution: tensorflow, tensorflow-gpu, ...
    version: str
    path: str  # The package's directory.


@dataclass(frozen=True)
class Snapshot:
    format: int
    os: OperatingSystem
    name: str = ""
    arch: str = "x86_64"
    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str | None] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)
    driver: str | None = None
    driver_found_by: str | None = None
    gpus: tuple[RawGpu, ...] = ()
    python: Python | None = None
    compilers: tuple[Compiler, ...] = ()
    cpu_flags: tuple[str, ...] | None = None
    glibc: Version | None = None
    cpus: int | None = None
    memory_bytes: int | None = None
    ld_conf: tuple[str, ...] | None = None  # The directories in /etc/ld.so.conf and what it includes.
    ld_cache: Mapping[str, str] | None = None  # `ldconfig -p`, for the libraries that matter: name -> file.
    tensorflow: InstalledTensorFlow | None = None
    packages: Mapping[str, str] = field(default_factory=dict)  # TensorFlow's, NVIDIA's, numpy and protobuf.
    named: Mapping[str, str] = field(default_factory=dict)  # "cuda" -> the directory that the user gave.
    extra: Mapping[str, Any] = field(default_factory=dict)  # Keys that this tf-refit does not know.


def _format(value: object, place: str) -> int:
    if (number := fields.count(value, place)) > FORMAT:
        raise RefitError(
            f"The snapshot has format {number}, and this tf-refit reads up to {FORMAT}.", "Upgrade tf-refit."
        )
    return number


def _capability(value: object, place: str) -> Capability:
    try:
        return Capability.parse(fields.line(value, place))
    except RefitError as error:
        raise ValueError(f"{place} must be a compute capability like 8.6, not {str(value)[:60]!r}") from error


def _driver(value: object, place: str) -> str:
    fields.version(value, place)
    text = fields.line(value, place)  # As text, since NVIDIA's 535.104.05 has a leading zero.
    if not text.replace(".", "").isdigit():
        raise ValueError(f"{place} must be a version like 535.104.05, not {text[:60]!r}")
    return text


def _cpu_flags(value: object, place: str) -> tuple[str, ...]:
    return tuple(word.lower().replace(".", "_") for word in fields.words(value, place))


def _check_paths(paths: Collection[str], place: str) -> None:
    for path in paths if max(map(len, paths), default=0) > DEPTH_LIMIT else ():
        if len(path) > PATH_LIMIT or path.count("/") + path.count("\\") > DEPTH_LIMIT:
            raise ValueError(
                f"a path in {place} is past the limit of {PATH_LIMIT} characters or {DEPTH_LIMIT} levels"
            )
    if len(paths) > DIRECTORY_LIMIT:
        directories = {path.replace("\\", "/").rpartition("/")[0] for path in paths}
        if len(directories) > DIRECTORY_LIMIT:
            raise ValueError(f"{place} has more directories than the limit of {DIRECTORY_LIMIT}")


def _links(value: object, place: str) -> dict[str, str]:
    links = fields.lines_by_name(value, place)
    _check_paths([*links, *links.values()], place)
    return links


def _files(value: object, place: str) -> dict[str, str | None]:
    given = fields.table(value, place)
    files = dict(zip(fields.lines(given, f"a path in {place}"), given.values(), strict=True))
    _check_paths(files, place)
    for path, text in files.items():
        if text is not None and not (isinstance(text, str) and len(text) <= FILE_TEXT_LIMIT):
            raise ValueError(f"{place}.{path} must be null or text of up to {FILE_TEXT_LIMIT} characters")
    return files


def _object(kind: Any, required: tuple[str, ...], /, **readers: fields.Reader[Any]) -> fields.Reader[Any]:
    return lambda value, place: kind(**fields.record(value, place, readers, required)[0])


_line = fields.line
_READERS: dict[str, fields.Reader[Any]] = {
    "format": _format,
    "name": _line,
    "os": fields.one_of({"linux": "linux", "windows": "windows", "win32": "windows"}),
    "arch": fields.one_of(
        {"x86_64": "x86_64", "x86-64": "x86_64", "amd64": "x86_64", "x64": "x86_64"}
        | {"aarch64": "aarch64", "arm64": "aarch64", "ppc64le": "ppc64le"}
    ),
    "env": fields.lines_by_name,
    "files": _files,
    "links": _links,
    "driver": _driver,
    "driver_found_by": _line,
    "gpus": fields.list_of(_object(RawGpu, (), name=_line, compute_capability=_capability, found_by=_line)),
    "python": _object(
        Python,
        ("path", "version"),
        path=_line,
        version=fields.version,
        site_packages=_line,
        bits=fields.count,
    ),
    "compilers": fields.list_of(
        _object(
            Compiler,
            ("path", "kind", "version"),
            path=_line,
            kind=fields.one_of({"gcc": "gcc", "clang": "clang", "msvc": "msvc"}),
            version=fields.version,
            real_path=_line,
            compiles_cxx=fields.truth,
        )
    ),
    "cpu_flags": _cpu_flags,
    "glibc": fields.version,
    "cpus": fields.count,
    "memory_bytes": fields.count,
    "ld_conf": fields.list_of(_line),
    "ld_cache": fields.lines_by_name,
    "tensorflow": _object(
        InstalledTensorFlow, ("name", "version", "path"), name=_line, version=_line, path=_line
    ),
    "packages": fields.lines_by_name,
    "named": fields.lines_by_name,
}


def _without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged = dict(pairs)
    if len(merged) < len(pairs):
        for key, value in pairs:
            if merged[key] != value:
                raise ValueError(f"{key[:200]!r} is given twice, with different values")
    return merged


# Fractions stay text, or a glibc of 2.30 would become 2.3.
_DECODER = json.JSONDecoder(parse_float=str, object_pairs_hook=_without_conflicts)


def snapshot_from(data: object, origin: str) -> Snapshot:
    try:
        if isinstance(data, dict) and data.get("format") is not None:
            _format(data["format"], "format")  # First, since a newer format may spell the rest otherwise.
        if isinstance(data, dict) and "toolkits" in data and "files" not in data:
            raise ValueError("it is the output of `detect --json`, which is not a snapshot")
        known, extra = fields.record(data, "", _READERS, ("format", "os"))
    except ValueError as error:
        raise RefitError(f"The snapshot {origin} cannot be used: {error}.", _REMEDY) from error
    return Snapshot(**known, extra=extra)


def parse_snapshot(text: str, origin: str) -> Snapshot:
    """`origin` names the file or host in messages."""
    if len(text) > SIZE_LIMIT:
        raise RefitError(
            f"The snapshot {origin} is larger than the limit of {human_size(SIZE_LIMIT)}.", _REMEDY
        )
    try:
        data = _DECODER.decode(text.lstrip("\ufeff"))
    except RecursionError as error:
        cause = f"is nested deeper than the limit of {fields.NESTING_LIMIT} levels"
        raise RefitError(f"The snapshot {origin} {cause}.", _REMEDY) from error
    except ValueError as error:
        near = f", near {text[error.pos :][:30]!r}" if isinstance(error, json.JSONDecodeError) else ""
        cause = f"is not valid JSON: {error}{near}" if text.strip() else "is empty"
        raise RefitError(f"The snapshot {origin} {cause}.", _REMEDY) from error
    snapshot = snapshot_from(data, origin)
    if snapshot.extra:  # Read again, so that their fractions are saved as numbers.
        plain = json.loads(text.lstrip("\ufeff"))
        return replace(snapshot, extra={key: plain[key] for key in snapshot.extra})
    return snapshot


def load_snapshot(path: Path) -> Snapshot:
    """One with no name is named after its file."""
    snapshot = parse_snapshot(read_text(path, "snapshot", limit=SIZE_LIMIT), str(path))
    return snapshot if snapshot.name else replace(snapshot, name=path.stem)


def save_snapshot(path: Path, snapshot: Snapshot) -> None:
    stored = {key: value for key, value in to_plain(snapshot).items() if value is not None}
    stored |= stored.pop("extra")
    write_file(path, json.dumps(stored, indent=1) + "\n")


def snapshot_for(settings: Settings) -> Snapshot:
    """The saved snapshot that the settings name, else this machine, with the places that they name."""
    if settings.snapshot:
        return load_snapshot(Path(settings.snapshot))
    named = {name: getattr(settings, name) for name in collector.NAMED_INSTALLS}
    try:
        data = collector.collect(named, settings.python, settings.compiler, ON_PATH)
    except collector.CannotCollect as error:
        raise RefitError(*error.args) from error
    return snapshot_from(data, "of this machine")
