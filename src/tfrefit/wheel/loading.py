"""Which of NVIDIA's and Microsoft's libraries a package loads, in the order in which it loads them."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping

from packaging.version import Version

from tfrefit.machine.nvidia import parse_library_file
from tfrefit.wheel.evidence import Evidence
from tfrefit.wheel.model import DRIVER, NeededLibrary
from tfrefit.wheel.official import on_demand_names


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
    libraries = []
    for index, file in enumerate([*at_import, *later]):
        if file.lower() not in known:
            known.add(file.lower())
            spelt = file.lower() if file.lower().startswith("msvcp") else file
            libraries.append(NeededLibrary(spelt, at_import=index < len(at_import)))
    return tuple(libraries)


def run_paths(evidence: Evidence) -> tuple[str, ...]:
    """Where the binaries look outside the package: absolute, or relative to site-packages."""
    found = []
    for binary in evidence.loaded:
        origin = posixpath.dirname(binary.path)
        for path in binary.run_paths:
            place = posixpath.normpath(path.replace("${ORIGIN}", origin).replace("$ORIGIN", origin))
            # Bazel leaves dozens of paths into its own output tree.
            if place.startswith(("/", "nvidia/")):
                found.append(place)
    return tuple(dict.fromkeys(found))
