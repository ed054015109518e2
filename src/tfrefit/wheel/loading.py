"""Which of NVIDIA's and Microsoft's libraries a package loads, in the order in which it loads them."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping

from packaging.version import Version

from tfrefit.machine.nvidia import parse_library_file
from tfrefit.wheel.binaries import Binary
from tfrefit.wheel.evidence import Evidence
from tfrefit.wheel.model import DRIVER, NeededLibrary
from tfrefit.wheel.official import on_demand_names
from tfrefit.wheel.shipped.startup import LINKS

_OPENERS = ("libtensorflow_framework.so", "libtensorflow_cc.so")  # A monolithic build lacks the first.
# Absolute; NVIDIA's wheels; the package, where people put links to those; a conda environment's lib.
_REAL_PLACE = re.compile(r"/.*|nvidia/.*|tensorflow|\.\./\.\.(/\.\./(targets/[^/]+/)?lib)?")


def _is_prerequisite(file: str) -> bool:
    """Python brings vcruntime140.dll with it, and the OS the rest."""
    return bool(
        file.lower() in DRIVER.values() or parse_library_file(file) or file.lower().startswith("msvcp")
    )


def _preloaded(self_check: str, values: Mapping[str, object]) -> Iterator[str]:
    """On Windows, self_check.py first loads the DLLs of those keys of build_info that it mentions."""
    for key in dict.fromkeys(re.findall(r"\b[a-z]+_dll_names?\b", self_check)):
        if key in values and (key.startswith("msvcp") or values.get("is_cuda_build")):
            yield from filter(str.isprintable, filter(None, str(values[key]).split(",")))


def needed_libraries(
    evidence: Evidence, tensorflow: Version, self_check: str, values: Mapping[str, object]
) -> tuple[NeededLibrary, ...]:
    at_import = list(_preloaded(self_check, values)) if evidence.os == "windows" else []
    at_import += [file for binary in evidence.loaded for file in binary.imports if _is_prerequisite(file)]
    later = [file for binary in evidence.loaded for file in binary.delayed if _is_prerequisite(file)]
    if evidence.cudas:
        names = on_demand_names(tensorflow, evidence.cudas[0]) if evidence.entry else ["cudnn"]
        later += [DRIVER[evidence.os], *filter(None, map(evidence.file_of, names))]

    known = {binary.file.lower() for binary in evidence.binaries}
    importers = {file: binary for binary in reversed(evidence.loaded) for file in binary.imports}
    libraries, usual = [], run_paths(evidence)
    for index, file in enumerate([*at_import, *later]):
        if file.lower() not in known:
            known.add(file.lower())
            spelt = file.lower() if file.lower().startswith("msvcp") else file
            own = _searched_by(importers[file], evidence) if file in importers else usual
            libraries.append(NeededLibrary(spelt, index < len(at_import), None if own == usual else own))
    return tuple(libraries)


def opener(evidence: Evidence) -> Binary | None:
    """The binary that opens CUDA's libraries by name, whichever other one has the code that uses them."""
    found = (each for name in _OPENERS for each in evidence.loaded if each.file.startswith(name))
    return next(found, evidence.entry)


def _searched_by(binary: Binary, evidence: Evidence) -> tuple[str, ...]:
    """A RUNPATH serves its own binary alone. An RPATH also serves those that its binary loads."""
    entry = evidence.entry
    inherits = entry and not (binary.has_runpath or entry.has_runpath)
    places = []
    for each in (binary, entry) if entry and inherits else (binary,):
        origin = posixpath.dirname(each.path)
        for path in each.run_paths:
            place = posixpath.normpath(path.replace("${ORIGIN}", origin).replace("$ORIGIN", origin))
            # Bazel leaves dozens of paths into its own output tree.
            if _REAL_PLACE.fullmatch(place) and place != LINKS:
                places.append(place)
    return tuple(dict.fromkeys(places))


def run_paths(evidence: Evidence) -> tuple[str, ...]:
    """Where the opener looks: absolute, or relative to site-packages."""
    own = opener(evidence)
    binaries = [own] if own and evidence.entry else evidence.loaded
    return tuple(dict.fromkeys(place for binary in binaries for place in _searched_by(binary, evidence)))
