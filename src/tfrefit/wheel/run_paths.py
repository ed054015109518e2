"""Takes the builder's folders out of the run paths of a wheel's binaries, and puts the folder of links in."""

from __future__ import annotations

import os
import shutil
from importlib import metadata
from pathlib import Path

from tfrefit.core.errors import RefitError
from tfrefit.core.files import MIB
from tfrefit.core.process import run_or_fail
from tfrefit.machine.nvidia import parse_library_file
from tfrefit.wheel.archive import WheelArchive
from tfrefit.wheel.binaries import Binary
from tfrefit.wheel.evidence import Evidence
from tfrefit.wheel.loading import opener
from tfrefit.wheel.preloads import linkage_of
from tfrefit.wheel.shipped.startup import LINKS, NESTING, PREFIX

_REINSTALL = "Install tf-refit again, with its dependencies."


def system_copy(file: str, arch: str) -> Path | None:
    """The library of that name in a folder that this machine's loader always searches."""
    multiarch = f"{arch.replace('ppc', 'powerpc')}-linux-gnu"
    folders = (f"/lib/{multiarch}", f"/usr/lib/{multiarch}", "/lib64", "/usr/lib64", "/usr/lib")
    return next((path for folder in folders if (path := Path(folder, file)).is_file()), None)


def file_behind(path: str, temporary: Path) -> str:
    """The file that a process with this TMPDIR loaded, where the loader names it by one of its links."""
    folder, name = os.path.split(path)
    links = temporary.glob(f"{PREFIX}*/{NESTING}/{name}") if os.path.normpath(folder) == LINKS else ()
    return next(map(os.readlink, links), path)


def _is_foreign(place: str) -> bool:
    """Such an entry names a folder of the builder, or one below the user's working directory."""
    return place != LINKS and not place.startswith(("$ORIGIN", "${ORIGIN}"))


def _system_serves(library: Path, versions: set[str], arch: str) -> bool:
    """Whether the system has a copy with each of these symbol versions that `library` has."""
    if not (copy := system_copy(library.name, arch)):
        return False
    own, other = library.read_bytes(), copy.read_bytes()
    return all(name in other for name in (f"\0{version}\0".encode() for version in versions) if name in own)


def compilers_libraries(evidence: Evidence) -> list[str]:
    """What the binaries got from the builder's folders and cannot get from its system.

    The usual case is the libstdc++ of a conda gcc that is newer than the system's.
    """
    places = (place for binary in evidence.binaries for place in binary.run_paths)
    folders = list(dict.fromkeys(place for place in places if _is_foreign(place) and place.startswith("/")))
    folders = [folder for folder in folders if Path(folder).name != "stubs"]
    versions = {version for binary in evidence.binaries for version in binary.symbol_versions}
    seen, found = {binary.file for binary in evidence.binaries}, []
    queue = [(file, binary.arch) for binary in evidence.binaries for file in binary.imports]
    for file, arch in queue:
        path = next((path for folder in folders if (path := Path(folder, file)).is_file()), None)
        if path and not (file in seen or parse_library_file(file) or _system_serves(path, versions, arch)):
            found.append(os.path.normpath(path))
            if linkage := linkage_of(str(path)):
                versions.update(linkage.symbol_versions)
                queue += [(other, arch) for other in linkage.imports]
        seen.add(file)
    return found[::-1]


def _patchelf() -> str:
    """Where pip put it, which need not be on PATH."""
    try:
        files = metadata.files("patchelf") or ()
    except metadata.PackageNotFoundError:
        files = []
    own = (str(file.locate()) for file in files if file.name == "patchelf")
    if program := next(filter(os.path.isfile, own), None) or shutil.which("patchelf"):
        return program
    raise RefitError("Making a wheel needs patchelf, which is not installed.", _REINSTALL)


def _wanted(binary: Binary, evidence: Evidence) -> tuple[str, ...]:
    """Only the binaries that need a change get one, since compressing the largest takes a minute."""
    opens_cuda = binary is opener(evidence) or not evidence.entry
    if opens_cuda or any(map(parse_library_file, binary.imports)) or any(map(_is_foreign, binary.run_paths)):
        return tuple(dict.fromkeys([LINKS, *(place for place in binary.run_paths if not _is_foreign(place))]))
    return binary.run_paths


def with_own_run_paths(archive: WheelArchive, evidence: Evidence, scratch: Path) -> dict[str, Path]:
    """The members that change, each with its new file in `scratch`."""
    changed = {}
    for index, binary in enumerate(evidence.binaries):
        if binary.os != "linux" or (wanted := _wanted(binary, evidence)) == binary.run_paths:
            continue
        changed[binary.path] = copy = scratch / f"{index}-{binary.file}"
        with archive.open(binary.path) as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target, MIB)
        # Turning an RPATH into a RUNPATH would shut out the libraries of a conda Python.
        kind = [] if binary.has_runpath else ["--force-rpath"]
        run_or_fail(
            [_patchelf(), *kind, "--set-rpath", ":".join(wanted), copy],
            f"set the run path of {binary.path}",
            "Check the free disk space, and build again. What was compiled is kept.",
        )
    return changed
