"""Writes a changed copy of a wheel. Only the changed members are compressed, or even read."""

from __future__ import annotations

import io
import re
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from tfrefit.core.errors import RefitError
from tfrefit.core.files import MIB, atomic_file
from tfrefit.wheel.archive import WheelArchive
from tfrefit.wheel.record import SIGNATURES, Entry, entry_for, read_record, render_record

_EPOCH = (1980, 1, 1, 0, 0, 0)
_PORTABLE_TAG = re.compile(r"(?:many|musl)linux(?:1|2010|2014|_[0-9]+_[0-9]+)_")


def _plain_platforms(tags: str) -> str:
    return ".".join(dict.fromkeys(_PORTABLE_TAG.sub("linux_", tags).split(".")))


def _file_name(wheel: Path, version: Version | None, drop_manylinux: bool) -> str:
    if not version and not drop_manylinux:
        return wheel.name
    try:
        parse_wheel_filename(wheel.name)
    except (InvalidWheelFilename, InvalidVersion) as error:
        raise RefitError(f"{wheel.name} is not named as a wheel.", "Give it back its first name.") from error
    name, old_version, *middle, platforms = wheel.stem.split("-")
    platforms = _plain_platforms(platforms) if drop_manylinux else platforms
    return "-".join([name, str(version or old_version), *middle, platforms]) + ".whl"


def _plain_tags(text: bytes) -> bytes:
    lines = []
    for line in text.decode(errors="replace").splitlines():
        start, _, platforms = line.rpartition("-")
        lines.append(f"{start}-{_plain_platforms(platforms)}" if line.startswith("Tag:") else line)
    return "".join(f"{line}\n" for line in dict.fromkeys(lines)).encode()


def _renamed(path: str, version: Version | None) -> str:
    """NAME-VERSION.dist-info and NAME-VERSION.data carry the version."""
    return re.sub(r"\A([^/]+)-[^/-]+(\.(?:dist-info|data)/)", rf"\1-{version}\2", path) if version else path


def _entry(archive: WheelArchive, name: str, record: Mapping[str, Entry]) -> Entry:
    """A listed hash is kept even if wrong, so that a damaged member does not come out looking whole."""
    listed = record.get(archive.recorded_name(name))
    if listed and listed.hash:
        return listed
    with archive.open(name) as stream:
        return entry_for(stream)


def _zip_entry(name: str, mode: int) -> zipfile.ZipInfo:
    """Neither the clock, the umask nor the host shows in it, so equal content gives equal bytes."""
    entry = zipfile.ZipInfo(name, _EPOCH)
    entry.create_system = 3
    entry.external_attr = (0o100755 if mode & 0o100 else 0o100644) << 16
    return entry


def _add_member(target: zipfile.ZipFile, name: str, content: bytes) -> None:
    target.writestr(_zip_entry(name, 0o644), content, zipfile.ZIP_DEFLATED)


def _add_file(target: zipfile.ZipFile, name: str, file: Path) -> None:
    """Compresses a binary without holding it in memory."""
    entry = _zip_entry(name, 0o755)
    entry.compress_type, entry.file_size = zipfile.ZIP_DEFLATED, file.stat().st_size
    with file.open("rb") as source, target.open(entry, "w") as member:
        shutil.copyfileobj(source, member, MIB)


def _copy_member(target: zipfile.ZipFile, new_name: str, source: WheelArchive, name: str) -> None:
    """zipfile has no call for bytes that are already compressed, so this does what its `write` does."""
    member = source.members[name]
    entry = _zip_entry(new_name, member.external_attr >> 16)
    entry.compress_type, entry.CRC = member.compress_type, member.CRC
    entry.compress_size, entry.file_size = member.compress_size, member.file_size
    assert target.fp
    entry.header_offset = target.fp.tell()
    target.fp.write(entry.FileHeader())
    target.fp.writelines(source.stored_bytes(name))
    target.filelist.append(entry)
    target.start_dir = target.fp.tell()


def repack(
    archive: WheelArchive,
    out_dir: Path,
    replaced: Mapping[str, bytes | Path],
    *,
    version: Version | None = None,
    extra_metadata: Mapping[str, bytes] = MappingProxyType({}),
    drop_manylinux: bool = False,
) -> Path:
    target = out_dir / _file_name(archive.origin, version, drop_manylinux)
    if target.exists() and target.samefile(archive.origin):
        raise RefitError(
            f"The copy would replace {archive.origin} itself.", "Choose another directory with --out."
        )
    metadata, wheel_file = archive.metadata_file("METADATA"), archive.metadata_file("WHEEL")
    if not metadata or not wheel_file:
        raise RefitError(f"{archive.origin} has no .dist-info with METADATA and WHEEL.", archive.remedy)
    dist_info = metadata.partition("/")[0]
    contents = dict(replaced) | {f"{dist_info}/{file}": data for file, data in extra_metadata.items()}
    if version:
        line = f"Version: {version}".encode()
        text = given if isinstance(given := contents.get(metadata), bytes) else archive.read(metadata)
        contents[metadata] = re.sub(rb"(?im)^Version:[^\r\n]*", line, text, count=1)
    if drop_manylinux:
        contents[wheel_file] = _plain_tags(archive.read(wheel_file))

    record, entries = read_record(archive), []
    dropped = {f"{dist_info}/{file}" for file in ("RECORD", *SIGNATURES)}
    # By name, whatever order the packer's directory listing had; .dist-info goes last, as is the custom.
    names = sorted({*archive.sizes, *contents} - dropped, key=lambda name: (name.startswith(dist_info), name))
    with atomic_file(target) as draft, zipfile.ZipFile(draft, "w") as copy:
        for name in names:
            path = _renamed(archive.recorded_name(name), version)
            content = contents.get(name)
            if isinstance(content, bytes):
                _add_member(copy, path, content)
                entries.append((path, entry_for(io.BytesIO(content))))
            elif content:
                _add_file(copy, path, content)
                with content.open("rb") as stream:
                    entries.append((path, entry_for(stream)))
            else:
                _copy_member(copy, path, archive, name)
                entries.append((path, _entry(archive, name, record)))
        record_path = _renamed(f"{dist_info}/RECORD", version)
        _add_member(copy, record_path, render_record([*entries, (record_path, Entry("", ""))]))
    return target
